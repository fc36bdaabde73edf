"""Whether anything is new, found without reading a figure."""

from collections.abc import Callable, Sequence
from datetime import date
from typing import NamedTuple

from perdure.equity.checkpoints import Assignment, NoteState, PriorNote
from perdure.equity.edgar.company import Company
from perdure.equity.edgar.facts import Arrival
from perdure.equity.edgar.filings import PERIODIC_FORMS, Filing, alarms_of
from perdure.equity.edgar.source import Edgar
from perdure.equity.figures import concepts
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
        """`missing` names the pending releases whose exhibits the source did not have."""
        arrived, awaited = sorted(each.accession for each in self.arrived), [each.accession for each in self.pending]
        return digest(self.company.subject, arrived, awaited, sorted(missing), self.inputs_digest, *self.alarming)

    def repeats(self, edgar: Edgar, note: PriorNote | None) -> bool:
        """Whether a new note would have nothing that `note` lacked."""
        if note is None:
            return False
        missing = NoteState.model_validate(note.state).missing
        sought = (filing for filing in self.pending if filing.accession in missing)
        return note.fingerprint == self.fingerprint(missing) and not any(
            next(edgar.documents(self.company, filing), None) for filing in sought
        )


def is_unchanged(edgar: Edgar, assignment: Assignment, last_note: LastNote) -> bool:
    """What `research` would say. A quiet day costs one request."""
    company = edgar.resolve(assignment.symbol)
    if (note := last_note(company.subject)) is None:
        return False
    listed = edgar.filings(company, assignment.as_of)
    return survey(company, listed, edgar.arrivals(company, concepts.ALL, listed), assignment).repeats(edgar, note)


def survey(company: Company, listed: list[Filing], arrivals: Sequence[Arrival], assignment: Assignment) -> Survey:
    """Which filings have arrived, are awaited or raise a flag, as of the assignment's date."""
    arrived = [each for each in arrivals if each.filed <= assignment.as_of]
    seen = {each.accession for each in arrived}
    last = max((each.filed for each in arrived if each.form in PERIODIC_FORMS), default=date.min)
    pending = tuple(
        filing
        for filing in listed
        if last <= filing.filed <= assignment.as_of
        and filing.accession not in seen
        and (
            filing.form in PERIODIC_FORMS
            or (filing.announces_results and (filing.filed - last).days > _SAME_RESULTS_DAYS)
        )
    )
    alarming = tuple(each.accession for each in listed if last <= each.filed <= assignment.as_of and alarms_of(each))
    return Survey(company, listed, arrived, pending, assignment.inputs_digest, alarming)
