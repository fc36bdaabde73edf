"""A worker, with the server that it needs, for as long as a block of code lasts."""

import asyncio
import shutil
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import timedelta
from functools import partial
from typing import Any, TypeVar

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client, WorkflowFailureError, WorkflowHandle
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import UnsandboxedWorkflowRunner
from temporalio.worker import Worker as TemporalWorker
from temporalio.workflow import NondeterminismError

from perdure.activities.agents import AgentActivities
from perdure.activities.messages import RunRef, workflow_id
from perdure.activities.stages import StageActivities
from perdure.activities.upkeep import UpkeepActivities
from perdure.core.errors import DiskFullError, OutageError
from perdure.core.threads import blocking
from perdure.engine.lifecycle import adopt
from perdure.engine.services import Services
from perdure.store import runs, waits, workers
from perdure.store.runs import Run
from perdure.store.waits import Waiter
from perdure.worker.connection import connect
from perdure.worker.embedded import EmbeddedServer
from perdure.workflows.agent import AgentWorkflow
from perdure.workflows.options import TASK_TIMEOUT, priority_of
from perdure.workflows.run import RunWorkflow
from perdure.workflows.upkeep import UpkeepWorkflow

T = TypeVar("T")

FOREGROUND_DRAIN_SECONDS = 5
WATCH_SECONDS = 1.0
MAX_LOCAL_ACTIVITIES = 200
_LEAST_FREE_BYTES = 256 * 1024
# The workflows are Perdure's own and hold no state, and tests replay them. A sandbox would only slow each run's start.
WORKFLOW_RUNNER = UnsandboxedWorkflowRunner()


class Worker:
    def __init__(
        self, services: Services, client: Client, queue: str, store_id: str, watch: "asyncio.Task[None]"
    ) -> None:
        self.services = services
        self.client = client
        self.queue = queue
        self.store_id = store_id
        self._watch = watch

    async def start(self, run: Run) -> WorkflowHandle[Any, None]:
        """Have a workflow drive the run, if none does."""
        if run.generation > 1:  # Its activities would refuse to act by now; this only tidies it away.
            with suppress(RPCError):
                earlier = self.client.get_workflow_handle(workflow_id(run.id, run.generation - 1))
                await earlier.terminate(reason="Taken over.")
        return await self.client.start_workflow(
            RunWorkflow.run,
            RunRef.of(run),
            id=workflow_id(run.id, run.generation),
            task_queue=task_queue(self.store_id, run.queue),
            task_timeout=TASK_TIMEOUT,
            priority=priority_of(run.team, backfill=run.request.backfill),
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            # Its first task comes back with the reply, if the server allows. A shared queue's is for any worker.
            request_eager_start=run.queue != workers.SHARED_QUEUE,
        )

    async def history_length(self, run: Run) -> int:
        """0 if the run has no workflow, and 1 if its workflow has not been given a first task."""
        try:
            handle = self.client.get_workflow_handle(workflow_id(run.id, run.generation))
            return (await handle.describe()).history_length
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            return 0

    async def ping(self) -> None:
        await self.client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace=self.client.namespace))

    async def drive(self, run: Run) -> Run:
        """Return the run once it has ended or paused."""
        return await self.guarded(self._drive(run))

    async def drive_all(self, started: Sequence[Run], at_once: int, done: Callable[[Run], None]) -> list[Run]:
        slots = asyncio.Semaphore(at_once)

        async def drive(run: Run) -> Run:
            async with slots:
                ended = await self._drive(run)
            done(ended)
            return ended

        return await self.guarded(asyncio.gather(*map(drive, started)))

    async def guarded(self, work: Awaitable[T]) -> T:
        """Await `work`, unless the worker, the server or the disk fails for good first."""
        task = asyncio.ensure_future(work)
        try:
            await asyncio.wait([task, self._watch], return_when=asyncio.FIRST_COMPLETED)
            if not task.done():
                self._watch.result()
            return task.result()
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    async def _drive(self, run: Run) -> Run:
        while run.status == "running":
            try:
                if run.queue == self.queue:
                    await (await self.start(run)).result()
                else:  # Another process is doing the very same work. Wait for it, and take over if it dies.
                    await asyncio.sleep(0.2)
            except (RPCError, WorkflowFailureError):
                await asyncio.sleep(0.5)  # The server is restarting, or has lost the workflow. The store has not.
            with suppress(OutageError):
                run = await blocking(partial(self._refreshed, run))
        return run

    def _refreshed(self, run: Run) -> Run:
        with self.services.database.read() as connection:
            run = runs.get(connection, run.id)
            is_orphan = run.status == "running" and run.queue not in workers.living_queues(connection)
        return adopt(self.services, run, self.queue) if is_orphan else run


def task_queue(store_id: str, queue: str) -> str:
    return f"{store_id}/{queue}"


def own_queue() -> str:
    return f"command-{uuid.uuid4().hex[:12]}"


@asynccontextmanager
async def start_worker(services: Services, *queues: str) -> AsyncIterator[Worker]:
    """Serve `queues`, of which the first is the worker's own. With none, one that no other process serves."""
    settings, worker_id = services.settings, services.ledger.worker_id
    drain = settings.drain_seconds if queues else min(settings.drain_seconds, FOREGROUND_DRAIN_SECONDS)
    queues = queues or (own_queue(),)
    queue = queues[0]
    server = None if settings.temporal_address else EmbeddedServer(settings)

    def report() -> None:
        if shutil.disk_usage(settings.home).free < _LEAST_FREE_BYTES and services.database.is_sqlite:
            raise DiskFullError(
                f"The disk that holds {settings.home} is full. Free some space, then run `perdure resume`."
            )
        with suppress(OutageError), services.database.write(urgent=True) as connection:
            workers.report(connection, worker_id, queue)

    def leave() -> None:
        with suppress(OutageError, DiskFullError), services.database.write() as connection:
            workers.leave(connection, worker_id)

    def tell_cancelled() -> None:
        """A command that cancels a run has no server to tell."""
        with suppress(OutageError):
            for waiter in waits.end_cancelled(services.database):
                services.ledger.tell(waiter)

    async def watch(serving: "list[asyncio.Task[None]]") -> None:
        while not (ended := (await asyncio.wait(serving, timeout=WATCH_SECONDS, return_when="FIRST_COMPLETED"))[0]):
            await blocking(report)
            await blocking(tell_cancelled)
            if server:
                await blocking(server.revive)
        raise OutageError(f"The worker stopped: {ended.pop().exception()}. Check Temporal, then run `perdure resume`.")

    async with AsyncExitStack() as stack:
        await blocking(report)
        stack.callback(leave)
        with services.database.write() as connection:
            store_id = workers.store_id(connection)
        if server:
            stack.callback(server.leave)
            client = await connect(settings, await blocking(server.join), patience=60)
        else:
            client = await connect(settings, settings.temporal_address or "")
        services.ledger.tell = partial(_tell, client, asyncio.get_running_loop())
        pollers = [_worker(services, client, store_id, each, drain) for each in queues]
        serving = [asyncio.create_task(each.run()) for each in pollers]
        watching = asyncio.create_task(watch(serving))
        try:
            worker = Worker(services, client, queue, store_id, watching)
            services.launch = partial(_launch, worker, asyncio.get_running_loop())
            yield worker
        finally:
            watching.cancel()
            services.ledger.stop()
            stopping = [asyncio.create_task(each.shutdown()) for each in pollers]
            await asyncio.wait(stopping, timeout=drain + 2)
            for task in (*stopping, *serving, watching):
                task.add_done_callback(lambda ended: ended.cancelled() or ended.exception())


def _tell(client: Client, loop: asyncio.AbstractEventLoop, waiter: Waiter) -> None:
    """From any thread. If the signal is lost, the run looks again by itself, later."""

    async def signal() -> None:
        with suppress(RPCError):
            await client.get_workflow_handle(workflow_id(*waiter)).signal(RunWorkflow.wake)

    if not loop.is_closed():
        asyncio.run_coroutine_threadsafe(signal(), loop)


def _launch(worker: Worker, loop: asyncio.AbstractEventLoop, run: Run) -> None:
    """From any thread. If Temporal is away, the run is found in the store later."""

    async def start() -> None:
        with suppress(RPCError):
            await worker.start(run)

    if not loop.is_closed():
        asyncio.run_coroutine_threadsafe(start(), loop)


def workflows_of(queue: str) -> list[type]:
    return [UpkeepWorkflow] if queue == workers.MAINTENANCE_QUEUE else [RunWorkflow, AgentWorkflow]


def _activities_of(services: Services, queue: str) -> list[Callable[..., Any]]:
    if queue == workers.MAINTENANCE_QUEUE:
        return [UpkeepActivities(services).do_chore]
    of_runs, of_agents = StageActivities(services), AgentActivities(services)
    return [of_runs.stage, of_runs.give_up, of_agents.advance, of_agents.screen, of_agents.poll]


def _worker(services: Services, client: Client, store_id: str, queue: str, drain: float) -> TemporalWorker:
    return TemporalWorker(
        client,
        task_queue=task_queue(store_id, queue),
        workflows=workflows_of(queue),
        activities=_activities_of(services, queue),
        workflow_runner=WORKFLOW_RUNNER,
        build_id="perdure",  # Without one, the SDK spends half a second hashing every module that is loaded.
        # A history that newer code cannot replay fails, and is begun anew from the store.
        workflow_failure_exception_types=[NondeterminismError],
        max_concurrent_activities=services.settings.steps_at_once,
        max_concurrent_local_activities=MAX_LOCAL_ACTIVITIES,
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
        max_heartbeat_throttle_interval=timedelta(seconds=1),
        graceful_shutdown_timeout=timedelta(seconds=drain),
    )
