"""`perdure view`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from perdure.equity.commands import Edgar, filings
from perdure.plugin.commands import Team, emit, opened, table, tell

Ticker = Annotated[str, typer.Argument(metavar="TICKER|CIK")]

app = typer.Typer(help="Keep your own thesis, estimates, questions and alerts on a company.", no_args_is_help=True)


@app.command()
def show(ticker: Ticker, edgar: Edgar = None, team: Team = "default") -> None:
    """Print a view as YAML, to read or to edit and import."""
    from perdure.equity.view import editing

    with opened() as services:
        view = editing.view_of(services.database, team, filings(services, edgar).resolve(ticker))
    emit(view, editing.as_yaml(view))


@app.command("list")
def list_views(team: Team = "default") -> None:
    """List the companies on which you have a view."""
    from perdure.equity.view import stored

    with opened() as services, services.database.read() as connection:
        found = stored.listing(connection, team)
    rows = (
        (each.ticker, len(each.thesis), ", ".join(each.estimates), len(each.questions), len(each.alerts))
        for each in found
    )
    empty = "There are no views yet. Try `perdure view thesis TICKER TEXT`."
    emit(found, lambda: table(["Ticker", ">Thesis", "Estimates", ">Questions", ">Alerts"], rows, empty=empty))


@app.command("import")
def import_file(
    file: Annotated[Path, typer.Argument(help="YAML, with `---` between companies.")],
    edgar: Edgar = None,
    team: Team = "default",
) -> None:
    """Replace the views of the companies in a file."""
    from perdure.equity.view import editing

    with opened() as services:
        found = editing.import_file(services.database, filings(services, edgar), team, file)
    emit(found, f"Stored your view of {', '.join(view.ticker for view in found)}.")


@app.command()
def thesis(
    ticker: Ticker,
    point: str,
    test: Annotated[str | None, typer.Option(help="Such as 'gross_margin >= 45%'.")] = None,
    edgar: Edgar = None,
    team: Team = "default",
) -> None:
    """Add a point to the thesis, or change its test."""

    def edit(fields: dict[str, Any]) -> None:
        points = {each["point"]: each["test"] for each in fields["thesis"]} | {" ".join(point.split()): test}
        fields["thesis"] = [{"point": words, "test": its_test} for words, its_test in points.items()]

    _change(ticker, edgar, team, edit)


@app.command()
def estimate(
    ticker: Ticker,
    period: Annotated[str, typer.Argument(help="The company's fiscal period, such as 'FY2026 Q1'.")],
    figures: Annotated[list[str], typer.Argument(metavar="MEASURE=VALUE...", help="An empty value removes one.")],
    edgar: Edgar = None,
    team: Team = "default",
) -> None:
    """Set estimates, such as revenue=124bn eps=2.35."""
    from perdure.equity.view import editing

    def edit(fields: dict[str, Any]) -> None:
        for figure in figures:
            editing.set_estimate(fields, period, figure)

    _change(ticker, edgar, team, edit)


@app.command()
def question(ticker: Ticker, text: str, edgar: Edgar = None, team: Team = "default") -> None:
    """Add an open question, which notes repeat until you drop it."""
    _change(ticker, edgar, team, _adding("questions", text))


@app.command()
def alert(ticker: Ticker, test: str, edgar: Edgar = None, team: Team = "default") -> None:
    """Add a threshold, such as 'revenue_yoy < 0%'."""
    _change(ticker, edgar, team, _adding("alerts", test))


@app.command()
def prices(
    ticker: Ticker,
    location: Annotated[str, typer.Argument(metavar="FILE|URL", help="Daily closes, as CSV. '' for none.")],
    edgar: Edgar = None,
    team: Team = "default",
) -> None:
    """Say where notes read the company's prices from."""
    from perdure.equity.market.sources import closes_at
    from perdure.equity.view.editing import located

    where = located(location, Path()) if location.strip() else None
    if where:
        closes = closes_at(where)
        tell(f"Read {len(closes):,} closes, from {closes[0].day} to {closes[-1].day}.")
    _change(ticker, edgar, team, lambda fields: fields.update(prices=where))


@app.command()
def feed(
    ticker: Ticker,
    location: Annotated[str, typer.Argument(metavar="FILE|URL")],
    edgar: Edgar = None,
    team: Team = "default",
) -> None:
    """Add an RSS or Atom feed of news on the company."""
    from perdure.equity.view.editing import located

    _change(ticker, edgar, team, _adding("feeds", located(location, Path())))


@app.command()
def drop(ticker: Ticker, words: str, edgar: Edgar = None, team: Team = "default") -> None:
    """Remove the one point, question, alert or feed that holds these words."""
    from perdure.equity.view import editing

    _change(ticker, edgar, team, lambda fields: editing.drop(fields, words))


def _adding(name: str, text: str) -> Callable[[dict[str, Any]], None]:
    return lambda fields: fields.update({name: list(dict.fromkeys([*fields[name], " ".join(text.split())]))})


def _change(ticker: str, edgar: str | None, team: str, edit: Callable[[dict[str, Any]], None]) -> None:
    from perdure.equity.view import editing

    with opened() as services:
        view = editing.change(services.database, team, filings(services, edgar).resolve(ticker), edit)
    emit(view, editing.as_yaml(view))
