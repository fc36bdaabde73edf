"""Gathers the commands, and has those that set the application up."""

import re
from typing import Annotated

import typer

from perdure.equity.commands import ask, coverage, views, watchlist
from perdure.plugin import InputError
from perdure.plugin.commands import emit, initialise, settings

app = typer.Typer()
setup = typer.Typer()
for commands in (coverage.app, ask.app, setup):
    app.add_typer(commands)
app.add_typer(coverage.notes_app, name="notes")
app.add_typer(watchlist.app, name="watchlist")
app.add_typer(views.app, name="view")


@setup.command()
def init(
    contact: Annotated[str | None, typer.Option(help="Your e-mail address, which the SEC asks for.")] = None,
) -> None:
    """Create the home, with a settings file to edit. Safe to repeat."""
    if contact is None:
        path = initialise()
    elif re.search(r"\S+@\S+\.\S+", contact) and contact.isascii() and contact.isprintable():
        path = initialise(edgar_contact=contact)
    else:
        raise InputError("--contact needs an e-mail address, in plain ASCII, such as you@example.com.")
    said, loaded = f"Perdure is ready. Its settings are in {path}.", settings()
    if not loaded.model_dump()["edgar_contact"]:
        said += " Live EDGAR also needs `perdure init --contact you@example.com`."
    emit({"home": loaded.home, "settings": path}, said)


@setup.command()
def demo() -> None:
    """Watch coverage of three fictional companies survive a crash and wake by itself. Needs no account."""
    from perdure.equity.commands.demo import perform

    perform(settings())
