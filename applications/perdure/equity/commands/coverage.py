"""`perdure cover`, `facts`, `release`, `filing` and `notes`."""

from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perdure.equity.commands import Edgar, filings
from perdure.equity.commands.watchlist import report, split
from perdure.plugin import InputError
from perdure.plugin.commands import (
    AsOf,
    Team,
    conclude,
    emit,
    invocation,
    markdown,
    opened,
    past_date,
    run_on,
    say,
    table,
)

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from perdure.equity.figures.figure import Figure

Csv = Annotated[bool, typer.Option("--csv", help="Print the figures as CSV.")]

app = typer.Typer()
notes_app = typer.Typer(help="Read the notes that coverage has written.", no_args_is_help=True)


@app.command()
def cover(
    tickers: Annotated[list[str] | None, typer.Argument(metavar="TICKER...", help="Tickers or CIKs.")] = None,
    watchlist: Annotated[Path | None, typer.Option(metavar="FILE", help="A plain list, CSV or xlsx.")] = None,
    edgar: Edgar = None,
    as_of: AsOf = None,
    team: Team = "default",
    no_model: Annotated[
        bool, typer.Option("--no-model", help="Write computed notes though a model is declared.")
    ] = False,
) -> None:
    """Write a note on each company that has filed something new. With no ticker, those on the watchlist."""
    from perdure.equity import watchlists
    from perdure.equity.settings import located
    from perdure.equity.watchlist import entries_in

    day = past_date(as_of)
    typed, rows = split(tickers or ()), entries_in(watchlist) if watchlist else []
    with opened() as services:
        if not (typed or rows or (not tickers and watchlists.stored(services.database, team))):
            raise InputError(
                "Name at least one ticker, as in `perdure cover AAPL`, give --watchlist FILE, "
                "or keep a list with `perdure watchlist add`."
            )
        if typed or rows:
            symbols, entries = watchlists.to_cover(filings(services, edgar), typed, rows)
            report(entries)
        else:
            symbols = watchlists.stored_symbols(services.database, filings(services, edgar), team)
        if not symbols:
            raise InputError(f"No row of {watchlist} names a company that EDGAR lists. Mend the rows named above.")
        options = {"edgar": located(edgar)}
        conclude(run_on(services, "coverage", symbols, team=team, as_of=day, options=options, without_model=no_model))


@app.command()
def facts(
    ticker: Annotated[str, typer.Argument(metavar="TICKER|CIK")],
    edgar: Edgar = None,
    as_of: AsOf = None,
    csv: Csv = False,
) -> None:
    """List a company's figures for every quarter and year."""
    from perdure.equity.figures.history import company_figures

    _one_format(csv)
    day = past_date(as_of)
    with opened() as services:
        _show_figures(company_figures(filings(services, edgar), ticker, day), csv=csv)


@app.command()
def release(file: Annotated[Path, typer.Argument(help="An earnings release, as HTML.")]) -> None:
    """List the quarter's figures in an earnings release."""
    from perdure.equity.release.reading import read_release_file

    _show_figures(read_release_file(file))


@app.command()
def filing(
    file: Annotated[Path, typer.Argument(help="A 10-Q or 10-K, as HTML with inline XBRL.")], csv: Csv = False
) -> None:
    """List the figures of a 10-Q's quarter or a 10-K's year, with its segments, product lines and markets."""
    from perdure.equity.report.reading import read_report_file

    _one_format(csv)
    figures = read_report_file(file)
    if csv:
        return _show_figures(figures, csv=True)
    rows = (
        (each.fiscal_label, each.segment or "", each.metric, f"{each.value:,}", _year_ago(each), each.unit)
        for each in figures
    )
    headings = ["Period", "Segment", "Metric", ">Value", ">A year earlier", "Unit"]
    return emit(figures, lambda: table(headings, rows, empty="The report tags no figures."))


@notes_app.command("list")
def list_notes(
    ticker: Annotated[str | None, typer.Argument(help="Only this company's.")] = None,
    team: Team = "default",
    limit: Annotated[int, typer.Option(min=1, help="How many, newest first.")] = 1000,
) -> None:
    """List notes, newest first."""
    from perdure.plugin.store import notes

    with opened() as services, services.database.read() as connection:
        found = notes.listing(connection, team, label=ticker and _label(connection, team, ticker), limit=limit)
        listed = [
            {"id": note.id, "ticker": note.label, "as_of": note.known_at, "basis": note.data["basis"]}
            | {"headline": note.headline, "run_id": note.run_id, "note": notes.export(note, services.settings.home)}
            for note in found
        ]
    rows = ((note.id[:8], note.label, note.known_at, note.data["basis"], note.headline) for note in found)
    empty = "There are no notes yet. `perdure cover TICKER` writes one."
    emit(listed, lambda: table(["Note", "Ticker", "As of", "Basis", "Headline"], rows, empty=empty))


@notes_app.command("show")
def show_note(
    name: Annotated[str, typer.Argument(metavar="TICKER|CIK|NOTE")],
    team: Team = "default",
    html: Annotated[bool, typer.Option("--html", help="Print one self-contained page, with charts.")] = False,
    csv: Csv = False,
) -> None:
    """Show a company's latest note, or a note by its id."""
    from perdure.equity.figures.figure import Figure
    from perdure.equity.note.html import page_html
    from perdure.plugin.store import notes

    _one_format(html, csv)
    with opened() as services, services.database.read() as connection:
        note = notes.find(connection, team, _label(connection, team, name))
    if csv:
        return _show_figures([Figure.model_validate(each) for each in note.data["figures"]], csv=True)
    if html:
        # Character references survive a shell that redirects in another encoding.
        return say(
            page_html(note.title, note.markdown, note.data["state"]).encode("ascii", "xmlcharrefreplace").decode()
        )
    shown = {
        "id": note.id,
        "ticker": note.label,
        "as_of": note.known_at,
        "run_id": note.run_id,
        "markdown": note.markdown,
    }
    return emit(shown, lambda: markdown(note.markdown))


def _one_format(*chosen: bool) -> None:
    if sum(chosen) + invocation.json > 1:
        raise InputError("Output has one format. Give only one of --json, --csv and --html.")


def _show_figures(figures: list["Figure"], *, csv: bool = False) -> None:
    from perdure.equity.note.exports import figures_csv

    if csv:
        return say(figures_csv(figures))
    rows = (
        (each.fiscal_label, each.period_end, each.metric, f"{each.value:,}", each.unit, _how(each))
        for each in sorted(figures, key=lambda each: (each.period_end, each.fiscal_label))
    )
    headings = ["Period", "Ended", "Metric", ">Value", "Unit", "How"]
    return emit(figures, lambda: table(headings, rows, empty="No figures were known by then."))


def _year_ago(figure: "Figure") -> str:
    return "" if (value := getattr(figure, "year_ago", None)) is None else f"{value:,}"


def _how(figure: "Figure") -> str:
    return "estimated" if figure.estimate else "derived" if figure.formula else "reported"


def _label(connection: "Connection", team: str, name: str) -> str:
    """What the notes call the company, if `name` is its CIK."""
    from perdure.equity.edgar.company import cik_in, subject_of
    from perdure.plugin.store import notes

    cik = cik_in(name.upper())
    note = notes.latest(connection, team, subject_of(cik), known_by=date.max) if cik else None
    return note.label if note else name
