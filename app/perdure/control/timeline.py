"""A run as a timeline: its stages, and within them its steps, delegates and waits, each with its time and cost."""

import json
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any, Literal

from sqlalchemy import Connection

from perdure.budget import reports
from perdure.budget.reports import Spend
from perdure.core.model import Frozen
from perdure.engine.results import StepReport, steps_of
from perdure.engine.services import Services
from perdure.memory.screening import redact
from perdure.store import approvals, checkpoints, journal, run_events, runs
from perdure.store.approvals import Approval
from perdure.store.runs import Run

_WAITING_STEPS = ("sleep", "wait_for")
# An approval or a question has a record of its own, and so is not among these.
_WAITS = {"budget": "For room under a cap", "event": "For an event", "timer": "Asleep"}
_STOPPED = {"running": "running", "paused": "waiting", "failed": "failed", "cancelled": "cancelled"}


class Entry(Frozen):
    """One line of a timeline. What a stage or a delegate cost includes all that is within it."""

    key: str
    """A stage's name, or a step's label. It is unique in its run."""
    kind: Literal["stage", "delegate", "model", "tool", "wait", "memory"]
    name: str
    state: str
    """Such as `running`, `waiting`, `done`, `failed`, `rejected` or `unknown`."""
    depth: int = 0
    """0 for a stage, 1 for what is in it, and one more for each delegate or tool that it is within."""
    began_at: datetime | None = None
    ended_at: datetime | None = None
    spend: Spend = Spend()
    note: str | None = None
    """An error, the reason for a wait, or the text that a model has written so far."""
    decision: Approval | None = None
    has_step: bool = False
    """Whether the run's report has a step with this label, and so a prompt or arguments to show."""


class Timeline(Frozen):
    entries: list[Entry]
    last_event: int
    """The id of the last of the run's events that it is sure to include."""


def timeline_of(services: Services, run_id: str) -> Timeline:
    with services.database.read() as connection:
        last_event = run_events.heads(connection, [run_id])[run_id].number
        return Timeline(
            entries=list(_Builder(connection, runs.get(connection, run_id)).entries()), last_event=last_event
        )


class _Builder:
    def __init__(self, connection: Connection, run: Run) -> None:
        self._connection, self._run = connection, run
        self._spend = reports.spend_of_steps(connection, run.id)
        self._approvals = approvals.of_run(connection, run.id)
        self._journal = {step.key.label: step for step in journal.outline(connection, run.id)}
        self._steps = steps_of(connection, run.id, list(self._journal.values()))
        self._drafts = run_events.drafts(connection, run.id)
        self._saved = checkpoints.times(connection, run.id)
        # What has not ended is in whatever state the run is.
        self._unfinished = _STOPPED.get(run.status, "done")
        self._stopped_at = None if run.status in ("running", "paused") else run.updated_at
        self._within: dict[str, list[Entry]] = defaultdict(list)

    def entries(self) -> Iterator[Entry]:
        """In the order that they began, each followed by those within it."""
        asked = {each.step for each in self._approvals if each.kind == "question"}  # A wait stands for each of these.
        found = {step.label: self._step(step) for step in self._steps if step.label not in asked}
        for pin in self._run.delegates:
            found[pin.name] = self._delegate(pin.name, pin.persona or pin.name, found.get(pin.name))
        stages = list(self._stages())
        for entry in found.values():
            enclosing = (entry.key.rsplit("/", cut)[0] for cut in range(2, entry.key.count("/")))
            self._within[next((key for key in enclosing if key in found), entry.key.split("/")[0])].append(entry)
        for wait in (*map(_asked, self._approvals), *self._pauses()):
            self._within[_place_of(wait, found, stages)].append(wait)
        named = {stage.key for stage in stages} | found.keys()
        stages += [Entry(key=key, kind="stage", name=key, state="done") for key in self._within if key not in named]
        for stage in stages:
            yield from self._flattened(stage, 0)
        if (apart := self._spend.get(None)) and apart.usd:
            yield Entry(key="(memory)", kind="memory", name="Embeddings", state="done", spend=apart)

    def _stages(self) -> Iterator[Entry]:
        run = self._run
        began: datetime | None = run.created_at
        for stage in run.stages:
            ended = self._saved.get(f"{stage.name}/result") or (
                None if stage.function else self._saved.get(f"{stage.name}/answer")
            )
            about: dict[str, Any] = {"key": stage.name, "kind": "stage", "name": stage.name}
            if ended and run.forked_from and ended < run.created_at:
                yield Entry(**about, state="reused")
            elif run.status in ("completed", "unchanged") and not self._saved:  # Its journal has been pruned.
                yield Entry(**about, state="deleted")
            elif began is None or (ended is None and run.status == "unchanged"):
                yield Entry(**about, state="not begun")
            else:
                state = "done" if ended else self._unfinished
                yield Entry(**about, state=state, began_at=began, ended_at=ended or self._stopped_at)
                began = ended

    def _step(self, step: StepReport) -> Entry:
        decision = next((each for each in reversed(self._approvals) if each.step == step.label), None)
        state, note = self._outcome(step, decision)
        is_wait = step.kind == "tool" and step.name in _WAITING_STEPS
        began = step.began_at
        if is_wait and step.name == "sleep" and "/" in step.stage:
            began -= _slept(step)
        return Entry(
            key=step.label,
            kind="wait" if is_wait else step.kind,
            name=step.name,
            state=state,
            began_at=began,
            ended_at=step.finished_at,
            spend=self._spend.get(step.label, Spend()),
            note=note and redact(note),
            has_step=True,
        )

    def _outcome(self, step: StepReport, decision: Approval | None) -> tuple[str, str | None]:
        if step.reply is not None:
            if step.reply.get("unknown"):
                return "unknown", step.reply["text"]
            if step.reply.get("failed"):
                is_refused = decision is not None and decision.state in ("rejected", "expired")
                return (decision.outcome, None) if decision and is_refused else ("failed", step.reply["text"])
            return "done", None
        if not step.attempts:
            said = reports.last_error(self._connection, self._run.team, step.name, step.began_at)
            return "not sent", " ".join(filter(None, ["The model was being rested after other calls failed.", said]))
        error = next((each.error for each in reversed(step.attempts) if each.error), None)
        if step.attempts[-1].state in ("held", "overdue"):
            if self._run.status == "running":
                return "running", self._drafts.get(step.label, error)
            return "unknown", error
        if self._run.status in ("completed", "unchanged") and step.attempts[-1].error is None:
            return "deleted", None
        return ("failed" if step.attempts[-1].error else "done"), error

    def _delegate(self, label: str, persona: str, call: Entry | None) -> Entry:
        """`call` is the tool call by which a persona consulted it, once that has ended."""
        step = self._journal.get(label)
        state, ended = self._unfinished, self._stopped_at
        if step:
            state, ended = "failed" if step.result.get("failed") else "done", step.finished_at
        began = self._saved.get(f"{label}/brief")
        note = call.note if call else None
        return Entry(
            key=label,
            kind="delegate",
            name=persona,
            state=state,
            began_at=began,
            ended_at=ended,
            note=note,
            has_step=bool(call),
        )

    def _pauses(self) -> Iterator[Entry]:
        """A pause is taken to last until the next thing that the run did."""
        pauses = run_events.waits(self._connection, self._run.id)
        moments = [each.created_at for each in pauses]
        moments += [attempt.created_at for step in self._steps for attempt in step.attempts]
        moments += [step.finished_at for step in self._journal.values()]
        for pause in pauses:
            ended = min((each for each in moments if each > pause.created_at), default=self._stopped_at)
            is_over = ended is not None or self._run.status != "paused"
            if pause.cause not in _WAITS or (pause.cause == "timer" and is_over):  # Its `sleep` step says as much.
                continue
            yield Entry(
                key=f"(wait {pause.number})",
                kind="wait",
                name=_WAITS[pause.cause],
                state="done" if is_over else "waiting",
                began_at=pause.created_at,
                ended_at=ended,
                note=pause.text,
            )

    def _flattened(self, entry: Entry, depth: int) -> list[Entry]:
        inner = sorted(self._within.get(entry.key, ()), key=lambda each: each.began_at or self._run.updated_at)
        below = [line for each in inner for line in self._flattened(each, depth + 1)]
        changes: dict[str, Any] = {"depth": depth}
        if below:
            changes["spend"] = reports.total([entry.spend, *(each.spend for each in below if each.depth == depth + 1)])
        return [entry.model_copy(update=changes), *below]


def _asked(approval: Approval) -> Entry:
    ended = approval.expires_at if approval.state == "expired" else approval.decided_at
    return Entry(
        key=f"(approval {approval.id})",
        kind="wait",
        name="For an answer" if approval.kind == "question" else f"For approval of {approval.question}",
        state=approval.outcome,
        began_at=approval.created_at,
        ended_at=ended,
        decision=approval,
    )


def _place_of(wait: Entry, steps: dict[str, Entry], stages: list[Entry]) -> str:
    """The key of the delegate or the stage that was waiting."""
    if wait.decision and wait.decision.step:
        owner = wait.decision.step.rsplit("/", 2)[0]
        return owner if owner in steps else owner.split("/")[0]
    begun = [each.key for each in stages if each.began_at and wait.began_at and each.began_at <= wait.began_at]
    return begun[-1] if begun else stages[0].key


def _slept(step: StepReport) -> timedelta:
    """The step of `context.sleep` is journaled only when it is over. A function of the same name has no `seconds`."""
    given = json.loads(step.prompt or "{}")
    seconds = given.get("seconds") if isinstance(given, dict) and ":" not in step.stage.rpartition("/")[2] else None
    return timedelta(seconds=seconds) if isinstance(seconds, float) else timedelta(0)
