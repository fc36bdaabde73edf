"""Typed results that a run keeps for good. A name is a stage, or `stage/part`."""

import json
from collections.abc import Callable, Collection
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel
from sqlalchemy import Connection, bindparam, select

from perdure.core.clock import now
from perdure.core.errors import NewerFormatError
from perdure.core.faults import fault_point
from perdure.store import fence, sharing
from perdure.store.database import Database, insert_new
from perdure.store.prepared import Prepared
from perdure.store.sharing import Base
from perdure.store.tables import checkpoints

FORMAT = 1

M = TypeVar("M", bound=BaseModel)

_GET = Prepared(
    select(checkpoints.c.format, checkpoints.c.value, checkpoints.c.shared).where(
        checkpoints.c.run_id == bindparam("run_id"), checkpoints.c.name == bindparam("name")
    )
)


class Stored(NamedTuple):
    name: str
    value: Any
    created_at: datetime


def get(connection: Connection, run_id: str, name: str, kind: type[M]) -> M | None:
    row = _GET.first(connection, {"run_id": run_id, "name": name})
    if row is None:
        return None
    if row.format > FORMAT:
        raise NewerFormatError(f"The checkpoint {name} of run {run_id}", row.format, FORMAT)
    return kind.model_validate_json(json.dumps(sharing.join(connection, row.value, row.shared)))


def require(database: Database, run_id: str, name: str, kind: type[M]) -> M:
    """A checkpoint that the order of stages guarantees."""
    with database.read() as connection:
        value = get(connection, run_id, name, kind)
    assert value is not None, f"run {run_id} has no checkpoint {name}"
    return value


def once(
    database: Database,
    run_id: str,
    name: str,
    kind: type[M],
    work: Callable[[], M],
    also: Callable[[Connection, M], None] | None = None,
    prefix: Callable[[M], Base] | None = None,
) -> M:
    """Return the checkpoint, doing `work` only if there is none. Of two attempts at once, the first to finish wins.

    `also` is done in the transaction that saves it. `prefix` gives the part of it that many runs have in common.
    """
    with database.read() as connection:
        if (found := get(connection, run_id, name, kind)) is not None:
            return found
    fault_point(f"{name}:begun")
    value = work()
    fault_point(f"{name}:worked")
    row = {"run_id": run_id, "name": name, "format": FORMAT, "created_at": now()}
    whole = json.loads(value.model_dump_json())
    with database.write() as connection:
        fence.check(connection)
        own, shared = sharing.split(connection, whole, prefix(value) if prefix else None)
        won = insert_new(connection, checkpoints, row | {"value": own, "shared": shared})
        if won and also:
            also(connection, value)
    fault_point(f"{name}:saved")
    return value if won else require(database, run_id, name, kind)


def names(connection: Connection, run_id: str) -> list[str]:
    return list(times(connection, run_id))


def times(connection: Connection, run_id: str) -> dict[str, datetime]:
    """When each of the run's checkpoints was saved, from the first."""
    query = select(checkpoints.c.name, checkpoints.c.created_at).where(checkpoints.c.run_id == run_id)
    return {row.name: row.created_at for row in connection.execute(query.order_by(checkpoints.c.created_at))}


def of_run(connection: Connection, run_id: str) -> list[Stored]:
    rows = connection.execute(select(checkpoints).filter_by(run_id=run_id)).all()
    return [Stored(row.name, sharing.join(connection, row.value, row.shared), row.created_at) for row in rows]


def copy(connection: Connection, source: str, target: str, stages: Collection[str]) -> None:
    rows = connection.execute(select(checkpoints).where(checkpoints.c.run_id == source)).mappings()
    kept = [{**row, "run_id": target} for row in rows if row["name"].split("/")[0] in stages]
    insert_new(connection, checkpoints, kept)
