"""Follows a run: its text as it is generated, its steps, its waits, and last its result."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress
from functools import partial
from typing import Any, Literal, NamedTuple

from sqlalchemy import Connection

from perdure.core.errors import InputError
from perdure.core.model import Frozen
from perdure.core.threads import blocking
from perdure.engine.results import Result, results_of
from perdure.engine.services import Services
from perdure.llm.messages import ToolCall
from perdure.store import journal, run_events, runs
from perdure.store.journal import StepKey
from perdure.store.run_events import Logged
from perdure.store.runs import UNFINISHED, Run

PAGE = 200
MOST_RESULT_CHARACTERS = 100_000


class RunEvent(Frozen):
    """One thing that happened in a run. Fields that do not apply to its `type` are None."""

    id: int
    """It rises from one event to the next. Give the last one that you had, to go on after it."""
    type: Literal["text", "abandoned", "step", "wait", "result"]
    step: str | None = None
    """The step's name, as `stage/turn/call`."""
    attempt: str | None = None
    """The request to a model that wrote the text. Discard the text of one that is `abandoned`."""
    text: str | None = None
    """A piece of a reply; a step's whole reply or result; or the question or the reason of a wait."""
    kind: str | None = None
    """`model`, `tool` or `delegate` for a step, and the cause of a wait."""
    name: str | None = None
    tool_calls: tuple[ToolCall, ...] | None = None
    failed: bool | None = None
    result: Result | None = None


class Page(NamedTuple):
    events: list[RunEvent]
    after: int
    is_last: bool = False
    has_more: bool = False


async def follow(
    services: Services, run_id: str, after: int = 0, *, quiet_seconds: float | None = None
) -> AsyncGenerator[RunEvent | None]:
    """The events after that id, to the next result. It yields None whenever `quiet_seconds` pass with no news.

    It ends early, with no result, if its process is stopping.
    """
    with services.readers.watching(run_id) as changed:
        while True:
            changed.clear()
            page = await blocking(partial(read, services, run_id, after))
            for event in page.events:
                yield event
            if page.is_last or services.readers.are_dismissed:
                return
            after = page.after
            if not page.has_more:
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), quiet_seconds)
                if not changed.is_set():
                    yield None


def read(services: Services, run_id: str, after: int) -> Page:
    """What there is now. The result of a run that has ended for good has the id after its last event's."""
    with services.database.read() as connection:
        run = runs.get(connection, run_id)
        logged = run_events.after(connection, run_id, max(after - 1, 0), PAGE)
        events = [
            event for each in logged if each.number > after and (event := _shown(services, connection, run, each))
        ]
        last = max(after, logged[-1].number if logged else 0)
        if len(logged) == PAGE or run.status == "running" or run.is_resuming:
            # It may have paused since `run` was read. A reader who passed that mark would never be given the result.
            if last > after and logged[-1].type == "stopped":
                last -= 1
            return Page(events, last, has_more=len(logged) == PAGE)
        head = run_events.heads(connection, [run_id])[run_id]
    if head.number > last or head.status != run.status:
        return Page(events, last, has_more=True)
    if run.status not in UNFINISHED:
        return Page(events + ([_result(services, run, last + 1)] if after <= head.number else []), last, is_last=True)
    if not logged or logged[-1].type != "stopped":
        _mark_stopped(services, run)
        return Page(events, last, has_more=True)
    # A reader who has had this result waits for the run to go on.
    return Page([*events, _result(services, run, last)], last, is_last=True) if last > after else Page([], last)


def check_position(services: Services, run: Run, after: int) -> bool:
    """Whether anything can come after that id. Raises InputError if it is no id of the run's."""
    with services.database.read() as connection:
        last = run_events.heads(connection, [run.id])[run.id].number
    if after < 0 or (after > last and run.status in UNFINISHED):
        raise InputError(f"Run {run.id} has had no event {after}. Give the id of the last one that you had, or 0.")
    return after <= last


def withholds_text(services: Services, run: Run) -> bool:
    """What a person must approve before it is published is not shown as it is written."""
    stages = (each for each in run.stages if each.persona)
    return any(services.persona(run, each.name).autonomy.approve_publishing for each in stages)


def _shown(services: Services, connection: Connection, run: Run, logged: Logged) -> RunEvent | None:
    number, kind, label, attempt, text = logged
    if kind == "wait":
        return RunEvent(id=number, type=kind, kind=label, text=text)
    if kind == "abandoned" or (kind == "text" and text):
        return RunEvent(id=number, type=kind, step=label, attempt=attempt, text=text)
    if kind != "step" or not label or not (step := journal.outcome(connection, StepKey.of(run.id, label))):
        return None
    said: dict[str, Any] = {}
    if not withholds_text(services, run):
        whole = step.result["text"]
        said["text"] = whole if step.kind == "model" else whole[:MOST_RESULT_CHARACTERS]
        said["tool_calls"] = step.result.get("tool_calls") or None
    about = {"step": label, "attempt": attempt or None, "kind": step.kind, "name": step.name}
    return RunEvent(id=number, type="step", failed=step.result.get("failed"), **about, **said)


def _result(services: Services, run: Run, number: int) -> RunEvent:
    return RunEvent(id=number, type="result", result=results_of(services, [run])[0])


def _mark_stopped(services: Services, run: Run) -> None:
    """A step can end after its run has paused, and the result needs an id beyond that step's."""
    with services.database.write() as connection:
        if runs.lock(connection, run.id).status == run.status:
            run_events.append(connection, run.id, "stopped")
