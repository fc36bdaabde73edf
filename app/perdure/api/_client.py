"""Starts runs from Python, and works on them in this process."""

import asyncio
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import Any

import structlog

from perdure.agents.definition import Agent
from perdure.budget.caps import Budget
from perdure.control import applying, steering
from perdure.core.clock import now
from perdure.core.errors import NotFoundError
from perdure.core.logs import configure_logs
from perdure.core.names import DEFAULT_TEAM
from perdure.core.settings import load_settings
from perdure.core.threads import on_loop
from perdure.engine import lifecycle, starting
from perdure.engine.results import Result, RunReport, report_of, results_of
from perdure.engine.services import Services
from perdure.engine.starting import GivenStage
from perdure.llm.attachments import Attachable, attachments_of
from perdure.personas.persona import Persona
from perdure.personas.versions import Change
from perdure.store import approvals, runs
from perdure.store.runs import Run
from perdure.tools.nesting import refuse_inside_tool
from perdure.tools.references import refuse_while_importing
from perdure.worker.runner import Worker, blocking, start_worker

# One stage, or several that run in order. A persona's name stands for the latest version that was applied.
Pipeline = GivenStage | Sequence[GivenStage]
PathLike = str | os.PathLike[str]


class RunHandle:
    """A run, whichever process started it."""

    def __init__(self, worker: Worker, run: Run) -> None:
        self.id = run.id
        self._worker = worker
        self._services = worker.services

    async def result(self) -> Result:
        """Wait until the run ends or pauses. A run that fails is a result too, not an exception."""
        if await blocking(self._waits_for_nothing):
            await self.resume()
        ended = await self._worker.drive(await blocking(self._current))
        return (await blocking(lambda: results_of(self._services, [ended])))[0]

    async def inspect(self) -> RunReport:
        """The run as it stands, with every step so far."""
        return await blocking(lambda: report_of(self._services, self.id))

    async def signal(self, text: str) -> None:
        """Send a message that the model reads at its next turn."""
        await blocking(lambda: steering.signal(self._services, self.id, text))

    async def cancel(self) -> None:
        await blocking(lambda: steering.cancel(self._services, self.id))

    async def resume(self, pipeline: Pipeline | None = None) -> None:
        """Go on with a run that is paused, failed or interrupted.

        If another process began it with closures or bound methods, as tools or as stages, give the pipeline again.
        """
        if pipeline is not None:
            starting.hand_over(await blocking(self._current), _stages(pipeline))
        adopted = await blocking(lambda: lifecycle.adopt(self._services, self._current(), self._worker.queue))
        if adopted.status == "running":
            await self._worker.start(adopted)

    async def answer(self, text: str) -> None:
        """Answer the question that it asked with `ask_user`, and go on."""
        await self.result()  # It may not have come to its question yet.
        await blocking(lambda: steering.answer(self._services, self.id, text))
        await self.resume()

    async def approve(self, approval_id: str, *, comment: str | None = None) -> None:
        """Approve one of the report's `approvals`, and go on."""
        await self._decide(approval_id, comment, approve=True)

    async def reject(self, approval_id: str, *, comment: str | None = None) -> None:
        await self._decide(approval_id, comment, approve=False)

    async def _decide(self, approval_id: str, comment: str | None, *, approve: bool) -> None:
        def decide() -> None:
            with self._services.database.write() as connection:
                decided = approvals.decide(connection, approval_id, approve=approve, comment=comment, team=None)
                if decided.run_id != self.id:
                    raise NotFoundError(
                        f"Approval {approval_id} belongs to run {decided.run_id}. Use that run's handle."
                    )

        await self.result()  # It may still be finishing the calls that needed no approval.
        await blocking(decide)
        await self.resume()

    def _waits_for_nothing(self) -> bool:
        """Whether it paused here for something that has since come: a decision, an event or a time."""
        run = self._current()
        is_ours = (run.status, run.queue) == ("paused", self._worker.queue)
        return is_ours and run.wake_at is not None and run.wake_at <= now()

    def _current(self) -> Run:
        with self._services.database.read() as connection:
            return runs.get(connection, self.id)


class Client:
    """Made by `connect`."""

    def __init__(self, worker: Worker, team: str) -> None:
        self._worker = worker
        self._team = team

    async def start(
        self,
        pipeline: Pipeline,
        text: str = "",
        *,
        user: str | None = None,
        thread: str | None = None,
        subject: str | None = None,
        budget: Budget | None = None,
        attachments: Sequence[Attachable] = (),
    ) -> RunHandle:
        """Apply the personas, and start a run. Once this returns, no crash can lose it.

        `budget` sets this run's own `_per_run` caps, which then hold for every stage and delegate. `attachments` are
        images and PDFs. If an earlier process started this very run with closures or methods and left it unfinished,
        that run goes on instead.
        """
        refuse_inside_tool()
        services, stages, folders = self._worker.services, _stages(pipeline), [str(Path.cwd())]
        about: dict[str, Any] = {"user": user, "thread": thread, "subject": subject}

        def create() -> list[Run]:
            starting.check_inputs(stages, [text], **about)
            starting.check_pipeline(services, self._team, stages, folders)
            rest: dict[str, Any] = {"budget": budget, "folders": folders, "attached": attachments_of(attachments)}
            return starting.start(services, self._worker.queue, stages, [text], team=self._team, **rest, **about)

        (created,) = await blocking(create)
        await self._worker.start(created)
        return RunHandle(self._worker, created)

    async def apply(self, *definitions: Persona | Agent) -> list[Change]:
        """Create or update personas and agents, as `perdure apply` does. `perdure up` then wakes the agents."""
        return await blocking(lambda: applying.apply_objects(self._worker.services, definitions, self._team))

    async def get(self, run_id: str) -> RunHandle:
        def find() -> Run:
            with self._worker.services.database.read() as connection:
                return runs.find(connection, run_id, self._team)

        return RunHandle(self._worker, await blocking(find))


@asynccontextmanager
async def connect(
    *, team: str = DEFAULT_TEAM, home: PathLike | None = None, config: PathLike | None = None
) -> AsyncIterator[Client]:
    """Work on runs for the length of the block. What is unfinished at its end, `perdure resume` can finish."""
    refuse_while_importing()
    refuse_inside_tool()
    settings = load_settings(Path(config) if config else None, home=Path(home) if home else None)
    if not structlog.is_configured():
        configure_logs(settings)
    with closing(await blocking(lambda: Services(settings))) as services:
        async with start_worker(services) as worker:
            yield Client(worker, team)


def run(
    pipeline: Pipeline,
    text: str = "",
    *,
    team: str = DEFAULT_TEAM,
    user: str | None = None,
    thread: str | None = None,
    subject: str | None = None,
    budget: Budget | None = None,
    attachments: Sequence[Attachable] = (),
    home: PathLike | None = None,
    config: PathLike | None = None,
) -> Result:
    """Start a run and wait for it. It blocks, in a notebook too: in a server's async code, use `connect`."""
    refuse_while_importing()
    refuse_inside_tool()

    async def wait() -> Result:
        async with connect(team=team, home=home, config=config) as client:
            handle = await client.start(
                pipeline, text, user=user, thread=thread, subject=subject, budget=budget, attachments=attachments
            )
            return await handle.result()

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        waiting = on_loop("client", wait())
        try:
            return waiting.result()
        finally:
            waiting.cancel()  # If the cell was interrupted.
    return asyncio.run(wait())


def _stages(pipeline: Pipeline) -> list[GivenStage]:
    return list(pipeline) if isinstance(pipeline, Sequence) and not isinstance(pipeline, str) else [pipeline]
