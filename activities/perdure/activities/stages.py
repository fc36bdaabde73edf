"""The activities of a run."""

import threading
from collections.abc import Sequence
from functools import partial

import structlog
from temporalio import activity
from temporalio.common import RawValue

from perdure.activities.heartbeats import with_heartbeats
from perdure.agents.completion import follow_up
from perdure.engine import lifecycle
from perdure.engine.lifecycle import Ending
from perdure.engine.services import Services
from perdure.engine.stages import Progress, StageRef, work_on


class StageActivities:
    def __init__(self, services: Services) -> None:
        self._services = services

    @activity.defn(dynamic=True)
    async def stage(self, arguments: Sequence[RawValue]) -> Progress:
        """It answers to the name of every stage. The other activities' names have a colon, which no stage's has."""
        ref = activity.payload_converter().from_payload(arguments[0].payload, StageRef)
        abandoned, is_repeat = threading.Event(), activity.info().attempt > 1
        try:
            with structlog.contextvars.bound_contextvars(run_id=ref.run_id):
                return await with_heartbeats(
                    partial(work_on, self._services, ref, follow_up, abandoned, is_repeat=is_repeat)
                )
        finally:
            abandoned.set()

    @activity.defn(name="run:give_up")
    async def give_up(self, ref: StageRef) -> None:
        reason = "A stage lost its worker too many times. Check the worker's log and memory, then resume the run."
        ending = Ending("failed", "unavailable", reason)
        await with_heartbeats(partial(lifecycle.finish, self._services, ref.run_id, ref.generation, ending, follow_up))
