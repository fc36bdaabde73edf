"""Who drives a run, and how it ends."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python
from sqlalchemy import Connection

from perdure.budget import reservations
from perdure.core import clock, errors, metrics
from perdure.core.faults import fault_point
from perdure.core.text import storable
from perdure.engine import state, thread_turns
from perdure.engine.services import Services
from perdure.engine.tool_calls import CUT_CALL
from perdure.memory.screening import redact
from perdure.personas import bindings
from perdure.store import approvals, fence, journal, run_events, runs, signals, teams, waits, workers
from perdure.store.runs import UNFINISHED, Cause, Run, Status

AGENT_RETRIES = (timedelta(minutes=2), timedelta(minutes=15), timedelta(hours=1))

FollowUp = Callable[[Services, Connection, Run], None]
"""What else happens in the transaction that ends or pauses a run."""


class Ending(NamedTuple):
    """A pause is an ending too: the store holds all that the next workflow needs."""

    status: Status
    cause: Cause | None = None
    reason: str | None = None
    wake_at: datetime | None = None
    changes: state.Changes | None = None
    cap: errors.ReachedCap | None = None

    @classmethod
    def of(cls, error: errors.PerdureError) -> "Ending":
        reason = redact(storable(str(error)))
        if isinstance(error, errors.PausedError):
            return cls("paused", error.cause, reason, error.wake_at, cap=error.cap)
        if isinstance(error, errors.RunCancelled):
            return cls("cancelled", None, reason)
        if isinstance(error, errors.UnavailableError):
            return cls("failed", "unavailable", reason)
        return cls("failed", "input" if isinstance(error, errors.InputError) else "error", reason)


def driven(connection: Connection, run_id: str, generation: int, *, keep_fence: bool = False) -> Run:
    """The run, provided that this generation still drives it.

    Unless told to `keep_fence`, the caller is taken to hold nothing that it read before.
    """
    run = runs.get(connection, run_id)
    if run.status != "running" or run.generation != generation:
        raise errors.RunCancelled("The run was cancelled, or taken over by another worker.")
    if not keep_fence:
        fence.note(run.id, run.generation, run.erasures)
    return run


def finish(services: Services, run_id: str, generation: int, ending: Ending, follow_up: FollowUp) -> None:
    """The run is left as it is if it has been ended or taken over meanwhile."""
    fault_point("finish:begun")
    with services.database.write() as connection:
        if not services.database.is_sqlite:
            _lock_team(connection, runs.get(connection, run_id), ending)
        run = runs.lock(connection, run_id)
        is_ours = run.status == "running" and run.generation == generation
        if is_ours:
            run = _end(connection, run, ending)
            follow_up(services, connection, run)
        # A call may have finished since the run was cancelled.
        has_messages = run.is_in_thread and (is_ours or run.status == "cancelled")
        following = thread_turns.end_turn(services, connection, run) if has_messages else None
    services.readers.nudge()
    if following:
        services.ledger.tell(following)
    if not is_ours:
        return
    if ending.status not in UNFINISHED:
        bindings.release(run.id)
    metrics.RUNS.labels(run.pipeline, ending.status).inc()
    fault_point("finish:committed")


def adopt(services: Services, run: Run, queue: str) -> Run:
    """Take the run over, unless it has ended or a living worker has it. Either way, return it as it now stands."""
    with services.database.write() as connection:
        teams.lock(connection, run.team)
        run = runs.get(connection, run.id)
        has_worker = run.status == "running" and run.queue in workers.living_queues(connection)
        if run.status in UNFINISHED and not has_worker:
            release_dead_workers(connection)
            runs.take_over(connection, run, queue)
        return runs.get(connection, run.id)


def release_dead_workers(connection: Connection) -> set[str]:
    """End the leases of workers that are known to be dead, so that nobody waits for them. Returns their runs."""
    dead = workers.known_dead(connection)
    if not dead:
        return set()
    for worker_id in dead:
        workers.leave(connection, worker_id)
    return reservations.end_leases(connection, dead)


def _lock_team(connection: Connection, run: Run, ending: Ending) -> None:
    """An end that concerns no other run need not stop the team's steps."""
    if ending.status != "completed" or ending.changes or run.agent or run.thread or run.request.timer:
        teams.lock(connection, run.team)
    else:
        teams.share(connection, run.team)


def _end(connection: Connection, run: Run, ending: Ending) -> Run:
    fence.check(connection)
    ended: dict[str, Any] = {
        "status": ending.status,
        "cause": ending.cause,
        "reason": ending.reason or _caveat(connection, run, ending),
        "wake_at": _wake_at(run, ending),
    }
    runs.change_if(connection, run, **ended, paused_by=to_jsonable_python(ending.cap))
    if ending.changes:
        state.save(connection, run, ending.changes)
    if ending.status != "completed":
        run_events.abandon(connection, run.id)
    if ending.status == "paused":
        asked = approvals.open_question(connection, run.id) if ending.cause == "question" else None
        run_events.append(connection, run.id, "wait", step=ending.cause, text=asked.detail if asked else ending.reason)
    if ending.status in UNFINISHED:
        run_events.append(connection, run.id, "stopped")
    else:
        waits.clear(connection, run.id)
    return run.model_copy(update=ended | {"paused_by": ending.cap})


def _caveat(connection: Connection, run: Run, ending: Ending) -> str | None:
    if ending.status not in ("completed", "unchanged"):
        return None
    for step in journal.of_run(connection, run.id) if run.erasures else ():
        if step.kind == "tool" and CUT_CALL in step.result["text"]:
            return f"A call of `{step.name}` was not made: an erasure cut its arguments. Ask again if you want it."
    if sent := len(signals.of_run(connection, run.id)):
        turns = [step for step in journal.of_run(connection, run.id) if "cursor" in step.request]
        if sent > max((step.request.get("signals", sent) for step in turns), default=0):
            return "A signal was not read, since the run made no model call after it. Say it in a new run."
    return None


def _wake_at(run: Run, ending: Ending) -> datetime | None:
    if ending.status == "paused":
        # It has one already if what it waits for changed while it was coming to a stop.
        return run.wake_at or ending.wake_at
    # Nobody is there to resume an agent's run, and a passing outage should not cost it its event.
    if run.woken_by and ending.cause == "unavailable" and run.retries < len(AGENT_RETRIES):
        return clock.now() + AGENT_RETRIES[run.retries]
    return None
