from contextlib import closing

import pytest

from perdure.budget.accounts import Payer
from perdure.control import maintenance, steering
from perdure.core.errors import OutageError, SettingsError
from perdure.core.money import Price
from perdure.engine.maintenance import routed_memory
from perdure.engine.services import Services
from perdure.memory import routing
from perdure.memory.migration import backfill, verify
from perdure.memory.record import Draft, Scope
from perdure.memory.transfer import every_record
from tests.support.memories import PGVECTOR, S3
from tests.support.stores import on_both

TEAM = Scope()
NEXT = {"_type": "perdure_memory", "embedder": "e", "collection": "next"}


def walk(step, source, target):
    steps = [step(source, target, None, 2)]
    while steps[-1].cursor:
        steps.append(step(source, target, steps[-1].cursor, 2))
    return steps


@pytest.fixture
def mover(services, s3, embeddings):
    """Another process on the same home, whose settings alone name the places to move to."""
    memory = {"s3": S3, "next": NEXT, "first": {"_type": "perdure_memory"}, "same": NEXT | {"collection": "main"}}
    memory["pgvector"] = PGVECTOR
    paid = {"embedders": {"e": embeddings.settings()}, "prices": {"e": Price(input_per_mtok=1)}}
    settings = services.settings.model_copy(update={"memory": memory, **paid})
    with closing(Services(settings)) as opened:
        yield opened


def begin(mover, name):
    move = maintenance.plan_move(mover, name)
    memory = routed_memory(mover, Payer())
    raw = [memory.at(place) for place in (move.source, move.target)]
    return maintenance.start_migration(mover, "queue", move), *raw


def switch(mover, run):
    with mover.database.write() as connection:
        routing.switch(connection, run.id)


@on_both
def test_another_process_writes_to_both_places_and_then_switches(opener, services, mover):
    other = opener(database=services.database)
    keys = list(other.add(TEAM, [Draft(text=f"Fact {n}.") for n in range(6)]).keys)
    other.add(Scope(team_id="other", user_id="ann"), [Draft(text="A long secret. " * 200)])
    for name in ["s3", "next", "first"] if services.database.is_sqlite else ["pgvector", "next", "first"]:
        run, source, target = begin(mover, name)
        assert any(step.faults for step in walk(verify, source, target))
        backfill(source, target, None, 3)
        [written] = other.add(TEAM, [Draft(text=f"Written on the way to {name}.")]).keys
        assert target.get(TEAM, [written])
        other.remove(TEAM, keys=[keys.pop()])
        other.set_status(other.get(TEAM, [keys.pop()]), "archived")
        walk(backfill, source, target)
        assert not any(step.faults for step in walk(verify, source, target))
        assert {each.key for each in every_record(target)} == {each.key for each in every_record(source)}

        switch(mover, run)
        [later] = other.add(TEAM, [Draft(text=f"Written after reaching {name}.")]).keys
        assert (source.get(TEAM, [later]), len(target.get(TEAM, [later]))) == ([], 1)
        assert other.search(TEAM, "written")[0].record.model == target.embedder.model


def test_a_write_that_fails_halfway_is_completed_by_its_retry_and_cancelling_ends_the_move(services, mover, s3):
    run, source, target = begin(mover, "s3")
    memory, drafts = services.memory(Payer()), [Draft(text="Debt fell.")]
    s3.down = True
    with pytest.raises(OutageError):
        memory.add(TEAM, drafts)
    s3.down = False
    memory.add(TEAM, drafts)
    assert target.list(TEAM) == source.list(TEAM) != []
    steering.cancel(mover, run.id)
    memory.add(TEAM, [Draft(text="Cash rose.")])
    assert (len(source.list(TEAM)), len(target.list(TEAM))) == (2, 1)


@pytest.mark.parametrize("name", ["same", "missing"])
def test_a_move_to_nowhere_or_onto_itself_is_refused(mover, name):
    with pytest.raises(SettingsError):
        maintenance.plan_move(mover, name)
