"""Research: find what is new, read the figures, prices and news, and tell the team."""

import re
from collections.abc import Callable, Sequence
from datetime import date, timedelta
from typing import NamedTuple

from perdure.equity.analysis.continuity import reconcile
from perdure.equity.analysis.panel import Panel
from perdure.equity.checkpoints import Assignment, Basis, Market, NoteState, Notice, Remark, Research
from perdure.equity.edgar.company import Company, subject_of
from perdure.equity.edgar.facts import Fact, arrivals_of, known_on
from perdure.equity.edgar.filings import PERIODIC_FORMS, Filing, alarms_of
from perdure.equity.edgar.source import Edgar
from perdure.equity.events import screening
from perdure.equity.figures import concepts
from perdure.equity.figures.accounts import Accounts, recent_accounts
from perdure.equity.figures.history import History
from perdure.equity.market.feeds import screened
from perdure.equity.market.sources import gather
from perdure.equity.market.trading import ShareBasis, trading
from perdure.equity.release.announcements import Announcement, Announcements
from perdure.equity.release.preliminary import join
from perdure.equity.stages.findings import findings, scope_of
from perdure.equity.stages.library import Library, insiders_window
from perdure.equity.stages.reading import disclosures_of
from perdure.equity.stages.survey import LastNote, Survey, survey
from perdure.equity.view.model import digest_of
from perdure.plugin.memory import Memory

_MOST_READ = 3
_OF_RESULTS = re.compile(
    r"\b(?:quarter|q[1-4]|year)\b.*\b(?:results|earnings)\b|\b(?:results|earnings)\b.*\b(?:quarter|q[1-4])\b"
)
_AHEAD_OF_RESULTS = re.compile(r"prelim|updat|expect|\bdate\b|to (?:report|announce|release|host)|call|recast|deliver")

_QUARTERS_SHOWN = 8
_HISTORY_FOR = timedelta(days=8 * 365)
_FRESH_DAYS = 3
_FLAGGED_FOR = timedelta(days=365)

_NEWS_FOR = timedelta(days=30)
_MOST_ARTICLES = 5


class Results(NamedTuple):
    accounts: Accounts
    source: Announcement | None
    """The release whose quarter has been added to the accounts."""
    doubts: tuple[Remark, ...]
    notices: tuple[Notice, ...]
    """Item 2.02 filings since the latest results that gave no figures, oldest first."""


def latest_results(accounts: Accounts, found: Survey, announcements: Announcements) -> Results:
    """What the filings that are newer than the accounts come to: a new quarter, or something else."""
    notices: list[Notice] = []
    for filing in [each for each in reversed(found.pending) if each.announces_results][:_MOST_READ]:
        read = announcements.read(filing)
        if read and read.release and (joined := join(accounts, found.company, filing, read.release)):
            doubts = tuple(Remark(text=text, accessions=(filing.accession,)) for text in joined.doubts)
            return Results(joined.accounts, read, doubts, tuple(notices))
        is_damaged = any(each.filing == filing for each in announcements.unchecked)
        notices.insert(0, Notice(filing=filing, kind="unchecked") if is_damaged else _notice(filing, read, accounts))
    return Results(accounts, None, (), tuple(notices))


def _notice(filing: Filing, read: Announcement | None, accounts: Accounts) -> Notice:
    if read is None:
        return Notice(filing=filing, kind="missing")
    title = read.title.lower()
    is_results = not title or (_OF_RESULTS.search(title) and not _AHEAD_OF_RESULTS.search(title))
    is_results = is_results or filing.form == "6-K"
    if read.release:
        is_results = read.release.end > accounts.latest.end
    quotes = dict.fromkeys(filter(None, (read.opening, *(text for text in read.guidance if text not in read.opening))))
    return Notice(filing=filing, kind="unreadable" if is_results else "other", title=read.title, quotes=tuple(quotes))


def research(edgar: Edgar, memory: Memory, assignment: Assignment, last_note: LastNote) -> Research:
    """Read what is known of the company on the assignment's date, and write the findings to memory."""
    found = gathered(edgar, assignment, last_note)
    if found.accounts is None:
        return found
    drafts = findings(found.company, Panel(found.accounts), found.prior, preliminary=found.release is not None)
    return found.model_copy(update={"findings": memory.add(scope_of(assignment, "research"), list(drafts)).keys})


def gathered(edgar: Edgar, assignment: Assignment, last_note: LastNote) -> Research:
    """Read the filings, or stop early if the last note knew them all."""
    company, as_of = edgar.resolve(assignment.symbol), assignment.as_of
    listed = screening.screened(edgar, company, edgar.filings(company, as_of, insiders_window(as_of)), as_of)
    tagged = edgar.facts(company, concepts.ALL, listed)
    company = company.model_copy(update={"predecessor": tagged.predecessor})
    known = known_on(tagged.facts, as_of)
    arrivals = arrivals_of(known)
    note = last_note(company.subject) or (company.predecessor and last_note(subject_of(company.predecessor.cik)))
    prior = NoteState.model_validate(note.state) if note else None
    if note and prior and survey(company, listed, arrivals, assignment, prior.accessions).repeats(edgar, note):
        return Research(
            company=company,
            subject=company.subject,
            fingerprint=note.fingerprint,
            unchanged=True,
            basis=prior.basis,
            latest_figures=prior.figures,
        )
    found, library = survey(company, listed, arrivals, assignment), Library(edgar, company, listed, as_of)
    if own := library.own_facts(found.pending):
        known = known_on([*known, *own], as_of)
        found = survey(company, listed, arrivals, assignment, list({fact.accession for fact in own}))
    announcements, history = Announcements(edgar, company, listed, as_of), History(company, _recent(known), as_of)
    history.stated_eps = announcements.fourth_quarter_eps(history.quarters[-_QUARTERS_SHOWN:])
    filed = recent_accounts(history)
    results = latest_results(filed, found, announcements)
    panel = Panel(results.accounts)
    new = tuple(Filing(**each._asdict()) for each in found.arrived if prior and each.accession not in prior.accessions)
    basis, reconciliation = _reconciled(filed, prior)
    source = results.source or announcements.of_quarter(filed.latest)
    is_notice = _is_notice(results, prior, new, assignment)
    flagged_from = min(as_of - _FLAGGED_FOR, prior.as_of if prior else as_of)
    alarming = tuple(each for each in listed if flagged_from <= each.filed and each.known <= as_of and alarms_of(each))
    disclosures = disclosures_of(panel, found, library, announcements, source)
    others = {"events": library.events(alarming), "insiders": library.insiders()}
    unread = {notice.filing.accession for notice in results.notices if notice.kind != "other"}
    checkpoint = Research(
        company=company,
        subject=company.subject,
        fingerprint="",
        unchanged=False,
        basis="preliminary" if results.source else basis,
        latest_figures=[] if is_notice else results.accounts.latest_figures,
        accounts=results.accounts,
        accessions=tuple(each.accession for each in found.arrived),
        new_filings=new,
        pending=tuple(filing for filing in found.pending if filing.periodic or filing.accession in unread),
        prior=prior,
        release=results.source.filing if results.source else None,
        guidance=tuple(Remark(text=text, accessions=(source.filing.accession,)) for text in source.guidance)
        if source
        else (),
        doubts=results.doubts,
        reconciliation=reconciliation if not results.source or (prior and prior.basis == "preliminary") else (),
        notices=results.notices,
        is_notice=is_notice,
        alarming=alarming,
        adjusted=source.adjusted if source else (),
        adjusted_in=source.filing.accession if source else None,
        disclosures=disclosures.model_copy(
            update=others | {"unchecked": (*library.unchecked, *announcements.unchecked)}
        ),
        view=assignment.view,
        market=market_of(
            assignment, company.ticker, panel, source, lambda: _share_basis(company, tagged.facts, listed)
        ),
    )
    return checkpoint.model_copy(update={"fingerprint": found.fingerprint(checkpoint.sought)})


def _recent(known: Sequence[Fact]) -> list[Fact]:
    """A note shows five years at most, and building the older history would take as long again."""
    return [fact for fact in known if known[-1].filed - fact.filed <= _HISTORY_FOR]


def _share_basis(company: Company, facts: Sequence[Fact], listed: Sequence[Filing]) -> ShareBasis:
    every = known_on(facts, None)
    last_report = max((fact.filed for fact in every if fact.form in PERIODIC_FORMS), default=date.min)
    return ShareBasis(History(company, every, None).splits, last_report, listed)


def _reconciled(filed: Accounts, prior: NoteState | None) -> tuple[Basis, tuple[Remark, ...]]:
    if prior and prior.basis == "preliminary" and (filed.latest.end - prior.period.end).days > -7:
        is_latest = (filed.latest.end - prior.period.end).days < 7
        return "reconciled" if is_latest else "filed", tuple(reconcile(Panel(filed), prior))
    if prior and prior.basis == "reconciled" and filed.latest.end == prior.period.end:
        return "reconciled", prior.reconciliation
    return "filed", ()


def _is_notice(results: Results, prior: NoteState | None, new: tuple[Filing, ...], assignment: Assignment) -> bool:
    """Whether the only news is an Item 2.02 that gave no figures. The last quarter's must not appear under it."""
    if not results.notices or (prior.view if prior else "") != digest_of(assignment.view):
        return False
    last = results.notices[-1]
    if prior is None:
        return not results.source and not last.is_sought and (assignment.as_of - last.filing.filed).days <= _FRESH_DAYS
    unseen = last.filing.accession not in prior.pending or (last.filing.accession in prior.missing) != last.is_sought
    return unseen and not new and prior.period.end == results.accounts.latest.end


def market_of(
    assignment: Assignment, ticker: str, panel: Panel, release: Announcement | None, basis: Callable[[], ShareBasis]
) -> Market:
    """What prices and news add. They are read only when a note is due for another reason."""
    found, as_of = gather(assignment, ticker), assignment.as_of
    known = [article for article in found.articles if article.published <= as_of]
    recent = screened(article for article in known if as_of - article.published <= _NEWS_FOR)
    remarks: list[Remark] = []
    if found.closes:
        shares = basis()
        sign = shares.unsettled_by(release, panel.accounts.splits, max(as_of, found.closes[-1].day))
        remarks += trading(found.closes, panel, shares.splits, release.filing if release else None, as_of, sign)
    remarks += [Remark(text=failure) for failure in found.failures]
    if known and as_of - (newest := max(article.published for article in known)) > _NEWS_FOR:
        remarks.append(Remark(text=f"The news is stale: the latest item is of {newest}."))
    return Market(remarks=tuple(remarks), articles=tuple(recent[:_MOST_ARTICLES]))
