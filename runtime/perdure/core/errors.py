"""Every error that Perdure raises on purpose. A message names the cause, then the remedy.

PerdureError
├── InputError          the caller's mistake: exit status 2, never retried
│   ├── SettingsError
│   │   └── DeniedError
│   ├── NotFoundError
│   ├── ForbiddenError  the caller's token does not allow it
│   ├── ConflictError   an idempotency key was given before, with another request
│   └── NewerFormatError
├── UnavailableError    something outside is down or full: retried, then the run fails and can be resumed
│   ├── OutageError     the store or memory, without which nothing can go on: waited for
│   ├── BusyError       the caller is asking too much at once
│   ├── DiskFullError   not retried
│   ├── ExhaustedError  already retried
│   ├── NotSentError    a tool's call reached no one, so it is made again unasked
│   └── OutOfCreditError  not retried at once; also a RunError
├── RunError            the work cannot succeed as it stands: not retried
│   └── StepError       a step of a Python stage gave no result
├── PausedError         the run must wait: for a person, a time or an event, or
│   └── BudgetError     for money
└── RunCancelled        someone ended the run, or refused what it needed
"""

from datetime import datetime, timedelta
from decimal import Decimal
from typing import Literal, NamedTuple

from perdure.core import clock

Pause = Literal["budget", "approval", "question", "timer", "event"]


class ReachedCap(NamedTuple):
    """A cap that has refused a step, such as the `usd_per_day` of the `persona` named `scout`."""

    holder: Literal["run", "persona", "agent", "team"]
    name: str
    cap: str
    limit: Decimal
    """What it was at the time."""
    needs: Decimal
    """The least limit under which the step would have been taken."""


class PerdureError(Exception):
    """The base of Perdure's errors."""

    unbilled = False


class InputError(PerdureError):
    """An argument, file or request cannot be used."""


class SettingsError(InputError):
    """A setting is missing, misspelt or out of range."""


class DeniedError(SettingsError):
    """This process's credentials do not allow it."""


class NotFoundError(InputError):
    """Nothing has the name that was given."""


class ForbiddenError(InputError):
    """The caller's token does not allow it."""


class ConflictError(InputError):
    """It contradicts an earlier request."""


class NewerFormatError(InputError):
    """Stored data was written by a newer release."""

    def __init__(self, what: str, found: object, known: object) -> None:
        super().__init__(
            f"{what} has format {found}, and this release of Perdure reads up to {known}. "
            "Upgrade Perdure; nothing was changed."
        )


class UnavailableError(PerdureError):
    """A service or the disk failed in a way that may pass."""

    # Tries beyond the `attempts` setting.
    extra_attempts = 0

    def __init__(self, message: str, *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class OutageError(UnavailableError):
    """The store or memory cannot be reached."""


class BusyError(UnavailableError):
    """A limit on requests has been reached. Nothing was done."""


class DiskFullError(UnavailableError):
    """Nothing more can be written until someone makes room."""


class ExhaustedError(UnavailableError):
    """It has had all its tries where it arose, so what surrounds it is not tried again."""


class NotSentError(UnavailableError):
    """A tool's call certainly had no effect, so this attempt does not count as a start of it."""


class RunError(PerdureError):
    """Trying again would end the same way."""


class StepError(RunError):
    """A step was refused, ran past its timeout, or has an outcome that nobody knows."""


class OutOfCreditError(UnavailableError, RunError):
    """A provider refuses until someone pays.

    As with any refusal, the request is not repeated and a fallback takes over. As with anything that may pass, the run
    fails as `unavailable`, so it can be resumed, and an agent tries it again later.
    """

    unbilled = True

    def __init__(self, message: str) -> None:
        super().__init__(message, retry_after=3600)  # Longer than a run waits.


class PausedError(PerdureError):
    """The run stops here, and goes on from the same step once the reason is gone, or at `wake_at`."""

    def __init__(
        self, message: str, cause: Pause, wake_at: datetime | None = None, cap: ReachedCap | None = None
    ) -> None:
        super().__init__(message)
        self.cause = cause
        self.cap = cap
        self.wake_at = wake_at


class BudgetError(PausedError):
    """A cap leaves no room for the next step, or paid calls are halted."""

    def __init__(self, message: str, cap: ReachedCap | None = None) -> None:
        super().__init__(message, "budget", clock.start_of(clock.today() + timedelta(days=1)), cap)


class RunCancelled(PerdureError):
    """The run is to do nothing more."""
