"""The cells of an xlsx file, which is measured before it is parsed."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from itertools import dropwhile
from typing import Any

from perdure.core.errors import InputError

MAX_UNPACKED = 50_000_000
MAX_ELEMENTS = 500_000
MAX_SHEETS = 100
MAX_COLUMNS = 200
_MAX_PARTS = 2000
_MAX_STYLES = 100_000
_LAST_ROW = 2**20

Sheet = list[tuple[int, tuple[object, ...]]]
"""The rows that hold anything, each with its number."""


def sheets_in(data: bytes, name: str) -> list[Sheet]:
    """Only the visible ones."""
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


def _sheets(book: Any, name: str) -> Iterator[Sheet]:
    room = 2 * _LAST_ROW
    for sheet in (each for each in book.worksheets if each.sheet_state == "visible"):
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
