"""Starts the maintenance queue's chores: an erasure as soon as it is asked for, expiry and retention once a day."""

import asyncio
import time
from contextlib import suppress

from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from perdure.activities.messages import Chore, Task
from perdure.core.clock import today
from perdure.core.threads import blocking
from perdure.erasure.forgetting import unfinished_erasures
from perdure.store.workers import MAINTENANCE_QUEUE
from perdure.worker.dispatcher import SWEEP_SECONDS, every
from perdure.worker.runner import Worker, task_queue
from perdure.workflows.upkeep import UpkeepWorkflow

ERASURE_RETRY_SECONDS = 30.0
DAILY_RETRY_SECONDS = 900.0


class MaintenanceScheduler:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._tried: tuple[set[str], float] = set(), 0

    async def run(self) -> None:
        await asyncio.gather(every(SWEEP_SECONDS, self.start_erasures), every(DAILY_RETRY_SECONDS, self.start_daily))

    async def start_erasures(self) -> None:
        waiting = set(await blocking(lambda: unfinished_erasures(self._worker.services)))
        tried, at = self._tried
        is_due = waiting - tried or (waiting and time.monotonic() - at > ERASURE_RETRY_SECONDS)
        if is_due and await self._start("erase", "asked", WorkflowIDReusePolicy.ALLOW_DUPLICATE):
            self._tried = waiting, time.monotonic()

    async def start_daily(self) -> None:
        for task in ("expire", "prune"):
            await self._start(task, today().isoformat(), WorkflowIDReusePolicy.ALLOW_DUPLICATE_FAILED_ONLY)

    async def _start(self, task: Task, occasion: str, again: WorkflowIDReusePolicy) -> bool:
        with suppress(WorkflowAlreadyStartedError):
            await self._worker.client.start_workflow(
                UpkeepWorkflow.run,
                Chore(task=task),
                id=f"{task}/{self._worker.store_id}/{occasion}",
                task_queue=task_queue(self._worker.store_id, MAINTENANCE_QUEUE),
                id_reuse_policy=again,
            )
            return True
        return False
