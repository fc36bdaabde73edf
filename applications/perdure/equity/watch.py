"""What a watcher needs to know: which filings are news, and whether a note is waiting for more."""

from datetime import date, timedelta

from perdure.equity.checkpoints import NoteState
from perdure.equity.coverage import current_note, last_note_of
from perdure.equity.edgar.company import Company
from perdure.equity.edgar.filings import Filing, alarms_of
from perdure.equity.edgar.source import Edgar
from perdure.equity.events.screening import screened
from perdure.equity.pipelines import COVERAGE
from perdure.equity.settings import edgar_of
from perdure.plugin import clock
from perdure.plugin.agents import Occurrence
from perdure.plugin.runs import Run, Services, pin_stages
from perdure.plugin.settings import Frozen

EARNINGS = "dev.perdure.edgar.earnings"
REPORT = "dev.perdure.edgar.report"
AMENDMENT = "dev.perdure.edgar.amendment"
FLAG = "dev.perdure.edgar.flag"
FACTS = "dev.perdure.edgar.facts"
_RECENT = timedelta(days=120)


class News(Frozen):
    accession: str
    form: str
    filed: date
    type: str


def news_of(edgar: Edgar, symbol: str, today: date) -> tuple[Company, list[News]]:
    """The latest releases, reports, amendments and red flags up to `today`, oldest first.

    They are counted back from the newest and not from today, so that no outage is too long to notice them after.
    """
    company = edgar.resolve(symbol)
    news = [
        News(accession=filing.accession, form=filing.form, filed=filing.filed, type=kind)
        for filing in screened(edgar, company, edgar.filings(company), today)
        if filing.known <= today and (kind := _type_of(filing) or (FLAG if alarms_of(filing) else None))
    ]
    return company, [each for each in news if news[-1].filed - each.filed <= _RECENT]


def recent_news(services: Services, run: Run) -> list[Occurrence]:
    """What a poll finds for the run's company."""
    edgar = edgar_of(services, run)
    company, news = news_of(edgar, run.subject or "", clock.today())
    found = [Occurrence(each.accession, each.type, each.model_dump(mode="json", exclude={"type"})) for each in news]
    # A report's figures can reach EDGAR's API hours after it is listed, and no new filing marks that moment.
    note = last_note_of(services, run)(company.subject)
    if note and NoteState.model_validate(note.state).awaiting_facts and edgar.is_time_to_ask(company, note.id):
        with services.database.write() as connection:
            as_coverage = run.model_copy(update={"stages": pin_stages(connection, run.team, [COVERAGE])})
        if current_note(services, as_coverage) is None:
            found.append(Occurrence(note.id, FACTS, {}))
    return found


def _type_of(filing: Filing) -> str | None:
    if filing.amendment:
        return AMENDMENT if filing.periodic or "2.02" in filing.items else None
    return EARNINGS if filing.announces_results else REPORT if filing.periodic else None
