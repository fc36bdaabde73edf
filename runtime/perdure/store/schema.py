"""What tables are declared with: their metadata, column types that behave alike on SQLite and PostgreSQL, and who
owns their rows. Erasure goes by those declarations.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, DateTime, Dialect, Integer, MetaData, Table, TypeDecorator, event

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
    }
)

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


def begins_with(column: ColumnElement[str], prefix: str) -> ColumnElement[bool]:
    """For ids in hex. A range, because LIKE cannot use their index; their column must sort by bytes."""
    return column.between(prefix, prefix + "z")


ERASED = "[erased]"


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


def holds(**declaration: Any) -> dict[str, Ownership]:
    """A table's `info`."""
    return {"ownership": Ownership(**declaration)}


def ownership_of(table: Table) -> Ownership:
    declared: Ownership = table.info["ownership"]
    return declared


@event.listens_for(Table, "after_parent_attach")
def _require_ownership(table: Table, parent: MetaData) -> None:
    if parent is metadata and (fault := _fault_in(table)):
        metadata.remove(table)
        raise TypeError(f"the table `{table.name}` {fault}, by which erasure knows its rows")


def _fault_in(table: Table) -> str | None:
    if (held := table.info.get("ownership")) is None:
        return "needs `info=holds(...)`"
    team = "team" if (held.user or held.subject) and not held.erased_by else None
    named = filter(None, [held.run, held.user, held.subject, team, *held.text, *(held.emptied or ()), *held.names])
    return next((f"has no column `{name}`" for name in named if name not in table.c), None)
