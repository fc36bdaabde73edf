"""Works out where the bars, grid lines and labels of a bar chart go. The macro `bar_chart` draws them.

Across, places are percentages, and down they are pixels. So a chart fits any width, and its text keeps its size.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, SupportsFloat

Series = Mapping[str, Sequence[SupportsFloat | None]]
Format = Callable[[Any], str]

COLOURS = 8
_HEIGHT, _TOP, _BOTTOM = 200, 10, 176
_FILLED = 0.76  # Of the width that each label has.
# How many characters of labels fit side by side under a narrow chart and under a wide one.
_ROOM: dict[Literal["narrow", "wide"], int] = {"narrow": 36, "wide": 84}


class Bar(NamedTuple):
    x: float
    width: float
    y: float
    height: float
    colour: int
    text: str


class GridLine(NamedTuple):
    y: float
    text: str
    is_zero: bool


class Label(NamedTuple):
    x: float
    text: str
    when: Literal["narrow", "wide"]


@dataclass(frozen=True)
class Chart:
    bars: list[Bar]
    grid: list[GridLine]
    labels: list[Label]
    legend: dict[str, int]
    table: list[tuple[str, list[str]]]
    height: int = _HEIGHT


class _Span(NamedTuple):
    """One value, as the stretch of the axis that its bar covers."""

    column: int
    place: int
    low: float
    high: float


def lay_out(
    labels: Sequence[object], series: Series, *, stacked: bool, show: Format | None = None, tick: Format | None = None
) -> Chart:
    """The axis always includes zero. In a stack, positive values go up from it and negative ones down."""
    write: Format = show or _in_full
    tick = tick or _in_brief
    names, texts = list(series), [str(label) for label in labels]
    table = [
        (text, ["–" if values[column] is None else write(values[column]) for values in series.values()])
        for column, text in enumerate(texts)
    ]
    spans = list(_spans(len(texts), series, stacked))
    ticks = _ticks(min((each.low for each in spans), default=0), max((each.high for each in spans), default=0))

    def y(value: float) -> float:
        return _BOTTOM - (value - ticks[0]) / (ticks[-1] - ticks[0]) * (_BOTTOM - _TOP)

    slot = 100 / max(len(texts), 1)
    width = slot * _FILLED / (1 if stacked else max(len(names), 1))
    bars = []
    for column, place, low, high in spans:
        x = slot * (column + (1 - _FILLED) / 2) + (0 if stacked else place * width)
        text = f"{texts[column]}, {names[place]}: {table[column][1][place]}"
        box = (round(each, 2) for each in (x, width, y(high), y(low) - y(high)))
        bars.append(Bar._make((*box, place % COLOURS, text)))
    return Chart(
        bars=bars,
        grid=[GridLine(round(y(value), 2), tick(value), value == 0) for value in ticks],
        labels=list(_labels(texts, slot)),
        legend={name: place % COLOURS for place, name in enumerate(names)},
        table=table,
    )


def _spans(columns: int, series: Series, stacked: bool) -> Iterator[_Span]:
    for column in range(columns):
        above = below = 0.0
        for place, values in enumerate(series.values()):
            value = float(values[column] or 0)
            if not stacked:
                above = below = 0.0
            if value > 0:
                yield _Span(column, place, above, above + value)
                above += value
            elif value < 0:
                yield _Span(column, place, below + value, below)
                below += value


def _ticks(low: float, high: float) -> list[float]:
    """A few round numbers that reach from `low` to `high` and include zero."""
    low, high = min(low, 0), max(high, 0)
    if low == high:
        return [0, 1]
    rough = (high - low) / 4
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first, last = math.floor(round(low / step, 9)), math.ceil(round(high / step, 9))
    return [step * number for number in range(first, last + 1)]


def _labels(texts: Sequence[str], slot: float) -> Iterator[Label]:
    """As many as fit, counted back from the last, which is usually the latest."""
    needed = sum(len(text) + 2 for text in texts)
    for when, room in _ROOM.items():
        for column in range(len(texts) - 1, -1, -max(math.ceil(needed / room), 1)):
            yield Label(round(slot * (column + 0.5), 2), texts[column], when)


def _in_full(value: SupportsFloat) -> str:
    return f"{float(value):,.6f}".rstrip("0").removesuffix(".")


def _in_brief(value: float) -> str:
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return _in_full(value / size) + suffix
    return _in_full(value)
