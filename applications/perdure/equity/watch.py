"""What a watcher needs to know: which filings are news, and whether a note is waiting for more."""

from datetime import date, timedelta
from typing import Any

from perdure.core.model import Frozen
from perdure.equity.checkpoints import NoteState
from perdure.equity.edgar.company import Company
from perdure.equity.edgar.filings import Filing, alarms_of
from perdure.equity.edgar.source import Edgar

EARNINGS = "dev.perdure.edgar.earnings"
REPORT = "dev.perdure.edgar.report"
AMENDMENT = "dev.perdure.edgar.amendment"
FLAG = "dev.perdure.edgar.flag"
_RECENT = timedelta(days=120)


class News(Frozen):
    accession: str
    form: str
    filed: date
    type: str


def news_of(edgar: Edgar, symbol: str, today: date) -> tuple[Company, list[News]]:
    """The latest releases, reports, amendments and red flags up to `today`, oldest first, for one request.

    They are counted back from the newest and not from today, so that no outage is too long to notice them after.
    """
    company = edgar.resolve(symbol)
    news = [
        News(accession=filing.accession, form=filing.form, filed=filing.filed, type=kind)
        for filing in edgar.filings(company)
        if filing.filed <= today and (kind := _type_of(filing) or (FLAG if alarms_of(filing) else None))
    ]
    return company, [each for each in news if news[-1].filed - each.filed <= _RECENT]


def is_awaiting_facts(state: dict[str, Any]) -> bool:
    """Whether a report was listed when the note was written, but its facts had not arrived."""
    return NoteState.model_validate(state).awaiting_facts


def _type_of(filing: Filing) -> str | None:
    if filing.amendment:
        return AMENDMENT if filing.periodic or "2.02" in filing.items else None
    return EARNINGS if filing.announces_results else REPORT if filing.periodic else None
