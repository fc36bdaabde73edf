"""Reasons for an agent to run on a subject. They wait in the store until a run takes them."""

from collections.abc import Collection, Sequence
from datetime import date, datetime
from typing import Any, Literal

from pydantic import Field
from sqlalchemy import Connection, Select, func, select, update

from perdure.agents import registry
from perdure.core.clock import now
from perdure.core.model import Frozen
from perdure.store import rows
from perdure.store.agent_tables import wakeups
from perdure.store.database import insert_new
from perdure.store.schema import contains
from perdure.store.tables import runs

Cause = Literal["cron", "event", "manual", "backfill"]
# `screening` waits to be told whether there is anything new, and becomes `quiet` or `pending`.
State = Literal["screening", "quiet", "pending", "started", "missed", "refused"]

MOST_FOLDED = 100
_PRECEDENCE: tuple[tuple[Cause, ...], ...] = (("event", "manual"), ("cron",), ("backfill",))


class Wakeup(Frozen):
    id: str
    team: str
    agent: str
    # Empty for an agent with no subjects.
    subject: str = ""
    user: str | None = None
    cause: Cause
    event: str | None = None
    round: str | None = None
    # Set on a wake-up that stands for one past day, and so is never folded into another.
    as_of: date | None = None
    depth: int = 0
    state: State = "pending"
    detail: str | None = None
    run_id: str | None = None
    due_at: datetime = Field(default_factory=now)
    created_at: datetime = Field(default_factory=now)


def add(connection: Connection, new: Sequence[Wakeup]) -> int:
    added = insert_new(connection, wakeups, [each.model_dump() for each in new])
    for team, agent in {(each.team, each.agent) for each in new} if added else ():
        registry.nudge(connection, team, agent, woken_at=now())
    return added


def change(connection: Connection, ids: Collection[str], **values: Any) -> None:
    connection.execute(update(wakeups).where(wakeups.c.id.in_(ids)).values(values))


def change_if(connection: Connection, wakeup: Wakeup, **values: Any) -> None:
    """Change it unless it has moved on since it was read."""
    connection.execute(update(wakeups).filter_by(id=wakeup.id, state=wakeup.state).values(values))


def listing(
    connection: Connection, *, search: str = "", offset: int = 0, limit: int | None = None, **equal: str
) -> list[Wakeup]:
    """Newest first."""
    query = select(wakeups).filter_by(**equal).order_by(wakeups.c.created_at.desc(), wakeups.c.id).offset(offset)
    if search:
        query = query.where(contains(search, *(wakeups.c[name] for name in ("subject", "cause", "state", "run_id"))))
    return _all(connection, query, limit)


def next_to_run(
    connection: Connection, team: str, agent: str, *, busy: Collection[str], parked: Collection[str], with_events: bool
) -> list[Wakeup]:
    """The longest-waiting wake-up that is due on a subject that is not busy, then those that fold into its run.

    News goes before routine, and a backfill gets only the slots that nothing else wants. A tick on a `parked`
    subject waits.
    """
    own = _pending(team, agent).where(wakeups.c.subject.not_in(busy))
    own = own if with_events else own.where(wakeups.c.cause != "event")
    due = own.where(wakeups.c.due_at <= now(), (wakeups.c.cause != "cron") | wakeups.c.subject.not_in(parked))
    first = next(filter(None, (_all(connection, due.where(wakeups.c.cause.in_(each)), 1) for each in _PRECEDENCE)), [])
    if not first or first[0].as_of:
        return first
    return _all(connection, own.filter_by(subject=first[0].subject, user=first[0].user, as_of=None), MOST_FOLDED)


def next_due(connection: Connection, team: str, agent: str, after: datetime) -> datetime | None:
    waiting = _all(connection, _pending(team, agent).where(wakeups.c.due_at > after), 1)
    return waiting[0].due_at if waiting else None


def count(connection: Connection, team: str, agent: str, *states: State) -> int:
    query = select(func.count()).select_from(wakeups).filter_by(team=team, agent=agent)
    return connection.scalar(query.where(wakeups.c.state.in_(states))) or 0


def event_runs_since(connection: Connection, team: str, agent: str, since: datetime) -> int:
    by_event = select(wakeups.c.id).where(wakeups.c.run_id == runs.c.id, wakeups.c.cause == "event").exists()
    query = select(func.count()).select_from(runs).filter_by(team=team, agent=agent)
    return connection.scalar(query.where(runs.c.created_at > since, by_event)) or 0


def _pending(team: str, agent: str) -> Select[Any]:
    return select(wakeups).filter_by(team=team, agent=agent, state="pending").order_by(wakeups.c.due_at)


def _all(connection: Connection, query: Select[Any], limit: int | None = None) -> list[Wakeup]:
    return rows.valid(connection, query, lambda row: Wakeup(**row._mapping), limit)
