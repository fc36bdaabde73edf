"""A run, as a client sees and steers it."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from perdure.api._backends import Backend, Driver, Local
from perdure.core.errors import InputError, UnavailableError
from perdure.core.threads import blocking
from perdure.engine import lifecycle, starting
from perdure.engine.following import RunEvent
from perdure.engine.results import Result, RunReport, results_of
from perdure.engine.starting import GivenStage
from perdure.operations.runs import ApprovalOperations, RunOperations
from perdure.store import runs
from perdure.store.runs import Run

# One stage, or several that run in order. A persona's name stands for the latest version that was applied.
Pipeline = GivenStage | Sequence[GivenStage]


def stages_of(pipeline: Pipeline) -> list[GivenStage]:
    return list(pipeline) if isinstance(pipeline, Sequence) and not isinstance(pipeline, str) else [pipeline]


class RunHandle:
    """A run, whichever process started it. With a client that has no worker, `perdure up` does the work."""

    def __init__(self, backend: Backend, run_id: str) -> None:
        self.id = run_id
        """The run's id."""
        self._backend = backend
        self._own = _OwnWork(backend, backend.worker, run_id) if isinstance(backend, Local) and backend.worker else None

    async def result(self) -> Result:
        """Wait until the run ends or pauses. A run that fails is a result too, not an exception."""
        if self._own:
            return await self._own.result()
        async with aclosing(self.events()) as events:
            async for event in events:
                if event.result:
                    return event.result
        raise UnavailableError(f"The events of run {self.id} ended with no result. Ask again.")

    async def events(self, after: int = 0) -> AsyncGenerator[RunEvent]:
        """Its text as it is generated, its steps and its waits, and last its result, when it ends or pauses.

        They begin `after` the event with that id. Leaving the loop does not stop the run.
        """
        working = asyncio.ensure_future(self._own.result()) if self._own else None
        try:
            async with aclosing(self._backend.follow(self.id, after)) as events:
                async for event in events:
                    yield event
        finally:
            if working:
                working.cancel()
                await asyncio.gather(working, return_exceptions=True)

    async def inspect(self) -> RunReport:
        """The run as it stands, with every step so far."""
        report: RunReport = await self._backend.call(RunOperations.show, self.id)
        return report

    async def signal(self, text: str) -> None:
        """Send a message that the model reads at its next turn."""
        await self._backend.call(RunOperations.signal, self.id, text)

    async def cancel(self) -> None:
        """End the run. A call in flight finishes, and no other begins."""
        await self._backend.call(RunOperations.cancel, self.id)

    async def resume(self, pipeline: Pipeline | None = None) -> None:
        """Go on with a run that is paused, failed or interrupted.

        If another process began it with closures or bound methods, as tools or as stages, give the pipeline again.
        """
        if self._own:
            await self._own.resume(pipeline)
        elif pipeline is not None:
            raise InputError("Only a client that has a worker can be handed a run's functions. Leave them out.")
        elif (await self.inspect()).status in ("paused", "failed"):
            await self._backend.call(RunOperations.resume, self.id)

    async def answer(self, text: str) -> None:
        """Answer the question that it asked with `ask_user`, and go on."""
        await self.result()  # It may not have come to its question yet.
        await self._backend.call(RunOperations.answer, self.id, text)
        if self._own:
            await self._own.resume()

    async def approve(self, approval_id: str, *, comment: str | None = None) -> None:
        """Approve one of the report's `approvals`, and go on."""
        await self._decide(approval_id, comment, approve=True)

    async def reject(self, approval_id: str, *, comment: str | None = None) -> None:
        """Reject one of the report's `approvals`, and go on without that action."""
        await self._decide(approval_id, comment, approve=False)

    async def fork(self, stage: str, personas: Sequence[str] = ()) -> "RunHandle":
        """Do the run again from one stage, on a branch. Each of `personas` is `name` or `name@version`."""
        forked = await self._backend.call(RunOperations.fork, self.id, stage, personas)
        return RunHandle(self._backend, forked.run_id)

    async def _decide(self, approval_id: str, comment: str | None, *, approve: bool) -> None:
        await self.result()  # It may still be finishing the calls that needed no approval.
        await self._backend.call(ApprovalOperations.decide, approval_id, approve=approve, comment=comment, run=self.id)
        if self._own:
            await self._own.resume()


class _OwnWork:
    """What a handle does for its run when its process has a worker."""

    def __init__(self, local: Local, worker: Driver, run_id: str) -> None:
        self._services, self._worker, self._run_id = local.services, worker, run_id

    async def result(self) -> Result:
        run = await blocking(self._current)
        # What it waited for has come: a decision, an event or a time. An agent's run goes on within its agent's limits.
        if run.status == "paused" and run.is_resuming and (run.agent is None or run.queue == self._worker.queue):
            run = await self.resume()
        ended = await self._worker.drive(run)
        return (await blocking(lambda: results_of(self._services, [ended])))[0]

    async def resume(self, pipeline: Pipeline | None = None) -> Run:
        if pipeline is not None:
            starting.hand_over(await blocking(self._current), stages_of(pipeline))
        adopted = await blocking(lambda: lifecycle.adopt(self._services, self._current(), self._worker.queue))
        if adopted.status == "running":
            await self._worker.start(adopted)
        return adopted

    def _current(self) -> Run:
        with self._services.database.read() as connection:
            return runs.get(connection, self._run_id)
