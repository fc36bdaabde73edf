"""A figure, and the facts behind it."""

from datetime import date
from typing import NamedTuple

from perdure.plugin.settings import Frozen

PER_SHARE = ("eps_diluted", "diluted_shares")
"""The metrics that a stock split changes."""


class Term(Frozen):
    """One tagged fact that went into a figure."""

    concept: str
    period_start: date | None
    period_end: date
    value: int | float
    sign: int = 1
    accession: str


class Figure(Frozen):
    """One metric for one fiscal period. A balance, such as cash, is as of `period_end`."""

    metric: str
    period_start: date
    period_end: date
    fiscal_label: str
    value: int | float
    unit: str
    source: str
    formula: str | None = None
    segment: str | None = None
    """The filing's own label for a part of the company, or None for the whole."""
    estimate: bool = False
    filed: date | None = None
    """When the company last stood by the value, which decides what it can be compared with."""
    split_factor: float = 1
    """How many of today's shares one share of this figure has become."""
    terms: tuple[Term, ...] = ()

    @property
    def key(self) -> str:
        """The name by which a claim cites this figure."""
        return f"{self.metric}:{self.fiscal_label}"


class StatedEps(NamedTuple):
    """A quarter's diluted EPS as an earnings release gives it, with the net income beside it."""

    end: date
    value: float
    net_income: float | None
    filed: date
    accession: str


def unit_of(metric: str, currency: str) -> str:
    """The unit of an amount of money, which for EPS is an amount for each share."""
    return f"{currency}/shares" if metric == "eps_diluted" else currency


def formula_of(terms: tuple[Term, ...]) -> str:
    """The terms as a sum that a reader can check, each with its concept and period."""
    parts = []
    for term in terms:
        when = f"{term.period_start} to {term.period_end}" if term.period_start else f"at {term.period_end}"
        parts.append(f"{'+' if term.sign > 0 else '-'} {term.concept} {term.value:,} ({when})")
    return " ".join(parts).removeprefix("+ ")


def total_of(terms: tuple[Term, ...]) -> float:
    return round(sum(term.sign * term.value for term in terms), 6)


def negated(terms: tuple[Term, ...]) -> tuple[Term, ...]:
    return tuple(term.model_copy(update={"sign": -term.sign}) for term in terms)
