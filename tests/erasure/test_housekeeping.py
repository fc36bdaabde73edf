"""What is deleted by default, and what never is."""

import os
import sqlite3
import time
from contextlib import closing
from datetime import timedelta

import pytest
from sqlalchemy import Column, String, Table, insert, select

from perdure.api import Agent, Persona, StageContext, Unchanged
from perdure.core import clock
from perdure.delivery import outbox
from perdure.engine.pipelines import Report
from perdure.erasure import retention
from perdure.erasure.retention import Pruned
from perdure.memory import embedding
from perdure.plugin.store import Expiry, holds, metadata
from perdure.store.schema import Instant
from perdure.testing import call
from tests.support.stores import on_both
from tests.support.watching import check, fetch

MINUTELY = [{"cron": "* * * * *"}]


@pytest.fixture
def perdure_settings(store_url):
    return {"keep_unchanged_runs": 3, "database_url": store_url}


async def remember(context: StageContext) -> Unchanged:
    await context.memory.write(f"Nothing new in run {context.run_id}.")
    return Unchanged()


async def answer(context: StageContext) -> Unchanged:
    return Unchanged(output="Nothing new.")


def ping(run_id: str) -> None:
    """It declares nothing, so it may have an effect."""


async def act(context: StageContext) -> Unchanged:
    await context.step(ping, context.run_id)
    return Unchanged()


async def ask(context: StageContext) -> Unchanged:
    await context.delegate("scout", "Anything?")
    return Unchanged()


def let_pass(home, minutes):
    """Unlike `clock.advance`, it does not look for the runs afterwards."""
    home._worker.advance_to(clock.now() + timedelta(minutes=minutes))


def counts(home):
    with home._services.database.read() as connection:
        return {name: len(connection.execute(select(table)).all()) for name, table in metadata.tables.items()}


def statuses(home):
    return sorted(each.status for each in home._team.runs.list())


@on_both
def test_an_agent_that_finds_nothing_new_stops_taking_room(perdure_home):
    perdure_home.apply(Agent(name="watch", pipeline=[check], subjects=["a", "b"], triggers=MINUTELY))
    let_pass(perdure_home, 5)
    before = counts(perdure_home)
    let_pass(perdure_home, 5)
    grown = {name for name, count in counts(perdure_home).items() if count != before[name]}
    assert grown <= {"totals"} and counts(perdure_home)["totals"] <= before["totals"] + 4  # Midnight opens accounts.
    assert statuses(perdure_home) == ["completed"] * 2 + ["unchanged"] * 6


@pytest.mark.parametrize("stage", [remember, ask, answer])
def test_an_unchanged_run_that_wrote_a_memory_paid_or_answered_is_kept(perdure_home, scripted_model, stage):
    scripted_model.script = lambda _asked: "No."
    perdure_home.apply(Persona(name="scout", instructions="Look."), Agent(name="watch", pipeline=[stage]))
    for _ in range(6):
        perdure_home.trigger("watch")
    clock.skipped += timedelta(days=15)
    assert retention.prune(perdure_home._services).unchanged_runs == 0
    assert statuses(perdure_home) == ["unchanged"] * 6


def test_an_unchanged_run_that_may_have_had_an_effect_goes_only_by_its_age(perdure_home):
    perdure_home.apply(Agent(name="watch", pipeline=[act]))
    for _ in range(6):
        perdure_home.trigger("watch")
    assert statuses(perdure_home) == ["unchanged"] * 6
    clock.skipped += timedelta(days=15)
    assert retention.prune(perdure_home._services).unchanged_runs == 6


def test_unchanged_runs_still_count_towards_the_limit_on_events(perdure_home):
    perdure_home.apply(Agent(name="watch", pipeline=[check], triggers=[{"event": "ping"}], wakeups_per_hour=6))
    assert sum(len(perdure_home.send_event("ping", subject="a")) for _ in range(8)) == 6
    let_pass(perdure_home, 70)
    clock.skipped += timedelta(days=15)
    assert retention.prune(perdure_home._services).unchanged_runs == 6
    assert statuses(perdure_home) == ["completed"]


@on_both
def test_finished_plumbing_goes_by_default_and_answers_steps_and_spend_stay(perdure_home, scripted_model):
    services, scout = perdure_home._services, Persona(name="scout", instructions="Look.", tools=[fetch])
    perdure_home.apply(Agent(name="lookout", pipeline=[scout], deliver=[{"folder": "out"}]))
    scripted_model.say(call("fetch", page="a"), "Seen.", "Seen again.")
    [first], [_] = perdure_home.trigger("lookout"), perdure_home.trigger("lookout")
    sent, unsent = perdure_home.deliveries()
    with services.database.write() as connection:
        outbox.record(connection, sent, None)
    before = perdure_home.inspect(first)
    clock.skipped += timedelta(days=13)
    assert retention.prune(services) == Pruned()
    clock.skipped += timedelta(days=2)
    expired = Pruned(rows={"wakeups": 2, "outbox": 1, "attempts": 1})
    assert retention.prune(services, dry_run=True) == retention.prune(services) == expired
    after = perdure_home.inspect(first)
    assert [(each.name, each.prompt, each.reply) for each in after.steps] == [
        (each.name, each.prompt, each.reply) for each in before.steps
    ]
    assert (after.output, after.usd, perdure_home.deliveries()) == ("Seen.", before.usd, [unsent])
    assert perdure_home._team.agents.show("lookout").last_wakeup


def test_a_report_with_a_key_is_not_delivered_again_after_pruning(perdure_home, monkeypatch):
    class Keyed:
        digest, report = None, staticmethod(lambda _connection, _run: Report(title="Same", body="Same.", key="same"))

    perdure_home.apply(Agent(name="watch", pipeline=[check], subjects=["a", "b"], deliver=[{"folder": "out"}]))
    monkeypatch.setattr("perdure.agents.completion.pipelines", type("", (), {"find": lambda _name: Keyed}))
    perdure_home.trigger("watch", ["a"])
    with perdure_home._services.database.write() as connection:
        outbox.record(connection, *outbox.due(connection, 2), None)
    clock.skipped += timedelta(days=15)
    retention.prune(perdure_home._services)
    assert [each.status for each in perdure_home.trigger("watch", ["b"])] == ["completed"]
    assert perdure_home.deliveries() == []


@on_both
def test_an_applications_table_is_pruned_as_it_declares(services):
    columns = Column("id", String, primary_key=True), Column("seen_at", Instant)
    table = Table("sightings", metadata, *columns, info=holds(expires=Expiry("seen_at", days=3)))
    try:
        with services.database.write() as connection:
            table.create(connection)
            rows = [{"id": str(days), "seen_at": clock.now() - timedelta(days=days)} for days in (2, 4)]
            connection.execute(insert(table), rows)
        assert retention.prune(services).rows == {"sightings": 1}
        with services.database.read() as connection:
            assert list(connection.scalars(select(table.c.id))) == ["2"]
    finally:
        metadata.remove(table)
    with pytest.raises(TypeError, match="no column `seen`"):
        Table("sightings", metadata, Column("id", String), info=holds(expires=Expiry("seen")))


def test_old_cached_files_go(services):
    folder = services.settings.home / "cache" / "pages"
    folder.mkdir(parents=True)
    for days in (29, 31):
        (folder / str(days)).touch()
        os.utime(folder / str(days), (time.time() - days * 86_400,) * 2)
    assert [retention.prune_cache(services.settings, dry_run=each) for each in (True, False, False)] == [1, 1, 0]
    assert [each.name for each in folder.iterdir()] == ["29"]


def test_the_cache_of_embeddings_keeps_only_the_newest(tmp_path, monkeypatch):
    class Counting:
        model, billed_as, dimension, batch_size, sent = "m", None, 2, 4, 0

        def send(self, texts, role):
            self.sent += len(texts)
            return [[1, len(each)] for each in texts], 0

    monkeypatch.setattr(embedding, "MOST_CACHED", 5)
    embedder = embedding.Embedder(provider := Counting(), tmp_path)
    for number in [*range(20), *range(15, 20)]:
        embedder.embed([str(number)])
    with closing(sqlite3.connect(next(tmp_path.glob("*.db")))) as cache:
        assert (provider.sent, *cache.execute("SELECT count(*) FROM vectors").fetchone()) == (20, 5)


def test_store_size_says_what_takes_the_room(perdure):
    perdure.apply({"kind": "persona", "name": "scout", "instructions": "Look. " * 5000})
    found = perdure.json("store", "size")
    assert next(each for each in found["tables"] if each["rows"] and each["name"] == "personas")["bytes"] > 30_000
    assert found["bytes"] == sum(found["files"].values()) > 0
    assert "personas" in perdure.run("store", "size").stdout
    assert "Nothing is old enough" in perdure.run("store", "prune").stdout
