"""The documents that one run reads, each fetched once. One that fails is noted, and the run goes on without it."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date, timedelta
from typing import TypeVar

from perdure.equity.disclosures import Event, Insiders, RiskChanges, Unchecked
from perdure.equity.edgar.company import Company
from perdure.equity.edgar.documents import DamagedDocumentError
from perdure.equity.edgar.facts import Fact
from perdure.equity.edgar.filings import ALARMS, INSIDER_FORM, Filing, Window, alarms_of
from perdure.equity.edgar.source import Edgar
from perdure.equity.events.current_reports import NOTABLE, events_in
from perdure.equity.events.insiders import Transaction, summed, transactions_in
from perdure.equity.figures import concepts
from perdure.equity.release.document import parse_document
from perdure.equity.report.reading import Report
from perdure.equity.report.risks import RiskFactors
from perdure.plugin import InputError, UnavailableError

T = TypeVar("T")

_INSIDERS_FOR = timedelta(days=90)
_EVENTS_FOR = timedelta(days=120)
_MOST_FORMS = 60
_MOST_EVENTS = 8
_MOST_FAILURES = 2
_FEWEST_RISKS = 3


def insiders_window(as_of: date) -> Window:
    """The days whose Form 4s a note sums."""
    return max(as_of, date.min + _INSIDERS_FOR) - _INSIDERS_FOR, as_of


class Library:
    def __init__(self, edgar: Edgar, company: Company, listed: Sequence[Filing], as_of: date) -> None:
        self._edgar = edgar
        self._company = company
        self._known = [filing for filing in listed if filing.known <= as_of]
        self._as_of = as_of
        self._reports: dict[str, Report | None] = {}
        self.unchecked: list[Unchecked] = []

    def report(self, filing: Filing) -> Report | None:
        if filing.accession not in self._reports:
            self._reports[filing.accession] = self._read(filing, lambda data: Report(data, filing.name), is_sought=True)
        return self._reports[filing.accession]

    def own_facts(self, pending: Sequence[Filing]) -> list[Fact]:
        """Those of the reports that EDGAR's tagged data does not have yet."""
        found: list[Fact] = []
        for filing in [each for each in pending if each.periodic][-2:]:
            if report := self.report(filing):
                facts = report.facts(filing)
                if any(fact.concept in concepts.HEADLINE and fact.end == report.inline.period_end for fact in facts):
                    found += facts
        return found

    def risk_changes(self, filing: Filing, report: Report, annual: Sequence[Filing]) -> RiskChanges | None:
        """Against the last of `annual` that the source holds. A 10-Q lists only additions, so none is gone from it."""
        now = RiskFactors(report.paragraphs)
        is_annual = filing.form.startswith("10-K")
        if len(now.headings) < (_FEWEST_RISKS if is_annual else 1):
            return None
        for earlier in annual[:-3:-1]:
            if other := self._read(earlier, lambda data: Report(data, filing.name)):
                then = RiskFactors(other.paragraphs)
                if len(then.headings) < _FEWEST_RISKS:
                    return None
                gone = then.lacking_in(now) if is_annual else ()
                return RiskChanges(new=now.lacking_in(then), gone=gone, report=filing, earlier=earlier)
        return None

    def events(self, alarming: Sequence[Filing]) -> tuple[Event, ...]:
        """What the red-flag 8-Ks say, and the notable ones of the last months, newest first."""
        recent = [each for each in self._known if self._as_of - each.filed <= _EVENTS_FOR]
        flagged = [each for each in alarming if (self._as_of - each.filed).days <= max(a.days for a in alarms_of(each))]
        notable = [each for each in recent if not NOTABLE.keys().isdisjoint(each.items)]
        filings = {each.accession: each for each in (*flagged[::-1], *notable[::-1]) if each.form.startswith("8-K")}
        found = [event for filing in list(filings.values())[:_MOST_EVENTS] for event in self._events_of(filing)]
        return tuple(sorted(found, key=lambda event: event.filing.filed, reverse=True))

    def insiders(self) -> Insiders | None:
        """None if the source holds no Form 4 of the window."""
        since = insiders_window(self._as_of)[0]
        forms = [each for each in reversed(self._known) if each.form == INSIDER_FORM and each.filed >= since]
        found: list[Transaction] = []
        read = failures = 0
        for filing in [each for each in forms if each.document][:_MOST_FORMS]:
            transactions = self._transactions(filing)
            failures += transactions is None
            read += transactions is not None
            found += transactions or ()
            if failures >= _MOST_FAILURES:
                break
        if not read:
            return None
        return Insiders(since=since, forms=read, unread=len(forms) - read, trades=tuple(summed(found[::-1])))

    def _transactions(self, filing: Filing) -> list[Transaction] | None:
        return self._read(filing, lambda data: transactions_in(data, filing.accession, self._company.cik))

    def _events_of(self, filing: Filing) -> Iterator[Event]:
        def parse(data: bytes) -> list[Event]:
            return list(events_in(parse_document(data, filing.name), filing, self._company.name))

        for event in self._read(filing, parse) or ():
            if event.item in filing.items and (event.item in NOTABLE or ALARMS[event.item] in alarms_of(filing)):
                yield event

    def _read(self, filing: Filing, parse: Callable[[bytes], T], *, is_sought: bool = False) -> T | None:
        try:
            data = self._edgar.form(self._company, filing)
            return None if data is None else parse(data)
        except DamagedDocumentError as error:
            why = error.fault
        except UnavailableError:
            why = "could not be fetched"
        except InputError:
            why, is_sought = "is damaged, too large or not in a form that can be read", False
        self.unchecked.append(Unchecked(filing=filing, why=why, is_sought=is_sought))
        return None
