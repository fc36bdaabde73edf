"""One go at a stage, from when a worker takes it up until it returns to its workflow."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from perdure.core import errors
from perdure.core.model import Frozen
from perdure.core.settings import Settings
from perdure.core.waiting import Suspend, backoff
from perdure.engine.services import Services
from perdure.store import runs
from perdure.store.runs import Run

# After this long a stage begins no further step, so that a drain and other runs get their turn.
SLICE_SECONDS = 10.0
# A provider that asks for a longer wait than this fails the run, which can be resumed, instead of holding a command.
LONGEST_RETRY_AFTER_SECONDS = 120
# A call or a stage is set aside once its worker has died this many times while it ran.
MOST_DEATHS = 3

# What may be killing the worker runs one at a time, so that the next death points to one of them.
suspects = threading.Lock()
_SUSPECTS_PATIENCE_SECONDS = 30


class Tries(Frozen):
    """What a step has met so far. Temporal's own count of attempts would include each worker that died."""

    failures: int = 0
    outages: int = 0
    outage_since: float | None = None

    def after(self, error: errors.UnavailableError, settings: Settings) -> "Tries | None":
        """These and one more, or None if there is to be no other try."""
        if isinstance(error, errors.OutageError):
            since = self.outage_since or time.time()
            if time.time() - since >= settings.outage_seconds:
                return None
            return Tries(failures=self.failures, outages=self.outages + 1, outage_since=since)
        is_final = isinstance(error, errors.DiskFullError | errors.ExhaustedError)
        if is_final or (error.retry_after or 0) > LONGEST_RETRY_AFTER_SECONDS:
            return None
        if self.failures + 1 >= settings.attempts + error.extra_attempts:
            return None
        return self.model_copy(update={"failures": self.failures + 1})

    def delay(self, error: errors.UnavailableError) -> float:
        if error.retry_after is not None:
            return error.retry_after
        return backoff(self.failures + self.outages, first=0.5, longest=10)


class Retry(Suspend):
    """A wait between two tries at a step."""

    def __init__(self, error: errors.UnavailableError, tries: Tries) -> None:
        super().__init__(tries.delay(error))
        self.error = error
        self.tries = tries


class Execution:
    def __init__(self, services: Services, run: Run, tries: Tries, abandoned: threading.Event) -> None:
        """`abandoned` is set if Temporal stops waiting for this execution, as when it has begun another."""
        self.services = services
        self.database = services.database
        self.run = run
        self.tries = tries
        self.hosts_agent = False
        """If so it has no slices, since a hosted agent that begins again runs its own tools again."""
        self.interruption: BaseException | None = None
        """What a hosted agent's call met, which ends this execution whatever the agent makes of the error."""
        self.closing = ExitStack()
        """What is to end when it does."""
        self.progressed_at = time.monotonic()
        self._abandoned = abandoned
        self._slice_ends = time.monotonic() + SLICE_SECONDS
        self._has_progressed = False
        self._on_reaching_a_step: list[Callable[[], None]] = []

    def before_step(self) -> None:
        self.clear_suspicion()
        self.check_slice()

    def check_slice(self) -> None:
        """Raises Suspend if no further work is to begin. A slice has room for at least one step."""
        if self.interruption:
            raise self.interruption
        if self.services.ledger.is_stopping:
            raise Suspend(1)
        is_over = self._has_progressed and not self.hosts_agent and time.monotonic() > self._slice_ends
        if self._abandoned.is_set() or is_over:
            raise Suspend

    def after_step(self) -> None:
        """The next step has all of its tries before it."""
        self.clear_suspicion()
        self._has_progressed, self.progressed_at, self.tries = True, time.monotonic(), _NO_TRIES

    def retry_or_give_up(self, error: errors.UnavailableError) -> Retry | errors.UnavailableError:
        """What to raise in place of `error`."""
        if tries := self.tries.after(error, self.services.settings):
            return Retry(error, tries)
        return errors.ExhaustedError(str(error))

    def suspect(self, stage: str) -> None:
        """Count a death against the stage's own code, until it reaches a step or returns. For a stage begun before."""
        if self.run.deaths >= MOST_DEATHS:
            self._set_deaths(0)
            raise errors.RunError(
                f"The worker died at least {self.run.deaths} times in the stage `{stage}`, so this run is set aside. "
                f"Look in it for an exit, a crash or too much memory, then run `perdure resume {self.run.id}`."
            )
        if self.run.deaths == MOST_DEATHS - 1 and suspects.acquire(timeout=_SUSPECTS_PATIENCE_SECONDS):
            self._on_reaching_a_step.append(suspects.release)
        self._set_deaths(self.run.deaths + 1)
        self._on_reaching_a_step.insert(0, lambda: self._set_deaths(0))

    def clear_suspicion(self) -> None:
        while self._on_reaching_a_step:
            with suppress(IndexError, errors.UnavailableError):  # Several steps may begin at once.
                self._on_reaching_a_step.pop(0)()

    def _set_deaths(self, count: int) -> None:
        with self.database.write() as connection:
            runs.change(connection, self.run.id, deaths=count)


_NO_TRIES = Tries()
