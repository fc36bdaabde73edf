"""Everything that filings have said about one metric, and which of it can be combined.

Companies recast the past: after a restatement, a disposal or a new accounting rule. They then refile each period only
when it comes round as a comparative, so for a year the latest values are on two bases. A *break* is the first filing
of such a run, and values filed on opposite sides of one are never subtracted from each other.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date
from itertools import pairwise, product
from typing import NamedTuple

from perdure.equity.edgar.facts import Fact
from perdure.equity.edgar.filings import PERIODIC_FORMS, base_form
from perdure.equity.figures.calendar import Span
from perdure.equity.figures.concepts import Recipe
from perdure.equity.figures.figure import Term

# One filing's facts for one period, by concept.
Statement = Mapping[str, Fact]
Screen = Callable[[dict[Recipe, float], Statement], dict[Recipe, float]]
_COMPARATIVE_DAYS = 500


class Reading(NamedTuple):
    """One filing's value for one period."""

    value: float
    recipe: Recipe
    statement: Statement
    others: Mapping[Recipe, float]
    """What each recipe that the filing satisfies would have given."""

    @property
    def fact(self) -> Fact:
        return self.statement[self.recipe.add[0]]

    @property
    def filed(self) -> date:
        return self.fact.filed

    @property
    def terms(self) -> tuple[Term, ...]:
        added = [term_of(self.statement[concept]) for concept in self.recipe.add]
        return (*added, *(term_of(self.statement[concept], -1) for concept in self.recipe.subtract))

    def contradicts(self, other: "Reading") -> bool:
        """Whether this filing shows that the other's concept measures something else."""
        return abs(self.others.get(other.recipe, self.value) - self.value) > 0.001 * abs(self.value)


class Change(NamedTuple):
    span: Span
    old: Reading
    new: Reading

    @property
    def size(self) -> float:
        return abs(self.new.value - self.old.value)

    @property
    def share(self) -> float:
        return self.size / max(abs(self.old.value), abs(self.new.value))

    @property
    def mistagged(self) -> bool:
        """A wrong sign or scale that was put right says nothing about the accounts, nor does a move to millions."""
        old, new = self.old.value, self.new.value
        rounded = any(old % unit and not new % unit and self.size < unit < abs(new) for unit in (1e5, 1e6))
        return old == -new or 0.998 < self.share < 1 or rounded


def changes_among(span: Span, readings: Iterable[Reading]) -> Iterator[Change]:
    return (Change(span, old, new) for old, new in pairwise(readings) if old.value != new.value)


def term_of(fact: Fact, sign: int = 1) -> Term:
    return Term(
        concept=fact.concept,
        period_start=fact.start,
        period_end=fact.end,
        value=fact.value,
        sign=sign,
        accession=fact.accession,
    )


class Series:
    def __init__(
        self,
        statements: Mapping[Span, Sequence[Statement]],
        recipes: Sequence[Recipe],
        tagged: Mapping[str, set[str]],
        screen: Screen | None = None,
    ) -> None:
        """`statements` are oldest first; `tagged` has each filing's non-zero concepts; `screen` drops false matches."""
        self.readings: dict[Span, list[Reading]] = defaultdict(list)
        self.breaks: list[date] = []
        leading = {recipe.add[0] for recipe in recipes}
        for span, versions in statements.items():
            for statement in versions:
                if statement.keys().isdisjoint(leading):  # As most are, and this is quicker than trying each recipe.
                    continue
                values = _values(statement, recipes, tagged)
                if values and screen:
                    values = screen(values, statement)
                if values:
                    recipe, value = next(iter(values.items()))
                    self._add(span, Reading(value, recipe, statement, values))

    def latest(self, span: Span) -> Reading | None:
        return self.readings[span][-1] if span in self.readings else None

    def changes(self) -> Iterator[Change]:
        for span, readings in self.readings.items():
            yield from changes_among(span, readings)

    def find_breaks(self, matters: Callable[[Change], bool]) -> None:
        changed: dict[date, list[Change]] = defaultdict(list)
        closing: dict[date, date] = {}
        for span, readings in self.readings.items():
            for reading in readings:
                closing[reading.filed] = max(span.end, closing.get(reading.filed, span.end))
        for change in self.changes():
            if not change.mistagged and (closing[change.new.filed] - change.span.end).days < _COMPARATIVE_DAYS:
                changed[change.new.filed].append(change)
        periodic = {
            reading.filed
            for readings in self.readings.values()
            for reading in readings
            if base_form(reading.fact.form) in PERIODIC_FORMS
        }
        recasting = False
        for filed in sorted(closing):
            # Within a run, only a change to what the run itself filed starts another.
            fresh = [change for change in changed[filed] if matters(change)]
            if self.breaks and recasting:
                fresh = [change for change in fresh if change.old.filed >= self.breaks[-1]]
            if fresh and (self.breaks or not recasting):
                self.breaks.append(filed)
            if filed in periodic or changed[filed]:
                recasting = any(change.share > 0.002 for change in changed[filed])

    def on_one_basis(self, spans: Sequence[Span]) -> tuple[Reading, ...] | None:
        """The latest reading of each span such that no break lies among them."""
        if not all(span in self.readings for span in spans):
            return None
        choices = product(*(reversed(self.readings[span][-4:]) for span in spans))
        for choice in sorted(choices, key=lambda readings: min(reading.filed for reading in readings), reverse=True):
            first, *rest = choice
            if not any(
                crosses(self.breaks, first.filed, other.filed) or first.contradicts(other) or other.contradicts(first)
                for other in rest
            ):
                return choice
        return None

    def _add(self, span: Span, reading: Reading) -> None:
        earlier = self.latest(span)
        weaker = earlier and reading.recipe.unless and earlier.recipe.add[0] in reading.recipe.unless
        # A later filing that repeats only a part, such as sales without membership fees, does not replace the whole.
        if earlier and earlier.recipe not in reading.others and (earlier.contradicts(reading) or weaker):
            return
        self.readings[span].append(reading)


def crosses(breaks: Sequence[date], one: date, other: date) -> bool:
    return any(min(one, other) < day <= max(one, other) for day in breaks)


def _values(statement: Statement, recipes: Sequence[Recipe], tagged: Mapping[str, set[str]]) -> dict[Recipe, float]:
    values = {}
    for recipe in recipes:
        fact = statement.get(recipe.add[0])
        if (
            fact
            and all(concept in statement for concept in recipe.add + recipe.subtract)
            and tagged[fact.accession].isdisjoint(recipe.unless)
        ):
            added = sum(statement[concept].value for concept in recipe.add)
            values[recipe] = added - sum(statement[concept].value for concept in recipe.subtract)
    return values
