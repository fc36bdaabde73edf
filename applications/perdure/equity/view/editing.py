"""Reads, changes and stores the analyst's views."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from perdure.equity.edgar.company import Company
from perdure.equity.edgar.source import Edgar
from perdure.equity.view import stored
from perdure.equity.view.model import View, measure_in, period_in
from perdure.plugin import InputError
from perdure.plugin.settings import explain_all, read_documents
from perdure.plugin.store import Database, lock_team
from perdure.plugin.text import check_name

_HINT = """\
# thesis:
#   - {point: Margins hold up, test: gross_margin >= 45%}
# estimates:
#   FY2026 Q1: {revenue: 124bn, eps: 2.35}
# questions: [Is the backlog real]
# alerts: [revenue_yoy < 0%]
"""


def view_of(database: Database, team: str, company: Company) -> View:
    with database.read() as connection:
        return stored.get(connection, team, company) or View(ticker=company.ticker)


def as_yaml(view: View) -> str:
    head = {"format": view.format, "ticker": view.ticker}
    return yaml.safe_dump(head | view.content, sort_keys=False, allow_unicode=True) + _HINT * (not view.content)


def located(location: str, folder: Path) -> str:
    """In a form that means the same to a worker in another folder."""
    return location if "://" in location else str((folder / Path(location).expanduser()).absolute())


def import_file(database: Database, edgar: Edgar, team: str, path: Path) -> list[View]:
    """Each document replaces its company's view. If one is wrong, none is stored."""
    found: dict[int, tuple[Company, View]] = {}
    for document in read_documents(path):
        view = document.validate(View)
        try:
            company = edgar.resolve(view.ticker)
            if company.cik in found:
                raise InputError(f"{company.name} has two views in this file. Join them.")
        except InputError as error:
            raise InputError(f"{document.where(['ticker'])}: {error}") from None
        found[company.cik] = (
            company,
            view.model_copy(
                update={
                    "ticker": company.ticker,
                    "prices": view.prices and located(view.prices, path.parent),
                    "feeds": tuple(located(feed, path.parent) for feed in view.feeds),
                }
            ),
        )
    if not found:
        raise InputError(f"{path} holds no view. `perdure view show TICKER` prints one to start from.")
    with database.write() as connection:
        lock_team(connection, check_name(team, "team"))
        for company, view in found.values():
            stored.save(connection, team, company, view)
    return [view for _, view in found.values()]


def change(database: Database, team: str, company: Company, edit: Callable[[dict[str, Any]], None]) -> View:
    """`edit` alters the view's fields in place."""
    with database.write() as connection:
        lock_team(connection, check_name(team, "team"))
        fields = (stored.get(connection, team, company) or View(ticker=company.ticker)).model_dump(mode="json")
        try:
            edit(fields)
            view = View.model_validate(fields)
        except ValidationError as error:
            raise InputError(explain_all(error, View)) from None
        except ValueError as error:
            raise InputError(f"{str(error).rstrip('.')}." if not str(error).endswith("?") else str(error)) from None
        stored.save(connection, team, company, view)
    return view


def set_estimate(fields: dict[str, Any], period: str, assignment: str) -> None:
    """From `measure=value`. An empty value removes the estimate."""
    name, equals, value = assignment.partition("=")
    if not equals:
        raise ValueError(f"Write {assignment[:40]!r} as measure=value, such as revenue=124bn")
    figures = fields["estimates"].setdefault(period_in(period), {})
    figures.pop(measure_in(name), None)
    figures |= {measure_in(name): value} if value.strip() else {}


def drop(fields: dict[str, Any], words: str) -> None:
    """Remove the one entry of a list that holds `words`."""
    found = [
        (entries, entry)
        for entries in fields.values()
        if isinstance(entries, list)
        for entry in entries
        if words.casefold() in (entry["point"] if isinstance(entry, dict) else entry).casefold()
    ]
    if len(found) != 1:
        raise ValueError(
            f"{len(found)} entries hold {words[:40]!r}. Give words that only one has; see `perdure view show`"
        )
    found[0][0].remove(found[0][1])
