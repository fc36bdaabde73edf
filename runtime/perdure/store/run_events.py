"""A run's events, numbered in the order that they were committed, so that a reader can go on from any of them."""

from collections.abc import Collection
from datetime import datetime
from typing import Literal, NamedTuple

from sqlalchemy import Connection, bindparam, case, func, insert, select, update

from perdure.core.clock import now
from perdure.store.prepared import Prepared
from perdure.store.runs import lock_row
from perdure.store.tables import run_events, runs

# `stopped` holds the place of the result of a run that has paused or failed, and so may go on.
Type = Literal["text", "abandoned", "step", "wait", "stopped"]


class Logged(NamedTuple):
    number: int
    type: Type
    step: str | None
    attempt: str | None
    text: str | None


class Wait(NamedTuple):
    number: int
    cause: str
    text: str | None
    created_at: datetime


class Head(NamedTuple):
    """All that must change before a reader has anything new to learn."""

    number: int
    status: str
    wake_at: datetime | None


_OWN = run_events.c.run_id == bindparam("run")
_LAST = select(func.coalesce(func.max(run_events.c.number), 0))
_APPEND = Prepared(
    insert(run_events).values(run_id=bindparam("run"), number=_LAST.where(_OWN).scalar_subquery() + 1).inline()
)
_OPEN = Prepared(
    select(run_events.c.step, run_events.c.attempt)
    .where(_OWN, run_events.c.attempt.is_not(None))
    .group_by(run_events.c.step, run_events.c.attempt)
    .having(func.max(case((run_events.c.type == "text", 0), else_=1)) == 0)
)
_AFTER = Prepared(
    select(*(run_events.c[name] for name in Logged._fields))
    .where(_OWN, run_events.c.number > bindparam("after"))
    .order_by(run_events.c.number)
    .limit(bindparam("most"))
)
_HEADS = select(
    runs.c.id, _LAST.where(run_events.c.run_id == runs.c.id).scalar_subquery(), runs.c.status, runs.c.wake_at
)


def append(
    connection: Connection,
    run_id: str,
    type: Type,
    *,
    step: str | None = None,
    attempt: str | None = None,
    text: str | None = None,
) -> None:
    if connection.dialect.name != "sqlite":
        lock_row(connection, run_id)
    row = {
        "type": type,
        "step": step,
        "attempt": attempt,
        "text": text,
        "created_at": now() if type == "wait" else None,
    }
    _APPEND.run(connection, {"run": run_id, **row})


def abandon(connection: Connection, run_id: str, step: str | None = None, *, but: str | None = None) -> None:
    """Mark the attempts at that step, or at any, that have written text and have no result. `but` is left alone."""
    for each in _OPEN.rows(connection, {"run": run_id}):
        if step in (None, each.step) and each.attempt != but:
            append(connection, run_id, "abandoned", step=each.step, attempt=each.attempt)


def after(connection: Connection, run_id: str, number: int, most: int) -> list[Logged]:
    return [Logged(*row) for row in _AFTER.rows(connection, {"run": run_id, "after": number, "most": most})]


def step_numbers(connection: Connection, run_id: str) -> dict[str, int]:
    """By label, the number of the event of each journaled step."""
    query = select(run_events.c.step, run_events.c.number).filter_by(run_id=run_id, type="step")
    return {row.step: row.number for row in connection.execute(query)}


def waits(connection: Connection, run_id: str) -> list[Wait]:
    """Each time that the run has paused, in order, but for any that was stored with no time."""
    column = run_events.c
    query = select(column.number, column.step, column.text, column.created_at).filter_by(run_id=run_id, type="wait")
    return [
        Wait(*row) for row in connection.execute(query.where(column.created_at.is_not(None)).order_by(column.number))
    ]


def drafts(connection: Connection, run_id: str) -> dict[str, str]:
    """By step, the text so far of each reply that is being written."""
    pieces = select(run_events.c.text).filter_by(run_id=run_id, type="text").order_by(run_events.c.number)
    return {
        each.step: "".join(filter(None, connection.scalars(pieces.filter_by(attempt=each.attempt))))
        for each in _OPEN.rows(connection, {"run": run_id})
    }


def heads(connection: Connection, run_ids: Collection[str]) -> dict[str, Head]:
    return {row[0]: Head(*row[1:]) for row in connection.execute(_HEADS.where(runs.c.id.in_(run_ids)))}


def forget_step(connection: Connection, run_id: str, step: str) -> None:
    """The step is to be taken again. The event's number stays taken."""
    connection.execute(update(run_events).filter_by(run_id=run_id, type="step", step=step).values(step=None))


def blank_text(connection: Connection, run_id: str) -> None:
    """Its pieces break words, so it cannot be cut as other text is. The steps still have what is left of it."""
    connection.execute(update(run_events).filter_by(run_id=run_id, type="text").values(text=None))
