"""The incidents that the end of an agent's run opens or closes, and the words that an alert has for a run."""

from functools import partial

from sqlalchemy import Connection

from perdure.agents import incidents
from perdure.agents.incidents import Incident, Kind
from perdure.agents.registry import StoredAgent
from perdure.budget import reports
from perdure.core.names import MAIN_BRANCH
from perdure.delivery.outbox import Sender
from perdure.store import runs
from perdure.store.runs import Run

_ONCE = "This is not sent again until the agent has recovered, which you will be told."


def judge(connection: Connection, stored: StoredAgent, run: Run) -> None:
    def report(kind: Kind, subject: str, title: str) -> None:
        incidents.report(connection, stored, kind, subject, title, f"{explanation(run)} {_ONCE}", **about(run))

    def resolve(incident: Incident, body: str) -> None:
        incidents.resolve(connection, stored, incident, body, depth=run.request.depth)

    if run.status == "failed":
        return report("failing", _scope(stored, run), title_of(stored, run))
    if run.cause == "budget":
        return report("paused for money", "", title_of(stored, run))
    if run.status == "completed" and run.reason and _model_answered(connection, run) is False:
        report("model failing", "", f"{stored.name} is working without its model")
    ended_well = run.status in ("completed", "unchanged")
    # A sleep or a question says nothing of failures, but the run has got past its cap.
    kinds = {"kind": "paused for money"} if run.status == "paused" else {}
    for each in _open_incidents(connection, stored, run, **kinds):
        # A run that was already under way when another failed shows nothing.
        if each.kind == "failing" and ended_well and (run.created_at >= each.opened_at or run.generation > 1):
            resolve(each, f"Run {run.id} ended well. `perdure runs list --status failed` shows those that did not.")
        elif each.kind == "paused for money" and not _is_held_by_a_cap(connection, stored):
            resolve(each, "No cap is holding any of its runs.")
        elif each.kind == "model failing" and _model_answered(connection, run):
            resolve(each, "Its model answers again.")
    return None


def recover_quietly(connection: Connection, stored: StoredAgent, subject: str) -> None:
    """The subject needs no run, as when a person has done its work, and so no run would end its failure."""
    for each in incidents.of_agent(connection, stored.team, stored.name, kind="failing", subject=subject):
        incidents.resolve(connection, stored, each, "It is up to date.")


def title_of(sender: Sender, run: Run) -> str:
    return f"{incidents.name_of(sender, run.subject)}: run {run.status}"


def explanation(run: Run) -> str:
    return f"{run.reason}\n\n`perdure runs show {run.id}` has its steps."


def about(run: Run) -> dict[str, object]:
    """Whose a message about the run is."""
    return {"run_id": run.id, "user": run.user, "depth": run.request.depth}


def _open_incidents(connection: Connection, stored: StoredAgent, run: Run, **equal: str) -> list[Incident]:
    subjects = {"", _scope(stored, run)}
    own = partial(incidents.of_agent, connection, run.team, stored.name, **equal)
    found = (each for one in subjects for each in own(subject=one))
    return [each for each in found if each.kind != "failing" or each.subject == _scope(stored, run)]


def _scope(stored: StoredAgent, run: Run) -> str:
    """Each of an agent's own subjects fails and recovers by itself. An event's subject may never come again."""
    return run.subject if run.subject and run.subject in stored.agent.subjects else ""


def _is_held_by_a_cap(connection: Connection, stored: StoredAgent) -> bool:
    team, agent = stored.team, stored.name
    return bool(runs.listing(connection, team=team, agent=agent, status="paused", cause="budget", branch=MAIN_BRANCH))


def _model_answered(connection: Connection, run: Run) -> bool | None:
    """Whether any of its model calls had a reply. None if it made none."""
    states = {each.state for each in reports.attempts_of(connection, run.id) if each.kind == "model"}
    return bool(states & {"settled", "unmeasured"}) if states else None
