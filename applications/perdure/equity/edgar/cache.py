"""Replies kept on disk: one file for each name, so the cache grows only with the companies and the filings read."""

import gzip
import json
import zlib
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from perdure.core import clock
from perdure.core.errors import UnavailableError
from perdure.core.files import write_atomically


class Copy(NamedTuple):
    document: dict[str, Any]
    fetched_at: datetime


class Cache:
    """Holds nothing that cannot be fetched again, so a copy that cannot be read or written is no error."""

    def __init__(self, folder: Path | None) -> None:
        """With no folder, nothing is kept."""
        self._folder = folder and folder / "v1"

    def get(self, name: str, stamp: str = "") -> Copy | None:
        """Return the copy that was stored with this `stamp`."""
        if self._folder is None:
            return None
        with suppress(OSError, EOFError, zlib.error, ValueError, LookupError, TypeError):
            stored = json.loads(gzip.decompress((self._folder / f"{name}.gz").read_bytes()))
            if stored["stamp"] == stamp:
                return Copy(stored["document"], datetime.fromisoformat(stored["fetched_at"]))
        return None

    def put(self, name: str, document: dict[str, Any], stamp: str = "") -> None:
        if self._folder is None:
            return
        stored = {"stamp": stamp, "fetched_at": clock.now().isoformat(), "document": document}
        with suppress(UnavailableError):
            write_atomically(self._folder / f"{name}.gz", gzip.compress(json.dumps(stored).encode(), compresslevel=1))
