"""Memories in Perdure's own database, searched exactly: SQL narrows the rows and numpy scores all that remain."""

import json
import threading
import uuid
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache
from sqlalchemy import ColumnElement, Connection, bindparam, delete, or_, select, update

from perdure.core.keys import digest
from perdure.memory.backend import Candidates, Entry, Lineage, Page, batches, require_model
from perdure.memory.pool import Floats, Indexes, Pool, Traits, microseconds
from perdure.memory.record import EXACT_FILTERS, Filter, Record, Scope
from perdure.memory.tables import memories, memory_sources, memory_stamps
from perdure.store.database import Database, insert_new, take_turns, upsert

_CACHE_BYTES = 256 * 2**20
_KEYS_PER_STATEMENT = 500

Condition = ColumnElement[bool]
column = memories.c


class _Snapshot(NamedTuple):
    """The rows that one scope and filter match, kept between searches. It holds no text."""

    stamp: str
    good_until: float
    pool: Pool
    vectors: Floats
    first_chunks: Indexes


class EmbeddedBackend:
    def __init__(self, database: Database, model: str, collection: str = "main") -> None:
        self._database = database
        self._model = model
        self._collection = collection
        self._ours = column.collection == collection
        self._snapshots: LRUCache[tuple[Scope, Filter], _Snapshot] = LRUCache(_CACHE_BYTES, _size)
        self._lock = threading.Lock()

    def initialise(self, team_id: str, dimension: int) -> list[str]:
        self.check(team_id, dimension)
        return []

    def check(self, team_id: str, dimension: int) -> None:
        with self._database.read() as connection:
            self._check_model(connection)

    def put(self, team_id: str, entries: Sequence[Entry]) -> None:
        rows = [self._row(entry) for entry in entries]
        with self._database.write() as connection:
            self._claim_model(connection)
            if self._insert(connection, rows, entries):
                self._stamp(connection, team_id)

    def get(self, team_id: str, keys: Collection[str]) -> list[Record]:
        # The team is checked here because, given the choice, SQLite would scan the team's index.
        found = (
            record for batch in batches(keys, _KEYS_PER_STATEMENT) for record in self._records(column.key.in_(batch))
        )
        return [record for record in found if record.team_id == team_id]

    def select(self, scope: Scope, filter: Filter, now: datetime) -> list[Record]:
        return self._records(*visible(scope), *matching(filter, now))

    def candidates(
        self, scope: Scope, filter: Filter, now: datetime, query: str, vector: Floats, at_least: int
    ) -> Candidates | None:
        snapshot = self._snapshot(scope, filter, now, len(vector))
        if snapshot is None:
            return None
        # einsum, because BLAS would start threads that cost more than this product does.
        similarity = np.maximum.reduceat(np.einsum("ij,j->i", snapshot.vectors, vector), snapshot.first_chunks)
        return Candidates(snapshot.pool, similarity, partial(self.get, scope.team_id))

    def on_subjects(self, scope: Scope, subject_keys: Collection[str]) -> list[Record]:
        return [
            record
            for batch in batches(subject_keys, _KEYS_PER_STATEMENT)
            for record in self._records(*visible(scope), column.subject_key.in_(batch))
        ]

    def last_in_thread(self, scope: Scope, thread_key: str) -> str | None:
        thread = select(column.key).where(self._ours, *visible(scope), column.thread_key == thread_key)
        with self._database.read() as connection:
            key: str | None = connection.scalar(thread.order_by(column.observed_at.desc()).limit(1))
        return key

    def restamp(self, team_id: str, records: Sequence[Record]) -> None:
        one = update(memories).where(self._ours, column.key == bindparam("changed"))
        with self._database.write() as connection:
            connection.execute(one, [{"changed": record.key, **_changeable(record)} for record in records])
            self._stamp(connection, team_id)

    def delete(self, team_id: str, keys: Collection[str]) -> list[Record]:
        records = self.get(team_id, keys)
        with self._database.write() as connection:
            for batch in batches([record.key for record in records], _KEYS_PER_STATEMENT):
                connection.execute(delete(memories).where(self._ours, column.key.in_(batch)))
            self._stamp(connection, team_id)
        return records

    def of_team(self, team_id: str, *, torn: bool = False) -> list[Record]:
        return self._records(column.team_id == team_id)

    def lineage(self, team_id: str) -> Lineage:
        def found(field: str, values: Collection[str]) -> list[Record]:
            if field == "id" and len(keyed := self.get(team_id, values)) == len(set(values)):
                return keyed
            if field in ("id", "subject_id"):  # These have no column.
                return [each for each in self.of_team(team_id) if getattr(each, field) in values or each.key in values]
            conditions = (_is_among(field, batch) for batch in batches(values, _KEYS_PER_STATEMENT))
            # As in `get`, the team is left out of the statement so that it goes by the narrower index.
            return [record for each in conditions for record in self._records(each) if record.team_id == team_id]

        return found

    def page(self, cursor: str | None, size: int) -> Page:
        following = select(column.body).where(self._ours, column.key > (cursor or "")).order_by(column.key)
        with self._database.read() as connection:
            records = [Record.load(json.loads(body)) for body in connection.scalars(following.limit(size))]
        return Page(records, records[-1].key if len(records) == size else None)

    def _records(self, *conditions: Condition) -> list[Record]:
        with self._database.read() as connection:
            bodies = connection.scalars(select(column.body).where(self._ours, *conditions)).all()
        return [Record.load(json.loads(body)) for body in bodies]

    def _snapshot(self, scope: Scope, filter: Filter, now: datetime, dimension: int) -> _Snapshot | None:
        with self._database.read() as connection:
            # The stamp is read first: rows newer than their stamp cause a needless reload, and never a stale answer.
            stamps = memory_stamps.c
            stamp = connection.scalar(
                select(stamps.stamp).where(stamps.collection == self._collection, stamps.team_id == scope.team_id)
            )
            with self._lock:
                snapshot = self._snapshots.get((scope, filter))
            if snapshot and snapshot.stamp == stamp and microseconds(now.timestamp()) < snapshot.good_until:
                return snapshot
            self._check_model(connection)
            wanted = select(*(column[name] for name in Traits._fields), column.expires_at, column.vectors)
            rows = connection.execute(wanted.where(self._ours, *visible(scope), *matching(filter, now))).all()
        if not rows:
            return None
        *traits, expiries, blobs = zip(*rows, strict=True)
        counts = np.fromiter(map(len, blobs), np.intp, len(blobs)) // (4 * dimension)
        snapshot = _Snapshot(
            stamp or "",
            min((expiry for expiry in expiries if expiry is not None), default=np.inf),
            Pool(traits),
            np.frombuffer(b"".join(blobs), dtype="<f4").reshape(-1, dimension),
            np.cumsum(counts) - counts,
        )
        if _size(snapshot) <= _CACHE_BYTES:
            with self._lock:
                self._snapshots[scope, filter] = snapshot
        return snapshot

    def _insert(self, connection: Connection, rows: list[dict[str, Any]], entries: Sequence[Entry]) -> int:
        # In one order, so that two writers of the same memories cannot each wait for the other.
        new = insert_new(connection, memories, sorted(rows, key=itemgetter("key")))
        edges = sorted({(record.key, source) for record, _ in entries for source in record.derived_from})
        sources = [{"collection": self._collection, "key": key, "source": source} for key, source in edges]
        insert_new(connection, memory_sources, sources if new else [])
        return new

    def _claim_model(self, connection: Connection) -> None:
        """A collection's first writer settles its model."""
        if not self._check_model(connection):
            take_turns(connection, f"collection {self._collection}")
            self._check_model(connection)

    def _check_model(self, connection: Connection) -> bool:
        """Whether the collection has a memory. Raises if another model embedded it."""
        stored = connection.scalar(select(column.model).where(self._ours).limit(1))
        require_model(stored or self._model, self._model)
        return stored is not None

    def _stamp(self, connection: Connection, team_id: str) -> None:
        row = {"collection": self._collection, "team_id": team_id, "stamp": uuid.uuid4().hex}
        upsert(connection, memory_stamps, row)

    def _row(self, entry: Entry) -> dict[str, Any]:
        record = entry.record
        copied = ("team_id", "owner", "branch", *EXACT_FILTERS)
        return {
            **{name: getattr(record, name) for name in (*copied, "subject_key", "about", "run_id", "model")},
            **Traits.of(record)._asdict(),
            "collection": self._collection,
            "tags": " ".join(map(digest, record.tags)),
            "observed_at": microseconds(record.observed_at.timestamp()),
            "vectors": entry.vectors.astype("<f4").tobytes(),
            **_changeable(record),
        }


def _is_among(field: str, values: list[str]) -> Condition:
    if field != "derived_from":
        return column[field].in_(values)
    edges = memory_sources.c
    return column.key.in_(select(edges.key).where(edges.source.in_(values)))


def _changeable(record: Record) -> dict[str, Any]:
    return {
        "is_recallable": record.is_recallable,
        "expires_at": microseconds(record.recalled_until.timestamp()) if record.recalled_until else None,
        "body": json.dumps(record.dump(), ensure_ascii=False),
    }


def visible(scope: Scope) -> list[Condition]:
    is_own: Condition = column.owner.in_(scope.owners)
    if scope.sees_every_subject:
        is_own |= column.owner.startswith("subject:") & (column.agent_id == scope.agent_id)
    return [column.team_id == scope.team_id, is_own, column.branch.in_(scope.branches)]


def matching(filter: Filter, now: datetime) -> Iterator[Condition]:
    for name in EXACT_FILTERS:
        if (value := getattr(filter, name)) is not None:
            yield column[name] == value
    for tag in filter.tags:
        yield column.tags.contains(digest(tag))
    if filter.known_from:
        yield column.known_at >= microseconds(filter.known_from.timestamp())
    if filter.known_by:
        yield column.known_at <= microseconds(filter.known_by.timestamp())
    if not filter.history:
        yield column.is_recallable
        yield or_(column.expires_at.is_(None), column.expires_at > microseconds((filter.known_by or now).timestamp()))


def _size(snapshot: _Snapshot) -> int:
    return snapshot.vectors.nbytes + 2 * snapshot.pool.terms.nbytes + 200 * snapshot.pool.size
