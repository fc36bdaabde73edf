"""The entry point. Commands import what they need when they run, so that `--help` is instant."""

import errno
import gc
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perdure.cli import (
    agents,
    chat,
    events,
    guards,
    memory,
    personas,
    processes,
    runs,
    setup,
    store,
    threads,
    tools,
)
from perdure.core import applications
from perdure.core.errors import InputError, PerdureError
from perdure.core.text import storable
from perdure.plugin.commands import emit, invocation, say, tell

if TYPE_CHECKING:
    from perdure.engine.results import Result
    from perdure.engine.services import Services
    from perdure.plugin.commands import Start

# An application may replace these with one that has more options.
_EXTENSIBLE = {"init"}


def _add_application(commands: typer.Typer) -> None:
    """Its commands are listed after the runtime's. Of two with one name, the runtime's stays, but for `_EXTENSIBLE`."""
    taken = _names_in(app) - _EXTENSIBLE
    if clash := sorted(_names_in(commands) & taken):
        tell(f"An application's commands are left out, since `{clash[0]}` is taken. Rename it.")
    else:
        app.add_typer(commands)


def _names_in(commands: typer.Typer) -> set[str]:
    names = {
        each.name or getattr(each.callback, "__name__", "").replace("_", "-") for each in commands.registered_commands
    }
    for group in commands.registered_groups:
        if isinstance(group.name, str):
            names.add(group.name)
        elif group.typer_instance:
            names |= _names_in(group.typer_instance)
    return names


def _drive(services: "Services", start: "Start") -> "list[Result]":
    from perdure.cli.foreground import drive

    return drive(services, start)


app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for commands in (runs.app, chat.app, personas.app, processes.app, agents.app, guards.app, setup.app):
    app.add_typer(commands)
app.add_typer(runs.runs_app, name="runs")
app.add_typer(threads.threads_app, name="threads")
app.add_typer(threads.timers_app, name="timers")
app.add_typer(personas.persona_app, name="persona")
app.add_typer(agents.agents_app, name="agents")
app.add_typer(agents.schedule_app, name="schedule")
app.add_typer(events.events_app, name="events")
app.add_typer(events.tokens_app, name="tokens")
app.add_typer(guards.budget_app, name="budget")
app.add_typer(guards.approvals_app, name="approvals")
app.add_typer(tools.app, name="tools")
app.add_typer(memory.app, name="memory")
app.add_typer(store.store_app, name="store")
app.add_typer(store.app)
for commands in applications.provided("commands"):
    _add_application(commands)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"perdure {version('perdure')}")
        raise typer.Exit


@app.callback()
def options(
    json: Annotated[bool, typer.Option("--json", help="Print one JSON document.")] = False,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Settings. Default: perdure.yaml in the home.")
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", help="Log each step on standard error.")] = False,
    _version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Durable, budgeted agents with long-term memory. --json, --config and --verbose go anywhere on any command."""
    invocation.json, invocation.config, invocation.verbose = json, config, verbose
    invocation.driver = _drive


def global_options_first(words: list[str]) -> list[str]:
    first, rest, remaining = [], [], iter(words)
    for word in remaining:
        if word == "--":
            rest += [word, *remaining]
        elif word in ("--json", "--verbose") or word.startswith("--config="):
            first.append(word)
        elif word == "--config":
            first += [word, next(remaining, "")]
        else:
            rest.append(word)
    return first + rest


def main() -> None:
    gc.set_threshold(100_000, 5, 5)  # By default, a third of a command's start goes to collecting while it imports.
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        if any(word != storable(word) and not Path(word).exists() for word in sys.argv[1:]):
            raise InputError("An argument is not valid UTF-8. Check the terminal's encoding.")
        app(global_options_first(sys.argv[1:]), prog_name="perdure")
    except PerdureError as error:
        _fail(str(error), 2 if isinstance(error, InputError) else 1)
    except OSError as error:
        remedy = (
            "Free some space, then run `perdure resume`." if error.errno == errno.ENOSPC else "Mend that and try again."
        )
        _fail(f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}. {remedy}", 1)
    except SystemExit as ended:
        _leave(ended.code if isinstance(ended.code, int) else 0)


def _fail(message: str, status: int) -> None:
    tell(f"Error: {message}")
    emit({"error": message}, lambda: None)
    _leave(status)


def _leave(status: int) -> None:
    """Everything is closed by now. Skipping the interpreter's teardown keeps native threads from crashing in it."""
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    except OSError as error:
        status = status or int(error.errno != errno.EPIPE)
    os._exit(status)
