"""EDGAR's JSON documents, and what may be believed of them."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

from pydantic_core import from_json

from perdure.core.errors import InputError
from perdure.core.files import decode
from perdure.core.text import one_line, printable, storable
from perdure.equity.edgar.transport import Transport

T = TypeVar("T")

MAX_VALUES = 5_000_000
YEARS = range(1901, 2100)
"""Any other is a typing error, and could overflow the arithmetic on dates."""


def read_json(transport: Transport, path: str, parse: Callable[[dict[str, Any]], T]) -> T | None:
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
