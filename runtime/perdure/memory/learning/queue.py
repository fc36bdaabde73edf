"""Which messages learning has yet to read. Each is read once."""

from collections.abc import Collection
from datetime import timedelta

from sqlalchemy import Connection, delete, select, update

from perdure.core import clock
from perdure.memory.backend import batches
from perdure.memory.upkeep_tables import memory_readings
from perdure.store.database import insert_new

GATHERING = timedelta(minutes=10)  # How long a message waits for others to share its call.
PATIENCE = timedelta(hours=6)  # How long it waits after a run that did not get to it.
_PER_STATEMENT = 500

column = memory_readings.c


def add(connection: Connection, team: str, keys: Collection[str]) -> None:
    due_at = clock.now() + GATHERING
    insert_new(connection, memory_readings, [{"team": team, "key": key, "due_at": due_at} for key in sorted(set(keys))])


def unread(connection: Connection, team: str) -> list[str]:
    return list(connection.scalars(select(column.key).where(column.team == team, column.due_at.is_not(None))))


def teams_due(connection: Connection) -> list[str]:
    return list(connection.scalars(select(column.team).where(column.due_at <= clock.now()).distinct()))


def put_off(connection: Connection, team: str, wait: timedelta) -> None:
    waiting = update(memory_readings).where(column.team == team, column.due_at.is_not(None))
    connection.execute(waiting.values(due_at=clock.now() + wait))


def mark_read(connection: Connection, team: str, keys: Collection[str]) -> None:
    for batch in batches(keys, _PER_STATEMENT):
        connection.execute(
            update(memory_readings).where(column.team == team, column.key.in_(batch)).values(due_at=None)
        )


def drop(connection: Connection, team: str, keys: Collection[str]) -> None:
    """For deleted memories, whose keys come back if the same is said afresh."""
    for batch in batches(keys, _PER_STATEMENT):
        connection.execute(delete(memory_readings).where(column.team == team, column.key.in_(batch)))
