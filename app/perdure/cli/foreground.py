"""Drives runs in this process, and shows their progress."""

import asyncio
import getpass
import signal
import sys
from collections.abc import Callable, Sequence

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from perdure.control import agents
from perdure.core.threads import blocking
from perdure.engine import pipelines
from perdure.engine.lifecycle import adopt
from perdure.engine.results import Result, results_of
from perdure.engine.services import Services
from perdure.personas import versions
from perdure.plugin.commands import emit, tell
from perdure.store.runs import Run
from perdure.store.workers import SHARED_QUEUE
from perdure.worker.runner import start_worker

RUNS_AT_ONCE = 100
INTERRUPTED = 130


def drive(services: Services, start: Callable[[str], Sequence[Run]]) -> list[Result]:
    """`start` is given this command's task queue, and returns the runs to see to their end."""
    columns = (
        SpinnerColumn(),
        TextColumn("{task.description}"),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    )
    progress = Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())

    async def work() -> list[Run]:
        main = asyncio.current_task()
        assert main is not None
        if sys.platform != "win32":
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, main.cancel)
        task = progress.add_task("Starting", total=None)
        async with start_worker(services) as worker:
            started = await blocking(lambda: start(worker.queue))
            _mention_newer_personas(services, started)
            progress.update(task, description="Working", total=len(started))
            named = map(pipelines.find, {run.pipeline for run in started})
            at_once = max((each.at_once if each else RUNS_AT_ONCE for each in named), default=1)
            return await worker.drive_all(started, at_once, lambda _run: progress.advance(task))

    try:
        with progress:
            return results_of(services, asyncio.run(work()))
    except (KeyboardInterrupt, asyncio.CancelledError):
        message = "Interrupted. Finished steps are kept: run `perdure resume` to go on from here."
        tell(message)
        emit({"error": message}, lambda: None)
        raise typer.Exit(INTERRUPTED) from None


def _mention_newer_personas(services: Services, started: Sequence[Run]) -> None:
    pins = {(run.team, *pin) for run in started for pin in run.personas.items() if run.generation > 1}
    with services.database.read() as connection:
        for team, name, pinned in sorted(pins):
            if (latest := versions.get(connection, team, name).version) > pinned:
                tell(f"Resuming with version {pinned} of {name}, as the run began. New runs take version {latest}.")


def go_on(services: Services, run: Run) -> list[Result]:
    """See to its end a run that a person has just let go on, unless a long-running worker will."""
    with services.database.read() as connection:
        is_served = agents.is_served(connection)
    if not is_served:
        return drive(services, lambda queue: [adopt(services, run, queue)])
    tell("A worker is taking the run up.")
    return results_of(
        services, [run.model_copy(update={"status": "running", "cause": None, "reason": None, "queue": SHARED_QUEUE})]
    )


def account_name() -> str:
    """Who is running the command, for the record of a decision."""
    try:
        return f"{getpass.getuser()} (command line)"
    except (KeyError, OSError):  # A container may run under an id that has no account.
        return "the command line"
