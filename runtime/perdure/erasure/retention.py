"""Deletes what the settings say has been kept long enough, in transactions too short to hold anything up."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta

from sqlalchemy import Column, ColumnElement, delete, func, select, update

from perdure.budget.accounts import Payer
from perdure.core import clock
from perdure.core.model import Frozen
from perdure.engine.services import Services
from perdure.store import run_events
from perdure.store.agent_tables import events, wakeups
from perdure.store.database import Database, insert_new
from perdure.store.runs import UNFINISHED
from perdure.store.tables import attachments, checkpoints, pruned_runs, runs, steps
from perdure.store.tables import run_events as event_rows

BATCH = 100
STREAMED_TEXT_DAYS = 1

_ATTRIBUTES = ("specversion", "id", "source", "type", "subject", "time")
# A run that is replaced while it waits hands its events to the next.
_AWAITED = (
    select(wakeups.c.event)
    .outerjoin(runs, runs.c.id == wakeups.c.run_id)
    .where(wakeups.c.state.in_(("screening", "pending")) | runs.c.status.in_(UNFINISHED))
)


class Pruned(Frozen):
    runs: int = 0
    steps: int = 0
    checkpoints: int = 0
    events: int = 0


def prune(services: Services, *, dry_run: bool = False) -> Pruned:
    """Delete old runs' journals and old events' bodies. Safe to interrupt, to repeat, and to run twice at once."""
    database, settings, counts = services.database, services.settings, Counter[str]()
    if not dry_run:
        _drop_streamed_text(database)
    if settings.keep_journal_days is not None:
        is_pruned = select(pruned_runs).where(pruned_runs.c.run_id == runs.c.id).exists()
        is_old = runs.c.status.not_in(UNFINISHED) & (runs.c.updated_at < _days_ago(settings.keep_journal_days))
        for ids in _pages(database, runs.c.id, is_old & ~is_pruned):
            counts.update(_count_journals(database, ids) if dry_run else _drop_journals(database, ids))
    if settings.keep_event_days is not None:
        is_old = events.c.pruned_at.is_(None) & (events.c.received_at < _days_ago(settings.keep_event_days))
        with database.read() as connection:
            # An old event gains no wake-up and a finished run never starts again, so nothing can join this set.
            awaited = set(connection.scalars(_AWAITED))
        for page in _pages(database, events.c.key, is_old):
            keys = [key for key in page if key not in awaited]
            counts["events"] += len(keys) if dry_run else _drop_bodies(database, keys)
    return Pruned(**counts)


def delete_expired(services: Services, *, dry_run: bool = False) -> int:
    """Delete the memories that expired over `keep_expired_days` ago, in every team, and count them."""
    if services.settings.keep_expired_days is None:
        return 0

    from perdure.memory.expiry import deletable

    memory = services.memory(Payer())
    doomed = deletable(memory, services.database, _days_ago(services.settings.keep_expired_days))
    for team, own in () if dry_run else doomed.items():
        keys = list(own)
        for start in range(0, len(keys), BATCH):
            batch = keys[start : start + BATCH]
            # Status records go first: they are found only through the memory that they are about.
            memory.discard(team, [status for key in batch for status in own[key]])
            memory.discard(team, batch)
    return sum(map(len, doomed.values()))


def _drop_streamed_text(database: Database) -> None:
    """Its pieces serve only a reader who reconnects. The steps have it whole."""
    has_text = select(event_rows).where(event_rows.c.run_id == runs.c.id, event_rows.c.type == "text").exists()
    is_over = runs.c.status.not_in(UNFINISHED) & (runs.c.updated_at < _days_ago(STREAMED_TEXT_DAYS))
    for ids in _pages(database, runs.c.id, is_over & has_text):
        with database.write() as connection:
            run_events.drop_text(connection, ids)


def _days_ago(days: int) -> datetime:
    return clock.now() - timedelta(days=days)


def _pages(database: Database, key: Column[str], condition: ColumnElement[bool]) -> Iterator[list[str]]:
    page = [""]
    while True:
        with database.read() as connection:
            page = list(connection.scalars(select(key).where(condition, key > page[-1]).order_by(key).limit(BATCH)))
        if not page:
            return
        yield page


def _count_journals(database: Database, ids: list[str]) -> dict[str, int]:
    with database.read() as connection:
        return {"runs": len(ids)} | {
            table.name: connection.scalar(select(func.count()).where(table.c.run_id.in_(ids))) or 0
            for table in (steps, checkpoints)
        }


def _drop_journals(database: Database, ids: list[str]) -> dict[str, int]:
    with database.write() as connection:
        marked = insert_new(connection, pruned_runs, [{"run_id": each, "pruned_at": clock.now()} for each in ids])
        connection.execute(delete(attachments).where(attachments.c.run_id.in_(ids)))
        return {"runs": marked} | {
            table.name: connection.execute(delete(table).where(table.c.run_id.in_(ids))).rowcount
            for table in (steps, checkpoints)
        }


def _drop_bodies(database: Database, keys: list[str]) -> int:
    """The row stays, so that the same event is still known for a duplicate."""
    whole = select(events.c.key, events.c.envelope).where(events.c.key.in_(keys), events.c.pruned_at.is_(None))
    with database.write() as connection:
        rows = connection.execute(whole.order_by(events.c.key).with_for_update()).all()
        for key, envelope in rows:
            bare = {name: envelope[name] for name in _ATTRIBUTES if name in envelope}
            connection.execute(update(events).filter_by(key=key).values(envelope=bare, pruned_at=clock.now()))
    return len(rows)
