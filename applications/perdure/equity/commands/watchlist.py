"""`perdure watchlist`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perdure.equity.commands import Edgar, filings
from perdure.plugin.commands import Team, emit, invocation, opened, say, table, tell

if TYPE_CHECKING:
    from perdure.equity.watchlist import Entry

Tickers = Annotated[list[str], typer.Argument(metavar="TICKER...", help="Tickers or CIKs.")]

app = typer.Typer(help="Keep the companies that `perdure cover` covers when it is given none.", no_args_is_help=True)


@app.command("import")
def import_file(
    file: Annotated[Path, typer.Argument(help="A plain list, CSV or xlsx.")],
    replace: Annotated[bool, typer.Option("--replace", help="Drop the companies that the file lacks.")] = False,
    edgar: Edgar = None,
    team: Team = "default",
) -> None:
    """Add the companies in a file, and show what became of each row."""
    from perdure.equity.watchlist import entries_in

    _add(entries_in(file), edgar, team, replace=replace)


@app.command()
def add(tickers: Tickers, edgar: Edgar = None, team: Team = "default") -> None:
    """Add companies."""
    from perdure.equity.watchlist import Entry

    entries = _add([Entry(text=symbol) for symbol in split(tickers)], edgar, team, replace=False)
    raise typer.Exit(any(entry.company is None for entry in entries))


@app.command("list")
def list_companies(team: Team = "default") -> None:
    """List the companies."""
    from perdure.equity import watchlists

    with opened() as services:
        companies = watchlists.stored(services.database, team)
    rows = ((each.ticker, each.name, each.cik) for each in companies)
    empty = "The watchlist is empty. Try `perdure watchlist import FILE`."
    emit(companies, lambda: table(["Ticker", "Company", ">CIK"], rows, empty=empty))


@app.command()
def remove(tickers: Tickers, team: Team = "default") -> None:
    """Remove companies. Their notes stay."""
    from perdure.equity import watchlists

    with opened() as services:
        companies = watchlists.remove(services.database, team, split(tickers))
    emit(companies, "\n".join(f"Removed {each.name} ({each.ticker})." for each in companies))


def split(words: Sequence[str]) -> list[str]:
    return [each for word in words for each in word.split(",") if each.strip()]


def report(entries: Sequence["Entry"]) -> None:
    for each in entries:
        became = f"{each.company.name} ({each.company.ticker})" if each.company else "not looked up"
        outcome = f"skipped: {each.skipped}" if each.skipped else became
        (tell if invocation.json else say)(f"{f'Row {each.row}: ' if each.row else ''}{each.text} -> {outcome}")


def _add(entries: Sequence["Entry"], edgar: str | None, team: str, *, replace: bool) -> list["Entry"]:
    from perdure.equity import watchlists

    with opened() as services:
        found = watchlists.resolved(filings(services, edgar), entries)
        report(found)
        watchlists.add(services.database, team, found, replace=replace)
        emit(found, f"Companies on the watchlist: {len(watchlists.stored(services.database, team))}.")
    return found
