"""An agent's owner hears once that something is wrong, and once that it is over."""

import shutil
from datetime import timedelta
from types import SimpleNamespace

import pytest

from perdure.agents import scheduler, silence
from perdure.agents.disk import DiskWatch
from perdure.api import Agent, Budget, Persona, StageContext
from perdure.core import clock
from perdure.core.errors import PerdureError
from perdure.testing import Outage, call
from perdure.worker.delivery import note_outcome
from tests.support.command import wait_for

ALERTS = [{"folder": "out", "only": ["alert"]}]
HOURLY = [{"cron": "0 * * * *"}]
HOUR = 3600
broken, ordered = set(), []


@pytest.fixture(autouse=True)
def mended():
    broken.clear()
    ordered.clear()


def order() -> str:
    """Order more stock."""
    ordered.append("beans")
    return "Ordered."


def work(context: StageContext) -> str:
    if {context.subject, "all"} & broken:
        raise ValueError("The page has moved.")
    return "Done."


async def doze(context: StageContext) -> str:
    await context.sleep(timedelta(days=2))
    return "Awake."


async def make_do(context: StageContext) -> str:
    try:
        return await context.delegate("scout", "Look.")
    except PerdureError:
        context.warn("The model could not be asked.")
        return "Computed."


def titles(home):
    return [each.title for each in home.deliveries()]


def state(home, name="watch"):
    return home._team.agents.show(name).state


def test_an_agent_that_keeps_failing_alerts_once_and_again_when_it_recovers(perdure_home):
    perdure_home.apply(Agent(name="watch", pipeline=[work], triggers=HOURLY, deliver=ALERTS))
    for times in (1, 2):
        broken.add("all")
        assert {each.status for each in perdure_home.clock.advance(30 * HOUR)} == {"failed"}
        assert state(perdure_home) == "failing"
        broken.clear()
        perdure_home.clock.advance(3 * HOUR)
        assert titles(perdure_home) == ["watch: run failed", "watch has recovered"] * times
        assert state(perdure_home) == "up"
    assert "The page has moved." in perdure_home.deliveries()[0].body


def test_one_failing_subject_neither_flaps_nor_hides_the_next(perdure_home):
    perdure_home.apply(Agent(name="watch", pipeline=[work], subjects=["a", "b", "c"], triggers=HOURLY, deliver=ALERTS))
    broken.add("a")
    perdure_home.clock.advance(14 * HOUR)
    broken.add("b")
    perdure_home.clock.advance(2 * HOUR)
    broken.remove("b")
    perdure_home.clock.advance(HOUR)
    assert titles(perdure_home) == ["watch on a: run failed", "watch on b: run failed", "watch on b has recovered"]
    assert state(perdure_home) == "failing"
    perdure_home.apply(Agent(name="watch", pipeline=[work], subjects=["b", "c"], triggers=HOURLY, deliver=ALERTS))
    assert state(perdure_home) == "up"


def test_an_outage_of_many_subjects_is_one_incident(perdure_home):
    perdure_home.apply(Agent(name="watch", pipeline=[work], subjects=list("abcdef"), triggers=HOURLY, deliver=ALERTS))
    broken.add("all")
    perdure_home.clock.advance(3 * HOUR)
    broken.clear()
    perdure_home.clock.advance(HOUR)
    assert [each.rpartition(" ")[2] for each in titles(perdure_home)] == ["failed", "recovered"]


def test_an_agent_that_is_paused_for_money_alerts_once_and_again_when_it_goes_on(perdure_home, scripted_model):
    scripted_model.script = lambda _asked: "Seen."
    perdure_home.clock.set(clock.start_of(clock.today()) + timedelta(minutes=30))
    scout, budget = Persona(name="scout", instructions="Look."), {"usd_per_day": 0.02}
    perdure_home.apply(Agent(name="watch", pipeline=[scout], triggers=HOURLY, budget=budget, deliver=ALERTS))
    perdure_home.clock.advance(23 * HOUR)
    assert (titles(perdure_home), state(perdure_home)) == (["watch: run paused"], "paused for money")
    assert "perdure budget set --agent watch" in perdure_home.deliveries()[0].body
    perdure_home.clock.advance(HOUR)
    assert (titles(perdure_home), state(perdure_home)) == (["watch: run paused", "watch has recovered"], "up")


def test_a_run_that_gets_past_its_cap_and_waits_for_something_else_is_not_paused_for_money(
    perdure_home, scripted_model
):
    scout = Persona(name="scout", instructions="Look.", tools=["ask_user"])
    perdure_home.apply(Agent(name="watch", pipeline=[scout], budget={"usd_per_day": 0.001}))
    [paused] = perdure_home.trigger("watch")
    assert "wait for the next day" not in paused.reason  # One step takes more than the whole cap.
    perdure_home._team.budget.set(Budget(usd_per_day=1), agent="watch")
    scripted_model.say(call("ask_user", question="Where?"))
    assert (perdure_home.resume(paused).question, state(perdure_home)) == ("Where?", "up")


def test_ticks_wait_while_nobody_knows_whether_a_call_took_effect(perdure_home, scripted_model, crash_at):
    buyer = Persona(name="buyer", instructions="Restock.", tools=[order])
    scripted_model.script = lambda asked: "Done." if asked.last.role == "tool" else call("order")
    perdure_home.apply(Agent(name="watch", pipeline=[buyer], triggers=HOURLY, deliver=ALERTS))
    crash_at("order", "during")
    [crashed] = perdure_home.trigger("watch")
    assert perdure_home.resume(crashed).cause == "approval"

    assert perdure_home.clock.advance(5 * HOUR) == []
    assert (len(ordered), state(perdure_home)) == (1, "up")

    perdure_home.reject(crashed)
    assert [each.status for each in perdure_home.clock.advance()] == ["completed"]
    assert len(ordered) == 2


def test_cancelling_the_paused_run_ends_the_incident(perdure_home):
    scout, budget = Persona(name="scout", instructions="Look."), {"usd_per_day": 0.001}
    perdure_home.apply(Agent(name="watch", pipeline=[scout], budget=budget, deliver=ALERTS))
    [paused] = perdure_home.trigger("watch")
    perdure_home._team.runs.cancel(paused.run_id)
    assert (titles(perdure_home), state(perdure_home)) == (["watch: run paused", "watch has recovered"], "up")


def test_an_incident_that_the_limit_on_alerts_held_back_is_told_later(perdure_home):
    perdure_home.apply(Agent(name="watch", pipeline=[work], deliver=ALERTS))
    for _ in range(21):
        broken.symmetric_difference_update({"all"})
        perdure_home.trigger("watch")
    assert titles(perdure_home)[-2:] == ["watch has recovered", "watch has more alerts"]
    perdure_home.clock.advance(HOUR + 1)
    perdure_home.trigger("watch")
    assert titles(perdure_home)[-1] == "watch: run failed"


def test_an_agent_that_completes_without_its_model_says_so(perdure_home, scripted_model):
    scout = Persona(name="scout", instructions="Look.")
    perdure_home.apply(scout, Agent(name="watch", pipeline=[make_do], deliver=ALERTS))
    scripted_model.script = lambda _asked: Outage()
    assert [perdure_home.trigger("watch")[0].output for _ in range(2)] == ["Computed."] * 2
    assert state(perdure_home) == "model failing"
    scripted_model.script = lambda _asked: "Seen."
    perdure_home.trigger("watch")
    assert titles(perdure_home) == ["watch is working without its model", "watch has recovered"]


def test_a_target_that_keeps_failing_is_reported_through_the_others(perdure_home):
    perdure_home.apply(Agent(name="watch", pipeline=[work], deliver=[{"folder": "bad", "only": ["result"]}, *ALERTS]))
    perdure_home.trigger("watch")
    [result] = perdure_home.deliveries()
    for error in (None, "Not a directory.", "Not a directory.", None, None):
        note_outcome(perdure_home._services.database, result, error)
    assert titles(perdure_home)[1:] == ["watch cannot deliver to its folder", "watch has recovered"]


def test_an_agent_that_nothing_wakes_for_too_long_is_silent(perdure_home):
    keys = {"triggers": [{"event": "ping"}], "silent_after_seconds": 6 * HOUR, "deliver": ALERTS}
    perdure_home.apply(Agent(name="watch", pipeline=[work], **keys))
    perdure_home.clock.advance(5 * HOUR)
    assert titles(perdure_home) == []
    for _ in range(2):
        perdure_home.clock.advance(2 * HOUR)
    assert (titles(perdure_home), state(perdure_home)) == (["watch has gone silent"], "silent")
    perdure_home.send_event("ping")
    assert titles(perdure_home) == ["watch has gone silent", "watch has recovered"]


@pytest.mark.parametrize(
    ("stops_at", "said"), [("tick", "has not been handled"), ("wake-up", "waited for a run"), ("run", "no step")]
)
def test_an_agent_whose_work_has_stalled_is_silent_by_default(perdure_home, stops_at, said):
    services = perdure_home._services
    perdure_home.apply(Agent(name="watch", pipeline=[work], triggers=HOURLY * (stops_at == "tick"), deliver=ALERTS))
    if stops_at != "tick":
        perdure_home._team.agents.trigger("watch", ())
    if stops_at == "run":
        scheduler.advance(services, "default", "watch")
    for minutes, alerts in ((50, 0), (80, 1), (80, 1)):
        clock.skipped += timedelta(minutes=minutes)
        silence.tell_owners(services.database, silence.changed_agents(services.database))
        assert len(perdure_home.deliveries()) == alerts
    assert said in perdure_home.deliveries()[0].body
    perdure_home.clock.advance()
    assert titles(perdure_home)[-1] == "watch has recovered"


def test_a_sleeping_run_and_a_paused_agent_are_not_silent(perdure_home):
    perdure_home.apply(*(Agent(name=name, pipeline=[doze], triggers=HOURLY, deliver=ALERTS) for name in ("a", "b")))
    perdure_home._team.agents.pause("b")
    for _ in range(3):
        perdure_home.clock.advance(2 * HOUR)
    assert titles(perdure_home) == []


def test_a_filling_disk_alerts_days_ahead_and_once_for_each_target(perdure_home, monkeypatch):
    def look(gigabytes, hours=6):
        clock.skipped += timedelta(hours=hours)
        monkeypatch.setattr(shutil, "disk_usage", lambda _path: SimpleNamespace(free=gigabytes * 1e9))
        watch.check()
        return titles(perdure_home)

    perdure_home.apply(*(Agent(name=name, pipeline=[work], deliver=ALERTS) for name in ("a", "b")))
    watch = DiskWatch(perdure_home._services)
    assert [look(free) for free in (15, 14, 13, 12.1)] == [[]] * 4
    assert look(11) == look(10) == ["A disk is filling"]
    assert "11,000 MB is free" in perdure_home.deliveries()[0].body
    assert look(50) == look(1.2, hours=48) == ["A disk is filling", "The disk has room again"]
    assert look(0.9, hours=48)[2:] == look(1.1, hours=48)[2:] == ["A disk is filling"]


def test_a_running_worker_delivers_the_disks_alert(perdure):
    perdure.configure(disk_alert_mb=10**9)
    scout = {"kind": "persona", "name": "scout", "instructions": "Look."}
    perdure.apply(scout, {"kind": "agent", "name": "watch", "pipeline": ["scout"], "deliver": ALERTS})
    perdure.up()
    [message] = wait_for(lambda: list(perdure.folder.glob("out/**/*.md")), "the alert")
    assert "perdure store size" in message.read_text()
