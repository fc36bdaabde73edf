"""How much one server takes from a team or a user. Past a limit the answer is 429, with when to try again."""

import threading
import time
from collections import Counter
from collections.abc import Callable

from cachetools import TTLCache

from perdure.core.errors import BusyError
from perdure.core.settings import Settings
from perdure.store.tokens import Grant

USER_REQUESTS_PER_MINUTE = 1200
USER_STREAMS_AT_ONCE = 20


class Allowance:
    """A token bucket for each key, which holds a minute's worth."""

    def __init__(self, per_minute: int, rule: str) -> None:
        """`rule` says the limit, which stands for its `{}`."""
        self._per_minute, self._rule = per_minute, rule.format(f"{per_minute:,}")
        self._left: TTLCache[object, tuple[float, float]] = TTLCache(100_000, 60)  # By then it is full again.
        self._lock = threading.Lock()

    def take(self, *key: object) -> None:
        with self._lock:
            left, at = self._left.get(key, (self._per_minute, time.monotonic()))
            left = min(self._per_minute, left + (time.monotonic() - at) * self._per_minute / 60)
            if left < 1:
                raise BusyError(f"{self._rule} Send this one later.", retry_after=(1 - left) * 60 / self._per_minute)
            self._left[key] = left - 1, time.monotonic()


class Rates:
    def __init__(self, settings: Settings) -> None:
        self.events = Allowance(settings.events_per_minute, "A team may send {} events a minute.")
        self._starts = Allowance(settings.runs_per_minute, "A team may start {} runs a minute.")
        self._user_starts = Allowance(settings.user_runs_per_minute, "A user may start {} runs a minute.")
        self._user_requests = Allowance(USER_REQUESTS_PER_MINUTE, "A user may make {} requests a minute.")
        self._most_streams = settings.streams_at_once
        self._streams = Counter[tuple[str, str | None]]()

    def count_request(self, grant: Grant) -> None:
        if grant.user is not None:
            self._user_requests.take(grant.team, grant.user)

    def count_start(self, grant: Grant) -> None:
        """A user's own limit comes first, so that what is refused them uses up nothing of the team's."""
        if grant.user is not None:
            self._user_starts.take(grant.team, grant.user)
        if grant.has("operate"):
            self._starts.take(grant.team)

    def open_stream(self, grant: Grant) -> Callable[[], None]:
        """Returns what to call when it ends. Both are for the server's own thread."""
        whose = grant.team, grant.user
        if self._streams.total() >= self._most_streams:
            raise BusyError(f"This server has {self._most_streams:,} readers. Try again later.", retry_after=5)
        if grant.user is not None and self._streams[whose] >= USER_STREAMS_AT_ONCE:
            raise BusyError(f"A user may read {USER_STREAMS_AT_ONCE} runs at once. Close one.", retry_after=5)
        self._streams[whose] += 1

        def close() -> None:
            self._streams -= Counter([whose])

        return close
