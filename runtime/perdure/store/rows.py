"""Reads many rows so that one which is invalid, as after an edit by hand, keeps no other from being worked on."""

from collections.abc import Callable
from typing import Any, TypeVar

import structlog
from sqlalchemy import Connection, Row, Select

T = TypeVar("T")

# What a bad value raises on its way from a column to a model. pydantic's and JSON's errors are ValueErrors.
INVALID = (ValueError, TypeError, KeyError)

_log = structlog.get_logger()
_reported: set[tuple[str, str]] = set()


def valid(
    connection: Connection, query: Select[Any], parse: Callable[[Row[Any]], T], limit: int | None = None
) -> list[T]:
    """The first `limit` rows that `parse` accepts. Each of the others is logged once."""
    allowance = 0
    while True:
        found, skipped = _read(connection, query if limit is None else query.limit(limit + allowance), parse)
        if limit is None or skipped <= allowance or len(found) >= limit:
            return found[:limit]
        allowance = skipped


def _read(connection: Connection, query: Select[Any], parse: Callable[[Row[Any]], T]) -> tuple[list[T], int]:
    result, found, skipped = connection.execute(query), list[T](), 0
    while True:
        row = None
        try:
            if (row := result.fetchone()) is None:
                return found, skipped
            found.append(parse(row))
        except INVALID:
            skipped += 1
            table = str(query.selected_columns[0].table)
            name = "unknown" if row is None else str(row._mapping.get("id") or row._mapping.get("name"))
            if (table, name) not in _reported:
                _reported.add((table, name))
                _log.warning("an invalid row is being passed over; correct or delete it", table=table, row=name)
