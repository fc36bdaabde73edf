"""What an agent decides at each turn. The runs that it asks for are ended by hand, so no server is needed."""

import itertools
from datetime import date, timedelta

import pytest
import yaml

from perdure.agents import events, registry
from perdure.agents.completion import COMPLETED_EVENT, follow_up
from perdure.agents.definition import Agent
from perdure.agents.scheduler import advance, wakeable
from perdure.control import agents
from perdure.control.applying import apply_paths
from perdure.core.clock import now
from perdure.core.cloudevents import Event
from perdure.core.errors import InputError
from perdure.delivery import outbox
from perdure.store import journal, runs
from perdure.store.journal import Step, StepKey

SCOUT = {"kind": "persona", "name": "scout", "instructions": "Look."}
ALERT = {"event": "com.example.alert"}


class Desk:
    def __init__(self, services, folder):
        self.services, self.folder, self._ids = services, folder, itertools.count()

    def apply(self, **keys):
        agent = {
            "kind": "agent",
            "name": "lookout",
            "pipeline": ["scout"],
            "triggers": [ALERT],
            "deliver": [{"folder": "out"}],
        }
        (self.folder / "a.yaml").write_text(yaml.safe_dump_all([SCOUT, agent | keys]))
        return apply_paths(self.services, [self.folder / "a.yaml"], "default")

    def send(self, subject="ACME", **attributes):
        event = {
            "specversion": "1.0",
            "id": str(next(self._ids)),
            "source": "test",
            "type": ALERT["event"],
            "subject": subject,
        }
        return agents.send_event(self.services, "default", Event(**event | attributes))

    def advance(self, name="lookout"):
        self.plan = advance(self.services, "default", name)
        return self.plan.runs if self.plan else []

    def end(self, run, status="completed", **values):
        with self.services.database.write() as connection:
            runs.change(
                connection, run.id, status=status, **{"output": "Seen." if status == "completed" else None, **values}
            )
            follow_up(self.services, connection, runs.get(connection, run.id))

    def messages(self):
        with self.services.database.read() as connection:
            return [(each.kind, each.title) for each in outbox.due(connection, 100)]

    def store(self, change, *arguments, **keys):
        with self.services.database.write() as connection:
            return change(connection, "default", *arguments, **keys)


@pytest.fixture
def desk(services, tmp_path):
    return Desk(services, tmp_path)


def test_events_that_arrive_during_a_run_fold_into_one_next_run(desk):
    desk.apply()
    desk.send(data="one")
    (first,) = desk.advance()
    desk.send(data="two")
    desk.send(data="three")
    assert desk.advance() == [first]
    desk.end(first)
    (second,) = desk.advance()
    assert [word in second.request.text for word in ('"one"', '"two"', '"three"')] == [False, True, True]
    assert desk.messages() == [("result", "lookout on ACME")]


def test_concurrency_is_bounded_and_a_failure_alerts_and_frees_its_slot(desk):
    desk.apply(concurrency=2)
    for subject in "ABC":
        desk.send(subject)
    running = {run.subject: run for run in desk.advance()}
    assert set(running) == {"A", "B"}
    desk.end(running["A"], "failed", reason="It broke.")
    assert {run.subject for run in desk.advance()} == {"B", "C"}
    assert desk.messages() == [("alert", "lookout on A: run failed")]


def test_repeats_and_strangers_wake_nothing(desk):
    desk.apply(subjects=["ACME"])
    assert desk.send("acme", id="same").agents == ("lookout",)
    assert desk.send(id="same").duplicate
    assert desk.send("OTHER").agents == desk.send(type="com.example.other").agents == ()
    assert len(desk.store(events.listing, unmatched=True, limit=10)) == 2
    assert [run.subject for run in desk.advance()] == ["ACME"]


def test_events_wait_for_a_debounce_and_for_a_paused_agent(desk):
    desk.apply(triggers=[ALERT | {"subject": "slow*", "debounce_seconds": 600}, ALERT])
    desk.store(registry.set_paused, "lookout", paused=True)
    desk.send("slowly")
    desk.send("quick")
    assert desk.advance() == []
    desk.store(registry.set_paused, "lookout", paused=False)
    assert [run.subject for run in desk.advance()] == ["quick"]
    assert 0 < desk.plan.sleep_seconds <= 600


def test_news_replaces_a_paused_run_and_takes_over_its_events(desk):
    desk.apply()
    desk.send(data="old")
    (paused,) = desk.advance()
    desk.end(paused, "paused", cause="budget", reason="No money.", wake_at=now() + timedelta(days=1))
    desk.send(data="new")
    (run,) = desk.advance()
    assert '"old"' in run.request.text
    assert '"new"' in run.request.text
    with desk.services.database.read() as connection:
        assert runs.get(connection, paused.id).status == "cancelled"


@pytest.mark.parametrize("why", ["acted", "too large"])
def test_a_paused_run_that_cannot_be_replaced_keeps_its_events_and_waits_its_turn(desk, why):
    desk.apply()
    padding = "x" * 11_000 * (why == "too large")
    desk.send(data=f"old{padding}")
    (paused,) = desk.advance()
    if why == "acted":
        key = StepKey(run_id=paused.id, stage="scout", turn=1, call=1)
        with desk.services.database.write() as connection:
            journal.record(connection, Step(key=key, kind="tool", name="pay", request={}, result={"read_only": False}))
    desk.end(paused, "paused", cause="budget", reason="No money.", wake_at=now())
    desk.send(data=f"new{padding}")
    (run,) = desk.advance()
    assert '"old' not in run.request.text

    def may_wake():
        with desk.services.database.read() as connection:
            return [each.id for each in wakeable(connection, runs.due_to_wake(connection))]

    assert may_wake() == []
    desk.end(run)
    assert may_wake() == [paused.id]
    desk.store(registry.set_paused, "lookout", paused=True)
    assert may_wake() == []
    desk.store(registry.remove, "lookout")
    assert may_wake() == []


@pytest.mark.parametrize(
    ("limit", "count", "said"),
    [({"chain_depth": 2}, 3, "waking each other"), ({"wakeups_per_hour": 4}, 4, "too often")],
)
def test_an_agent_that_wakes_itself_is_stopped(desk, limit, count, said):
    desk.apply(triggers=[ALERT, {"event": COMPLETED_EVENT}], **limit)
    desk.send()
    for _ in range(count):
        (run,) = desk.advance()
        desk.end(run)
    assert desk.advance() == []
    assert any(said in title for _, title in desk.messages())


def test_ten_missed_ticks_make_one_run_and_one_record(desk):
    desk.apply(triggers=[{"cron": "0 * * * *"}])
    desk.store(registry.nudge, "lookout", ticked_until=now() - timedelta(hours=10))
    (run,) = desk.advance()
    assert desk.advance() == [run]
    recorded = agents.agent_report(desk.services, "default", "lookout")
    assert sorted(each.state for each in recorded.wakeups) == ["missed", "started"]
    assert recorded.next_wakeup > now()
    assert desk.messages() == [("alert", "lookout missed its schedule")]


def test_a_stored_agent_with_an_ambiguous_schedule_still_fires_with_seconds_last(desk):
    desk.apply()
    with desk.services.database.write() as connection:
        stored = Agent(name="lookout", pipeline="scout", triggers=[{"cron": "0 7 * * * 5"}])
        registry.save(connection, "default", stored)
    desk.store(registry.nudge, "lookout", ticked_until=now() - timedelta(days=1))
    assert len(desk.advance()) == 1
    assert f"{agents.agent_report(desk.services, 'default', 'lookout').next_wakeup:%T}" == "07:00:05"
    assert desk.apply(triggers=[{"cron": "0 7 * * * 5", "seconds_last": True}])[-1].action == "updated"


def test_a_backfill_runs_each_day_in_order_as_of_itself_and_delivers_nothing(desk):
    desk.apply(triggers=[{"cron": "0 7 * * 1-5"}])
    assert agents.backfill(desk.services, "default", "lookout", date(2025, 1, 3), date(2025, 1, 7)) == 3
    days = []
    while started := desk.advance():
        days.append(started[0].request.as_of.day)
        desk.end(started[0])
    assert (days, desk.messages()) == ([3, 6, 7], [])


def test_a_digest_leaves_at_its_deadline_and_names_what_is_outstanding(desk, fiction):
    desk.apply(pipeline="coverage", subjects=["quill"], edgar=str(fiction), digest_seconds=0.000001)
    agents.trigger(desk.services, "default", "lookout", ())
    desk.advance()
    assert "## Outstanding\n\n- **QUILL**" in agents.agent_report(desk.services, "default", "lookout").digest


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"pipeline": ["scuot"]}, "Did you mean `scout`"),
        ({"triggers": [{"cron": "0 0 31 4 *"}]}, "never fire"),
        ({"triggers": [{"cron": "0 7 * * *", "timezon": "UTC"}]}, "Did you mean `timezone`"),
        ({"triggers": [{"cron": "0 0 7 * * *"}]}, "is ambiguous"),
        ({"triggers": [{"every": "day"}]}, "one of the keys cron, event, earnings"),
        ({"triggers": [{"earnings": True}]}, "needs companies"),
        ({"subjects": [True]}, "Put it in quotes"),
        ({"deliver": [{"slack": "https://hooks.example.com/secret"}]}, "this is a secret"),
    ],
)
def test_a_mistake_in_an_agent_is_given_with_its_line(desk, keys, said):
    with pytest.raises(InputError, match=rf"a\.yaml:\d+: .*{said}"):
        desk.apply(**keys)
    assert desk.store(registry.listing) == []


def test_applying_the_same_agent_again_changes_nothing(desk):
    keys = {"triggers": [{"cron": "0 7 * * *"}, ALERT], "budget": {"usd_per_day": 1}}
    desk.apply(**keys)
    assert [each.action for each in desk.apply(**keys)] == ["unchanged", "unchanged"]
