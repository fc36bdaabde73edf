"""Brings a collection of the store up to date in place. Each step can be interrupted, and repeated by any process."""

import time
import uuid

import structlog
from sqlalchemy import ColumnElement, Update, bindparam, case, or_, select, update

from perdure.core.errors import SettingsError, UnavailableError
from perdure.memory import text
from perdure.memory.embedded import EmbeddedBackend, column, record_of, stamps
from perdure.memory.embedding import Embedder
from perdure.memory.pool import Traits, microseconds
from perdure.memory.service import Memory
from perdure.memory.tables import memories, memory_stamps
from perdure.store.database import allow_pauses

SECONDS_AT_A_TIME = 15
_DERIVED_AT_ONCE = 2000
_EMBEDDED_AT_ONCE = 32
_SWITCH_SECONDS = 600
_log = structlog.get_logger()


def derive(backend: EmbeddedBackend) -> None:
    """Work out anew what ranking reads, for the rows that a migration has marked by emptying `stored_at`."""
    marked = select(column.body, column.model).filter_by(collection=backend.collection, stored_at=None)
    while True:
        with backend.database.read() as connection:
            records = [record_of(*row) for row in connection.execute(marked.limit(_DERIVED_AT_ONCE))]
        if not records:
            return
        rows = [Traits.of(record)._asdict() | {"row": record.key} for record in records]
        with backend.database.write() as connection:
            newest = max(microseconds(record.observed_at.timestamp()) for record in records)
            connection.execute(
                _restamped(backend).values(stored_at=case((stamps.stored_at < newest, newest), else_=stamps.stored_at))
            )
            connection.execute(_one(backend).values(stored_at=column.observed_at), rows)


def advance(memory: Memory, seconds: float) -> None:
    """Go on changing the embedded store's model, if it has a former one. Until that is done, the old serves."""
    backend, embedder = memory.backend, memory.embedder
    if type(backend) is not EmbeddedBackend or backend.model_of("") not in embedder.models[1:]:
        return
    _log.info("embedding memories anew", model=embedder.model)
    try:
        is_done = _change_model(backend, embedder, seconds)
    except (SettingsError, UnavailableError) as error:
        _log.warning("memory keeps its model", cause=str(error))
    else:
        if is_done:
            embedder.forget_all()


def _change_model(backend: EmbeddedBackend, embedder: Embedder, seconds: float) -> bool:
    """Embed the collection with `embedder` for about that long, and say whether it now has that model.

    The old vectors serve until every memory has its new ones. One transaction then switches them all.
    """
    deadline, ours, cursor = time.monotonic() + seconds, column.collection == backend.collection, ""
    lacking = select(column.body, column.model).where(ours, _lacks(embedder.model)).order_by(column.key)
    while backend.model_of("") in embedder.models[1:]:
        if time.monotonic() > deadline:
            return False
        with backend.database.read() as connection:
            batch = connection.execute(lacking.where(column.key > cursor).limit(_EMBEDDED_AT_ONCE)).all()
        records = [record_of(*row) for row in batch]
        cursor = records[-1].key if records else ""
        rows = [
            {"row": each.key, "next_vectors": embedder.embed(text.passages(each.text)).tobytes()} for each in records
        ]
        with backend.database.write() as connection:
            if rows:
                connection.execute(_one(backend).values(next_model=embedder.model), rows)
                continue
            allow_pauses(connection, _SWITCH_SECONDS)
            connection.execute(_restamped(backend))  # This also keeps every team's writers waiting.
            if connection.execute(lacking.limit(1)).first() is None:
                switched = {"vectors": column.next_vectors, "model": column.next_model}
                ready = update(memories).where(ours, column.next_model == embedder.model)
                connection.execute(ready.values(**switched, next_vectors=None, next_model=None))
    return True


def _lacks(model: str) -> ColumnElement[bool]:
    return (column.model != model) & or_(column.next_model.is_(None), column.next_model != model)


def _one(backend: EmbeddedBackend) -> Update:
    return update(memories).where(column.collection == backend.collection, column.key == bindparam("row"))


def _restamped(backend: EmbeddedBackend) -> Update:
    return update(memory_stamps).filter_by(collection=backend.collection).values(stamp=uuid.uuid4().hex)
