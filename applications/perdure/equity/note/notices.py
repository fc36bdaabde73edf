"""Item 2.02 filings that gave no figures, reported as what they are."""

from collections.abc import Iterable

from perdure.equity.checkpoints import Notice
from perdure.equity.note.links import Links, plain

_WHAT = {
    "other": "is not a release of quarterly results",
    "unreadable": "may hold quarterly results, but they could not be read with confidence",
    "missing": "has an exhibit that this source does not hold",
}


def summary_of(notice: Notice) -> str:
    title = f": “{notice.title}”" if notice.title else ""
    return f"The 8-K of {notice.filing.filed} (Item 2.02) {_WHAT[notice.kind]}{title}."


def blocks_of(notice: Notice, links: Links) -> list[str]:
    return [plain(summary_of(notice)) + links.citing([notice.filing.accession]), quoted(notice.quotes)]


def quoted(passages: Iterable[str]) -> str:
    return "\n>\n".join(f"> “{plain(passage)}”" for passage in passages)
