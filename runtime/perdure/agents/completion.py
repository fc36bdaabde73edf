"""What follows the end of an agent's run, in the transaction that ends it."""

import json

from sqlalchemy import Connection

from perdure.agents import events, registry, wakeups
from perdure.agents.registry import StoredAgent
from perdure.core.cloudevents import Event
from perdure.core.keys import digest
from perdure.core.text import one_line
from perdure.delivery import outbox
from perdure.engine import pipelines
from perdure.engine.pipelines import Report
from perdure.store.runs import Run

COMPLETED_EVENT = "dev.perdure.run.completed"


def follow_up(connection: Connection, run: Run) -> None:
    stored = registry.find(connection, run.team, run.woken_by) if run.woken_by else None
    if stored is None:
        return
    registry.nudge(connection, run.team, stored.name)
    if run.request.backfill:
        return
    name = " on ".join(filter(None, [stored.name, run.subject and one_line(run.subject, 80)]))
    if run.status in ("failed", "paused") and run.cause not in ("timer", "event"):
        key = digest(run.id, run.status, run.reason if run.cause in ("approval", "question") else run.cause)
        body = f"{run.reason}\n\n`perdure runs show {run.id}` has its steps."
        outbox.alert(connection, stored, key, f"{name}: run {run.status}", body, **_about(run))
    if run.output is not None and run.status in ("completed", "paused"):
        said = _deliver(connection, stored, run, name)
        if run.status == "completed":
            source, data = f"perdure/agents/{stored.name}", {"run_id": run.id, "output": said}
            event = Event(
                specversion="1.0",
                id=run.id,
                source=source,
                type=COMPLETED_EVENT,
                subject=run.subject,
                data=data,
                perdureuser=run.user,
                perduredepth=run.request.depth + 1,
            )
            events.accept(connection, run.team, event, announcing=run.id)


def _deliver(connection: Connection, stored: StoredAgent, run: Run, name: str) -> object:
    """Post the run's result, and return what another agent is told of it."""
    pipeline = pipelines.find(run.pipeline)
    if pipeline and pipeline.report:
        report = pipeline.report(connection, run)
        said: object = report and report.summary
    else:
        body = run.output if isinstance(run.output, str) else json.dumps(run.output, indent=2, ensure_ascii=False)
        report, said = Report(title=name, body="\n\n".join(filter(None, [body, run.reason]))), run.output
    # A round's results are announced together, by its digest.
    is_in_digest = (
        pipeline and pipeline.digest and not wakeups.listing(connection, run_id=run.id, cause="event", limit=1)
    )
    if report and not is_in_digest:
        outbox.post(connection, stored, "result", report.key or run.id, report.title, report.body, **_about(run))
    return said


def _about(run: Run) -> dict[str, object]:
    return {"run_id": run.id, "user": run.user, "depth": run.request.depth}
