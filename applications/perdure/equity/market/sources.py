"""Reads a company's sources. One that fails is named in the note, and stops nothing."""

import pkgutil
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from datetime import date
from functools import partial
from pathlib import Path
from typing import NamedTuple

import httpx

from perdure.equity.checkpoints import Assignment
from perdure.equity.edgar.transport import gunzipped
from perdure.equity.market.feeds import articles_in
from perdure.equity.market.prices import closes_in
from perdure.equity.rows import MAX_BYTES
from perdure.plugin import InputError
from perdure.plugin.settings import expand
from perdure.plugin.sources import Article, Close, Source
from perdure.plugin.text import read_bytes

_SECONDS = 10
_REDIRECTS = 5


class Gathered(NamedTuple):
    closes: list[Close]
    articles: list[Article]
    failures: list[str]


def gather(assignment: Assignment, ticker: str) -> Gathered:
    """Closes come from the first source that has any, since two may differ in their share basis."""
    view, found = assignment.view, Gathered([], [], [])
    readings: list[Callable[[], Sequence[Close | Article]]] = [
        *([partial(closes_at, view.prices)] if view and view.prices else []),
        *(partial(_articles_at, feed) for feed in (view.feeds if view else ())),
        *(partial(_called, name, ticker, assignment.as_of) for name in assignment.sources),
    ]
    for read in readings:
        try:
            items = read()
        except InputError as error:
            found.failures.append(f"A source could not be read. {error}")
            continue
        if not found.closes:
            found.closes.extend(sorted({i.day: i for i in items if isinstance(i, Close)}.values(), key=lambda i: i.day))
        found.articles.extend(item for item in items if isinstance(item, Article))
    return found


def closes_at(location: str) -> list[Close]:
    return closes_in(*_fetched(location))


def _articles_at(location: str) -> list[Article]:
    return articles_in(*_fetched(location))


def _called(name: str, ticker: str, as_of: date) -> list[Close | Article]:
    try:
        source: Source = pkgutil.resolve_name(name)
        items = list(source(ticker, as_of))
    except Exception as error:  # Someone else's code, whose message may hold a key.
        raise InputError(f"{name} raised {type(error).__name__}. Check it, and that it can be imported.") from None
    if not all(isinstance(item, Close | Article) for item in items):
        raise InputError(f"{name} gave something other than Close and Article. Return only those.")
    return items


def _fetched(location: str) -> tuple[bytes, str]:
    """With a name that is fit for a note: a URL may hold a key, and notes get forwarded."""
    if "://" not in location:
        path = Path(location)
        try:
            return _unpacked(read_bytes(path, max_bytes=MAX_BYTES), path.name), path.name
        except InputError as error:
            raise InputError(str(error).replace(str(path), path.name)) from None
    name = "An address"
    try:
        url = httpx.URL(expand(location, "view"))
        name = url.host or name
        return _unpacked(_download(url, name), name), name
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        raise InputError(f"{name} could not be reached ({type(error).__name__}). Check the address.") from None


def _download(url: httpx.URL, name: str) -> bytes:
    """Left to itself, httpx would inflate a body of any size, and read all of a redirect's."""
    deadline = time.monotonic() + _SECONDS
    with httpx.Client(timeout=_SECONDS, headers={"Accept-Encoding": "gzip"}) as client:
        request = client.build_request("GET", url)
        for _ in range(_REDIRECTS + 1):
            with closing(client.send(request, stream=True)) as reply:
                if reply.next_request is None:
                    return _body(reply, name, deadline)
                request = reply.next_request
    raise InputError(f"{name} redirects over {_REDIRECTS} times. Give the address that it leads to.")


def _body(reply: httpx.Response, name: str, deadline: float) -> bytes:
    if not reply.is_success:
        raise InputError(f"{name} answered {reply.status_code}. Check the address.")
    body = bytearray()
    for chunk in reply.iter_raw():
        body += chunk
        if len(body) > MAX_BYTES or time.monotonic() > deadline:
            raise InputError(f"{name} is over the limit of {MAX_BYTES:,} bytes or {_SECONDS} seconds. Ask for less.")
    return bytes(body)


def _unpacked(data: bytes, name: str) -> bytes:
    try:
        data = gunzipped(data, MAX_BYTES)
    except ValueError:
        raise InputError(f"{name} gave truncated or damaged gzip data. Fetch it again.") from None
    if len(data) > MAX_BYTES:
        raise InputError(f"{name} is over the limit of {MAX_BYTES:,} bytes, unpacked. Ask for less.")
    return data
