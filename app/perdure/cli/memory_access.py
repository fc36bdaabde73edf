"""What the `perdure memory` commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from perdure.core.errors import InputError
from perdure.plugin.commands import opened

if TYPE_CHECKING:
    from perdure.memory.record import Scope
    from perdure.memory.service import Memory

User = Annotated[str | None, typer.Option("--user", help="Also see this user's private memories.")]


@contextmanager
def opened_memory(team: str) -> Iterator["Memory"]:
    from perdure.budget.accounts import Payer

    with opened() as services:
        yield services.memory(Payer(team=team))


def scope_of(team: str, user: str | None = None, agent: str | None = None, subject: str | None = None) -> "Scope":
    """With an agent and no subject, it sees what the agent keeps for each of its subjects."""
    from perdure.memory.record import Overview, Scope, checked

    if subject is not None and agent is None:
        raise InputError("A subject's memories are kept by a persona. Name it with --agent.")
    fields = {"team_id": team, "user_id": user, "agent_id": agent, "subject_id": subject}
    return checked(Overview if agent and subject is None else Scope, fields, "--team, --user, --agent or --subject")
