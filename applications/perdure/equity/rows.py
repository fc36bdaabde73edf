"""The rows of a CSV or xlsx file, as brokers and spreadsheets save them."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import dropwhile
from typing import Any, NamedTuple

from perdure.plugin import InputError
from perdure.plugin.text import decode, storable

MAX_BYTES = 10_000_000
MAX_ROWS = 50_000
MAX_CELLS = 500_000
_SEPARATORS = ("\t", ";", ",", "|")
_SAMPLED = 60
_INVISIBLE = re.compile("[\u200b-\u200f\u2060\ufeff]")

MAX_UNPACKED = 50_000_000
MAX_ELEMENTS = 500_000
MAX_SHEETS = 100
MAX_COLUMNS = 200
_MAX_PARTS = 2000
_MAX_STYLES = 100_000
_LAST_ROW = 2**20

Sheet = list[tuple[int, tuple[object, ...]]]
"""The rows that hold anything, each with its number."""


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


def sheets_in(data: bytes, name: str) -> list[Sheet]:
    """The visible sheets of an xlsx file, which is measured before it is parsed."""
    from openpyxl.reader.excel import ExcelReader

    try:
        with warnings.catch_warnings(action="ignore"):
            reader = ExcelReader(_unpacked(data, name), read_only=True, data_only=True, keep_links=False)
            reader.read_manifest()
            reader.read_workbook()
            # A part that stood for several sheets would be measured once and parsed many times.
            parts = [link.target for _, link in reader.parser.find_sheets()]
            if len(parts) > MAX_SHEETS:
                raise _over(name, f"{MAX_SHEETS} sheets")
            if len(set(parts)) < len(parts):
                raise ValueError("sheets share a part")
            reader.read()
            return list(_sheets(reader.wb, name))
    except InputError:
        raise
    except Exception:  # A damaged workbook raises whatever the zip or XML reader met first.
        raise InputError(f"{name} is not an xlsx workbook, or is damaged. Save it again as xlsx or CSV.") from None


def _unpacked(data: bytes, name: str) -> io.BytesIO:
    """The same archive without compression, so that no part can turn out larger than it claims to be."""
    stored, elements = io.BytesIO(), 0
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(stored, "w") as copy:
        parts = source.infolist()
        if sum(part.file_size for part in parts) > MAX_UNPACKED:
            raise InputError(f"{name} unpacks to over {MAX_UNPACKED:,} bytes. Save the one sheet as CSV.")
        if len(parts) > _MAX_PARTS:
            raise _over(name, f"{_MAX_PARTS:,} parts")
        for part in parts:
            if part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("zipfile unpacks other methods without a bound")
            with source.open(part) as file:
                content = file.read(part.file_size)
            count = content.count(b"<") - content.count(b"</")
            if (elements := elements + count) > MAX_ELEMENTS:
                raise _over(name, f"{MAX_ELEMENTS:,} XML elements")
            if part.filename == "xl/styles.xml" and count > _MAX_STYLES:
                raise _over(name, f"{_MAX_STYLES:,} elements of style")
            copy.writestr(part.filename, content)
    return stored


def _sheets(workbook: Any, name: str) -> Iterator[Sheet]:
    room = 2 * _LAST_ROW
    for sheet in (each for each in workbook.worksheets if each.sheet_state == "visible"):
        rows: Sheet = []
        blank = (None,) * MAX_COLUMNS
        # Every bound is given, since a sheet's own account of its size is often wrong.
        for number, row in enumerate(sheet.iter_rows(1, _LAST_ROW, 1, MAX_COLUMNS, values_only=True), 1):
            if (room := room - 1) < 0:
                raise _over(name, f"{2 * _LAST_ROW:,} rows, blank ones included")
            if row is blank or row == blank:
                blank = row
            else:
                rows.append((number, _trimmed(row)))
        yield rows


def _trimmed(row: tuple[object, ...]) -> tuple[object, ...]:
    return tuple(dropwhile(lambda cell: cell is None, reversed(row)))[::-1]


def _over(name: str, limit: str) -> InputError:
    return InputError(f"{name} is over the limit of {limit}. Save the one sheet as CSV.")
