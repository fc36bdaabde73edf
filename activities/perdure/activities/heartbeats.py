"""Runs the runtime's blocking work on a thread, while its activity heartbeats."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

import structlog
from temporalio import activity
from temporalio.exceptions import ApplicationError

from perdure.core.errors import PerdureError, UnavailableError
from perdure.core.text import storable
from perdure.core.threads import in_thread
from perdure.memory.screening import redact

T = TypeVar("T")

HEARTBEAT_SECONDS = 1.0

_log = structlog.get_logger()


async def with_heartbeats(work: Callable[[], T]) -> T:
    """An error's text may quote a prompt or a document, so it goes to the log, and the history gets only its type."""
    with structlog.contextvars.bound_contextvars(activity=activity.info().activity_type):
        running = asyncio.wrap_future(in_thread(work))
        try:
            while not (await asyncio.wait([running], timeout=HEARTBEAT_SECONDS))[0]:
                activity.heartbeat()
            return running.result()
        except Exception as error:
            kind = type(error).__name__
            said = redact(storable(str(error))) if isinstance(error, PerdureError) else f"Unexpected {kind}."
            if not isinstance(error, UnavailableError):
                _log.error("stopped", error=said)
                _log.info("where it arose", exc_info=error)
            elif activity.info().attempt == 3:
                _log.warning("will keep trying", error=said)
            raise ApplicationError(kind, type=kind, non_retryable=not isinstance(error, UnavailableError)) from None
        finally:
            running.cancel()  # The thread goes on and journals its result, which the next attempt will find.
