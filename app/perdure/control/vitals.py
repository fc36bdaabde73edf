"""What the store says of the whole system's health, whichever process asks."""

from datetime import datetime

from sqlalchemy import Connection, func, select

from perdure.core.clock import now
from perdure.core.model import Frozen
from perdure.memory.upkeep_tables import erasures
from perdure.store.agent_tables import agents, outbox, wakeups
from perdure.store.tables import attempts, checkpoints, runs


class Vitals(Frozen):
    running: int
    paused: int
    oldest_wakeup_seconds: float
    longest_run_silence_seconds: float
    undelivered_messages: int
    oldest_erasure_seconds: float


def vitals(connection: Connection) -> Vitals:
    def count(status: str) -> int:
        return connection.scalar(select(func.count()).select_from(runs).filter_by(status=status)) or 0

    troubled = select(func.count()).select_from(outbox).filter_by(state="waiting").where(outbox.c.error.is_not(None))
    unerased = select(func.min(erasures.c.begun_at)).where(erasures.c.finished_at.is_(None))
    return Vitals(
        running=count("running"),
        paused=count("paused"),
        oldest_wakeup_seconds=_age(_oldest_wakeup(connection)),
        longest_run_silence_seconds=_age(_longest_silence(connection)),
        undelivered_messages=connection.scalar(troubled) or 0,
        oldest_erasure_seconds=_age(connection.scalar(unerased)),
    )


def _oldest_wakeup(connection: Connection) -> datetime | None:
    """A paused agent's wake-ups wait by design, and a past day's are late by design."""
    oldest = select(func.min(wakeups.c.due_at)).where(
        wakeups.c.team == agents.c.team,
        wakeups.c.agent == agents.c.name,
        wakeups.c.state.in_(("pending", "screening")),
        wakeups.c.as_of.is_(None),
    )
    due: datetime | None = connection.scalar(
        select(func.min(oldest.scalar_subquery())).select_from(agents).where(~agents.c.paused)
    )
    return due


def _longest_silence(connection: Connection) -> datetime | None:
    latest = [
        select(func.max(table.c.created_at)).where(table.c.run_id == runs.c.id).scalar_subquery()
        for table in (attempts, checkpoints)
    ]
    rows = connection.execute(select(runs.c.updated_at, *latest).filter_by(status="running"))
    return min((max(filter(None, row)) for row in rows), default=None)


def _age(since: datetime | None) -> float:
    return max((now() - since).total_seconds(), 0) if since else 0
