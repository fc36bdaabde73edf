"""The ways to wait: by returning to the workflow, by backing off, and by polling what cannot say when it is ready."""

import threading
import time
from collections.abc import Callable
from contextvars import ContextVar
from email.utils import parsedate_to_datetime
from typing import TypeVar

import tenacity

from perdure.core import clock
from perdure.core.errors import UnavailableError

T = TypeVar("T")

# Enough for `retried` to ride out a few seconds of throttling. A longer outage is its caller's to wait for.
ATTEMPTS = 6
FIRST_WAIT = 0.15
_LONGEST_WAIT = 5.0

may_suspend: ContextVar[bool] = ContextVar("may_suspend", default=False)
"""True in a stage, which can return to its workflow. False in a tool, which could only begin again from its start."""

given_up: ContextVar[threading.Event | None] = ContextVar("given_up", default=None)
"""Once it is set, nobody wants the call that this thread is waiting to make."""


class Suspend(BaseException):
    """The stage gives up its worker, and goes on when its workflow is signalled, or after `seconds`.

    It is no Exception, so that a stage's own `except` lets it pass.
    """

    def __init__(self, seconds: float = 0) -> None:
        self.seconds = seconds


def backoff(failures: int, *, first: float, longest: float) -> float:
    """Seconds to wait after that many failures in a row: about `first`, doubling up to `longest`.

    The jitter keeps workers that were throttled together from coming back together.
    """
    state = tenacity.RetryCallState(tenacity.Retrying(), None, (), {})
    state.attempt_number = failures
    return tenacity.wait_exponential_jitter(first, max=longest, jitter=first / 2)(state)


def retry_after(header: str | None) -> float | None:
    """The seconds that a Retry-After header asks for, or None if it is missing or is neither a number nor a date."""
    if not header:
        return None
    if header.isascii() and header.replace(".", "", 1).isdecimal():
        return float(header)
    try:
        return max(0.0, (parsedate_to_datetime(header) - clock.now()).total_seconds())
    except (ValueError, TypeError, OverflowError):
        return None


def wait_until(
    condition: Callable[[], object], seconds: float, *, every: float = 0.02, sleep: Callable[[float], None] = time.sleep
) -> bool:
    """Whether `condition` came true within `seconds`."""
    polling = tenacity.Retrying(
        retry=tenacity.retry_if_result(lambda met: not met),
        stop=tenacity.stop_after_delay(seconds),
        wait=tenacity.wait_fixed(every),
        sleep=sleep,
        retry_error_callback=lambda _state: False,
    )
    return bool(polling(condition))


def retried(call: Callable[[], T], *, when: Callable[[UnavailableError], bool]) -> T:
    """The result of `call`, tried again while it raises an UnavailableError that `when` accepts.

    A wait is at least the error's `retry_after`, within `_LONGEST_WAIT`. The last attempt's error is raised as it is.
    """

    def wait(state: tenacity.RetryCallState) -> float:
        error = state.outcome.exception() if state.outcome else None
        asked = getattr(error, "retry_after", None) or 0
        return max(backoff(state.attempt_number, first=FIRST_WAIT, longest=_LONGEST_WAIT), min(asked, _LONGEST_WAIT))

    retry = tenacity.retry_if_exception(lambda error: isinstance(error, UnavailableError) and when(error))
    return tenacity.Retrying(retry=retry, stop=tenacity.stop_after_attempt(ATTEMPTS), wait=wait, reraise=True)(call)
