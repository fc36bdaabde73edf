"""Tables as CSV and as Markdown, in which text stays text and numbers stay numbers."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal

from perdure.core.text import printable

# A spreadsheet skips white space, and takes the full-width signs for the plain ones.
# Where its list separator is not the comma, it also begins a cell after a semicolon, a tab or a line's end.
_BEFORE_FORMULA = re.compile(r"(?:^|(?<=[;\t\n]))(?=[^\S\t\n]*\"?[=+\-@\uff1d\uff0b\uff0d\uff20])")
_INLINE_MARKUP = re.compile(r"[\\`*_\[\]<>|&~#!$]|:(?=//)|(?<=www)\.")
_LIST_MARKER = re.compile(r"^(\d*)([-+=.)])(?=\s|$|[-=])")


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table as CSV. Text that a spreadsheet would run as a formula gets an apostrophe in front.

    Give numbers as `int`, `float` or `Decimal`, so that negative ones stay numbers. None is an empty cell.
    """
    written = io.StringIO()
    csv.writer(written).writerows([_csv_cell(cell) for cell in row] for row in (header, *rows))
    return written.getvalue()


def markdown_text(text: str) -> str:
    """`text` on one line, escaped so that Markdown shows it as it is, with no link, image, HTML or table cell."""
    escaped = _INLINE_MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
    return _LIST_MARKER.sub(r"\1\\\2", escaped)


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table as Markdown, with its text escaped. Cells are given as for `csv_text`."""
    lines = [[_markdown_cell(cell) for cell in row] for row in (header, *rows)]
    lines.insert(1, ["---"] * len(header))
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _csv_cell(cell: object) -> str:
    if _is_number(cell):
        return _written(cell)
    return _BEFORE_FORMULA.sub("'", printable(_written(cell)))


def _markdown_cell(cell: object) -> str:
    return _written(cell) if _is_number(cell) else markdown_text(_written(cell))


def _written(cell: object) -> str:
    if cell is None:
        return ""
    if isinstance(cell, float | Decimal):
        return f"{Decimal(str(cell)):f}"  # Never with an exponent.
    return str(cell)


def _is_number(cell: object) -> bool:
    return isinstance(cell, int | float | Decimal)
