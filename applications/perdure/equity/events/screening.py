"""Reading the filings whose form and items do not say whether they are news."""

import re
from collections.abc import Sequence
from datetime import date, timedelta

from perdure.equity.edgar.company import Company
from perdure.equity.edgar.documents import DamagedDocumentError
from perdure.equity.edgar.filings import OFFICERS_ITEM, Filing
from perdure.equity.edgar.source import Edgar
from perdure.equity.events.current_reports import is_routine, items_of
from perdure.equity.release.document import parse_document, prose_of
from perdure.plugin import InputError, UnavailableError

_RECENT = timedelta(days=120)
_MOST_FOREIGN = 30
_HEAD_PARAGRAPHS = 45
_PERIOD = (
    r"(?:quarter(?:ly)?|[1-4]q|q[1-4]|half|interim|(?:full|fiscal|financial)[ -]year|annual|(?:three|six|nine) months)"
)
_RESULTS = re.compile(
    rf"\b{_PERIOD}.{{0,70}}\b(?:results|earnings|eps|net (?:income|profit|loss))\b|\b(?:results"
    rf"|earnings)\b.{{0,50}}\b{_PERIOD}"
    r"|\breports\b.{0,80}\bnet (?:income|profit|loss)\b",
    re.IGNORECASE,
)
_NOT_RESULTS = re.compile(
    r"\bto (?:report|announce|release|host|hold|publish)|\bwill (?:\w+ )?(?:report|announce|release|host|hold"
    r"|publish)|\bdate\b"
    r"|\bcall\b|meeting|\bagm\b|voting|\bpoll\b|trial|study|phase|drill|tender|offer|notice|production results",
    re.IGNORECASE,
)
_EARNINGS = re.compile(
    r"net (?:income|profit|loss|earnings)|per (?:share|ads)|(?:operating|pre-tax) profit|\bebit", re.I
)


def screened(edgar: Edgar, company: Company, listed: Sequence[Filing], as_of: date) -> list[Filing]:
    """The same filings, with the `content` of recent Item 5.02s and of the latest 6-K that announces results."""
    known = [filing for filing in listed if filing.known <= as_of]
    reported = max((filing.filed for filing in known if filing.periodic and not filing.amendment), default=date.min)
    # The report before is the last whose facts are in, while those of the latest are late.
    before = max((each.filed for each in known if each.periodic and each.filed < reported), default=date.min)
    found: dict[str, str | None] = {}
    for filing in known:
        if OFFICERS_ITEM in filing.items and filing.filed >= min(before, as_of - _RECENT):
            found[filing.accession] = _of_officers(edgar, company, filing)
    foreign = [filing for filing in reversed(known) if filing.form == "6-K" and filing.filed >= reported]
    for filing in foreign[:_MOST_FOREIGN]:
        if _of_foreign(edgar, company, filing) == "results":
            found[filing.accession] = "results"
            break
    return [
        filing.model_copy(update={"content": content})
        if (content := found.get(filing.accession)) in ("results", "routine")
        else filing
        for filing in listed
    ]


def announces_results(prose: Sequence[str]) -> bool:
    """Whether a title names a period's results, and the text gives earnings."""
    titles = (text[:250] for text in prose[:_HEAD_PARAGRAPHS])
    is_titled = any(_RESULTS.search(title) and not _NOT_RESULTS.search(title) for title in titles)
    return is_titled and any(_EARNINGS.search(text) and re.search(r"\d[.,]\d", text) for text in prose)


def _of_officers(edgar: Edgar, company: Company, filing: Filing) -> str | None:
    """One that cannot be read stays a flag, which is the safe side."""

    def judge() -> str | None:
        if (data := edgar.form(company, filing)) is None:
            return None
        sentences = items_of(parse_document(data, filing.name)).get(OFFICERS_ITEM, [])
        return "routine" if is_routine(sentences) else "news"

    try:
        return edgar.verdict(filing, judge)
    except (InputError, UnavailableError):
        return None


def _of_foreign(edgar: Edgar, company: Company, filing: Filing) -> str | None:
    """One that is damaged may be the results, so it is taken for them, and the note says that it could not check."""

    def judge() -> str | None:
        if (data := next(edgar.documents(company, filing), None)) is None:
            return None
        return "results" if announces_results(prose_of(parse_document(data, filing.name))) else "other"

    try:
        return edgar.verdict(filing, judge)
    except DamagedDocumentError:
        return "results"
    except InputError:
        return None
