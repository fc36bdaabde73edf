"""A note's segments, product lines and markets, as the console's bar charts take them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from perdure.equity.checkpoints import NoteState
from perdure.equity.figures.parts import CUT_NAMES, Breakdown, Part
from perdure.equity.wording import Units, capital, listed, name_of, units_of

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
            alike = [each for each in state.breakdowns if each is not breakdown and _is_alike(each, breakdown)]
            subject = _subject(breakdown) + (f": {_telling_parts(breakdown, alike)}" if alike else "")
            yield _chart(breakdown, subject, state.period.label_from(breakdown.start), units)


def _subject(breakdown: Breakdown) -> str:
    within = f" of {breakdown.total.label}" if breakdown.total and breakdown.total.label else ""
    cut = f"{'' if breakdown.cut == 'line' else 'by '}{CUT_NAMES[breakdown.cut]}"
    return f"{capital(name_of(breakdown.metric))}{within} {cut}"


def _is_alike(first: Breakdown, second: Breakdown) -> bool:
    return (_subject(first), first.start, first.end) == (_subject(second), second.start, second.end)


def _by_size(breakdown: Breakdown) -> list[Part]:
    return sorted((part for part in breakdown.parts if not part.is_nested), key=lambda part: -abs(part.value))


def _telling_parts(breakdown: Breakdown, alike: Sequence[Breakdown]) -> str:
    """Its two largest parts, or as many more as it takes to tell it from the others."""
    own, *others = ([part.label for part in _by_size(each)] for each in (breakdown, *alike))
    count = next((n for n in range(2, len(own)) if all(own[:n] != other[:n] for other in others)), len(own))
    return listed(own[:count] + ([f"{len(own) - count} more"] if count < len(own) else []))


def _chart(breakdown: Breakdown, subject: str, period: str, units: Units) -> SegmentChart:
    """Its bars stand side by side, since sales between segments keep a stack from being the company's total."""
    counted = _by_size(breakdown)
    # In the filing's order, so that each keeps its colour.
    parts = [part for part in breakdown.parts if part in counted[:_MOST_PARTS]]
    chosen = f", the {len(parts)} largest of {len(counted)}" if len(parts) < len(counted) else ""
    title = f"{subject}{chosen} ({units.caption}, {breakdown.start} to {breakdown.end})"

    labels = ["A year earlier", period]
    series: dict[str, list[float | None]] = {part.label: [part.year_ago, part.value] for part in parts}
    if all(part.year_ago is None for part in parts):
        labels, series = [period], {part.label: [part.value] for part in parts}
    cell = partial(units.cell, breakdown.metric)
    return SegmentChart(title, labels, series, show=cell, tick=lambda value: cell(value).removesuffix(".0"))
