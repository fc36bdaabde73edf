"""What a reader must know before trusting the figures."""

from collections.abc import Iterator, Sequence
from datetime import date

from perdure.equity.analysis.panel import Panel
from perdure.equity.checkpoints import Remark
from perdure.equity.edgar.filings import Filing
from perdure.equity.wording import listed, name_of

# From a period's end to the latest day on which the next report is due, with the grace for a late one.
_DUE_AFTER_QUARTER = 150
_DUE_AFTER_THIRD_QUARTER = 200
_DUE_AFTER_YEAR = 490


def cautions(panel: Panel, pending: Sequence[Filing], as_of: date) -> Iterator[Remark]:
    latest = panel.latest
    reports = [filing for filing in pending if filing.periodic]
    for filing in (reports or pending)[-1:]:
        what = f"A {filing.form}" if filing.periodic else "An 8-K on results of operations (Item 2.02)"
        yield Remark(
            text=f"{what} was filed on {filing.filed}, and its figures are not in EDGAR's tagged data. "
            f"This note does not draw on it, and covers {latest.label}.",
            accessions=(filing.accession,),
        )
    due = _DUE_AFTER_THIRD_QUARTER if latest.quarter == 3 else _DUE_AFTER_QUARTER if latest.quarter else _DUE_AFTER_YEAR
    if (age := (as_of - latest.end).days) > due:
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
