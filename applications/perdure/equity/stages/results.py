"""What the filings that are newer than the accounts come to: a new quarter, or something else."""

import re
from typing import NamedTuple

from perdure.equity.checkpoints import Notice, Remark
from perdure.equity.edgar.filings import Filing
from perdure.equity.figures.accounts import Accounts
from perdure.equity.release.announcements import Announcement, Announcements
from perdure.equity.release.preliminary import join
from perdure.equity.stages.survey import Survey

_MOST_READ = 3
_OF_RESULTS = re.compile(
    r"\b(?:quarter|q[1-4]|year)\b.*\b(?:results|earnings)\b|\b(?:results|earnings)\b.*\b(?:quarter|q[1-4])\b"
)
_AHEAD_OF_RESULTS = re.compile(r"prelim|updat|expect|\bdate\b|to (?:report|announce|release|host)|call|recast|deliver")


class Results(NamedTuple):
    accounts: Accounts
    source: Announcement | None
    """The release whose quarter has been added to the accounts."""
    doubts: tuple[Remark, ...]
    notices: tuple[Notice, ...]
    """Item 2.02 filings since the latest results that gave no figures, oldest first."""


def latest_results(accounts: Accounts, found: Survey, announcements: Announcements) -> Results:
    notices: list[Notice] = []
    for filing in [each for each in reversed(found.pending) if each.announces_results][:_MOST_READ]:
        read = announcements.read(filing)
        if read and read.release and (joined := join(accounts, found.company, filing, read.release)):
            doubts = tuple(Remark(text=text, accessions=(filing.accession,)) for text in joined.doubts)
            return Results(joined.accounts, read, doubts, tuple(notices))
        notices.insert(0, _notice(filing, read, accounts))
    return Results(accounts, None, (), tuple(notices))


def _notice(filing: Filing, read: Announcement | None, accounts: Accounts) -> Notice:
    if read is None:
        return Notice(filing=filing, kind="missing")
    title = read.title.lower()
    is_results = not title or (_OF_RESULTS.search(title) and not _AHEAD_OF_RESULTS.search(title))
    if read.release:
        is_results = read.release.end > accounts.latest.end
    quotes = dict.fromkeys(filter(None, (read.opening, *(text for text in read.guidance if text not in read.opening))))
    return Notice(filing=filing, kind="unreadable" if is_results else "other", title=read.title, quotes=tuple(quotes))
