"""What follows the end of an agent's run, in the transaction that ends it."""

import json

from sqlalchemy import Connection

from perdure.activities.messages import COVERAGE
from perdure.agents import events, registry, wakeups
from perdure.agents.registry import StoredAgent
from perdure.core.cloudevents import Event
from perdure.core.keys import digest
from perdure.core.text import one_line
from perdure.delivery import outbox
from perdure.store import notes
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
    if run.status in ("failed", "paused"):
        key = digest(run.id, run.status, run.reason if run.cause == "approval" else run.cause)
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
    about = _about(run)
    if run.pipeline != COVERAGE:
        body = run.output if isinstance(run.output, str) else json.dumps(run.output, indent=2, ensure_ascii=False)
        outbox.post(connection, stored, "result", run.id, name, "\n\n".join(filter(None, [body, run.reason])), **about)
        return run.output
    note = notes.get(connection, run.output["note"])
    # A round's notes are announced together, by its digest.
    if note and wakeups.listing(connection, run_id=run.id, cause="event", limit=1):
        outbox.post(connection, stored, "result", digest(note.id, note.markdown), note.title, note.markdown, **about)
    return note.headline if note else None


def _about(run: Run) -> dict[str, object]:
    return {"run_id": run.id, "user": run.user, "depth": run.request.depth}
