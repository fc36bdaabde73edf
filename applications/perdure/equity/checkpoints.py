"""What the stages of coverage hand to each other, and what a note leaves for the next."""

from datetime import date
from typing import Any, Literal

from pydantic import Field, model_validator

from perdure.equity.disclosures import Disclosures, Quote, Target
from perdure.equity.edgar.company import Company
from perdure.equity.edgar.filings import Filing
from perdure.equity.figures.accounts import Accounts
from perdure.equity.figures.calendar import Period
from perdure.equity.figures.figure import Figure
from perdure.equity.figures.parts import Breakdown, PartFigure
from perdure.equity.release.adjusted import Adjusted
from perdure.equity.view.model import View
from perdure.plugin import NewerFormatError
from perdure.plugin.settings import Frozen
from perdure.plugin.sources import Article

FORMAT = 2
Basis = Literal["preliminary", "reconciled", "filed"]


class Versioned(Frozen):
    """A stored model that refuses data from a newer release."""

    format: int = FORMAT

    @model_validator(mode="before")
    @classmethod
    def _not_newer(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and isinstance(found := fields.get("format"), int) and found > FORMAT:
            raise NewerFormatError(f"A stored {cls.__name__}", found, FORMAT)
        return fields


class Assignment(Frozen):
    """What one run is to cover: a company, for a team, as of a date."""

    run_id: str
    team: str
    agent: str | None = None
    branch: str = "main"
    symbol: str
    as_of: date
    inputs_digest: str
    """Stands for the persona versions and the user's inputs: when it changes, a new note is due."""
    view: View | None = None
    sources: tuple[str, ...] = ()
    """Functions that give prices or news, as `module:function`."""


class PriorNote(Frozen):
    """The latest note on a company. `state` is its stored `NoteState`."""

    id: str
    known_at: date
    fingerprint: str
    state: dict[str, Any]


class Remark(Frozen):
    """Text for a note, with the filings that it cites."""

    text: str
    accessions: tuple[str, ...] = ()


class Flag(Remark):
    """A red flag. Its `weight` is on the scale of a point's score."""

    title: str
    weight: float

    @property
    def key(self) -> str:
        """The same from note to note, until a newer filing raises the flag."""
        return f"{self.title}:{self.accessions[0]}"


class ThesisVerdict(Remark):
    """Whether the results bear out a point of the analyst's thesis, and why."""

    point: str
    verdict: Literal["supported", "weakened", "untested"]
    by_model: bool = False


class Market(Frozen):
    remarks: tuple[Remark, ...] = ()
    articles: tuple[Article, ...] = ()


class Notice(Frozen):
    """An Item 2.02 filing, or a foreign filer's results, that gave no figures."""

    filing: Filing
    kind: Literal["other", "unreadable", "missing", "unchecked"]
    title: str = ""
    quotes: tuple[str, ...] = ()

    @property
    def is_sought(self) -> bool:
        """Its text was not to be had, and a later run tries again."""
        return self.kind in ("missing", "unchecked")


class Bar(Frozen):
    label: str
    value: float | None = None
    text: str = "–"


class Trend(Frozen):
    title: str
    bars: tuple[Bar, ...]


class NoteState(Versioned):
    """What the next run needs to know of a note."""

    company: Company
    as_of: date
    fingerprint: str
    basis: Basis
    period: Period
    accessions: tuple[str, ...]
    """The filings whose facts it had."""
    pending: tuple[str, ...]
    """The later filings that it knew of."""
    figures: list[Figure]
    reconciliation: tuple[Remark, ...] = ()
    awaiting_facts: bool = False
    missing: tuple[str, ...] = ()
    """Filings whose text it needed and could not get."""
    signals: dict[str, float] = Field(default_factory=dict)
    """Changes on the year, for themes across companies."""
    trends: tuple[Trend, ...] = ()
    alarming: tuple[str, ...] = ()
    """The red-flag filings that it knew of."""
    flags: tuple[str, ...] = ()
    """The keys of those that it showed."""
    view: str = ""
    """A digest of the analyst's view, if there was one."""
    thesis: dict[str, str] = Field(default_factory=dict)
    """The verdict on each point."""
    verdicts: tuple[ThesisVerdict, ...] = ()
    """Those that a model gave."""
    segments: tuple[PartFigure, ...] = ()
    guidance: tuple[Target, ...] = ()
    breakdowns: tuple[Breakdown, ...] = ()
    """Those that its tables show. In `segments` they cannot be told apart."""
    grave_flags: tuple[str, ...] = ()
    """The titles of those that stand above the results."""
    shortfalls: tuple[str, ...] = ()
    """The results that were below the analyst's estimates, by name."""
    alerts: int = 0
    """How many of the analyst's thresholds were crossed."""


class Research(Versioned):
    """The first stage's checkpoint: all that the later stages may know of the filings and the market."""

    company: Company
    subject: str
    fingerprint: str
    unchanged: bool
    basis: Basis
    latest_figures: list[Figure]
    accounts: Accounts | None = None
    """This and the rest are left empty when nothing has changed."""
    accessions: tuple[str, ...] = ()
    new_filings: tuple[Filing, ...] = ()
    """Those whose facts have arrived since the last note."""
    pending: tuple[Filing, ...] = ()
    """Listed, and newer than the accounts, but with no figures yet."""
    findings: tuple[str, ...] = ()
    """Keys in memory."""
    prior: NoteState | None = None
    guidance: tuple[Remark, ...] = ()
    """In the exact words of the release."""
    release: Filing | None = None
    """The source of the latest quarter, if the basis is preliminary."""
    doubts: tuple[Remark, ...] = ()
    reconciliation: tuple[Remark, ...] = ()
    notices: tuple[Notice, ...] = ()
    is_notice: bool = False
    """The last of `notices` is the only news. The note will have no figures, so there is nothing to ask a model."""
    alarming: tuple[Filing, ...] = ()
    """Red-flag filings of the last year, and any since the last note."""
    adjusted: tuple[Adjusted, ...] = ()
    adjusted_in: str | None = None
    disclosures: Disclosures = Disclosures()
    market: Market = Market()
    view: View | None = None
    """As it was when the run began, so that an edit cannot change a note half-way."""

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, fields: Any) -> Any:
        """Format 1 knew one figure of guidance: revenue for the latest quarter."""
        if not (isinstance(fields, dict) and "guided" in fields):
            return fields
        fields = dict(fields)
        if guided := fields.pop("guided"):
            period = fields["accounts"]["periods"][-1]["label"]
            fields["disclosures"] = {"due": [{"metric": "revenue", "period": period, "basis": "unstated", **guided}]}
        return fields

    @property
    def sought(self) -> tuple[str, ...]:
        """The filings whose text a later run will try for again."""
        unchecked = (each.filing.accession for each in self.disclosures.unchecked if each.is_sought)
        return tuple(dict.fromkeys((*(each.filing.accession for each in self.notices if each.is_sought), *unchecked)))


class Measure(Frozen):
    """A growth rate, a margin or a trailing total."""

    name: str
    fiscal_label: str
    value: float
    formula: str


class Point(Frozen):
    """A change worth a reader's attention."""

    topic: str
    direction: Literal[-1, 0, 1]
    score: float
    title: str
    text: str
    evidence: tuple[str, ...]
    """Keys of figures."""
    accessions: tuple[str, ...] = ()
    """Its sources beyond those."""
    driver: str = ""
    """What a headline adds to the title, as in "Services made 60% of the increase"."""
    quotes: tuple[Quote, ...] = ()
    """Management's own account of it."""


class Analysis(Versioned):
    """The second stage's checkpoint: what the figures show, and how much it matters."""

    measures: tuple[Measure, ...]
    points: tuple[Point, ...]
    """The weightiest first."""
    warnings: tuple[Remark, ...]
    changes: tuple[Remark, ...]
    """Since the last note."""
    materiality: float
    conclusions: tuple[str, ...]
    """Keys in memory."""
    flags: tuple[Flag, ...] = ()
    alerts: tuple[Remark, ...] = ()
    """The analyst's thresholds that are crossed."""
    expectations: tuple[Remark, ...] = ()
    """Results against the analyst's estimates and the company's guidance."""
    standings: tuple[ThesisVerdict, ...] = ()
    """The verdicts on the thesis points that have a test."""
    liquidity: tuple[Remark, ...] = ()
    charges: tuple[Remark, ...] = ()
    """One-off items that are tagged."""


class Draft(Versioned):
    """The third stage's checkpoint: the note, and the `NoteState` that it leaves for the next."""

    title: str
    markdown: str
    headline: str
    materiality: float
    state: dict[str, Any]
    basis: Basis
    figures: list[Figure]
