"""What every command shares: the global options, the usual parameters, and the services that they open."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perdure.core.errors import InputError

if TYPE_CHECKING:
    from perdure.core.settings import Settings
    from perdure.engine.services import Services

Team = Annotated[str, typer.Option("--team", help="The team to act as.")]
AnyTeam = Annotated[str | None, typer.Option("--team", help="Only this team's. Default: every team's.")]
RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, or the beginning of it.")]
Edgar = Annotated[str | None, typer.Option(metavar="DIR|URL", help="Read filings from here. Default: live EDGAR.")]
AsOf = Annotated[str | None, typer.Option(metavar="DATE", help="Use only what was known by the end of this day.")]


@dataclass
class Invocation:
    json: bool = False
    config: Path | None = None
    verbose: bool = False
    json_logs: bool = False


invocation = Invocation()


def settings() -> "Settings":
    from perdure.core.logs import configure_logs, log_libraries_as_json
    from perdure.core.settings import load_settings

    loaded = load_settings(invocation.config)
    configure_logs(loaded, verbose=invocation.verbose)
    if loaded.log_format == "json":
        invocation.json_logs = True
        log_libraries_as_json()
    logging.getLogger("nat").setLevel(logging.CRITICAL)  # It logs a component's whole configuration when one fails.
    return loaded


@contextmanager
def opened() -> Iterator["Services"]:
    from perdure.engine.services import Services

    with closing(Services(settings())) as services:
        yield services


def past_date(text: str | None, option: str = "--as-of") -> date | None:
    from perdure.core.clock import today

    if text is None:
        return None
    try:
        day = date.fromisoformat(text.strip())
    except ValueError:
        raise InputError(f"{option} {text!r} is not a date. Write it as year-month-day, such as 2025-01-31.") from None
    if (day - today()).days > 1:  # East of Greenwich, today is tomorrow.
        raise InputError(f"{option} {day} is in the future. Give today or an earlier day.")
    return day
