"""What tables are declared with: their metadata, column types that behave alike on SQLite and PostgreSQL, who owns
their rows and how long those live. Erasure and retention go by those declarations.
"""

import json
import re
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    DateTime,
    Dialect,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    TypeDecorator,
    event,
    literal,
    or_,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
    }
)
"""The SQLAlchemy metadata on which every table is declared."""

# For what only ever grows. SQLite's INTEGER has 64 bits already, and it numbers rows with no other type.
Counter = BigInteger().with_variant(Integer, "sqlite")


class Instant(TypeDecorator[datetime]):
    """A zoned time, stored as UTC without a zone because SQLite cannot keep one."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return None if value is None else value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return None if value is None else value.replace(tzinfo=UTC)


class Packed(TypeDecorator[Any]):
    """JSON in UTF-8, compressed with zlib."""

    impl = LargeBinary
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> bytes:
        return zlib.compress(json.dumps(value, separators=(",", ":")).encode())

    def process_result_value(self, value: Any, dialect: Dialect) -> Any:
        return json.loads(zlib.decompress(value))


def begins_with(column: ColumnElement[str], prefix: str) -> ColumnElement[bool]:
    """For ids in hex. A range, because LIKE cannot use their index; their column must sort by bytes."""
    return column.between(prefix, prefix + "z")


def contains(text: str, *columns: ColumnElement[Any]) -> ColumnElement[bool]:
    """Whether any of the columns has `text` in it, in any case. SQLite knows the cases only of ASCII's letters."""
    pattern = literal("%" + re.sub(r"[%_/]", r"/\g<0>", text) + "%")
    return or_(*(_Like(column, pattern) for column in columns))


class _Like(FunctionElement[bool]):
    """LIKE in any case. For SQLite, SQLAlchemy's `ilike` lowers both sides first, which only makes a scan slower."""

    inherit_cache = True


@compiles(_Like)
def _write_like(element: _Like, compiler: SQLCompiler, **options: Any) -> str:
    column, pattern = (compiler.process(each, **options) for each in element.clauses)
    operator = "LIKE" if compiler.dialect.name == "sqlite" else "ILIKE"
    return f"(({column}) {operator} {pattern} ESCAPE '/')"


ERASED = "[erased]"


@dataclass(frozen=True)
class Expiry:
    """When retention deletes a table's rows. It spares those of a run that has not ended."""

    since: str | None = None
    """The column with the time that a row's age counts from. Default: the end of its run."""
    days: int | None = None
    """Default: the setting `keep_finished_days`."""
    only: Callable[[Table], ColumnElement[bool]] | None = None
    """Given the table, returns the condition that a row must also meet."""


@dataclass(frozen=True)
class Ownership:
    """With nothing given, it declares that the table holds only settings, numbers, digests and Perdure's own words."""

    run: str | None = None
    """The column that names the run which a row belongs to."""
    user: str | None = None
    subject: str | None = None
    """The columns that name a row's user and subject, where the row can exist without a run."""
    text: tuple[str, ...] = ()
    """The columns that can hold personal text."""
    emptied: Mapping[str, Any] | None = None
    """What replaces that text when the row's owner is erased. With None, the row is deleted."""
    names: Mapping[str, Any] = field(default_factory=dict)
    """The columns that identify a user or subject, with what replaces each when that is who is erased."""
    erased_by: str | None = None
    """The module that erases from the table, if one row can hold the text of several owners."""
    lives: Literal["for ever", "with journal", "with run"] = "for ever"
    """Whether a run's rows go with its journal, or with the run itself. One that lives for ever keeps its run."""
    expires: Expiry | None = None


def holds(**declaration: Any) -> dict[str, Ownership]:
    """A table's `info`, which declares who owns its rows, which columns hold personal text, and how long rows live."""
    return {"ownership": Ownership(**declaration)}


def ownership_of(table: Table) -> Ownership:
    declared: Ownership = table.info["ownership"]
    return declared


def declarations() -> list[tuple[Table, Ownership]]:
    """Every table, an application's too. Each comes before those that it refers to."""
    return [(table, ownership_of(table)) for table in reversed(metadata.sorted_tables)]


@event.listens_for(Table, "after_parent_attach")
def _require_ownership(table: Table, parent: MetaData) -> None:
    if parent is metadata and (fault := _fault_in(table)):
        metadata.remove(table)
        raise TypeError(f"the table `{table.name}` {fault}, by which erasure and retention know its rows")


def _fault_in(table: Table) -> str | None:
    if (held := table.info.get("ownership")) is None:
        return "needs `info=holds(...)`"
    team = "team" if (held.user or held.subject) and not held.erased_by else None
    since = held.expires and held.expires.since
    if not held.run and (held.lives != "for ever" or (held.expires and not since)):
        return "has rows whose life depends on their run's, and so needs `run=`"
    named = filter(
        None, [held.run, held.user, held.subject, team, since, *held.text, *(held.emptied or ()), *held.names]
    )
    return next((f"has no column `{name}`" for name in named if name not in table.c), None)
