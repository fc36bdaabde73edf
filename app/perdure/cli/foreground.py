"""Drives runs in this process, shows their progress, and reports how they ended."""

import asyncio
import json
import signal
import sys
from collections.abc import Callable, Sequence

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from perdure.activities.messages import COVERAGE
from perdure.cli.output import emit, say, tell
from perdure.core.money import show_dollars
from perdure.engine.results import CoverageResult, Result, exit_status, results_of
from perdure.engine.services import Services
from perdure.personas import versions
from perdure.store.runs import Run
from perdure.worker.runner import blocking, start_worker

COVERAGE_AT_ONCE = 8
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
            at_once = COVERAGE_AT_ONCE if all(run.pipeline == COVERAGE for run in started) else RUNS_AT_ONCE
            return await worker.drive_all(started, at_once, lambda _run: progress.advance(task))

    try:
        with progress:
            return results_of(services, asyncio.run(work()))
    except (KeyboardInterrupt, asyncio.CancelledError):
        message = "Interrupted. Finished steps are kept: run `perdure resume` to go on from here."
        tell(message)
        emit({"error": message}, lambda: None)
        raise typer.Exit(INTERRUPTED) from None


def conclude(results: Sequence[Result]) -> None:
    emit(results, lambda: show(results))
    for result in results:
        if result.reason:
            tell(f"{result.subject or 'Run'} ({result.run_id}) {result.status}: {result.reason}")
    raise typer.Exit(exit_status(results))


def show(results: Sequence[Result]) -> None:
    for result in results:
        calls = f"{result.model_calls} model call{'s' * (result.model_calls != 1)}, {show_dollars(result.usd)}"
        if isinstance(result, CoverageResult):
            said = result.headline if result.status != "unchanged" else "Nothing new since the last note."
            lines = [
                f"{result.ticker:<6} {result.status:<10} {said or ''}".rstrip(),
                result.note,
                calls * bool(result.model_calls),
            ]
            say(f"\n{'':<18}".join(filter(None, lines)))
        else:
            if result.output is not None:
                say(result.output if isinstance(result.output, str) else json.dumps(result.output, indent=2))
            tell(f"Run {result.run_id} {result.status}: {calls}.")


def _mention_newer_personas(services: Services, started: Sequence[Run]) -> None:
    pins = {(run.team, stage.persona, stage.version) for run in started for stage in run.stages if run.generation > 1}
    with services.database.read() as connection:
        for team, name, pinned in sorted(pins):
            if (latest := versions.get(connection, team, name).version) > pinned:
                tell(f"Resuming with version {pinned} of {name}, as the run began. New runs take version {latest}.")
