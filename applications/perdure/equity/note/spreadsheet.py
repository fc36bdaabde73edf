"""Figures as CSV."""

import csv
import io
from collections.abc import Iterable

from perdure.core.text import printable
from perdure.equity.figures.figure import Figure

_COLUMNS = (
    *("fiscal_label", "period_start", "period_end", "metric", "value", "unit"),
    *("split_factor", "estimate", "formula", "filed", "source"),
)
_STARTS_FORMULA = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def figures_csv(figures: Iterable[Figure]) -> str:
    text = io.StringIO()
    rows = ([_inert(getattr(figure, column)) for column in _COLUMNS] for figure in figures)
    csv.writer(text, lineterminator="\n").writerows([_COLUMNS, *rows])
    return text.getvalue()


def _inert(value: object) -> object:
    """Numbers stay numbers, negative or not. Text that a spreadsheet would run gets an apostrophe."""
    if not isinstance(value, str):
        return value
    # Where the list separator is a semicolon, a spreadsheet would begin a new cell after one.
    text = " ".join(printable(value).replace(";", ",").split())
    return f"'{text}" if text.startswith(_STARTS_FORMULA) else text
