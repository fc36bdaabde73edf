"""What every activity shares: a thread, a heartbeat, the run's id in the log, and one rule for what is retried."""

import asyncio
import errno
import functools
import time
from collections.abc import Callable, Coroutine
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import structlog
from sqlalchemy import Connection
from temporalio import activity
from temporalio.exceptions import ApplicationError

from perdure.activities.messages import CallRef, Ending, Outcome, Publication, RunRef, TurnRef
from perdure.core import errors, tracing
from perdure.core.keys import digest
from perdure.core.model import Frozen
from perdure.core.settings import Settings
from perdure.core.text import storable
from perdure.core.threads import in_thread
from perdure.engine.services import Services
from perdure.memory.screening import redact
from perdure.store import checkpoints, fence, runs
from perdure.store.database import Database
from perdure.store.runs import Run

HEARTBEAT_SECONDS = 1.0
# A provider that asks for a longer wait than this fails the run, which can be resumed, instead of holding a command.
LONGEST_RETRY_AFTER_SECONDS = 120

A = TypeVar("A", bound="Activities")
M = TypeVar("M", bound=Frozen)
R = TypeVar("R")

_log = structlog.get_logger()


class Trouble(Frozen):
    message: str


@dataclass
class Tries:
    """What earlier attempts met, carried by heartbeats. Temporal's own count includes each worker that died."""

    failures: int = 0
    outage_since: float | None = None

    @classmethod
    def so_far(cls) -> "Tries":
        info = activity.info()
        if info.is_local:  # It has no heartbeats, and no queue to wait in.
            return cls(info.attempt - 1, info.scheduled_time.timestamp())
        return cls(**info.heartbeat_details[0]) if info.heartbeat_details else cls()

    def allow_another(self, settings: Settings, error: errors.UnavailableError) -> bool:
        if isinstance(error, errors.OutageError):
            self.outage_since = self.outage_since or time.time()
            return time.time() - self.outage_since < settings.outage_seconds
        is_final = isinstance(error, errors.DiskFullError | errors.ExhaustedError)
        if is_final or (error.retry_after or 0) > LONGEST_RETRY_AFTER_SECONDS:
            return False
        self.failures += 1
        return self.failures < settings.attempts + error.extra_attempts


class Activities:
    def __init__(self, services: Services) -> None:
        self.services = services
        self.database = services.database

    def definitions(self) -> list[Callable[..., Any]]:
        return [getattr(self, name) for name, each in vars(type(self)).items() if hasattr(each, "__wrapped__")]

    def current(self, ref: RunRef) -> Run:
        with self.database.read() as connection:
            return driven(connection, ref)


def driven(connection: Connection, ref: RunRef) -> Run:
    """The run, provided that this workflow still drives it."""
    run = runs.get(connection, ref.run_id)
    if run.status != "running" or run.generation != ref.generation:
        raise errors.RunCancelled("The run was cancelled, or taken over by another worker.")
    fence.note(run.id, run.erasures)
    return run


def hosted(method: Callable[[A, M], R]) -> Callable[[A, M], Coroutine[Any, Any, R]]:
    """Make an activity of a blocking method."""

    def attempt(self: A, message: M, tries: Tries) -> R:
        run = _run_of(message)
        with structlog.contextvars.bound_contextvars(
            activity=method.__name__, **({"run_id": run.run_id} if run else {})
        ):
            try:
                with _span(self.database, method.__name__, run):
                    result = method(self, message)
            except Exception as error:
                raise _failure(self.services, run, _explained(error), tries) from None
            _log.info("done", attempt=activity.info().attempt)
            return result

    @functools.wraps(method)
    async def host(self: A, message: M) -> R:
        tries = Tries.so_far()
        work = asyncio.wrap_future(in_thread(lambda: attempt(self, message, tries)))
        try:
            while not (await asyncio.wait([work], timeout=HEARTBEAT_SECONDS))[0]:
                activity.heartbeat(tries)
            if work.exception():
                activity.heartbeat(tries)
            return work.result()
        finally:
            work.cancel()  # The thread goes on and journals its result, which the next attempt will find.

    return activity.defn(name=method.__name__)(host)


def reason_for(connection: Connection, run_id: str, outcome: Outcome) -> str | None:
    trouble = checkpoints.get(connection, run_id, outcome.trouble, Trouble) if outcome.trouble else None
    return trouble.message if trouble else outcome.words


def _span(database: Database, name: str, run: RunRef | None) -> AbstractContextManager[None]:
    if run is None or not tracing.is_on():
        return nullcontext()
    with database.read() as connection:
        parent = runs.get(connection, run.run_id).request.traceparent
    return tracing.span(name, parent, run_id=run.run_id, attempt=activity.info().attempt)


def _run_of(message: Frozen) -> RunRef | None:
    if isinstance(message, TurnRef | CallRef):
        return message.at
    if isinstance(message, Ending | Publication):
        return message.run
    return message if isinstance(message, RunRef) else None


def _explained(error: Exception) -> errors.PerdureError:
    if isinstance(error, errors.PerdureError):
        return error
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return errors.DiskFullError("The disk is full. Free some space, then run `perdure resume`.")
    _log.info("unexpected error", exc_info=error)
    return errors.RunError(
        f"Unexpected {type(error).__name__}: {str(error)[:300]}. This is a fault in Perdure: "
        "resume the run with --verbose to see where it arose."
    )


def _failure(services: Services, run: RunRef | None, error: errors.PerdureError, tries: Tries) -> ApplicationError:
    """Error text may quote a prompt or a document, so it goes to the store, and the history gets a reference."""
    message, kind = redact(storable(str(error))), type(error).__name__
    if isinstance(error, errors.UnavailableError) and tries.allow_another(services.settings, error):
        # An outage is waited out for minutes, and a command that is silent for that long looks hung.
        is_long = isinstance(error, errors.OutageError) and activity.info().attempt == 3
        (_log.warning if is_long else _log.info)("will retry", error=message, attempt=activity.info().attempt)
        delay = timedelta(seconds=max(error.retry_after, 0.01)) if error.retry_after is not None else None
        if run:
            with suppress(errors.UnavailableError), services.database.write() as connection:
                runs.note_delay(connection, run.run_id, f"Retrying. {message}")
        return ApplicationError(kind, type=kind, next_retry_delay=delay)
    # A run's trouble is reported with the run. An agent's own has nowhere else to go.
    (_log.info if run else _log.error)("stopped", error=message)
    outcome = _outcome(error).model_copy(update={"words": f"{kind}; the store could not take its text."})
    if run:
        name = f"!{digest(message)}"
        with suppress(errors.UnavailableError):
            checkpoints.once(services.database, run.run_id, name, Trouble, lambda: Trouble(message=message))
            outcome = outcome.model_copy(update={"trouble": name, "words": None})
    return ApplicationError(kind, outcome.model_dump(), type=kind, non_retryable=True)


def _outcome(error: errors.PerdureError) -> Outcome:
    if isinstance(error, errors.PausedError):
        return Outcome(status="paused", cause="approval" if isinstance(error, errors.ApprovalPending) else "budget")
    if isinstance(error, errors.RunCancelled):
        return Outcome(status="cancelled")
    if isinstance(error, errors.UnavailableError):
        return Outcome(status="failed", cause="unavailable")
    return Outcome(status="failed", cause="input" if isinstance(error, errors.InputError) else "error")
