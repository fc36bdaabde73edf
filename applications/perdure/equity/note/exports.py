"""Figures as rows, for a spreadsheet or a Markdown table."""

from collections.abc import Iterable, Sequence

from perdure.equity.figures.figure import Figure
from perdure.plugin.text import csv_text

FIGURE_COLUMNS = (
    *("fiscal_label", "period_start", "period_end", "metric", "value", "unit"),
    *("split_factor", "estimate", "formula", "filed", "source", "segment"),
)
SEGMENT_COLUMNS = (
    *("fiscal_label", "period_start", "period_end", "metric", "cut", "segment"),
    *("value", "year_ago", "unit", "source", "is_nested"),
)


def rows_of(figures: Iterable[Figure], columns: Sequence[str]) -> list[list[object]]:
    return [[_cell(getattr(figure, column)) for column in columns] for figure in figures]


def figures_csv(figures: Iterable[Figure]) -> str:
    """One row for each figure, safe to open in a spreadsheet."""
    return csv_text(FIGURE_COLUMNS, rows_of(figures, FIGURE_COLUMNS))


def _cell(value: object) -> object:
    return str(value) if isinstance(value, bool) else value
