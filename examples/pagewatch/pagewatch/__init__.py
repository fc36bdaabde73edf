"""Watches web pages. A page that is as it was costs nothing, and a change is weighed by two personas.

pip install ./examples/pagewatch
perdure watch https://example.com/terms
"""

from typing import Annotated

import typer

from perdure.plugin import Application
from perdure.plugin.commands import Team, conclude, opened, run_on

commands = typer.Typer()


@commands.command()
def watch(urls: Annotated[list[str], typer.Argument(metavar="URL...")], team: Team = "default") -> None:
    """Look at pages, and weigh what has changed since the last look."""
    with opened() as services:
        conclude(run_on(services, "pages", urls, team=team))


# The pipeline is named, not imported, so that `perdure --help` does not load it.
application = Application(name="pagewatch", commands=commands, pipelines="pagewatch.pipeline:PAGES")
