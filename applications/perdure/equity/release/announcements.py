"""A company's announcements of results, fetched and read as they are needed."""

import re
from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from perdure.equity.disclosures import Unchecked
from perdure.equity.edgar.company import Company
from perdure.equity.edgar.documents import DamagedDocumentError
from perdure.equity.edgar.filings import Filing
from perdure.equity.edgar.source import Edgar
from perdure.equity.figures.calendar import Period
from perdure.equity.figures.figure import StatedEps
from perdure.equity.release.adjusted import Adjusted, adjusted_in
from perdure.equity.release.document import parse_document, prose_of
from perdure.equity.release.guidance import guidance_in
from perdure.equity.release.quarter import CLOSING_SLACK
from perdure.equity.release.reading import Release, read_release
from perdure.plugin import InputError, UnavailableError
from perdure.plugin.text import one_line

_BOILERPLATE = re.compile(
    r"^ex(?:hibit|-)|immediate release|^(?:press|news) release|contact|@|\.htm|\d{3}[-.]\d{4}|^\d+ \w"
    r"|exchange commission",
    re.IGNORECASE,
)
_ITEM = re.compile(r"item 2\.02", re.IGNORECASE)
_FOREIGN_COVER = re.compile(r"foreign private issuer|form [24]0-f|rule 101\(b\)|12g3-2|duly caused", re.IGNORECASE)
_RELEASED_WITHIN_DAYS = 100
_FOURTH_QUARTERS_FETCHED = 2

_COUNTS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_SPELT = {word: count for count, word in enumerate(_COUNTS, 1)} | {"fifteen": 15, "twenty": 20, "fifty": 50}
_COUNT = rf"[1-9]\d{{0,2}}|{'|'.join(_SPELT)}"
_TERMS = re.compile(rf"\b({_COUNT})[ ‑–-]for[ ‑–-]({_COUNT})\b")
_PAST = re.compile(r"retroactive|retrospective|restated|(?:been|are|were) adjusted")


class Announcement(NamedTuple):
    filing: Filing
    title: str = ""
    opening: str = ""
    release: Release | None = None
    guidance: tuple[str, ...] = ()
    adjusted: tuple[Adjusted, ...] = ()
    splits: tuple[float, ...] = ()
    """The ratios of those that it announces."""
    prose: tuple[str, ...] = ()


class Announcements:
    def __init__(self, edgar: Edgar, company: Company, listed: Sequence[Filing], as_of: date | None) -> None:
        self._edgar = edgar
        self._company = company
        self._filings = [each for each in listed if each.announces_results and each.known <= (as_of or date.max)]
        self._read: dict[str, Announcement | None] = {}
        self.unchecked: list[Unchecked] = []

    def read(self, filing: Filing) -> Announcement | None:
        """None if the source does not have the exhibit whole."""
        if filing.accession not in self._read:
            try:
                self._read[filing.accession] = self._fetched(filing)
            except DamagedDocumentError as error:
                self._read[filing.accession] = None
                self.unchecked.append(Unchecked(filing=filing, why=error.fault, is_sought=True))
        return self._read[filing.accession]

    def of_quarter(self, period: Period) -> Announcement | None:
        """The release of a quarter that has since been filed. It only adds to the accounts, so it may fail."""
        for filing in reversed(self._filings):
            if 0 < (filing.filed - period.end).days <= _RELEASED_WITHIN_DAYS:
                try:
                    found = self.read(filing)
                except (InputError, UnavailableError):
                    self._filings = []
                    self.unchecked.append(Unchecked(filing=filing, why="could not be fetched", is_sought=True))
                    return None
                if found and found.release and abs((found.release.end - period.end).days) <= CLOSING_SLACK:
                    return found
        return None

    def fourth_quarter_eps(self, quarters: Sequence[Period]) -> list[StatedEps]:
        """Oldest release first. Each costs two requests the first time, so over HTTP only the latest are read."""
        fourth = [period for period in quarters if period.quarter == 4]
        stated = []
        for period in fourth if self._edgar.is_local else fourth[-_FOURTH_QUARTERS_FETCHED:]:
            found = self.of_quarter(period)
            if found and found.release and (eps := found.release.quarter.get("eps_diluted")):
                income, filing = found.release.quarter.get("net_income"), found.filing
                stated.append(StatedEps(period.end, eps.value, income and income.value, filing.filed, filing.accession))
                earlier = [other.end for other in fourth if 350 <= (period.end - other.end).days <= 380]
                if earlier and eps.year_ago is not None:
                    then = income and income.year_ago
                    stated.append(StatedEps(earlier[0], eps.year_ago, then, filing.filed, filing.accession))
        return stated

    def _fetched(self, filing: Filing) -> Announcement | None:
        first = None
        for data in self._edgar.documents(self._company, filing):
            try:
                blocks = parse_document(data, filing.accession)
            except InputError:
                first = first or Announcement(filing)
                continue
            prose = prose_of(blocks)
            found = Announcement(filing, *_head(prose), read_release(blocks), tuple(guidance_in(blocks)))
            found = found._replace(
                splits=(*(first.splits if first else ()), *splits_in(prose)),
                prose=(*(first.prose if first else ()), *prose),
            )
            if found.release:
                # The statements may be in a supplement, behind the release that has the words.
                guidance = found.guidance or (first.guidance if first else ())
                gaap = {metric: each.value for metric, each in found.release.quarter.items()}
                return found._replace(guidance=guidance, adjusted=adjusted_in(blocks, gaap))
            first = first or found
        return first


def _head(prose: list[str]) -> tuple[str, str]:
    """The title and the first paragraph. An 8-K with no exhibit says its piece under the item's heading."""
    start = next((index for index, text in enumerate(prose[:80]) if _ITEM.match(text)), 0)
    if any(_FOREIGN_COVER.search(text) for text in prose[:15]):
        start = max((index + 1 for index, text in enumerate(prose[:45]) if _FOREIGN_COVER.search(text)), default=0)
    lines = [text for text in prose[start : start + 30] if len(text.split()) > 3 and not _BOILERPLATE.search(text[:80])]
    opening = next((text for text in lines[1:] if len(text) > 100), "")
    return one_line(lines[0], 200) if lines else "", opening if len(opening) <= 700 else ""


def splits_in(prose: Sequence[str]) -> tuple[float, ...]:
    """The stock splits that a release announces, as new shares for each old one.

    A footnote on figures that were adjusted tells of a split that is over.
    """
    sentences = (each for text in prose for each in text.lower().split(". ") if "split" in each)
    terms = (match.groups() for each in sentences if not _PAST.search(each) for match in _TERMS.finditer(each))
    ratios = ((_SPELT.get(new) or int(new)) / (_SPELT.get(old) or int(old)) for new, old in terms)
    return tuple(dict.fromkeys(ratio for ratio in ratios if ratio != 1))
