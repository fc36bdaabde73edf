"""What the ledger knows of tool calls that were started and have given no result."""

import time

from sqlalchemy import Connection, bindparam, func, select, update

from perdure.store.journal import StepKey
from perdure.store.prepared import Prepared
from perdure.store.tables import attempts

_OF_RUN = attempts.c.run_id == bindparam("run")
_LOST = (
    _OF_RUN,
    attempts.c.step == bindparam("label"),
    attempts.c.state == "held",
    attempts.c.lease_until < bindparam("now"),
)
_COUNT_LOST = Prepared(select(func.count().label("lost")).where(*_LOST))
_OVERDUE = Prepared(
    select(attempts.c.step).where(
        _OF_RUN,
        attempts.c.name == bindparam("tool"),
        attempts.c.state == "overdue",
        attempts.c.lease_until > bindparam("now"),
    )
)


def lost(connection: Connection, key: StepKey, *, by: float) -> int:
    """How many attempts at the step were never closed, and have leases that end before `by`."""
    return int(_COUNT_LOST.first(connection, {"run": key.run_id, "label": key.label, "now": by}).lost)


def write_off(connection: Connection, key: StepKey) -> None:
    """Close the lost attempts, so that a person who resumes the run starts the count afresh."""
    closed = update(attempts).where(*_LOST).values(state="unknown", error="Its worker died.")
    connection.execute(closed, {"run": key.run_id, "label": key.label, "now": time.time()})


def overdue(connection: Connection, run_id: str, tool: str) -> set[str]:
    """The labels of the run's calls of the tool that are still running after their timeout."""
    return {row.step for row in _OVERDUE.rows(connection, {"run": run_id, "tool": tool, "now": time.time()})}


def tool_steps(connection: Connection, run_id: str) -> set[str]:
    """The labels of the run's tool calls that were started, whether or not they finished."""
    started = select(attempts.c.step).filter_by(run_id=run_id, kind="tool").where(attempts.c.state != "unsent")
    return set(connection.scalars(started))
