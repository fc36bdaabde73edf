"""Refuses a run that a tool or a stage starts, since it would spend outside the caps of the run that called it."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from weakref import WeakKeyDictionary

from perdure.core.errors import InputError

_tool: ContextVar[str | None] = ContextVar("running_tool", default=None)
_calls = Counter[str]()
_started_by: WeakKeyDictionary[threading.Thread, str] = WeakKeyDictionary()
_lock = threading.RLock()


@contextmanager
def inside_tool(name: str) -> Iterator[None]:
    token = _tool.set(name)
    with _lock:
        _follow_threads()
        _calls[name] += 1
    try:
        yield
    finally:
        _tool.reset(token)
        with _lock:
            _calls[name] -= 1


def refuse_inside_tool() -> None:
    if name := _current_tool():
        raise InputError(
            f"`{name}` starts a run of its own, which its caller's caps could not hold. Use `context.ask` in a tool, "
            "and `context.delegate` in a stage."
        )


def _current_tool() -> str | None:
    """A thread that a tool started, as for a pool, is that tool's for as long as a call of the tool is running."""
    starter = _started_by.get(threading.current_thread())
    return _tool.get() or (starter if starter and _calls[starter] else None)


@cache
def _follow_threads() -> None:
    """A new thread inherits no context, and nothing else says who started it."""
    start = threading.Thread.start

    @wraps(start)
    def noting_start(thread: threading.Thread) -> None:
        if name := _current_tool():
            _started_by[thread] = name
        start(thread)

    threading.Thread.start = noting_start  # type: ignore[assignment,method-assign]
