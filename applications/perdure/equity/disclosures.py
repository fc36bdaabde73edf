"""What a company's documents say beyond its tagged totals, as a note keeps it. Each item names its filing."""

from datetime import date
from typing import Literal

from perdure.equity.edgar.filings import Filing
from perdure.equity.figures.parts import Breakdown
from perdure.plugin.settings import Frozen

Basis = Literal["GAAP", "adjusted", "unstated"]
Change = Literal["raised", "cut", "kept", "withdrawn", "new"]
TradeKind = Literal["bought", "sold", "awarded", "exercised", "withheld"]


class Quote(Frozen):
    """Whole sentences, word for word."""

    sentences: tuple[str, ...]
    accession: str
    heading: str = ""
    """What they stand under, where they do not name their subject."""
    is_of_year: bool = False
    """They are about the fiscal year, though the note is on its fourth quarter."""

    @property
    def text(self) -> str:
        return " … ".join(self.sentences)


class Reason(Frozen):
    """Management's explanation of a move on the year."""

    metric: str
    segment: str | None = None
    quote: Quote


class OneOff(Frozen):
    """A charge or a gain that management names."""

    quote: Quote
    amount: float
    phrase: str
    """The words that give the amount and what it is."""
    timing: Literal["now", "year_ago", "unclear"]


class Target(Frozen):
    """One figure of guidance. A rate is a fraction, and a point estimate has the same low and high."""

    metric: str
    period: str
    low: float
    high: float
    basis: Basis
    filed: date
    accession: str
    change: Change | None = None
    """Against the last release. None if that could not be read."""
    was: tuple[float, float] | None = None

    @property
    def middle(self) -> float:
        return (self.low + self.high) / 2


class RiskChanges(Frozen):
    """The headings of risk factors that differ from those of an earlier 10-K."""

    new: tuple[str, ...]
    gone: tuple[str, ...]
    report: Filing
    earlier: Filing


class Concern(Frozen):
    quote: Quote
    kind: Literal["going_concern", "material_weakness"]


class Event(Frozen):
    """One item of an 8-K."""

    filing: Filing
    item: str
    quote: Quote
    title: str
    weight: float = 0
    """Above zero for a red flag."""


class Trades(Frozen):
    """One insider's transactions of one kind."""

    owner: str
    role: str
    kind: TradeKind
    shares: float
    value: float | None
    """In dollars, if every transaction has a price."""
    is_planned: bool = False
    """Every one was under a Rule 10b5-1 plan."""
    accessions: tuple[str, ...]


class Insiders(Frozen):
    since: date
    forms: int
    unread: int
    """Listed in the same days, and not among those summed."""
    trades: tuple[Trades, ...]


class Unchecked(Frozen):
    filing: Filing
    why: str
    is_sought: bool = False
    """A later run tries again, and writes a new note if it succeeds."""


class Disclosures(Frozen):
    breakdowns: tuple[Breakdown, ...] = ()
    refused: tuple[str, ...] = ()
    """The kinds of breakdown that are tagged and do not add up."""
    highlights: tuple[Quote, ...] = ()
    """The release's sentences on its segments, where no table gives them."""
    reasons: tuple[Reason, ...] = ()
    one_offs: tuple[OneOff, ...] = ()
    without_one_offs: tuple[Quote, ...] = ()
    revenue_base: tuple[Quote, ...] = ()
    """How revenue is assigned to markets, and the largest customers."""
    capital: tuple[Quote, ...] = ()
    """On buybacks, dividends and splits."""
    targets: tuple[Target, ...] = ()
    """The latest release's."""
    due: tuple[Target, ...] = ()
    """Those of the release before, for the periods that are now reported."""
    risks: RiskChanges | None = None
    concerns: tuple[Concern, ...] = ()
    events: tuple[Event, ...] = ()
    insiders: Insiders | None = None
    unchecked: tuple[Unchecked, ...] = ()
    absent: Filing | None = None
    """The report, if the source does not hold its text."""
