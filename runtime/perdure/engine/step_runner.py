"""Runs an async stage: does each step that it awaits on a thread, and notices when all of it is waiting.

A stage is tried again from its first line, and the journal answers the steps that have finished. Results are handed
over in the order that they were journaled, on the first try and on every other, so that `gather`, a race or a shared
list goes the same way each time. A step that must wait is never answered, and so no `except` can swallow a wait.
"""

import asyncio
import heapq
import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from perdure.core import clock
from perdure.core.errors import InputError, PausedError, RunCancelled, RunError, UnavailableError
from perdure.core.threads import in_thread
from perdure.core.waiting import Suspend
from perdure.engine.execution import Execution, Retry
from perdure.store.journal import Step, StepKey

STEPS_AT_ONCE = 32
# How long a stage's own code may go on with no step under way.
LONGEST_IDLE_SECONDS = 3600.0
# When some of a stage's tasks are waiting, how long the others have to reach a step before all are suspended.
_GRACE_SECONDS = 0.2
# Turns of the event loop in which the code that got one result reaches its next step, before another gets one.
_SETTLING_TURNS = 12
_CAUSES = ("approval", "question", "budget", "event", "timer")

Stamp = Callable[[], datetime]
Work = Callable[[Stamp], Step]
"""Takes and journals one step. It calls the stamp for the step's `finished_at`."""


@dataclass(eq=False)
class _Call:
    work: Work
    result: "asyncio.Future[Step]"
    finished_at: datetime | None = None


class StepRunner:
    def __init__(self, execution: Execution, journaled: dict[StepKey, Step]) -> None:
        self._execution = execution
        self._journaled = journaled
        self._queued: deque[_Call] = deque()
        self._running: set[_Call] = set()
        self._finished: list[tuple[datetime, int, _Call, Step]] = []
        self._waiting: dict[_Call, BaseException] = {}
        self._order = itertools.count()
        self._stamping = threading.Lock()
        self._last_stamp = max((step.finished_at for step in journaled.values()), default=clock.now())
        self._changed = asyncio.Event()
        self._is_closed = False
        self._loop: asyncio.AbstractEventLoop | None = None

    def run(self, stage: Coroutine[Any, Any, Any]) -> Any:
        """The stage's result. Raises what it raised, or what it is waiting for."""
        self._loop = loop = asyncio.new_event_loop()
        try:
            return loop.run_until_complete(self._supervise(loop.create_task(stage)))
        finally:
            self._is_closed = True
            if tasks := asyncio.all_tasks(loop):
                for task in tasks:
                    task.cancel()
                loop.run_until_complete(asyncio.wait(tasks, timeout=1))
            for task in tasks:
                if task.done() and not task.cancelled():
                    task.exception()
            loop.close()

    async def take(self, key: StepKey, work: Work) -> Step:
        if asyncio.get_running_loop() is not self._loop:
            raise InputError("A step cannot use its stage's context. Return to the stage, and await the call there.")
        if self._is_closed:  # As in a `finally` block, while the stage is being suspended.
            await asyncio.sleep(0)
            raise asyncio.CancelledError
        call = _Call(work, self._loop.create_future())
        if step := self._journaled.get(key):
            self._offer(call, step)
        else:
            self._queue(call)
        return await call.result

    async def _supervise(self, stage: "asyncio.Task[Any]") -> Any:
        stage.add_done_callback(lambda _task: self._changed.set())
        while True:
            self._changed.clear()
            self._is_closed = stage.done()
            if not self._is_closed and self._hand_over():
                for _ in range(_SETTLING_TURNS if self._finished else 0):
                    await asyncio.sleep(0)
            elif self._running:
                await self._changed.wait()
            elif stage.done():
                return stage.result()
            elif waits := [wait for call, wait in self._waiting.items() if not call.result.done()]:
                await asyncio.sleep(0)
                is_brief = any(isinstance(wait, Suspend) and 0 < wait.seconds <= _GRACE_SECONDS for wait in waits)
                has_other_tasks = len(asyncio.all_tasks()) > 2
                if not await self._changes_within(_GRACE_SECONDS if is_brief or has_other_tasks else 0):
                    raise _most_pressing(waits)
            elif not (await self._changes_within(LONGEST_IDLE_SECONDS) or self._hosted_agent_is_busy):
                raise RunError(
                    f"The stage went {LONGEST_IDLE_SECONDS:.0f} s without a step. Wait with `context.sleep`, and do "
                    "long work with `context.step`."
                )

    @property
    def _hosted_agent_is_busy(self) -> bool:
        return time.monotonic() - self._execution.progressed_at < LONGEST_IDLE_SECONDS

    async def _changes_within(self, seconds: float) -> bool:
        if seconds and not self._changed.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), seconds)
        return self._changed.is_set()

    def _queue(self, call: _Call) -> None:
        self._waiting.pop(call, None)
        self._queued.append(call)
        self._start_queued()

    def _start_queued(self) -> None:
        while self._queued and len(self._running) < STEPS_AT_ONCE and not self._is_closed:
            if not (call := self._queued.popleft()).result.done():
                self._running.add(call)
                call.finished_at = None
                in_thread(partial(self._do, call)).add_done_callback(partial(self._report, call))
        self._changed.set()

    def _do(self, call: _Call) -> Step:
        self._execution.before_step()
        try:
            step = call.work(partial(self._stamp, call))
        except UnavailableError as error:
            raise self._execution.retry_or_give_up(error) from None
        self._execution.after_step()
        return step

    def _stamp(self, call: _Call) -> datetime:
        """Later than any before it, even if the clock has been set back."""
        with self._stamping:
            call.finished_at = self._last_stamp = max(clock.now(), self._last_stamp + timedelta(microseconds=1))
            return call.finished_at

    def _report(self, call: _Call, work: Future[Step]) -> None:
        assert self._loop is not None
        with suppress(RuntimeError):  # The stage has been given up.
            self._loop.call_soon_threadsafe(self._ended, call, work)

    def _ended(self, call: _Call, work: Future[Step]) -> None:
        self._running.remove(call)
        error = work.exception()
        if error is None:
            self._offer(call, work.result())
        else:
            # What is not journaled is not the stage's to catch, since another try might not meet it.
            self._waiting[call] = error
            if type(error) is Suspend and error.seconds:  # It may be over before the stage's other steps are.
                asyncio.get_running_loop().call_later(error.seconds, self._queue, call)
        self._start_queued()

    def _offer(self, call: _Call, step: Step) -> None:
        heapq.heappush(self._finished, (step.finished_at, next(self._order), call, step))
        self._changed.set()

    def _hand_over(self) -> bool:
        """Give the stage the earliest result, unless an earlier one is still being journaled."""
        if not self._finished:
            return False
        with self._stamping:
            if any(call.finished_at and call.finished_at < self._finished[0][0] for call in self._running):
                return False
        _, _, call, step = heapq.heappop(self._finished)
        if not call.result.done():
            call.result.set_result(step)
        return True


def _most_pressing(waits: list[BaseException]) -> BaseException:
    """An end comes before a short wait, and that before a pause. The run then meets the others again."""
    if ends := [wait for wait in waits if not isinstance(wait, Suspend | PausedError)]:
        return next((end for end in ends if isinstance(end, RunCancelled)), ends[0])
    if suspensions := [wait for wait in waits if isinstance(wait, Suspend)]:
        retries = [wait for wait in suspensions if isinstance(wait, Retry)]
        return max(retries, key=lambda each: each.seconds) if retries else min(suspensions, key=lambda w: w.seconds)
    pauses = [wait for wait in waits if isinstance(wait, PausedError)]
    first = min(pauses, key=lambda pause: _CAUSES.index(pause.cause))
    wake_at = min((each.wake_at for each in pauses if each.wake_at), default=None)
    return PausedError(str(first), first.cause, wake_at, first.cap)
