"""Shows how a download is getting on."""

import sys
import time

_MEGABYTE = 1_000_000
_SECONDS_BETWEEN_LINES = 1


class Download:
    """Writes whole lines on standard error, which suit a log and can pass above a command's own progress bar.

    There is one when it begins and one when it ends, and between them at most one a second, for each tenth of it.
    A file of under a megabyte is not worth any.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._tenths: int | None = None
        self._shown_at = 0.0

    def show(self, done: int, total: int | None) -> None:
        """Both are in bytes."""
        if not total or total < _MEGABYTE:
            return
        tenths = min(10 * done // total, 10)
        if self._tenths is not None:
            is_too_soon = tenths < 10 and time.monotonic() - self._shown_at < _SECONDS_BETWEEN_LINES
            if tenths <= self._tenths or is_too_soon:
                return
        self._tenths, self._shown_at = tenths, time.monotonic()
        sys.stderr.write(f"Downloading {self._name}: {done / _MEGABYTE:.0f} of {total / _MEGABYTE:.0f} MB\n")
