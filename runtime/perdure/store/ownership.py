"""What each table declares of the people and runs that own its rows. Erasure goes by these declarations."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Table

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
