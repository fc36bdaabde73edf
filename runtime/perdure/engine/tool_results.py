"""Turns what a tool returned into what a model is shown."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from pydantic_core import to_json

from perdure.llm.attachments import Attachment, attachments_of, media_type_of
from perdure.store import attachments, fence
from perdure.store.database import Database

MOST_ROWS = 10_000


def shown(value: object) -> tuple[str, list[Attachment]]:
    """Its text, and the images and PDFs in it at any depth. Raises ValueError if it cannot be written as JSON."""
    found: list[Attachment] = []

    def plain(part: object) -> object:
        if isinstance(part, Attachment):
            found.append(part)
            return repr(part)
        # The `str` of a DataFrame or an array leaves out rows and columns, and does not say so.
        if hasattr(part, "to_csv") or hasattr(part, "write_csv"):
            return _table(part)
        if callable(as_list := getattr(part, "tolist", None) or getattr(part, "to_pylist", None)):
            return as_list()
        return str(part)

    if isinstance(value, bytes) and media_type_of(value):
        value = Attachment(value)
    if isinstance(value, Attachment) or hasattr(value, "to_csv") or hasattr(value, "write_csv"):
        value = plain(value)
    elif isinstance(value, list) and {type(each) for each in value} in ({Attachment}, {Attachment, str}):
        value = "\n".join(str(plain(each)) for each in value)
    text = (
        value
        if isinstance(value, str)
        else to_json(_without_missing_dates(value), fallback=plain, bytes_mode="base64").decode()
    )
    return text, attachments_of(found)


def keep_attachments(database: Database, run_id: str, attached: Sequence[Attachment]) -> None:
    if attached:
        with database.write() as connection:
            fence.check(connection)
            attachments.save(connection, run_id, {each.reference.digest: each.data for each in attached})


def _without_missing_dates(value: object, depth: int = 4) -> object:
    """The missing date of pandas passes for a `datetime`, and cannot be written as one."""
    if isinstance(value, dict) and depth:
        return {key: _without_missing_dates(each, depth - 1) for key, each in value.items()}
    if isinstance(value, list) and depth:
        return [_without_missing_dates(each, depth - 1) for each in value]
    return None if isinstance(value, datetime) and value != value else value


def _table(frame: Any) -> str:
    """A pandas or Polars table as CSV, under a line that gives its size."""
    rows, first = len(frame), frame.head(MOST_ROWS)
    left_out = f", of which the first {MOST_ROWS:,} follow" if rows > MOST_ROWS else ""
    return f"A table of {rows:,} rows{left_out}:\n{first.to_csv() if hasattr(first, 'to_csv') else first.write_csv()}"
