"""`perdure threads` and `timers`."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perdure.cli.memory_upkeep import DryRun, Yes, erase_target
from perdure.core.files import write_atomically
from perdure.core.text import one_line
from perdure.plugin.commands import Team, emit, opened, say, table

if TYPE_CHECKING:
    from perdure.operations.base import Caller
    from perdure.operations.threads import Transcript

threads_app = typer.Typer(help="Conversations: list, show, export and erase them.", no_args_is_help=True)
timers_app = typer.Typer(help="The wake-ups that personas have set with `wake_me`.", no_args_is_help=True)

Owner = Annotated[str | None, typer.Option("--user", help="Whose thread it is. Default: the one with no user.")]
AnyUser = Annotated[str | None, typer.Option("--user", help="Only this user's.")]


@threads_app.command("list")
def list_threads(
    user: AnyUser = None, limit: Annotated[int, typer.Option(min=1, max=10**9)] = 100, team: Team = "default"
) -> None:
    """List threads, the most lately used first."""
    from perdure.operations.threads import ThreadOperations

    with as_team(team) as caller:
        found = ThreadOperations(caller).list(user, limit=limit)
    rows = ((each.name, each.user, each.messages, each.created_at, each.updated_at) for each in found)
    headings = ["Thread", "User", ">Messages", "Began", "Last used"]
    emit(found, lambda: table(headings, rows, empty="There are no threads. `perdure chat PERSONA` begins one."))


@threads_app.command()
def show(thread: str, user: Owner = None, team: Team = "default") -> None:
    """Show a thread's messages, with its tool calls."""
    found = _transcript(thread, user, team)

    def render() -> None:
        for message in found.messages:
            calls = [f"-> {call.name}({call.arguments})" for call in message.tool_calls]
            files = [f"[attached: {each.media_type}]" for each in message.attachments]
            when = f"{message.created_at.astimezone():%Y-%m-%d %H:%M:%S}"
            say(f"{message.number}. {message.role}, {when}, run {message.run_id}")
            say("\n".join(f"   {line}".rstrip() for line in [*message.text.splitlines(), *files, *calls]))

    emit(found, render)


@threads_app.command()
def export(
    thread: str,
    file: Annotated[Path | None, typer.Argument(help="Where to write. Default: standard output.")] = None,
    user: Owner = None,
    team: Team = "default",
) -> None:
    """Write a thread's messages as JSON Lines."""
    messages = _transcript(thread, user, team).messages
    lines = "".join(f"{json.dumps(each.model_dump(mode='json'))}\n" for each in messages)
    if file:
        write_atomically(file, lines.encode())
        emit({"exported": len(messages), "file": str(file)}, f"Wrote {len(messages):,} messages to {file}.")
    else:
        emit(messages, lambda: sys.stdout.writelines([lines]))


@threads_app.command()
def erase(thread: str, user: Owner = None, team: Team = "default", yes: Yes = False, dry_run: DryRun = False) -> None:
    """Erase a thread for good, with its runs' text, its timers and what was remembered from it."""
    from perdure.operations.threads import ThreadOperations

    with as_team(team) as caller:
        erase_target(caller.services, ThreadOperations(caller).target(thread, user), yes=yes, dry_run=dry_run)


@timers_app.command("list")
def list_timers(
    user: AnyUser = None,
    thread: Annotated[str | None, typer.Option(metavar="ID", help="Only this thread's.")] = None,
    agent: Annotated[str | None, typer.Option(help="Only this agent's.")] = None,
    team: Team = "default",
) -> None:
    """List the timers that have not fired, the soonest first."""
    from perdure.cli.agents import warn_if_unserved
    from perdure.operations.threads import TimerOperations

    with as_team(team) as caller:
        found = TimerOperations(caller).list(user, thread, agent)
        rows = (
            (
                each.id,
                each.due_at,
                each.agent or each.stage,
                each.user,
                each.thread,
                each.subject,
                one_line(each.note, 80),
            )
            for each in found
        )
        headings = ["Timer", "Due", "Set by", "User", "Thread", "Subject", "Note"]
        emit(found, lambda: table(headings, rows, empty="No timer is set."))
        if found:
            warn_if_unserved(caller.services)


@timers_app.command()
def cancel(timer: str, team: Team = "default") -> None:
    """Keep a timer from firing."""
    from perdure.operations.threads import TimerOperations

    with as_team(team) as caller:
        cancelled = TimerOperations(caller).cancel(timer)
    emit(cancelled, f"Timer {cancelled.id} is cancelled.")


@contextmanager
def as_team(team: str) -> Iterator["Caller"]:
    from perdure.operations.base import Caller
    from perdure.store.tokens import Grant

    with opened() as services:
        yield Caller(services, Grant(team=team, name="command", role="admin"))


def _transcript(thread: str, user: str | None, team: str) -> "Transcript":
    from perdure.operations.threads import ThreadOperations

    with as_team(team) as caller:
        return ThreadOperations(caller).show(thread, user)
