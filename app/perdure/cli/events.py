"""`perdure events` and `tokens`."""

import uuid
from pathlib import Path
from typing import Annotated, Literal

import typer

from perdure.cli.agents import warn_if_unserved
from perdure.core.errors import InputError
from perdure.core.files import read_text
from perdure.plugin.commands import AnyTeam, Team, emit, opened, table, tell

events_app = typer.Typer(help="Send events to agents, and see what came of them.", no_args_is_help=True)
tokens_app = typer.Typer(help="Bearer tokens for the HTTP API.", no_args_is_help=True)


@events_app.command()
def send(
    kind: Annotated[str | None, typer.Argument(metavar="TYPE", help="A CloudEvents type.")] = None,
    subject: Annotated[str | None, typer.Option(help="What it is about.")] = None,
    user: Annotated[str | None, typer.Option(help="Whom it is for. The run that it starts is that user's.")] = None,
    data: Annotated[str | None, typer.Option(metavar="JSON", help="Its data.")] = None,
    event_id: Annotated[str | None, typer.Option("--id", help="The same source and id never wake twice.")] = None,
    source: Annotated[str, typer.Option(help="Who is sending it.")] = "perdure/cli",
    file: Annotated[Path | None, typer.Option(help="A whole CloudEvent, as JSON, in place of the rest.")] = None,
    team: Team = "default",
) -> None:
    """Store an event, and wake the agents that it matches."""
    from perdure.control.agents import send_event
    from perdure.core.cloudevents import MAX_BYTES, event_of, parse_data

    if (kind is None) == (file is None):
        raise InputError("Give either the event's TYPE or --file FILE.")
    attributes = {
        "specversion": "1.0",
        "type": kind,
        "subject": subject,
        "perdureuser": user,
        "id": event_id or uuid.uuid4().hex,
        "source": source,
    }
    if file:
        if subject is not None or user is not None or data is not None:
            raise InputError("--file gives the whole event. Put `subject`, `perdureuser` and `data` in it.")
        event = event_of(parse_data(read_text(file, max_bytes=MAX_BYTES).encode()))
    else:
        event = event_of({**attributes, "data": parse_data(data.encode(errors="replace")) if data else None})
    with opened() as services:
        receipt = send_event(services, team, event)
        woken = [*receipt.agents, *(f"run {each}" for each in receipt.runs)]
        outcome = (
            f"It wakes {', '.join(woken)}."
            if woken
            else "It matches no agent. A run that waits for it will still get it."
        )
        emit(receipt, "That event was already stored." if receipt.duplicate else f"Stored {receipt.id}. {outcome}")
        if woken:
            warn_if_unserved(services)


@events_app.command("list")
def list_events(
    unmatched: Annotated[bool, typer.Option("--unmatched", help="Only those that woke no agent.")] = False,
    limit: Annotated[int, typer.Option(min=1, max=10**9)] = 100,
    team: Team = "default",
) -> None:
    """List events, newest first."""
    from perdure.agents import events

    with opened() as services, services.database.read() as connection:
        found = events.listing(connection, team, unmatched=unmatched, limit=limit)
    rows = ((each.received_at, each.type, each.subject, each.source, each.id, each.matched) for each in found)
    emit(
        found, lambda: table(["Received", "Type", "Subject", "Source", "Id", ">Agents"], rows, empty="There are none.")
    )


@tokens_app.command()
def create(
    name: str,
    role: Literal["read", "operate", "admin"] = "operate",
    user: Annotated[str | None, typer.Option(help="Bind it to this user's runs, threads and timers.")] = None,
    persona: Annotated[
        list[str] | None, typer.Option(help="With --user: a persona that it may start. Repeatable. Default: any.")
    ] = None,
    team: Team = "default",
) -> None:
    """Make a token for one team, or for one of its users. It is shown only this once."""
    from perdure.personas import versions
    from perdure.store import tokens

    with opened() as services, services.database.write() as connection:
        known = {*versions.names(connection, team), *versions.names(connection, "default")}
        for missing in sorted(set(persona or ()) - known):
            tell(f"There is no persona `{missing}` yet. The token can start it once it has been applied.")
        grant = tokens.Grant(team=team, name=name, role=role, user=user, personas=tuple(persona or ()))
        token = tokens.create(connection, grant)
    emit({"name": name, "team": team, "role": role, "user": user, "token": token}, token)
    tell("Keep it now: it is not stored. From here on, every request needs a token or a signature.")


@tokens_app.command("list")
def list_tokens(team: AnyTeam = None) -> None:
    """List tokens by name."""
    from perdure.store import tokens

    with opened() as services, services.database.read() as connection:
        found = tokens.listing(connection, team)
    rows = ((each.team, each.name, each.role, each.user, each.created_at) for each in found)
    emit(found, lambda: table(["Team", "Token", "Role", "User", "Made"], rows, empty="There are none."))


@tokens_app.command()
def revoke(name: str, team: Team = "default") -> None:
    """Make a token useless at once."""
    from perdure.store import tokens

    with opened() as services, services.database.write() as connection:
        tokens.revoke(connection, team, name)
    emit({"name": name, "revoked": True}, f"{name} is revoked.")
