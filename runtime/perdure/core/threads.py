"""Work on a thread that never keeps the process from ending, and never waits for a thread to come free."""

import asyncio
import contextvars
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

MOST_IDLE = 256

_Job = tuple[Future[Any], Callable[[], Any]]
_idle: list[SimpleQueue[_Job]] = []
_loops: dict[str, asyncio.AbstractEventLoop] = {}
_starting = threading.Lock()


def in_thread(work: Callable[[], T]) -> Future[T]:
    """The standard pool is joined at exit, and one hung call would then turn Ctrl-C into a wait without end."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), daemon=True).start()
    inbox.put((future, partial(contextvars.copy_context().run, work)))
    return future


async def blocking(work: Callable[[], T]) -> T:
    return await asyncio.wrap_future(in_thread(work))


def on_loop(name: str, work: Coroutine[Any, Any, T]) -> Future[T]:
    """Run `work`, in the caller's context, on the event loop of that name. Each lasts as long as the process."""
    with _starting:
        if name not in _loops:
            _loops[name] = asyncio.new_event_loop()
            threading.Thread(target=_turn, args=(_loops[name],), name=name, daemon=True).start()
    return asyncio.run_coroutine_threadsafe(work, _loops[name])


def _turn(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        with suppress(SystemExit, KeyboardInterrupt):  # The task that raised it has it as its result.
            loop.run_forever()


def _serve(inbox: SimpleQueue[_Job]) -> None:
    while True:
        _do(*inbox.get())
        if len(_idle) >= MOST_IDLE:
            return
        _idle.append(inbox)


def _do(future: Future[T], work: Callable[[], T]) -> None:
    try:
        future.set_result(work())
    except BaseException as error:
        future.set_exception(error)


os.register_at_fork(after_in_child=_idle.clear)  # A child has none of its parent's threads.
os.register_at_fork(after_in_child=_loops.clear)
