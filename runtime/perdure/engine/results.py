"""Runs as commands, routes and the Python API report them."""

import json
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any, TypeVar

from pydantic import BaseModel
from sqlalchemy import Connection

from perdure.budget import reports
from perdure.budget.reports import Attempt, Spend
from perdure.core.errors import NotFoundError, RunError
from perdure.core.model import Frozen
from perdure.core.money import Dollars, show_dollars
from perdure.engine import pipelines
from perdure.engine.services import Services
from perdure.personas import versions
from perdure.store import approvals, checkpoints, failed_prompts, journal, runs, workers
from perdure.store.approvals import Approval
from perdure.store.journal import Step, StepKey
from perdure.store.runs import Cause, Run, Stage, Status, pruned_at

M = TypeVar("M", bound=BaseModel)


class Result(Frozen):
    """How a run stands. An application may add fields for the runs of its pipelines."""

    run_id: str
    status: Status
    """`running`, `completed`, `unchanged`, `paused`, `failed` or `cancelled`."""
    reason: str | None
    """Why it paused or failed, with the remedy. For a completed run, a caveat."""
    model_calls: int
    usd: Dollars
    """What it counts for against caps, in dollars."""
    spent_usd: Dollars = Decimal(0)
    """The part of `usd` that providers have reported."""
    reserved_usd: Dollars = Decimal(0)
    """The part of `usd` that is the worst case of the calls in flight."""
    unconfirmed_usd: Dollars = Decimal(0)
    """The part of `usd` that is the worst case of calls that ended with no report."""
    tokens: int
    output: Any
    """The last stage's result: text, or JSON from a function or from a persona that has an `output`."""
    cause: Cause | None
    """The kind of `reason`, for a program to test, such as `budget` or `approval`."""
    question: str | None = None
    """What it has asked, while it waits for the answer."""
    interrupted: bool
    """True of a `running` run whose worker is dead."""
    team: str
    pipeline: str
    subject: str | None
    agent: str | None
    user: str | None = None
    thread: str | None = None
    personas: dict[str, int]
    """The version of each persona that it uses."""
    created_at: datetime

    def output_as(self, kind: type[M]) -> M:
        """Its output as an instance of that pydantic model. Raises RunError if the run has none."""
        if self.output is None:
            raise RunError(f"Run {self.run_id} is {self.status}, and has no output. {self.reason or ''}".rstrip())
        return kind.model_validate_json(json.dumps(self.output))

    def as_text(self) -> str:
        """Its output, for a person or a model to read."""
        if self.output is None:
            return ""
        return self.output if isinstance(self.output, str) else json.dumps(self.output, indent=2)

    def as_entry(self) -> str | None:
        """What a command prints for it in place of its output and its cost, if its application has a way."""
        return None

    @property
    def cost(self) -> str:
        calls = f"{self.model_calls} model call{'' if self.model_calls == 1 else 's'}"
        worst_cases = {"reserved": self.reserved_usd, "unconfirmed": self.unconfirmed_usd}
        apart = "".join(f" ({show_dollars(usd)} {word})" for word, usd in worst_cases.items() if usd)
        return f"{calls}, {show_dollars(self.usd)}{apart}"


class StepReport(Frozen):
    stage: str
    turn: int
    call: int
    kind: str
    name: str
    # A model call's messages and tools, or a tool call's arguments. None while the first attempt is under way.
    prompt: Any
    # None until an attempt succeeds.
    reply: Any
    input_tokens: int
    output_tokens: int
    usd: Dollars
    attempts: list[Attempt]
    began_at: datetime
    # When it gave its result, or else when a model last failed to.
    finished_at: datetime | None

    @property
    def label(self) -> str:
        """Its name within its run."""
        return f"{self.stage}/{self.turn}/{self.call}"


class RunReport(Result):
    """A `Result` with the run's input and steps."""

    input: str
    forked_from: str | None
    stages: tuple[Stage, ...]
    newer_personas: dict[str, int]
    """Personas that have changed since the run began, with their latest versions. The run keeps its own."""
    resuming: bool
    """True of a paused or failed run that a worker is about to take up."""
    pruned_at: datetime | None
    """When its checkpoints, prompts and replies were deleted for their age."""
    checkpoints: list[str]
    approvals: list[Approval]
    steps: list[StepReport]


def summaries_of(services: Services, listed: Sequence[Run]) -> list[Result]:
    with services.database.read() as connection:
        spent = reports.spend_of_runs(connection, [run.id for run in listed])
        living = workers.living_queues(connection)
        return [Result(**_fields(connection, run, spent.get(run.id, Spend()), living)) for run in listed]


def results_of(services: Services, listed: Sequence[Run]) -> list[Result]:
    """With the fields that applications add."""
    results = summaries_of(services, listed)
    for place, run in enumerate(listed):
        if (pipeline := pipelines.find(run.pipeline)) and pipeline.result:
            results[place] = pipeline.result(services, run, results[place])
    return results


def report_of(services: Services, run_id: str, team: str | None = None, *, with_steps: bool = True) -> RunReport:
    with services.database.read() as connection:
        run = runs.find(connection, run_id, team)
        spend = reports.spend_of_runs(connection, [run.id]).get(run.id, Spend())
        latest = {name: versions.get(connection, run.team, name).version for name in run.personas}
        return RunReport(
            **_fields(connection, run, spend, workers.living_queues(connection)),
            **run.model_dump(include={"forked_from", "stages"}),
            input=run.request.text,
            resuming=run.is_resuming,
            newer_personas={name: latest[name] for name, version in run.personas.items() if latest[name] > version},
            pruned_at=pruned_at(connection, run.id),
            checkpoints=[name for name in checkpoints.names(connection, run.id) if not name.startswith("!")],
            approvals=approvals.pending(connection, run_id=run.id),
            steps=steps_of(connection, run.id, journal.of_run(connection, run.id)) if with_steps else [],
        )


def steps_of(connection: Connection, run_id: str, journaled: Sequence[Step]) -> list[StepReport]:
    """The run's model calls and tool calls, finished or not, in the order that they began."""
    tried = defaultdict[str, list[Attempt]](list)
    for attempt in reports.attempts_of(connection, run_id):
        if attempt.step:
            tried[attempt.step].append(attempt)
    known: dict[str, dict[str, Any]] = {}
    for label, failed in failed_prompts.of_run(connection, run_id).items():
        known[label] = {"kind": "model", "name": failed.model, "prompt": failed.prompt, "finished_at": failed.failed_at}
    for step in journaled:
        # Retention deletes the attempts at a tool that cost nothing.
        if step.kind == "tool" or step.key.label in tried:
            known[step.key.label] = {
                "prompt": step.request.get("prompt", step.request.get("arguments")),
                "reply": step.result,
                **step.model_dump(include={"kind", "name", "finished_at"}),
            }
    reported = [_step_report(StepKey.of(run_id, label), known.get(label, {}), tried[label]) for label in tried | known]
    return sorted(reported, key=lambda step: step.began_at)


def step_of(services: Services, run_id: str, label: str) -> StepReport:
    """One step, with its whole prompt."""
    with services.database.read() as connection:
        keys = [step.key for step in journal.outline(connection, run_id) if step.key.label == label]
        whole = [step for key in keys if (step := journal.get(connection, key))]
        for report in steps_of(connection, run_id, whole):
            if report.label == label:
                return report
    raise NotFoundError(f"Run {run_id} has no step {label[:80]!r}. Its timeline has the label of each.")


def exit_status(results: Sequence[Result]) -> int:
    if results and all(result.cause == "input" for result in results):
        return 2
    return 0 if all(result.status in ("completed", "unchanged", "running") for result in results) else 1


def _fields(connection: Connection, run: Run, spend: Spend, living: set[str]) -> dict[str, Any]:
    # One that waits for a worker to adopt it has not begun.
    interrupted = run.status == "running" and run.queue not in living and run.queue != workers.UNCLAIMED
    asked = approvals.open_question(connection, run.id) if run.cause == "question" else None
    return {
        **run.model_dump(include={"status", "output", "cause", "team", "pipeline", "subject", "agent", "created_at"}),
        **run.model_dump(include={"user", "thread"}),
        "question": asked and asked.detail,
        **spend.model_dump(),
        "run_id": run.id,
        "reason": "Interrupted. `perdure resume` finishes it." if interrupted else run.reason,
        "interrupted": interrupted,
        "personas": run.personas,
    }


def _step_report(key: StepKey, known: dict[str, Any], tries: list[Attempt]) -> StepReport:
    fields = {"prompt": None, "reply": None, "finished_at": None, "began_at": known.get("finished_at"), **known}
    if tries:
        fields |= {"kind": tries[-1].kind, "name": tries[-1].name, "began_at": tries[0].created_at}
    return StepReport(
        **key.model_dump(exclude={"run_id"}),
        **fields,
        input_tokens=sum(each.input_tokens for each in tries),
        output_tokens=sum(each.output_tokens for each in tries),
        usd=sum(each.usd for each in tries),
        attempts=tries,
    )
