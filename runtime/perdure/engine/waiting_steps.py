"""The steps by which a Python stage waits: for a time, an event or a person. Each is journaled when it is over."""

import json
import threading
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, select

from perdure.budget.reservations import Claim
from perdure.core import clock
from perdure.core.errors import InputError, PausedError
from perdure.core.waiting import Suspend
from perdure.engine.execution import Execution
from perdure.engine.services import payer_of
from perdure.engine.step_runner import Stamp
from perdure.memory import tombstones
from perdure.personas.conversation import ToolResult
from perdure.store import approvals, journal, teams, waits
from perdure.store.agent_tables import events
from perdure.store.database import Database
from perdure.store.journal import Step, StepKey
from perdure.store.runs import Run

# A sleep with no more than this to go leaves its run `running`. A longer one pauses it.
LONGEST_TIMER_SECONDS = 60
LONGEST_WAIT = timedelta(days=3660)

Duration = float | timedelta


def as_timedelta(duration: Duration, what: str) -> timedelta:
    try:
        span = duration if isinstance(duration, timedelta) else timedelta(seconds=duration)
    except (TypeError, ValueError, OverflowError):
        span = timedelta.max
    if span > LONGEST_WAIT:
        raise InputError(f"{what} takes seconds or a timedelta, of up to ten years.")
    return span


def answer_to(database: Database, run: Run, key: StepKey, question: str) -> ToolResult:
    """A person's answer, or that they declined. Until there is one, it raises PausedError."""
    timeout = LONGEST_WAIT.total_seconds()
    asked = approvals.ask(
        database, run, key.label, action="ask_user", detail=question, timeout=timeout, kind="question", step=key
    )
    if asked.refusal:
        return ToolResult(text=f"Error: The question got no answer. {asked.refusal}", failed=True)
    return ToolResult(text=asked.comment or "")


class WaitingSteps:
    def __init__(self, execution: Execution, stage: str) -> None:
        self._execution, self._stage = execution, stage
        self._run, self._database = execution.run, execution.database
        self._choosing = threading.Lock()  # So that two waits at once do not take the same event.

    def sleep(self, key: StepKey, span: timedelta, stamp: Stamp) -> Step:
        with self._database.write() as connection:
            until = waits.subscribe(connection, self._run.team, self._run.id, key.label, None, clock.now() + span)
        assert until is not None
        left = (until - clock.now()).total_seconds()
        if left > LONGEST_TIMER_SECONDS:
            raise PausedError(f"It sleeps until {_shown(until)}. {_WHO_WAKES}", "timer", until)
        if left > 0:
            raise Suspend(left)
        return self._over(key, "sleep", {"seconds": span.total_seconds()}, ToolResult(text="null"), stamp)

    def wait_for(self, key: StepKey, kind: str, timeout: timedelta | None, stamp: Stamp) -> Step:
        """The result is the event's key and envelope, or null."""
        run, deadline = self._run, None if timeout is None else clock.now() + timeout
        with self._choosing:
            with self._database.write() as connection:
                teams.lock(connection, run.team)  # As accepting an event does, so that none comes in between.
                until = waits.subscribe(connection, run.team, run.id, key.label, waits.event_topic(kind), deadline)
                found = self._next_event(connection, kind, until)
                is_over = found is not None or (until is not None and until <= clock.now())
                if is_over:
                    waits.unsubscribe(connection, run.id, key.label)
                    tombstones.add_uses(connection, run.id, [found["id"]] if found else [])
            if not is_over:
                limit = f", until {_shown(until)}" if until else ""
                raise PausedError(f"It waits for an event of the type {kind}{limit}. {_WHO_WAKES}", "event", until)
            result = ToolResult(text=json.dumps(found and found["envelope"], ensure_ascii=False))
            return self._over(key, "wait_for", {"type": kind}, result, stamp, found["id"] if found else None)

    def ask_user(self, key: StepKey, question: str, stamp: Stamp) -> Step:
        result = answer_to(self._database, self._run, key, question)
        if not result.failed:
            result = ToolResult(text=json.dumps(result.text, ensure_ascii=False))
        return self._over(key, "ask_user", {"question": question}, result, stamp)

    def _next_event(self, connection: Connection, kind: str, until: datetime | None) -> dict[str, Any] | None:
        """The first since the run began that it has not had. So an answer that outruns the wait is not missed."""
        run, column = self._run, events.c
        had = [step.request.get("id") for step in journal.of_run(connection, run.id) if step.name == "wait_for"]
        query = select(column.key.label("id"), column.envelope).where(
            column.team == run.team,
            column.received_at >= run.created_at,
            column.type == kind,
            column.subject == run.subject,
            column.user.is_(None) | (column.user == run.user),
            column.key.not_in(list(filter(None, had))),
        )
        if until:
            query = query.where(column.received_at <= until)
        rows = connection.execute(query.order_by(column.received_at)).mappings()
        return next((dict(row) for row in rows if row["envelope"]), None)  # An erased event has no envelope.

    def _over(
        self, key: StepKey, name: str, given: dict[str, Any], result: ToolResult, stamp: Stamp, event: str | None = None
    ) -> Step:
        """A wait counts towards `steps_per_run`, so that a loop of waits is stopped like any other."""
        request = {"arguments": json.dumps(given, ensure_ascii=False)} | ({"id": event} if event else {})
        stored = result.model_dump(exclude_none=True)
        claim = Claim(payer=payer_of(self._run, self._stage), kind="tool", name=name, step=key)
        return self._execution.services.ledger.free_step(
            claim, lambda: Step(key=key, kind="tool", name=name, request=request, result=stored, finished_at=stamp())
        )


_WHO_WAKES = "`perdure up` then lets it go on, and so does `perdure resume`."


def _shown(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S} UTC"
