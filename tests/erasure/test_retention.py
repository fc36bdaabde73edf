from datetime import timedelta

import pytest
from sqlalchemy import select, update

from perdure.agents import events, registry
from perdure.agents.definition import Agent
from perdure.budget.accounts import Payer
from perdure.budget.prices import Cost
from perdure.budget.reservations import Claim
from perdure.control import steering
from perdure.core import clock
from perdure.core.cloudevents import Event
from perdure.core.errors import InputError
from perdure.engine import results
from perdure.erasure import retention
from perdure.erasure.retention import Pruned
from perdure.memory import tombstones
from perdure.memory.record import Draft, Filter, Scope
from perdure.store import checkpoints, runs
from perdure.store.agent_tables import events as stored_events
from perdure.store.agent_tables import wakeups
from perdure.store.journal import Step, StepKey
from perdure.store.runs import Request, Run
from tests.support.memories import PGVECTOR, S3
from tests.support.s3vectors_server import S3VectorsServer
from tests.support.stores import on_both

TEAM = Scope()


@pytest.fixture
def later(services, monkeypatch):
    """Set what is to be kept, and move on by ten days."""

    def go(**kept):
        services.settings = services.settings.model_copy(update=kept)
        monkeypatch.setattr(clock, "now", lambda: moment)

    moment = clock.now() + timedelta(days=10)
    monkeypatch.setattr(retention, "BATCH", 2)
    return go


def paid_run(services, status):
    with services.database.write() as connection:
        run = runs.create(connection, Run(pipeline="p", stages=(), request=Request(), queue="q", output="Said."))
    key = StepKey(run_id=run.id, stage="p", turn=1)
    claim = Claim(payer=Payer(run_id=run.id), kind="model", name="m", worst=Cost(micros=7), step=key)
    services.ledger.step(claim, lambda: (Step(key=key, kind="model", name="m", request={}, result={"a": 1}), None))
    checkpoints.once(services.database, run.id, "p", Pruned, Pruned)
    with services.database.write() as connection:
        runs.change(connection, run.id, status=status)
    return run


@on_both
def test_only_old_finished_runs_lose_their_journals_and_all_keep_their_answers_and_spend(services, later):
    made = [paid_run(services, each) for each in ("completed", "unchanged", "cancelled", *runs.UNFINISHED)]
    for kept in (None, 11):
        later(keep_journal_days=kept)
        assert retention.prune(services) == Pruned()
    later(keep_journal_days=9)
    assert (
        retention.prune(services, dry_run=True) == retention.prune(services) == Pruned(runs=3, steps=3, checkpoints=3)
    )
    assert retention.prune(services) == Pruned()

    shown = [results.report_of(services, run.id) for run in made]
    left = [(bool(each.pruned_at), each.checkpoints, each.steps[0].reply) for each in shown]
    assert left == [(True, [], None)] * 3 + [(False, ["p"], {"a": 1})] * 3
    assert {(each.output, each.usd * 1_000_000, each.model_calls) for each in shown} == {("Said.", 7, 1)}
    with pytest.raises(InputError, match="pruned"):
        steering.forked(services, made[0], "p", [])


@on_both
def test_an_event_loses_its_body_once_nothing_needs_it_and_is_still_a_duplicate(services, later):
    def send(name):
        with services.database.write() as connection:
            event = Event(specversion="1.0", id=name, source="s", type="alert", subject=name, data={"body": name})
            return events.accept(connection, "default", event)

    with services.database.write() as connection:
        agent = Agent.model_validate({"name": "lookout", "pipeline": ["p"], "triggers": [{"event": "alert"}]})
        registry.save(connection, "default", agent)
    send("waiting")
    for status in ("completed", "paused"):
        send(status)
        taken = update(wakeups).filter_by(subject=status).values(state="started", run_id=paid_run(services, status).id)
        with services.database.write() as connection:
            connection.execute(taken)
    later(keep_event_days=9)
    assert retention.prune(services, dry_run=True) == retention.prune(services) == Pruned(events=1)
    assert retention.prune(services) == Pruned()
    with services.database.read() as connection:
        whole = {each["id"]: "data" in each for each in connection.scalars(select(stored_events.c.envelope))}
    assert whole == {"waiting": True, "paused": True, "completed": False}
    assert send("completed").duplicate


@pytest.mark.parametrize(
    ("store_url", "config"), [("sqlite", None), ("sqlite", S3), ("postgres", PGVECTOR)], indirect=["store_url"]
)
def test_expired_memories_go_unless_that_would_change_what_is_recalled(services, later, monkeypatch, config):
    def say(text, days=None, scope=TEAM, **fields):
        expiry = days and clock.now() + timedelta(days=days)
        return memory.add(scope, [Draft(text=text, expires_at=expiry, **fields)]).keys[0]

    with S3VectorsServer() as s3:
        for name, value in s3.environment.items():
            monkeypatch.setenv(name, value)
        services.settings = services.settings.model_copy(update={"memory": {"main": config} if config else {}})
        memory = services.memory(Payer())
        memory.initialise()
        memory.set_status(memory.get(TEAM, [say("Archived price.", 1)]), "archived")
        say("Another team's price.", 1, Scope(team_id="other"))
        say("Lately expired.", 9)
        say("Old target.", subject="target")
        say("Passing target.", 1, subject="target")
        say("Passing rating.", 1, subject="rating")
        say("New rating.", subject="rating")
        say("Conclusion.", derived_from=(say("Source.", 1),))
        tombstones.note_use(services.database, "run", [say("Ann's tip.", 1, Scope(user_id="ann"), is_shared=True)])
        later()
        recalled = memory.list(TEAM)
        assert retention.delete_expired(services) == 0
        later(keep_expired_days=5)
        assert [retention.delete_expired(services, dry_run=each) for each in (True, False, False)] == [3, 3, 0]
        assert memory.list(TEAM) == recalled
        kept = {each.text for each in memory.list(TEAM, Filter(history=True))} - {each.text for each in recalled}
        assert kept == {"Lately expired.", "Old target.", "Passing target.", "Source.", "Ann's tip."}
