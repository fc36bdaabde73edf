"""The rows of a CSV or xlsx file, as brokers and spreadsheets save them."""

import csv
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from perdure.core.errors import InputError
from perdure.core.files import decode
from perdure.core.text import storable
from perdure.equity.workbook import sheets_in

MAX_BYTES = 10_000_000
MAX_ROWS = 50_000
MAX_CELLS = 500_000
_SEPARATORS = ("\t", ";", ",", "|")
_SAMPLED = 60
_INVISIBLE = re.compile("[\u200b-\u200f\u2060\ufeff]")


class Row(NamedTuple):
    number: int
    cells: list[str]

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


def rows_in(data: bytes, name: str, is_header: Callable[[Row], bool]) -> list[Row]:
    """Without blank rows. Of the ways to read the file, sheets or separators, one that finds a header is preferred."""
    if data.startswith((b"\xd0\xcf\x11\xe0", b"%PDF")):
        raise InputError(f"{name} is a PDF, or an old or encrypted workbook. Save it as CSV or xlsx.")
    if data.startswith(b"PK\x03\x04"):
        sheets = [sheet for sheet in sheets_in(data, name) if sheet]
        headed = (sheet for sheet in sheets if any(map(is_header, _rows(sheet[:_SAMPLED], name))))
        return _rows(next(headed, sheets[0] if sheets else []), name)
    return _separated(decode(data, name, windows_1252=True), name, is_header)


def heading(cell: str) -> str:
    """In lower case, without punctuation."""
    return " ".join(re.findall(r"[^\W_]+|%", cell.lower()))


def _separated(text: str, name: str, is_header: Callable[[Row], bool]) -> list[Row]:
    if re.match(r"\s*<(?:!doctype|html|\?xml)", text, re.IGNORECASE):
        raise InputError(f"{name} is a web page, not a table. Give CSV or xlsx.")
    lines = _INVISIBLE.sub("", re.sub(r'\A"?sep=."?(?=\n)', "", text)).split("\n")

    def read(separator: str, some: list[str]) -> list[Row]:
        reader = csv.reader((f"{line}\n" for line in some), delimiter=separator, skipinitialspace=True, strict=False)
        return _rows(((reader.line_num, record) for record in reader if any(record)), name)

    def fit(separator: str) -> tuple[bool, int]:
        try:
            wide = [row for row in read(separator, lines[:_SAMPLED]) if len(row.cells) > 1]
        except csv.Error:  # A long line is one overlong field to every separator but its own.
            return False, -1
        return any(map(is_header, wide)), len(wide)

    try:
        rows = read(max(_SEPARATORS, key=fit), lines)
    except csv.Error as error:
        raise InputError(f"{name} cannot be read as CSV: {error}. Check its quotation marks.") from None
    if text.count('"') % 2 and rows and rows[-1].number - (rows[-2].number if len(rows) > 1 else 0) > 2:
        raise InputError(f"{name} has a quotation mark that is never closed, which hides the rows after it. Close it.")
    return rows


def _rows(records: Iterable[tuple[int, Sequence[object]]], name: str) -> list[Row]:
    rows, room = [], MAX_CELLS
    for number, record in records:
        if (room := room - len(record)) < 0:
            raise InputError(
                f"{name} is over the limit of {MAX_CELLS:,} cells. Delete the columns that are not needed."
            )
        if any(cells := list(map(_clean, record))):
            if number > MAX_ROWS:
                raise InputError(f"{name} is over the limit of {MAX_ROWS:,} rows. Shorten it.")
            rows.append(Row(number, cells))
    return rows


def _clean(cell: object) -> str:
    if isinstance(cell, datetime):
        return str(cell.date())
    text = " ".join(storable("" if cell is None else str(cell)).split())
    # Exporters write ="0123" and '0123 to stop a spreadsheet from reading text as a number.
    return (text[1:] if text.startswith('="') and text.endswith('"') else text).strip("'\"“”‘’ ")
