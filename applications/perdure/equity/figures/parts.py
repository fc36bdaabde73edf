"""A total by segment, product line or market, and the check that its parts make the whole."""

from collections.abc import Iterator, Sequence
from datetime import date
from itertools import combinations, product
from typing import Literal, NamedTuple

from perdure.equity.figures.figure import Figure
from perdure.plugin.settings import Frozen

Cut = Literal["segment", "product", "geography", "line"]
"""A release lists lines of revenue without saying which of the others they are."""

CUT_NAMES = {"segment": "segment", "product": "product line", "geography": "market", "line": "in the release"}
_MOST_UNALLOCATED = 0.15
_MOST_ADJUSTMENTS = 5
_MOST_SEARCHED = 16
_LONGEST_RUN = 30


class Part(Frozen):
    label: str
    value: int | float
    year_ago: int | float | None = None
    is_nested: bool = False
    """It is counted within another part, or overlaps others, and so does not add to the total."""

    @property
    def change(self) -> float | None:
        return None if self.year_ago is None else self.value - self.year_ago

    @property
    def growth(self) -> float | None:
        return self.value / self.year_ago - 1 if self.year_ago and min(self.value, self.year_ago) > 0 else None


class Breakdown(Frozen):
    """One metric for one period, in parts. The year before is as this filing gives it, so on the same basis."""

    cut: Cut
    metric: str
    start: date
    end: date
    parts: tuple[Part, ...]
    total: Part | None
    """Of the company, or of the one segment that is broken down."""
    accession: str = ""

    @property
    def unallocated(self) -> Part | None:
        """What the total has beyond its parts: corporate items, less sales between segments."""
        if self.total is None:
            return None
        counted = [part for part in self.parts if not part.is_nested]
        earlier = [part.year_ago for part in counted if part.year_ago is not None]
        is_compared = self.total.year_ago is not None and len(earlier) == len(counted)
        return Part(
            label="Unallocated and eliminations",
            value=self.total.value - sum(part.value for part in counted),
            year_ago=(self.total.year_ago or 0) - sum(earlier) if is_compared else None,
        )


class PartFigure(Figure):
    """A figure of one segment, product line or market."""

    cut: Cut
    year_ago: int | float | None
    is_nested: bool
    """It lies within another figure of its cut, or overlaps others, so it does not add to the total."""


class Tie(NamedTuple):
    parts: tuple[Part, ...]
    is_exact: bool


def tie(parts: Sequence[Part], total: float, unit: float, adjustments: Sequence[float] = ()) -> Tie | None:
    """Mark the parts that lie within others, or give None if the rest are far from making the total.

    `parts` are in the filing's order and rounded to `unit`. `adjustments` are its eliminations and corporate items,
    which may overlap and have either sign.
    """
    signs = product((0, 1, -1), repeat=min(len(adjustments), _MOST_ADJUSTMENTS))
    wanted = {total + sum(sign * each for sign, each in zip(choice, adjustments, strict=False)) for choice in signs}
    slack = unit * (len(parts) + 1) / 2
    folded = _within_others(parts, unit)

    def marked(nested: set[int]) -> tuple[Part, ...]:
        return tuple(part.model_copy(update={"is_nested": at in nested}) for at, part in enumerate(parts))

    def sum_without(nested: set[int]) -> float:
        return sum(part.value for at, part in enumerate(parts) if at not in nested)

    for nested in (set(), folded):
        if any(abs(sum_without(nested) - each) <= slack for each in wanted):
            return Tie(marked(nested), True)
    for nested in _overlaps(len(parts), folded):
        if abs(sum_without(nested) - total) <= unit:
            return Tie(marked(nested), True)
    is_near = min(abs(sum_without(folded) - each) for each in wanted) <= _MOST_UNALLOCATED * abs(total)
    return Tie(marked(folded), False) if is_near else None


def figures_of(breakdowns: Sequence[Breakdown], label: str, currency: str, source: str) -> list[PartFigure]:
    """Each part once, under a name that no other part with the same metric has."""
    found: dict[tuple[str, str], PartFigure] = {}
    for at, breakdown in enumerate(breakdowns):
        is_overlapping = any(_covers(earlier, breakdown) for earlier in breakdowns[:at])
        for part in breakdown.parts:
            name = _distinct(part, breakdown, breakdowns)
            if (known := found.get((breakdown.metric, name.lower()))) and known.value != part.value:
                name += f" ({CUT_NAMES[breakdown.cut]})"
            figure = PartFigure(
                metric=breakdown.metric,
                period_start=breakdown.start,
                period_end=breakdown.end,
                fiscal_label=label,
                unit=currency,
                source=source,
                segment=name,
                cut=breakdown.cut,
                is_nested=part.is_nested or is_overlapping,
                **part.model_dump(exclude={"label", "is_nested"}),
            )
            found.setdefault((breakdown.metric, name.lower()), figure)
    return list(found.values())


def _covers(first: Breakdown, second: Breakdown) -> bool:
    """Whether the first already divides the same amount in the same way, so that their parts must not be added."""
    wholes = [each.total.label if each.total else "" for each in (first, second)]
    return (first.metric, first.cut) == (second.metric, second.cut) and wholes[0] in ("", wholes[1])


def _distinct(part: Part, breakdown: Breakdown, breakdowns: Sequence[Breakdown]) -> str:
    """A product line that several segments have is named with its segment, as is any region of one."""
    segment = breakdown.total.label if breakdown.total else ""
    others = (each for other in breakdowns if other is not breakdown for each in other.parts)
    is_shared = breakdown.cut == "geography" or any(each.label.lower() == part.label.lower() for each in others)
    return f"{segment}: {part.label}" if segment and is_shared else part.label


def _within_others(parts: Sequence[Part], unit: float) -> set[int]:
    """The runs of lines that add up, in both years, to the line above or below them."""
    outer = list(range(len(parts)))
    size = 2
    while size < min(len(outer), _LONGEST_RUN):
        for start in range(len(outer) - size + 1):
            run = [parts[at] for at in outer[start : start + size]]
            beside = outer[start + size : start + size + 1] + outer[max(start - 1, 0) : start]
            if any(_is_sum(parts[at], run, unit) for at in beside):
                del outer[start : start + size]
                size = 1
                break
        size += 1
    return set(range(len(parts))) - set(outer)


def _is_sum(whole: Part, run: Sequence[Part], unit: float) -> bool:
    slack = min(unit * len(run) / 2, abs(whole.value) / 100)
    if sum(bool(part.value) for part in run) < 2 or abs(whole.value - sum(part.value for part in run)) > slack:
        return False
    return whole.year_ago is None or abs(whole.year_ago - sum(part.year_ago or 0 for part in run)) <= unit * len(run)


def _overlaps(count: int, folded: set[int]) -> Iterator[set[int]]:
    """A line may be an "of which" with no fellows, or a subtotal of lines that are not beside it."""
    outer = [at for at in range(count) if at not in folded]
    for size in (1, 2, 3) if len(outer) <= _MOST_SEARCHED else (1,):
        if len(outer) - size >= 2:
            yield from (folded | set(choice) for choice in combinations(outer, size))
