"""Carries what the store says should be happening over to Temporal: nudged agents, and runs that have no worker."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from itertools import islice

import structlog
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError

from perdure.activities.messages import AgentRef
from perdure.agents import registry
from perdure.agents.firing import fire_timers
from perdure.agents.scheduler import wakeable
from perdure.budget.accounts import Payer
from perdure.control.maintenance import due_consolidations, due_learning
from perdure.core.clock import now
from perdure.core.errors import PerdureError
from perdure.core.threads import blocking
from perdure.engine.lifecycle import release_dead_workers
from perdure.memory import upgrade
from perdure.store import runs, teams, workers
from perdure.store.runs import Run
from perdure.store.workers import SHARED_QUEUE
from perdure.worker.runner import Worker, task_queue
from perdure.workflows.agent import AgentWorkflow
from perdure.workflows.options import TASK_TIMEOUT, priority_of

NUDGE_SECONDS = 0.25
REQUEST_SECONDS = 0.1
SWEEP_SECONDS = 1.0
# Temporal may have lost a workflow with its database. Starting one that is running changes nothing.
ENSURE_SECONDS = 60.0
UPKEEP_SECONDS = 60.0
RESIGNAL_SECONDS = 5.0
STALLED_AFTER = timedelta(seconds=10)
MOST_RUNNING = 100  # For each team, so that one's backlog keeps no other's runs waiting.
ADOPTED_AT_ONCE = 20

_log = structlog.get_logger()


async def every(seconds: float, work: Callable[[], Awaitable[None]], sooner: asyncio.Event | None = None) -> None:
    """Repeat `work` for ever, through outages and faults, which are logged once each."""
    sooner, trouble = sooner or asyncio.Event(), None
    while True:
        sooner.clear()
        try:
            await work()
            trouble = None
        except Exception as error:
            if trouble is None:
                said = (
                    str(error) if isinstance(error, PerdureError | RPCError) else f"Unexpected {type(error).__name__}."
                )
                _log.warning("will keep trying", task=work.__name__, error=said)
                _log.info("where it arose", exc_info=error)
            trouble = error
        with suppress(TimeoutError):
            await asyncio.wait_for(sooner.wait(), seconds)


class Dispatcher:
    def __init__(self, worker: Worker, nudged: asyncio.Event) -> None:
        self._worker = worker
        self._database = worker.services.database
        self._nudged = nudged
        self._signalled: dict[tuple[str, str], tuple[int, float]] = {}
        self._begun: set[tuple[str, int]] = set()
        self._is_starting = True
        self._wanted = asyncio.Event()
        self._unclaimed = 0
        self.has_resumed = False

    async def run(self) -> None:
        self._worker.services.hurry = partial(asyncio.get_running_loop().call_soon_threadsafe, self._wanted.set)
        await asyncio.gather(
            every(NUDGE_SECONDS, self.wake_agents, self._nudged),
            every(REQUEST_SECONDS, self.notice_requests),
            every(SWEEP_SECONDS, self.adopt_runs, self._wanted),
            every(STALLED_AFTER.total_seconds() / 2, self.begin_stalled_runs),
            every(ENSURE_SECONDS, self.ensure_workflows),
            every(UPKEEP_SECONDS, self.keep_memory),
        )

    async def wake_agents(self) -> None:
        """One signal serves for every nudge until the agent has heard some. More would only slow its workflow."""
        for key, heard in (await blocking(self._agents)).items():
            heard_then, at = self._signalled.get(key, (-1, 0))
            if heard != heard_then or time.monotonic() - at > RESIGNAL_SECONDS:
                await self._start_agent(*key, signal=True)
                self._signalled[key] = heard, time.monotonic()

    async def notice_requests(self) -> None:
        """Somebody is waiting for a run that a client or a server with no worker has left."""

        def count() -> int:
            with self._database.read() as connection:
                return runs.count(connection, "running", queue=workers.UNCLAIMED)

        before, self._unclaimed = self._unclaimed, await blocking(count)
        if self._unclaimed and (self._unclaimed != before or self._unclaimed < MOST_RUNNING):
            self._wanted.set()

    async def adopt_runs(self) -> None:
        """Teams side by side and a few runs at a time, so that none waits for another's backlog or lock."""
        lost, waiting = await blocking(self._to_adopt)
        names = dict.fromkeys(run.team for run in (*lost, *waiting))
        await asyncio.gather(*(self._adopt(team, lost, waiting) for team in names))

    async def _adopt(self, team: str, lost: list[Run], waiting: list[Run]) -> None:
        """Those that were `lost` are not found a second time, so all of them are taken now."""

        def take(found: list[Run], most: int | None) -> list[Run]:
            with teams.serving(team):
                return list(islice(filter(None, (self._take(run) for run in found if run.team == team)), most))

        adopted = await blocking(lambda: take(lost, None) + take(waiting, ADOPTED_AT_ONCE))
        for run in adopted:
            self.has_resumed = True
            _log.info("resumed", run_id=run.id)
        await asyncio.gather(*map(self._worker.start, adopted))
        if len(adopted) >= ADOPTED_AT_ONCE:
            self._wanted.set()

    async def begin_stalled_runs(self) -> None:
        """An overloaded server can take minutes between creating a child workflow and running it."""
        old = [run for run in await blocking(self._shared_runs) if now() - run.updated_at > STALLED_AFTER]
        self._begun &= {(run.id, run.generation) for run in old}
        for run in (run for run in old if (run.id, run.generation) not in self._begun):
            events = await self._worker.history_length(run)
            if events > 1:
                self._begun.add((run.id, run.generation))
            elif fresh := (run if events == 0 else await blocking(partial(self._take, run))):
                await self._worker.start(fresh)

    async def ensure_workflows(self) -> None:
        for run in await blocking(self._shared_runs):
            await self._worker.start(run)
        for team, name in await blocking(lambda: self._agents(every=True)):
            # After a restart each agent begins afresh: Temporal may have lost its timer, or an upgrade its history.
            await self._start_agent(team, name, afresh=self._is_starting)
        self._is_starting = False

    async def keep_memory(self) -> None:
        for due in (due_learning, due_consolidations):
            for run in await blocking(partial(due, self._worker.services, SHARED_QUEUE)):
                await self._worker.start(run)
        await blocking(lambda: upgrade.advance(self._worker.services.memory(Payer()), upgrade.SECONDS_AT_A_TIME))

    async def _start_agent(self, team: str, name: str, *, signal: bool = False, afresh: bool = False) -> None:
        policy = WorkflowIDConflictPolicy.TERMINATE_EXISTING if afresh else WorkflowIDConflictPolicy.USE_EXISTING
        await self._worker.client.start_workflow(
            AgentWorkflow.run,
            AgentRef(team=team, name=name),
            id=f"agent/{self._worker.store_id}/{team}/{name}",
            task_queue=task_queue(self._worker.store_id, SHARED_QUEUE),
            task_timeout=TASK_TIMEOUT,
            priority=priority_of(team),
            id_conflict_policy=policy,
            start_signal="wake" if signal else None,
        )

    def _agents(self, *, every: bool = False) -> dict[tuple[str, str], int]:
        with self._database.read() as connection:
            return registry.nudged(connection, every=every)

    def _shared_runs(self) -> list[Run]:
        with self._database.read() as connection:
            return runs.listing(connection, queue=SHARED_QUEUE, statuses=["running"])

    def _to_adopt(self) -> tuple[list[Run], list[Run]]:
        """The runs that a dead worker was working on, and those that wait for a worker."""
        abandoned = self._release_dead_workers()
        fire_timers(self._worker.services)
        with self._database.read() as connection:
            # Runs first: a command registers before it creates any, so one that is listed and not living is dead.
            running = runs.running_by_queue(connection)
            living = workers.living_queues(connection) | {SHARED_QUEUE}
            busy = Counter({team: count for (team, queue), count in running.items() if queue == SHARED_QUEUE})
            orphans = [
                run
                for team, queue in running
                if queue not in living and busy[team] < MOST_RUNNING
                for run in runs.longest_running(connection, team, queue, ADOPTED_AT_ONCE)
            ]
            orphans.sort(key=lambda run: run.created_at)
            waiting = [*orphans, *wakeable(connection, runs.due_to_wake(connection))]
        wanted = []
        for run in sorted(waiting, key=lambda run: run.request.backfill):
            busy[run.team] += 1
            wanted += [run] * (busy[run.team] <= MOST_RUNNING)
        if not abandoned:
            return [], wanted
        return [run for run in self._shared_runs() if run.id in abandoned], wanted

    def _release_dead_workers(self) -> set[str]:
        """Returns the runs whose calls died with them, which need not wait for Temporal to miss a heartbeat."""
        with self._database.read() as connection:
            if not workers.known_dead(connection):
                return set()
        with self._database.write() as connection:
            return release_dead_workers(connection)

    def _take(self, run: Run) -> Run | None:
        with self._database.write() as connection:
            if run.status == "running":
                teams.share(connection, run.team)
            else:
                teams.lock(connection, run.team)
                if not wakeable(connection, [run]):
                    return None
            return runs.take_over(connection, run, SHARED_QUEUE)
