"""Whether anything is new, found without reading a figure."""

from collections.abc import Callable, Sequence
from datetime import date
from typing import NamedTuple

from perdure.equity.checkpoints import Assignment, NoteState, PriorNote
from perdure.equity.edgar.company import Company
from perdure.equity.edgar.documents import DamagedDocumentError
from perdure.equity.edgar.facts import Arrival
from perdure.equity.edgar.filings import PERIODIC_FORMS, UNLISTED, Filing, alarms_of
from perdure.equity.edgar.source import Edgar
from perdure.equity.events.screening import screened
from perdure.equity.figures import concepts
from perdure.plugin import UnavailableError
from perdure.plugin.text import digest

LastNote = Callable[[str], PriorNote | None]
"""Takes a ten-digit CIK, and gives the latest note known on the assignment's date."""

# Some companies file the release a day or two after the report that it describes.
_SAME_RESULTS_DAYS = 5


class Survey(NamedTuple):
    company: Company
    listed: list[Filing]
    arrived: list[Arrival]
    pending: tuple[Filing, ...]
    """Reports and releases that are newer than the last report whose facts are in."""
    inputs_digest: str
    alarming: tuple[str, ...]
    """Red-flag filings since that report. Counted from it and not from today, so that none is news by growing old."""

    def fingerprint(self, missing: Sequence[str]) -> str:
        """`missing` names the filings whose text was needed and could not be had."""
        arrived, awaited = sorted(each.accession for each in self.arrived), [each.accession for each in self.pending]
        return digest(self.company.subject, arrived, awaited, sorted(missing), self.inputs_digest, *self.alarming)

    def repeats(self, edgar: Edgar, note: PriorNote | None) -> bool:
        """Whether a new note would have nothing that `note` lacked."""
        if note is None:
            return False
        missing = NoteState.model_validate(note.state).missing
        sought = (filing for filing in self.listed if filing.accession in missing)
        return note.fingerprint == self.fingerprint(missing) and not any(self._is_held(edgar, each) for each in sought)

    def _is_held(self, edgar: Edgar, filing: Filing) -> bool:
        try:
            return next(edgar.documents(self.company, filing), None) is not None
        except DamagedDocumentError:
            return False
        except UnavailableError:
            # The note that went without it still stands, unless the filing is itself the news.
            if filing in self.pending:
                raise
            return False


def is_unchanged(edgar: Edgar, assignment: Assignment, last_note: LastNote) -> bool:
    """What `research` would say. A quiet day costs one request."""
    company = edgar.resolve(assignment.symbol)
    if (note := last_note(company.subject)) is None:
        return False
    listed = screened(edgar, company, edgar.filings(company, assignment.as_of), assignment.as_of)
    arrivals, had = edgar.arrivals(company, concepts.ALL, listed), NoteState.model_validate(note.state).accessions
    return survey(company, listed, arrivals, assignment, had).repeats(edgar, note)


def survey(
    company: Company,
    listed: list[Filing],
    arrivals: Sequence[Arrival],
    assignment: Assignment,
    read: Sequence[str] = (),
) -> Survey:
    """Which filings have arrived, are awaited or raise a flag, as of the assignment's date.

    A report that was `read` from its own inline XBRL has arrived, so its tagged data is no news when it follows.
    """
    known = [filing for filing in listed if filing.known <= assignment.as_of]
    arrived = [each for each in arrivals if each.filed <= assignment.as_of]
    seen = {each.accession for each in arrived}
    early = {each.accession for each in known if each.periodic and each.accession in read} - seen
    seen |= early
    arrived += [Arrival(each.accession, each.form, each.filed) for each in known if each.accession in early]
    last = max((each.filed for each in arrived if each.form in PERIODIC_FORMS), default=date.min)

    def is_awaited(filing: Filing) -> bool:
        days = (filing.filed - last).days
        if filing.form in PERIODIC_FORMS:
            # A saved report that no list names is the one whose facts came in about its day.
            return days > _SAME_RESULTS_DAYS if UNLISTED.fullmatch(filing.accession) else days >= 0
        return filing.announces_results and days > _SAME_RESULTS_DAYS

    pending = tuple(each for each in known if each.accession not in seen and is_awaited(each))
    alarming = tuple(each.accession for each in known if last <= each.filed and alarms_of(each))
    return Survey(company, listed, arrived, pending, assignment.inputs_digest, alarming)
