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
        try:
            if (row := result.fetchone()) is None:
                return found, skipped
            found.append(parse(row))
        except INVALID:
            _report(connection, query, len(found) + skipped)
            skipped += 1


def _report(connection: Connection, query: Select[Any], position: int) -> None:
    """Its key is read apart, since the row itself may not be readable."""
    table = query.selected_columns[0].table
    key = connection.execute(query.with_only_columns(*table.primary_key).offset(position).limit(1)).first()
    if (place := (table.name, "/".join(map(str, key or ())))) not in _reported:
        _reported.add(place)
        _log.warning("an invalid row is being passed over; correct or delete it", table=place[0], row=place[1])
