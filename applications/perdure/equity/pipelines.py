"""The two pipelines: `coverage`, which is Research, Analysis and Synthesis, and `ask`.

Every process that looks at a run loads this module, so the work itself is imported late.
"""

from datetime import date
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field
from sqlalchemy import Connection

from perdure.equity.settings import EDGAR_HELP, located
from perdure.plugin.runs import Persona, Pipeline, Report, Result, Round, Run, Services, StageContext, Unchanged
from perdure.plugin.settings import read_documents
from perdure.plugin.store import notes
from perdure.plugin.text import digest

COVERAGE = "coverage"
ASK = "ask"


def research(context: StageContext) -> Unchanged | None:
    from perdure.equity.coverage import Coverage

    coverage = Coverage(context)
    if coverage.research.unchanged:
        return Unchanged(output=coverage.last_output())
    coverage.consult("research")
    return None


def analysis(context: StageContext) -> None:
    from perdure.equity.coverage import Coverage

    coverage = Coverage(context)
    coverage.analyse()
    coverage.consult("analysis")


def synthesis(context: StageContext) -> None:
    from perdure.equity.coverage import Coverage

    coverage = Coverage(context)
    coverage.consult("synthesis")
    coverage.publish()


def ask(context: StageContext) -> Any:
    from perdure.equity.inquiry import verifier_for

    return context.consult(edit=verifier_for(context))


class CoverageOptions(BaseModel):
    edgar: Annotated[str | None, AfterValidator(located)] = Field(
        default=None, description=f"{EDGAR_HELP} Default: live EDGAR."
    )


class CoverageResult(Result):
    ticker: str
    as_of: date | None
    note: str | None = None
    headline: str | None = None
    basis: str | None = None
    figures: list[dict[str, Any]] = []
    segments: list[dict[str, Any]] = []
    guidance: list[dict[str, Any]] = []

    def as_text(self) -> str:
        return Path(self.note).read_text(encoding="utf-8") if self.note else ""

    def as_entry(self) -> str:
        said = "Nothing new since the last note." if self.status == "unchanged" else self.headline
        lines = [f"{self.ticker:<6} {self.status:<10} {said or ''}".rstrip(), self.note]
        if self.model_calls:
            lines.append(self.cost)
        return f"\n{'':<18}".join(filter(None, lines))


def _result(services: Services, run: Run, result: Result) -> CoverageResult:
    """The note's file is written if it is missing."""
    with services.database.read() as connection:
        note = notes.get(connection, run.output["note"]) if run.output else None
    if note is None:
        return CoverageResult(**dict(result), ticker=run.subject or "", as_of=run.request.as_of)
    return CoverageResult(
        **dict(result),
        ticker=note.label,
        as_of=run.request.as_of,
        note=str(notes.export(note, services.settings.home)),
        headline=note.headline,
        basis=note.data["basis"],
        figures=note.data["figures"],
        segments=note.data["state"].get("segments", []),
        guidance=note.data["state"].get("guidance", []),
    )


def _report(connection: Connection, run: Run) -> Report | None:
    if (note := notes.get(connection, run.output["note"])) is None:
        return None
    return Report(title=note.title, body=note.markdown, summary=note.headline, key=digest(note.id, note.markdown))


def _screen(services: Services, run: Run) -> str | None:
    from perdure.equity.coverage import current_note

    note = current_note(services, run)
    return note.id if note else None


def _digest(connection: Connection, ended: Round) -> Report:
    from perdure.equity.digest import digest_of

    return digest_of(connection, ended)


PIPELINES = [
    Pipeline(
        name=COVERAGE,
        description="Write a research note on each of these stock tickers, from its SEC filings.",
        stages=[research, analysis, synthesis],
        personas=[each.validate(Persona) for each in read_documents(Path(__file__).with_name("personas.yaml"))],
        consults=["research", "analysis", "synthesis"],
        # A symbol that is no ticker gets a run, which fails and says why, so that it holds up no other.
        subject=lambda symbol: symbol.strip().upper()[:100],
        usage="Coverage takes tickers. Run `perdure cover TICKER`.",
        dated=True,
        options=CoverageOptions,
        at_once=8,
        screen=_screen,
        digest=_digest,
        report=_report,
        result=_result,
        page=lambda output: f"/notes/{output['note']}",
    ),
    Pipeline(name=ASK, stages=[ask], consults=[ASK]),
]
