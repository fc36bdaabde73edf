"""A note's segments, product lines and markets, as the console's bar charts take them."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from perdure.equity.checkpoints import NoteState
from perdure.equity.figures.parts import CUT_NAMES, Breakdown
from perdure.equity.wording import Units, capital, name_of, units_of

_MOST_PARTS = 8  # A chart has that many colours.


class SegmentChart(NamedTuple):
    title: str
    labels: list[str]
    series: dict[str, list[float | None]]
    show: Callable[[float], str]
    tick: Callable[[float], str]


def segment_charts(stored: Mapping[str, Any]) -> Iterator[SegmentChart]:
    """One for each breakdown in a note's state, at the scale of the note's own tables."""
    if stored.get("breakdowns"):
        state = NoteState.model_validate(stored)
        units = units_of(state.figures)
        for breakdown in state.breakdowns:
            yield _chart(breakdown, state.period.label_from(breakdown.start), units)


def _chart(breakdown: Breakdown, period: str, units: Units) -> SegmentChart:
    """Its bars stand side by side, since sales between segments keep a stack from being the company's total."""
    counted = [part for part in breakdown.parts if not part.is_nested]
    largest = sorted(counted, key=lambda part: -abs(part.value))[:_MOST_PARTS]
    parts = [part for part in counted if part in largest]  # In the filing's order, so that each keeps its colour.
    title = capital(name_of(breakdown.metric))
    if breakdown.total and breakdown.total.label:
        title += f" of {breakdown.total.label}"
    title += f" {'' if breakdown.cut == 'line' else 'by '}{CUT_NAMES[breakdown.cut]}"
    if len(parts) < len(counted):
        title += f", the {len(parts)} largest of {len(counted)}"
    title += f" ({units.caption}, {breakdown.start} to {breakdown.end})"

    labels = ["A year earlier", period]
    series: dict[str, list[float | None]] = {part.label: [part.year_ago, part.value] for part in parts}
    if all(part.year_ago is None for part in parts):
        labels, series = [period], {part.label: [part.value] for part in parts}
    cell = partial(units.cell, breakdown.metric)
    return SegmentChart(title, labels, series, show=cell, tick=lambda value: cell(value).removesuffix(".0"))
