"""The embedded store's rows, searched inside PostgreSQL, so that a worker holds no team's vectors.

The search is exact. An approximate index is filtered after it is read, and so can lose a small team's rows.
"""

from collections.abc import Sequence
from datetime import datetime
from functools import partial
from typing import Any

import numpy as np
import sqlalchemy as sa
from pgvector.sqlalchemy import VECTOR
from sqlalchemy import Connection, Select, func, select

from perdure.core import clock
from perdure.core.errors import SettingsError
from perdure.memory import text
from perdure.memory.backend import Candidates, Entry, Query, require_model
from perdure.memory.embedded import Condition, EmbeddedBackend, column, matching, visible
from perdure.memory.pool import Pool, Traits, microseconds
from perdure.memory.record import Filter, Scope
from perdure.memory.settings import PGVECTOR_PREFIX
from perdure.store.database import Database, insert_new, take_turns

BY_MEANING = 1000
BY_KEYWORD = 200
LEADERS = 50  # How many of the best of each kind bring their neighbours.
_MOST_TERMS = 24

# No migration makes this, since a store that does not use it needs no extension.
vectors = sa.Table(
    "memory_vectors",
    sa.MetaData(),
    sa.Column("collection", sa.String(collation="C"), primary_key=True),
    sa.Column("key", sa.String(collation="C"), primary_key=True),
    sa.Column("chunk", sa.Integer, primary_key=True),
    sa.Column("embedding", VECTOR(), nullable=False),
    sa.ForeignKeyConstraint(["collection", "key"], [column.collection, column.key], ondelete="CASCADE"),
)
_EXTENSION = sa.text("SELECT installed_version FROM pg_available_extensions WHERE name = 'vector'")


class PgvectorBackend(EmbeddedBackend):
    def __init__(self, database: Database, models: Sequence[str], collection: str = "main") -> None:
        super().__init__(database, models, PGVECTOR_PREFIX + collection)
        self._is_ready = False

    def initialise(self, team_id: str, dimension: int) -> list[str]:
        created = self._create()
        self.check(team_id, dimension)
        return created

    def check(self, team_id: str, dimension: int) -> None:
        with self.database.read() as connection:
            self._has_extension(connection)
            self._holds_any(connection, dimension, *self._models)

    def put(self, team_id: str, entries: Sequence[Entry]) -> None:
        if not self._is_ready:
            self._create()
        # As plain rows they would be stored twice.
        common = {"vectors": b"", "stored_at": microseconds(clock.now().timestamp())}
        rows, model = [self._row(entry) | common for entry in entries], entries[0].record.model
        chunks = [
            {"collection": self.collection, "key": entry.record.key, "chunk": number, "embedding": vector}
            for entry in entries
            for number, vector in enumerate(entry.vectors)
        ]
        with self.database.write() as connection:
            self._claim_model(connection, model)
            self._holds_any(connection, entries[0].vectors.shape[1], model)
            if self._insert(connection, rows, entries):
                insert_new(connection, vectors, chunks)

    def candidates(self, scope: Scope, filter: Filter, now: datetime, query: Query, at_least: int) -> Candidates | None:
        best = self._best([*visible(scope), *matching(filter, now)], query, max(BY_MEANING, 2 * at_least))
        dimension = None if query.vector is None else len(query.vector)
        with self.database.read() as connection:
            rows = connection.execute(best).all() if self._holds_any(connection, dimension, query.model) else []
        if not rows:
            return None
        *traits, distances = zip(*rows, strict=True)
        return Candidates(Pool(traits), -np.array(distances, dtype=np.float64), partial(self.get, scope.team_id))

    def _best(self, conditions: list[Condition], query: Query, wanted: int) -> Select[Any]:
        """The nearest rows, those with the query's rarest terms, and the lines around the best of both."""
        own = (vectors.c.collection == column.collection, vectors.c.key == column.key)
        each = _real(0) if query.vector is None else vectors.c.embedding.max_inner_product(query.vector)
        distance = (
            select((func.min(each) + func.min(each).filter(vectors.c.chunk == 0)) / 2).where(*own).scalar_subquery()
        )
        terms = list(dict.fromkeys(text.terms(query.text)))[:_MOST_TERMS]
        has_terms = [
            sa.cast(func.pg_catalog.position(column.terms, _packed(term)) > 0, sa.Integer).label(f"has_{number}")
            for number, term in enumerate(terms)
        ]
        matches = select(column.key, column.previous, distance.label("distance"), *has_terms)
        rows = matches.where(self._ours, *conditions).cte("matches").prefix_with("MATERIALIZED")
        flags = [rows.c[flag.name] for flag in has_terms]
        # Each term counts for more, the fewer rows have it.
        rarities = (flag * func.ln(1 + func.count().over() / _real(1 + func.sum(flag).over())) for flag in flags)
        weight = sum(rarities, start=_real(0)).label("weight")
        weighed = select(rows.c.key, rows.c.previous, rows.c.distance, weight).subquery()
        nearest = select(rows.c.key, rows.c.previous, rows.c.distance).order_by(rows.c.distance, rows.c.key)
        named = select(weighed.c.key, weighed.c.previous, weighed.c.distance).where(weighed.c.weight > 0)
        keyworded = named.order_by(weighed.c.weight.desc(), weighed.c.distance).limit(BY_KEYWORD).cte("keyworded")
        leaders = sa.union(nearest.limit(LEADERS), select(keyworded).limit(LEADERS)).cte("leaders")
        is_beside = rows.c.key.in_(select(leaders.c.previous)) | rows.c.previous.in_(select(leaders.c.key))
        chosen = sa.union(nearest.limit(wanted), select(keyworded), nearest.where(is_beside)).subquery()
        traits = select(*(column[name] for name in Traits._fields), chosen.c.distance)
        return (
            traits.join(chosen, chosen.c.key == column.key).where(self._ours).order_by(column.observed_at, column.key)
        )

    def _holds_any(self, connection: Connection, dimension: int | None, *models: str) -> bool:
        """Whether the collection has a memory. Raises if its vectors cannot be compared with the embedder's."""
        if (model := self._model(connection)) is None:
            return False
        require_model(model, *models)
        sizes = select(func.vector_dims(vectors.c.embedding)).where(vectors.c.collection == self.collection)
        if dimension and (stored := connection.scalar(sizes.limit(1))) not in (None, dimension):
            raise SettingsError(
                f"These memories have vectors of {stored} dimensions, and the embedder makes {dimension}. "
                "Set the embedder back, or move the memories with `perdure memory migrate`."
            )
        return True

    def _create(self) -> list[str]:
        created = []
        with self.database.write() as connection:
            take_turns(connection, vectors.name)
            if not self._has_extension(connection):
                try:
                    connection.execute(sa.text("CREATE EXTENSION vector"))
                except sa.exc.ProgrammingError:
                    raise SettingsError(
                        f"This user may not create the extension `vector` in {self.database.name}. "
                        "Have an administrator run `CREATE EXTENSION vector` there."
                    ) from None
                created.append("extension vector")
            if not sa.inspect(connection).has_table(vectors.name):
                vectors.create(connection)
                created.append(f"table {vectors.name}")
        self._is_ready = True
        return created

    def _has_extension(self, connection: Connection) -> bool:
        if (found := connection.execute(_EXTENSION).first()) is None:
            raise SettingsError(
                f"The server of {self.database.name} does not have pgvector. Install it there, or use perdure_memory."
            )
        return found.installed_version is not None

    def _stamp(self, connection: Connection, team_id: str) -> None:
        """No process holds vectors that could be out of date."""


def _packed(term: int) -> sa.BindParameter[bytes]:
    return sa.literal(term.to_bytes(4, "little"), sa.LargeBinary)


def _real(value: Any) -> sa.ColumnElement[Any]:
    return sa.cast(value, sa.Double)
