"""Watchlists: from rows to companies, and the list that a team keeps."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import delete, select

from perdure.equity.edgar.company import Company, Tickers, clean_symbol
from perdure.equity.tables import watchlist
from perdure.equity.watchlist import Entry, entries_in
from perdure.plugin import InputError, NotFoundError, UnavailableError
from perdure.plugin.store import Database, lock_team, upsert
from perdure.plugin.text import check_name

if TYPE_CHECKING:
    from perdure.equity.edgar.source import Edgar


def symbols_in(path: Path) -> list[str]:
    """As the file spells them. Nothing is looked up."""
    return [entry.text for entry in entries_in(path) if not entry.skipped]


def resolved(edgar: "Edgar", entries: Iterable[Entry]) -> list[Entry]:
    """Each entry with its company, or skipped. Of two share classes, the first stands."""
    first: dict[int, str] = {}

    def resolve(entry: Entry) -> Entry:
        try:
            company = edgar.resolve(entry.text)
        except InputError as error:
            return entry.model_copy(update={"skipped": str(error)})
        twin = first.get(company.cik)
        first.setdefault(company.cik, entry.text)
        return entry.model_copy(update={"company": company, "skipped": twin and f"the same company as {twin}"})

    return [entry if entry.skipped else resolve(entry) for entry in entries]


def to_cover(edgar: "Edgar", typed: Sequence[str], rows: Sequence[Entry]) -> tuple[list[str], list[Entry]]:
    """The symbols to run, and what became of the rows. A typed symbol that is unknown gets a run, which fails."""
    entries = [*(Entry(text=symbol) for symbol in typed), *rows]
    with suppress(UnavailableError):  # A run has retries, and says why if it too cannot look.
        entries = resolved(edgar, entries) if rows or len(typed) > 1 else entries
    symbols = [each.text for each in entries if not each.skipped or (each.row is None and each.company is None)]
    return symbols, [each for each in entries if each.row or (each.skipped and each.company)]


def stored(database: Database, team: str) -> list[Company]:
    with database.read() as connection:
        rows = connection.execute(select(watchlist).filter_by(team=team).order_by(watchlist.c.ticker))
        return [Company(ticker=row.ticker, cik=int(row.subject), name=row.name) for row in rows]


def stored_symbols(database: Database, edgar: "Edgar", team: str) -> list[str]:
    """A company whose ticker has changed, or gone to another that is not its successor, is named by its CIK."""
    from perdure.equity.figures import concepts

    def symbol(company: Company) -> str:
        with suppress(NotFoundError):
            now = edgar.resolve(company.ticker)
            if now.cik == company.cik or edgar.succeeds(now, company, concepts.ALL):
                return company.ticker
        return company.subject

    companies = stored(database, team)
    try:
        return [symbol(company) for company in companies]
    except UnavailableError:
        return [company.subject for company in companies]


def add(database: Database, team: str, entries: Sequence[Entry], *, replace: bool = False) -> None:
    check_name(team, "team")
    companies = [entry.company for entry in entries if entry.company and not entry.skipped]
    if not companies:
        why = next((entry.skipped for entry in reversed(entries)), "")
        raise InputError(f"No company was found, so the watchlist is as it was. {why}")
    with database.write() as connection:
        lock_team(connection, team)
        if replace:
            connection.execute(delete(watchlist).filter_by(team=team))
        for each in companies:
            upsert(
                connection, watchlist, {"team": team, "subject": each.subject, "ticker": each.ticker, "name": each.name}
            )


def remove(database: Database, team: str, symbols: Sequence[str]) -> list[Company]:
    companies = [among(stored(database, team), symbol, "on the watchlist", "watchlist list") for symbol in symbols]
    with database.write() as connection:
        subjects = [company.subject for company in companies]
        connection.execute(delete(watchlist).filter_by(team=team).where(watchlist.c.subject.in_(subjects)))
    return companies


def among(companies: Sequence[Company], symbol: str, where: str, command: str) -> Company:
    """Looks a symbol up without EDGAR, which may no longer list it."""
    rows = {each.subject: {"ticker": each.ticker, "cik_str": each.cik, "title": each.name} for each in companies}
    if rows and (found := Tickers(rows).find(clean_symbol(symbol))):
        return found
    raise NotFoundError(f"{clean_symbol(symbol)} is not {where}, so nothing was changed. See `perdure {command}`.")
