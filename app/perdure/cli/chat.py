"""`perdure chat`."""

from typing import Annotated

import typer

from perdure.cli.threads import as_team
from perdure.core.errors import InputError
from perdure.plugin.commands import Team, invocation

app = typer.Typer()


@app.command()
def chat(
    persona: str,
    user: Annotated[str | None, typer.Option(help="Who is speaking. The thread and its memories are theirs.")] = None,
    thread: Annotated[
        str | None, typer.Option(metavar="ID", help="The conversation to go on with. Default: a new one.")
    ] = None,
    team: Team = "default",
) -> None:
    """Talk to a persona, a line at a time. Ctrl-D leaves."""
    from perdure.cli.conversation import converse

    if invocation.json:
        raise InputError("`chat` is for a person. For JSON, use `perdure run PERSONA TEXT --thread ID`.")
    with as_team(team) as caller:
        raise typer.Exit(converse(caller, persona, user, thread))
