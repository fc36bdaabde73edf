"""A run's beginning and end."""

from datetime import datetime, timedelta

from sqlalchemy import Connection

from perdure.activities.hosting import Activities, hosted, reason_for
from perdure.activities.messages import COVERAGE, Ending, Outcome, Plan, RunRef
from perdure.agents.completion import follow_up
from perdure.core import clock, metrics
from perdure.core.faults import fault_point
from perdure.engine.tool_calls import CUT_CALL
from perdure.personas import bindings
from perdure.store import approvals, journal, runs, signals, teams
from perdure.store.runs import Run

AGENT_RETRIES = (timedelta(minutes=2), timedelta(minutes=15), timedelta(hours=1))


class Lifecycle(Activities):
    @hosted
    def plan(self, ref: RunRef) -> Plan:
        return Plan(stages=tuple(stage.name for stage in self.current(ref).stages))

    @hosted
    def finish(self, ending: Ending) -> None:
        outcome = ending.outcome
        fault_point("finish:begun")
        with self.database.write() as connection:
            teams.lock(connection, runs.get(connection, ending.run.run_id).team)
            run = runs.lock(connection, ending.run.run_id)
            if run.status != "running" or run.generation != ending.run.generation:
                return
            reason = reason_for(connection, run.id, outcome) or _caveat(connection, run, outcome)
            ended = {"status": outcome.status, "cause": outcome.cause, "reason": reason}
            runs.change_if(connection, run, **ended, wake_at=_wake_at(connection, run, outcome))
            follow_up(connection, runs.get(connection, run.id))
        if outcome.status not in runs.UNFINISHED:
            bindings.release(run.id)
        metrics.RUNS.labels(run.pipeline, outcome.status).inc()
        fault_point("finish:committed")


def _caveat(connection: Connection, run: Run, outcome: Outcome) -> str | None:
    last = journal.last_model_call(connection, run.id, run.stages[-1].name) if run.stages else None
    if outcome.status == "completed" and run.pipeline != COVERAGE and last and last.result.get("stop") == "length":
        return "The answer is cut short. Raise the model's `max_tokens` to get it whole."
    for step in journal.of_run(connection, run.id) if outcome.status == "completed" and run.erasures else ():
        if step.kind == "tool" and CUT_CALL in step.result["text"]:
            return f"A call of `{step.name}` was not made: an erasure cut its arguments. Ask again if you want it."
    if outcome.status in ("completed", "unchanged") and (sent := len(signals.of_run(connection, run.id))):
        turns = [step for step in journal.of_run(connection, run.id) if "cursor" in step.request]
        if sent > max((step.request.get("signals", sent) for step in turns), default=0):
            return "A signal was not read, since the run made no model call after it. Say it in a new run."
    return None


def _wake_at(connection: Connection, run: Run, outcome: Outcome) -> datetime | None:
    if outcome.status != "paused":
        # Nobody is there to resume an agent's run, and a passing outage should not cost it an earnings release.
        is_retried = run.woken_by and outcome.cause == "unavailable" and run.generation <= len(AGENT_RETRIES)
        return clock.now() + AGENT_RETRIES[run.generation - 1] if is_retried else None
    if run.wake_at:  # What it waits for changed while it was coming to a stop.
        return run.wake_at
    if outcome.cause == "approval":
        return min((each.expires_at for each in approvals.pending(connection, run_id=run.id)), default=clock.now())
    return clock.start_of(clock.today() + timedelta(days=1))
