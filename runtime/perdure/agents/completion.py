"""What follows the end of a run, in the transaction that ends it: its messages, and an agent's next turn."""

import json
from typing import NamedTuple

from sqlalchemy import Connection

from perdure.agents import events, registry, run_health, unchanged, wakeups
from perdure.agents.incidents import name_of
from perdure.agents.run_health import about, explanation, title_of
from perdure.core.cloudevents import Event
from perdure.core.keys import digest
from perdure.core.names import MAIN_BRANCH
from perdure.delivery import outbox
from perdure.delivery.outbox import Sender
from perdure.delivery.targets import Delivery
from perdure.engine import pipelines
from perdure.engine.pipelines import Report
from perdure.engine.services import Services
from perdure.personas import versions
from perdure.store import approvals
from perdure.store.runs import Run

COMPLETED_EVENT = "dev.perdure.run.completed"


def follow_up(services: Services, connection: Connection, run: Run) -> None:
    if run.agent is None:
        return _follow_up_alone(connection, run)
    stored = registry.find(connection, run.team, run.woken_by) if run.woken_by else None
    if stored is None:
        return None
    registry.nudge(connection, run.team, stored.name)
    if run.request.backfill:
        return None
    run_health.judge(connection, stored, run)
    if run.cause in ("approval", "question"):
        _alert(connection, stored, run)
    if run.status == "unchanged":
        unchanged.keep_latest(connection, run, services.settings.keep_unchanged_runs)
    if run.output is not None and run.status in ("completed", "paused"):
        said = _deliver(connection, stored, run)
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
    return None


class _Speaker(NamedTuple):
    """A persona, as the sender of its run's messages."""

    team: str
    name: str
    targets: tuple[Delivery, ...]


def _follow_up_alone(connection: Connection, run: Run) -> None:
    """Whoever started the run has its result, but nobody is waiting for a timer's, or for a question days later."""
    has_news = run.request.timer or run.cause in ("approval", "question")
    last = next((stage for stage in reversed(run.stages) if stage.persona), None)
    if not (has_news and last and last.persona and run.branch == MAIN_BRANCH):
        return
    found = versions.get(connection, run.team, last.persona)
    if found.origin == versions.BORROWED:  # Its targets are another team's.
        return
    speaker = _Speaker(run.team, last.persona, found.persona.deliver)
    _alert(connection, speaker, run)
    if run.status == "completed" and run.output is not None:
        _deliver(connection, speaker, run)


def _alert(connection: Connection, sender: Sender, run: Run) -> None:
    if run.status not in ("failed", "paused") or run.cause in ("timer", "event"):
        return
    title = title_of(sender, run)
    if asked := approvals.open_question(connection, run.id) if run.cause == "question" else None:
        # Each is for somebody to answer, so none is folded into "more alerts".
        body = f"# {title}\n\nIt asks: {asked.detail}\n\nAnswer with `perdure runs answer {run.id} TEXT`.\n"
        outbox.post(connection, sender, "alert", asked.id, title, body, **about(run))
    else:
        key = digest(run.id, run.status, run.reason if run.cause == "approval" else run.cause)
        outbox.alert(connection, sender, key, title, explanation(run), **about(run))


def _deliver(connection: Connection, sender: Sender, run: Run) -> object:
    """Post the run's result, and return what another agent is told of it."""
    pipeline = pipelines.find(run.pipeline)
    if pipeline and pipeline.report:
        report = pipeline.report(connection, run)
        said: object = report and report.summary
    else:
        body = run.output if isinstance(run.output, str) else json.dumps(run.output, indent=2, ensure_ascii=False)
        report, said = (
            Report(title=name_of(sender, run.subject), body="\n\n".join(filter(None, [body, run.reason]))),
            run.output,
        )
    # A round's results are announced together, by its digest.
    is_in_digest = (
        pipeline and pipeline.digest and not wakeups.listing(connection, run_id=run.id, cause="event", limit=1)
    )
    if report and not is_in_digest:
        key, details = report.key or run.id, about(run) | {"kept": bool(report.key)}
        outbox.post(connection, sender, "result", key, report.title, report.body, **details)
    return said
