"""EDGAR's JSON replies: what may be believed of them, and the copies that are kept on disk."""

import gzip
import json
import zlib
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic_core import from_json

from perdure.equity.edgar.transport import Transport
from perdure.plugin import InputError, UnavailableError, clock
from perdure.plugin.text import decode, one_line, printable, storable, write_atomically

T = TypeVar("T")

MAX_VALUES = 5_000_000
YEARS = range(1901, 2100)
"""Any other is a typing error, and could overflow the arithmetic on dates."""


def read_json(transport: Transport, path: str, parse: Callable[[dict[str, Any]], T]) -> T | None:
    """The parsed document at `path`, or None if there is none. Raises the transport's error if it is damaged."""
    if (data := transport.fetch(path)) is None:
        return None
    # Parsed, an empty list takes thirty times its bytes.
    if len(data) > MAX_VALUES and sum(map(data.count, b",[{")) > MAX_VALUES:
        raise InputError(
            f"{transport.locate(path)} is over the limit of {MAX_VALUES:,} values. Check that it is really EDGAR's."
        )
    try:
        text = decode(data, transport.locate(path)).lstrip()
    except InputError:
        raise transport.damaged(path, "is not JSON in UTF-8 or UTF-16") from None
    try:
        document = _loaded(text)
    except RecursionError:
        raise transport.damaged(path, "is nested too deep, and is not JSON that EDGAR would send") from None
    except ValueError:
        fault = "is an HTML or XML page, not JSON" if text.startswith("<") else "is truncated, or is not JSON"
        raise transport.damaged(path, fault) from None
    try:
        return parse(document)
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError):
        raise transport.damaged(path, "is JSON, but not in EDGAR's format") from None


def _loaded(text: str) -> Any:
    try:
        return from_json(text)
    except ValueError:
        return json.loads(text)  # Half as fast, but it takes half a surrogate pair in a name.


def name_of(text: str) -> str:
    return one_line(printable(storable(text)), 200)


class Copy(NamedTuple):
    document: dict[str, Any]
    fetched_at: datetime


class Cache:
    """One file for each name, so it grows only with the companies and the filings read.

    It holds nothing that cannot be fetched again, so a copy that cannot be read or written is no error.
    """

    def __init__(self, folder: Path | None) -> None:
        """With no folder, nothing is kept."""
        self._folder = folder and folder / "v1"

    @property
    def is_kept(self) -> bool:
        return self._folder is not None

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
