"""Gathers the commands, and has the one that sets the application up."""

import re
from typing import Annotated

import typer

from perdure.equity.commands import ask, coverage, views, watchlist
from perdure.plugin import InputError
from perdure.plugin.commands import ProjectFolder, Template, initialise, settings, tell

app = typer.Typer()
setup = typer.Typer()
for commands in (coverage.app, ask.app, setup):
    app.add_typer(commands)
app.add_typer(coverage.notes_app, name="notes")
app.add_typer(watchlist.app, name="watchlist")
app.add_typer(views.app, name="view")


@setup.command()
def init(
    folder: ProjectFolder = None,
    template: Template = False,
    contact: Annotated[str | None, typer.Option(help="Your e-mail address, which the SEC asks for.")] = None,
) -> None:
    """Create the home, with a settings file to edit. Safe to repeat."""
    if contact is None:
        initialise(template, folder)
    elif re.search(r"\S+@\S+\.\S+", contact) and contact.isascii() and contact.isprintable():
        initialise(template, folder, edgar_contact=contact)
    else:
        raise InputError("--contact needs an e-mail address, in plain ASCII, such as you@example.com.")
    if not template and not settings().model_dump()["edgar_contact"]:
        tell("To cover companies from live EDGAR, also run `perdure init --contact you@example.com`.")
