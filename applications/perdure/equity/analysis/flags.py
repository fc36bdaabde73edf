"""Red flags and cautions about the figures, each with the filings that raise it."""

from collections.abc import Iterator, Sequence
from datetime import date

from perdure.equity.analysis.charges import impaired
from perdure.equity.analysis.funding import outrunning
from perdure.equity.analysis.liquidity import liquidity_flags, share_change
from perdure.equity.analysis.panel import Panel, flag_of
from perdure.equity.checkpoints import Flag, NoteState, Remark, Research
from perdure.equity.disclosures import Concern
from perdure.equity.edgar.filings import ALARMS, Alarm, Filing, alarms_of
from perdure.equity.figures.calendar import Period
from perdure.equity.wording import capital, listed, name_of

RESTATED = "Restatement"
UNCHECKED = "Could not check"
GRAVE = 4
"""From this weight on, a flag stands above the results."""
_MOST_NAMED = 4
_IMPAIRMENT_OF_REVENUE = 0.01
_LEAST_CASH_COVER = 0.8
_DILUTION = 0.03
_CONCERNS = {"going_concern": ("Going-concern doubt", 12), "material_weakness": ("Material weakness", 6)}

# From a period's end to the latest day on which the next report is due, with the grace for a late one.
_DUE_AFTER_QUARTER = 150
_DUE_AFTER_THIRD_QUARTER = 200
_DUE_AFTER_YEAR = 490


def red_flags(panel: Panel, research: Research, as_of: date) -> tuple[Flag, ...]:
    """The gravest first."""
    found = [
        *_filed(research, as_of),
        *map(_concern, research.disclosures.concerns),
        *liquidity_flags(panel),
        *_restated(panel, research.prior),
        *_impaired(panel),
        *(flag_of(panel, point.title, point.text, point.evidence, 2) for point in outrunning(panel)),
        *_cash_behind_earnings(panel),
        *_diluted(panel),
    ]
    return tuple(sorted(found, key=lambda flag: -flag.weight))


def unseen(flags: Sequence[Flag], prior: NoteState | None) -> list[Flag]:
    """A filing that the last note knew of is no news, whatever its flag was called then."""
    if prior is None:
        return list(flags)
    return [flag for flag in flags if flag.key not in prior.flags and flag.accessions[0] not in prior.alarming]


def _filed(research: Research, as_of: date) -> Iterator[Flag]:
    """In the 8-K's own words where they were read, and otherwise by all that its item covers."""
    prior = research.prior
    events = {(each.filing.accession, ALARMS.get(each.item)): each for each in research.disclosures.events}
    raised: dict[Alarm, list[Filing]] = {}
    for filing in reversed(research.alarming):
        is_news = prior is not None and filing.filed >= prior.as_of and filing.accession not in prior.alarming
        for alarm in alarms_of(filing):
            if not is_news and (as_of - filing.filed).days > alarm.days:
                continue
            if (event := events.get((filing.accession, alarm))) is None:
                raised.setdefault(alarm, []).append(filing)
            elif event.weight:
                text = f"{filing.name}: “{event.quote.text}”"
                yield Flag(title=event.title, text=text, accessions=(filing.accession,), weight=event.weight)
    for alarm, newest_first in raised.items():
        shown = newest_first[:_MOST_NAMED]
        named = [f"{filing.form} of {filing.filed}" for filing in shown]
        yield Flag(
            title=alarm.title,
            text=f"{alarm.what}: {_with_rest(named, len(newest_first))}.",
            accessions=tuple(filing.accession for filing in shown),
            weight=alarm.weight,
        )


def _concern(concern: Concern) -> Flag:
    title, weight = _CONCERNS[concern.kind]
    return Flag(title=title, text=f"“{concern.quote.text}”", accessions=(concern.quote.accession,), weight=weight)


def _restated(panel: Panel, prior: NoteState | None) -> Iterator[Flag]:
    """A recast for a disposal or a new presentation leaves net income alone."""
    money = panel.units.money
    revisions = [
        each
        for each in panel.accounts.revisions
        if (each.filed > panel.latest.end or (prior and each.accession not in prior.accessions))
        and money(each.old) != money(each.new)
    ]
    shown = sorted(revisions, key=lambda each: each.metric != "net_income")[:_MOST_NAMED]
    if shown and shown[0].metric == "net_income":
        named = [
            f"{each.fiscal_label} {name_of(each.metric)} from {money(each.old)} to {money(each.new)}" for each in shown
        ]
        yield Flag(
            title=RESTATED,
            text=f"The company restated {_with_rest(named, len(revisions))}. "
            "The filing says whether for an error, a change of accounting or a merger.",
            accessions=tuple(dict.fromkeys([*(each.accession for each in shown), shown[0].old_accession])),
            weight=5,
        )


def _impaired(panel: Panel) -> Iterator[Flag]:
    found = impaired(panel, panel.latest)
    if found and found.amount > _IMPAIRMENT_OF_REVENUE * abs(panel.value("revenue", panel.latest) or 0):
        yield flag_of(panel, "Impairment", f"{capital(found.text)} in {panel.latest.label}.", found.evidence, 4)


def _cash_behind_earnings(panel: Panel) -> Iterator[Flag]:
    cash, income = (panel.trailing(metric, panel.latest) for metric in ("operating_cash_flow", "net_income"))
    if panel.accounts.kind == "general" and cash is not None and income and cash < _LEAST_CASH_COVER * income > 0:
        text = (
            f"Over twelve months, operating cash flow was {panel.units.money(cash)} "
            f"against net income of {panel.units.money(income)}."
        )
        evidence = panel.evidence("operating_cash_flow", "net_income", periods=panel.twelve_months(panel.latest)[::-1])
        yield flag_of(panel, "Cash flow is behind earnings", text, evidence, 2)


def _diluted(panel: Panel) -> Iterator[Flag]:
    if not (shares := share_change(panel)):
        return
    income = shares.income
    # A loss leaves options out of the diluted count, so a return to profit raises it by itself.
    if income and (shares.diluted.growth or 0) >= _DILUTION and not income.then < 0 < income.now:
        yield flag_of(panel, "Dilution", shares.text, shares.evidence, 2)


def _with_rest(named: list[str], count: int) -> str:
    if count > len(named):
        return listed([*named, f"{count - len(named)} more"])
    return listed(named)


def is_stale(latest: Period, as_of: date) -> bool:
    """Whether a report on a later period would normally be out by then."""
    due = _DUE_AFTER_YEAR
    if latest.quarter:
        due = _DUE_AFTER_THIRD_QUARTER if latest.quarter == 3 else _DUE_AFTER_QUARTER
    return (as_of - latest.end).days > due


def cautions(panel: Panel, research: Research, as_of: date) -> Iterator[Remark]:
    """What a reader must know before trusting the figures: that they are stale, incomplete or on mixed bases."""
    latest, pending = panel.latest, research.pending
    for each in research.disclosures.unchecked[:_MOST_NAMED]:
        text = f"{UNCHECKED} the {each.filing.name}: it {each.why}. The note is written without its text."
        yield Remark(text=text, accessions=(each.filing.accession,))
    if (earlier := research.company.predecessor) and any(
        term.accession in earlier.accessions for figure in panel.accounts.figures for term in figure.terms
    ):
        yield Remark(text=f"Earlier periods are those of its predecessor, {earlier.name} (CIK {earlier.cik}).")
    reports = [filing for filing in pending if filing.periodic]
    for filing in [each for each in pending if not each.periodic][-1:] + reports[-1:]:
        what = f"A {filing.form}" if filing.periodic else "An 8-K on results of operations (Item 2.02)"
        what = "A 6-K with results" if filing.form == "6-K" else what
        yield Remark(
            text=f"{what} was filed on {filing.known}, and its figures are not in EDGAR's tagged data. "
            f"This note does not draw on it, and covers {latest.label}.",
            accessions=(filing.accession,),
        )
    if is_stale(latest, as_of):
        age = (as_of - latest.end).days
        yield Remark(
            text=f"These figures are stale: {latest.label} ended {age:,} days before the as-of date, and a later "
            "report would normally be out. The company is late or has stopped filing, or this source is out of date."
        )
    if panel.accounts.quarter_withheld:
        yield Remark(
            text="The fourth quarter cannot be derived: the earlier quarters are missing or on another basis than the "
            "year. Years are shown instead."
        )
    mixed = [
        name_of(metric)
        for metric in ("revenue", "operating_income", "net_income", "operating_cash_flow")
        if not panel.comparable(metric, [f for p in panel.accounts.periods if (f := panel.figure(metric, p))])
    ]
    if mixed:
        yield Remark(
            text=f"The company has recast {listed(mixed)}, and has not refiled every period in the table. "
            "Growth rates and totals that would mix the two bases are left out."
        )
