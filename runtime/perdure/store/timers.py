"""The timers that runs set. Each starts one later run, and they are bounded so that none can start a storm."""

from datetime import datetime, timedelta
from typing import Any, Literal

from sqlalchemy import Connection, Select, func, select, update

from perdure.core.clock import now
from perdure.core.errors import InputError, NotFoundError
from perdure.core.keys import digest
from perdure.core.model import Frozen
from perdure.store import fence, rows, teams
from perdure.store.database import insert_new
from perdure.store.runs import Run
from perdure.store.tables import runs
from perdure.store.thread_tables import timers

MOST_PENDING = 100
MOST_IN_AN_HOUR = 12

_HOUR = timedelta(hours=1)


class Timer(Frozen):
    id: str
    note: str
    due_at: datetime
    state: Literal["pending", "fired", "cancelled"]
    run_id: str
    """The run that set it, whose stage, user, thread, subject and agent follow."""
    stage: str
    user: str | None
    thread: str | None
    subject: str | None
    agent: str | None
    started: str | None
    """The run that it started."""
    created_at: datetime


_TIMERS = (
    select(*(timers.c[name] if name in timers.c else runs.c[name] for name in Timer.model_fields))
    .join_from(timers, runs)
    .order_by(timers.c.due_at)
)
_PENDING = _TIMERS.where(timers.c.state == "pending")


def add(connection: Connection, run: Run, stage: str, key: str, note: str, due_at: datetime) -> Timer:
    """Set the timer that `key` names, unless it has been set. Raises InputError past a bound."""
    teams.lock(connection, run.team)
    fence.check(connection)
    timer_id, scope = digest(key)[:12], _scope(run)
    if found := _all(connection, _TIMERS.where(timers.c.id == timer_id)):
        return found[0]
    own = select(func.count()).select_from(timers).filter_by(scope=scope)
    if connection.execute(own.filter_by(state="pending")).scalar_one() >= MOST_PENDING:
        raise InputError(f"{MOST_PENDING} timers are waiting, which is the limit. Do without, or cancel one.")
    nearby = select(timers.c.due_at).filter_by(scope=scope).where(timers.c.state != "cancelled")
    times = sorted([due_at, *connection.scalars(nearby.where(timers.c.due_at.between(due_at - _HOUR, due_at + _HOUR)))])
    if any(last - first < _HOUR for first, last in zip(times, times[MOST_IN_AN_HOUR:], strict=False)):
        raise InputError(f"At most {MOST_IN_AN_HOUR} timers may fall due in any hour. Choose a later time.")
    row = {"id": timer_id, "team": run.team, "scope": scope, "run_id": run.id, "stage": stage, "state": "pending"}
    insert_new(connection, timers, row | {"note": note, "due_at": due_at, "created_at": now()})
    return _all(connection, _TIMERS.where(timers.c.id == timer_id))[0]


def pending(connection: Connection, team: str | None = None, **equal: str | None) -> list[Timer]:
    """The soonest first. `equal` names columns of the run that set them; one given as None is not filtered on."""
    conditions = [runs.c[name] == value for name, value in {"team": team, **equal}.items() if value is not None]
    return _all(connection, _PENDING.where(*conditions))


def within_reach(connection: Connection, run: Run) -> list[Timer]:
    """Those that wait for the same user, thread, subject and agent or pipeline."""
    return _all(connection, _PENDING.where(timers.c.scope == _scope(run)))


def due(connection: Connection, limit: int) -> list[Timer]:
    return _all(connection, _PENDING.where(timers.c.due_at <= now()), limit)


def cancel(connection: Connection, team: str, timer_id: str, user: str | None = None) -> Timer:
    """With a `user`, only one of theirs."""
    teams.lock(connection, team)
    found = _all(connection, _TIMERS.where(timers.c.team == team, timers.c.id == timer_id))
    if not found or user not in (None, found[0].user):
        raise NotFoundError(f"There is no timer {timer_id[:80]!r}. `perdure timers list` shows those that wait.")
    if found[0].state == "fired":
        raise InputError(f"Timer {timer_id} has already started run {found[0].started}. Cancel that run instead.")
    end(connection, timer_id, state="cancelled")
    return found[0].model_copy(update={"state": "cancelled"})


def end(connection: Connection, timer_id: str, **values: Any) -> bool:
    """False if it had been fired or cancelled already."""
    return connection.execute(update(timers).filter_by(id=timer_id, state="pending").values(values)).rowcount == 1


def _scope(run: Run) -> str:
    return digest(run.team, run.user, run.thread, run.subject, run.agent or run.pipeline)


def _all(connection: Connection, query: Select[Any], limit: int | None = None) -> list[Timer]:
    return rows.valid(connection, query, lambda row: Timer(**row._mapping), limit)
