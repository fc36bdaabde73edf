"""What Research writes to memory: a few short statements, each dated by its filing."""

from collections.abc import Iterator
from datetime import date

from perdure.equity.analysis.panel import Panel, on_latest_basis
from perdure.equity.checkpoints import Assignment, NoteState
from perdure.equity.edgar.company import Company
from perdure.equity.figures.accounts import Revision
from perdure.equity.figures.calendar import Period
from perdure.equity.figures.splits import split_terms
from perdure.equity.wording import capital, hedged, listed, name_of
from perdure.plugin import clock
from perdure.plugin.memory import Draft, Scope
from perdure.plugin.text import digest

_STATEMENTS = {
    "results": ("revenue", "gross_profit", "operating_income", "net_interest_income", "net_income", "eps_diluted"),
    "cash flow": ("operating_cash_flow", "capital_spending", "free_cash_flow"),
    "balance sheet": ("cash", "debt", "receivables", "inventory", "deposits"),
}
_MOST_REVISIONS = 4


def scope_of(assignment: Assignment, stage: str) -> Scope:
    return Scope(team_id=assignment.team, agent_id=stage, branch=assignment.branch)


def company_tag(company: Company) -> str:
    """Finds a company's memories under any of its tickers."""
    return f"cik:{company.subject}"


def findings(company: Company, panel: Panel, prior: NoteState | None, *, preliminary: bool) -> Iterator[Draft]:
    def draft(kind: str, subject: str, text: str, filed: date, accessions: list[str]) -> Draft:
        return Draft(
            key=digest(company.subject, text, filed),
            text=f"{company.name} ({company.ticker}): {text}",
            memory_type="semantic",
            ticker=company.ticker,
            tags=(company_tag(company), kind),
            subject=subject,
            source=company.cite(accessions[0]),
            origin="primary",
            verification="verified",
            known_at=clock.start_of(filed),
            is_shared=True,
            data={"text": text, "accessions": list(dict.fromkeys(accessions))},
        )

    revisions = _unreported(panel, prior)
    for period, name in _statements_due(panel, revisions if prior else []):
        if figures := [figure for metric in _STATEMENTS[name] if (figure := panel.figure(metric, period))]:
            values = ", ".join(
                f"{name_of(f.metric)} {hedged(panel.units.amount(f.metric, on_latest_basis(f)), f.estimate)}"
                for f in figures
            )
            days = [f.filed for f in figures if f.filed]
            days += [split.filed for split in panel.accounts.splits if any(f.split_factor != 1 for f in figures)]
            basis = " (revised)"
            if period == panel.latest:
                basis = " (preliminary, from the release)" if preliminary else ""
            text = f"{period.label} {name}, to {period.end}{basis}: {values}."
            yield draft("figures", f"{period.label} {name}", text, max(days), [f.terms[0].accession for f in figures])
    for split in panel.accounts.splits:
        text = f"A {split_terms(split.ratio)} stock split first shows in the filing of {split.filed}."
        if not split.is_usual:
            text = (
                f"The filing of {split.filed} restates earlier share counts to {split.ratio:.4g} times what they were."
            )
        text += " Per-share figures and share counts are on the new basis."
        yield draft("split", f"split of {split.filed}", text, split.filed, [split.accession])
    if revisions:
        shown = revisions[:_MOST_REVISIONS]
        changes = [
            f"{r.fiscal_label} {name_of(r.metric)} from {panel.units.money(r.old)} to {panel.units.money(r.new)}"
            for r in shown
        ]
        if more := len(revisions) - len(shown):
            changes.append(f"{more} more")
        filed = max(revision.filed for revision in revisions)
        accessions = [r.accession for r in shown] + [r.old_accession for r in shown]
        text = capital(f"the company revised figures that it had filed: {listed(changes)}.")
        yield draft("revision", f"revisions of {filed}", text, filed, accessions)


def _statements_due(panel: Panel, revisions: list[Revision]) -> Iterator[tuple[Period, str]]:
    """The latest period's, and each revised one: under its old subject, it makes stale what was drawn from the old."""
    revised = {(revision.fiscal_label, revision.metric) for revision in revisions}
    for period in reversed(panel.accounts.periods):
        for name, metrics in _STATEMENTS.items():
            if period == panel.latest or any((period.label, metric) in revised for metric in metrics):
                yield period, name


def _unreported(panel: Panel, prior: NoteState | None) -> list[Revision]:
    """Revisions since the last note, or for a first note since the latest period ended."""
    return [
        revision
        for revision in panel.accounts.revisions
        if (revision.accession not in prior.accessions if prior else revision.filed > panel.latest.end)
        and panel.units.money(revision.old) != panel.units.money(revision.new)
    ]
