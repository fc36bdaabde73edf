"""How workflows call activities, and how a run ends whatever happens."""

from collections.abc import Awaitable, Callable, Coroutine
from datetime import timedelta
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.common import Priority, RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

with workflow.unsafe.imports_passed_through():
    from perdure.activities.lifecycle import Lifecycle
    from perdure.activities.messages import Ending, Outcome, RunRef

M = TypeVar("M")
R = TypeVar("R")
Activity = Callable[[Any, M], Coroutine[Any, Any, R]]

# A dead worker is noticed after this long. A false alarm costs nothing: the new attempt waits on the first's lease.
HEARTBEAT_TIMEOUT = timedelta(seconds=4)
TASK_TIMEOUT = timedelta(seconds=4)
LONGEST_STEP = timedelta(hours=24)

# An activity says itself when to give up. The maximum is for one that kills its worker each time.
RETRIES = RetryPolicy(
    initial_interval=timedelta(seconds=0.5), maximum_interval=timedelta(seconds=10), maximum_attempts=100
)


class Stopped(Exception):
    """The run cannot go on."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


def priority_of(team: str, *, backfill: bool = False) -> Priority:
    """When workers are full, teams take turns, and a backfill's steps go only when no other is waiting."""
    return Priority(priority_key=5 if backfill else 3, fairness_key=team[:64])


async def act(activity: Activity[M, R], message: M, *, local: bool = False) -> R:
    """`local` skips the round trip to the server, for work that is brief and safe to repeat."""
    try:
        if local:
            return await workflow.execute_local_activity_method(
                activity,
                message,
                start_to_close_timeout=timedelta(minutes=10),
                local_retry_threshold=timedelta(seconds=1),
                retry_policy=RETRIES,
            )
        return await workflow.execute_activity_method(
            activity,
            message,
            start_to_close_timeout=LONGEST_STEP,
            heartbeat_timeout=HEARTBEAT_TIMEOUT,
            retry_policy=RETRIES,
        )
    except (ActivityError, ApplicationError) as error:
        failure = error.cause if isinstance(error, ActivityError) else error
        if isinstance(failure, ApplicationError) and failure.details:
            raise Stopped(Outcome.model_validate(failure.details[0])) from None
        words = "A step failed or lost its worker too many times. Check the worker's log and memory, then resume."
        raise Stopped(Outcome(status="failed", cause="unavailable", words=words)) from None


async def persist(activity: Activity[M, R], message: M) -> R:
    """Act, for as long as the store takes to come back."""
    while True:
        try:
            return await act(activity, message, local=True)
        except Stopped:
            await workflow.sleep(timedelta(seconds=10))


async def carry_out(run: RunRef, plan: Awaitable[Outcome]) -> None:
    """Record how the plan ended. A pause ends the workflow too: the store holds all that the next one needs."""
    try:
        outcome = await plan
    except Stopped as stop:
        outcome = stop.outcome
    await persist(Lifecycle.finish, Ending(run=run, outcome=outcome))
