"""The application's commands. Each imports what it needs when it runs, so that `--help` is instant."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from perdure.equity.edgar.source import Edgar as Filings
    from perdure.plugin.runs import Services

Edgar = Annotated[str | None, typer.Option(metavar="DIR|URL", help="Read filings from here. Default: live EDGAR.")]


def filings(services: "Services", edgar: str | None) -> "Filings":
    """What --edgar names."""
    from perdure.equity.settings import edgar_at

    return edgar_at(services, edgar)
