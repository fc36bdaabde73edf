"""How long to wait before trying again, and how to wait for something that cannot say when it is ready."""

import time
from collections.abc import Callable
from email.utils import parsedate_to_datetime

import tenacity

from perdure.core import clock


def backoff(failures: int, *, first: float, longest: float) -> float:
    """Seconds to wait after that many failures in a row: about `first`, doubling up to `longest`.

    The jitter keeps workers that were throttled together from coming back together.
    """
    state = tenacity.RetryCallState(tenacity.Retrying(), None, (), {})
    state.attempt_number = failures
    return tenacity.wait_exponential_jitter(multiplier=first, max=longest, jitter=first / 2)(state)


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
