"""The embedded store's tables. `body` is the record; every other column is derived from it, to filter or rank by."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    String,
    Table,
    Text,
    text,
)

from perdure.store.schema import holds, metadata


def _only(condition: str) -> dict[str, Any]:
    return {"sqlite_where": text(condition), "postgresql_where": text(condition)}


memories = Table(
    "memories",
    metadata,
    # A collection has one embedding model. A second one exists while memories move to another model.
    Column("collection", String, primary_key=True),
    Column("key", String, primary_key=True),
    Column("team_id", String, nullable=False),
    Column("owner", String, nullable=False),
    Column("branch", String, nullable=False),
    Column("user_id", String),
    Column("agent_id", String),
    Column("ticker", String),
    Column("memory_type", String, nullable=False),
    Column("is_shared", Boolean, nullable=False),
    Column("is_recallable", Boolean, nullable=False),
    Column("tags", Text, nullable=False),  # Digests, since LIKE ignores case on SQLite and not on PostgreSQL.
    Column("subject_key", String),
    Column("thread_key", String),
    Column("previous", String),
    Column("about", String),
    Column("run_id", String),
    # Microseconds since 1970: a search reads thousands of these, and parsing datetimes would take most of its time.
    Column("known_at", BigInteger, nullable=False),
    Column("observed_at", BigInteger, nullable=False),
    Column("expires_at", BigInteger),
    Column("importance", Double, nullable=False),
    Column("origin", String, nullable=False),
    Column("speaker", BigInteger, nullable=False),
    Column("asks", Boolean, nullable=False),
    Column("title_terms", Integer, nullable=False, server_default="0"),
    Column("first_day", Integer, nullable=False, server_default="0"),
    Column("last_day", Integer, nullable=False, server_default="0"),
    # It grows with each of a team's commits. It is null on a row that `upgrade` has yet to derive anew.
    Column("stored_at", BigInteger),
    Column("model", String, nullable=False),
    Column("terms", LargeBinary, nullable=False),
    Column("vectors", LargeBinary, nullable=False),
    Column("body", Text, nullable=False),
    # Filled while the collection changes its model. No search reads them.
    Column("next_model", String),
    Column("next_vectors", LargeBinary),
    Index(None, "collection", "team_id", "stored_at"),
    Index("ix_memories_underived", "collection", **_only("stored_at IS NULL")),
    Index("ix_memories_tagged", "collection", "team_id", **_only("tags <> ''")),
    Index(None, "collection", "team_id", "ticker"),
    Index(None, "collection", "team_id", "subject_key"),
    Index(None, "collection", "team_id", "thread_key", "observed_at"),
    Index(None, "collection", "about"),
    Index(None, "collection", "user_id"),
    Index(None, "collection", "run_id"),
    info=holds(run="run_id", user="user_id", text=("body",), erased_by="perdure.erasure.memories"),
)

# Each memory's `derived_from`, so that what was drawn from a memory can be looked up.
memory_sources = Table(
    "memory_sources",
    metadata,
    Column("collection", String, primary_key=True),
    Column("key", String, primary_key=True),
    Column("source", String, primary_key=True, index=True),
    ForeignKeyConstraint(["collection", "key"], [memories.c.collection, memories.c.key], ondelete="CASCADE"),
    info=holds(),
)

# Tells every process whether the rows that it holds for the team are up to date.
memory_stamps = Table(
    "memory_stamps",
    metadata,
    Column("collection", String, primary_key=True),
    Column("team_id", String, primary_key=True),
    Column("stamp", String, nullable=False),  # Changes when a row is changed or deleted.
    Column("stored_at", BigInteger, nullable=False, server_default="0"),  # That of the team's newest rows.
    info=holds(),
)
