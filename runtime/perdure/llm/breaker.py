"""Stops a worker from sending to a provider that keeps failing."""

import threading
import time
from collections.abc import Callable

FAILURES_TO_OPEN = 5
FIRST_REST_SECONDS = 3.0
LONGEST_REST_SECONDS = 60.0


class Breaker:
    """Opens after several failures in a row. Each rest that ends in another failure is twice as long."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._failures = 0
        self._rest = FIRST_REST_SECONDS
        self._closes_at = 0.0

    @property
    def is_open(self) -> bool:
        return self._clock() < self._closes_at

    def succeeded(self) -> None:
        with self._lock:
            self._failures, self._rest, self._closes_at = 0, FIRST_REST_SECONDS, 0.0

    def rest(self) -> None:
        """Open now, for the shortest rest, after a refusal that every other request would get too."""
        with self._lock:
            self._closes_at = max(self._closes_at, self._clock() + FIRST_REST_SECONDS)

    def failed(self) -> None:
        with self._lock:
            self._failures += 1
            if self._failures >= FAILURES_TO_OPEN and not self.is_open:
                self._closes_at = self._clock() + self._rest
                self._rest = min(self._rest * 2, LONGEST_REST_SECONDS)
