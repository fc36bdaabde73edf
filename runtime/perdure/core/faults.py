"""Named points around commits at which a crash test can stop the process."""

import os
import signal
from collections.abc import Callable

observers: list[Callable[[str, str | None], None]] = []
"""Each is told of every point that is reached, and of the tool or model that it is about."""


def fault_point(name: str, about: str | None = None) -> None:
    """Die by SIGKILL here if `PERDURE_CRASH_AT` names this point."""
    if os.environ.get("PERDURE_CRASH_AT") == name:
        os.kill(os.getpid(), signal.SIGKILL)
    for observe in observers:
        observe(name, about)
