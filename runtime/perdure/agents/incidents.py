"""What is wrong with an agent. Its owner is told once when that begins, and once when it ends."""

from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple

from sqlalchemy import Connection, delete, select, update

from perdure.core.clock import now
from perdure.core.keys import digest
from perdure.core.text import one_line
from perdure.delivery import outbox
from perdure.delivery.outbox import Sender
from perdure.store.agent_tables import incidents
from perdure.store.database import insert_new

Kind = Literal[
    "failing", "paused for money", "silent", "model failing", "source failing", "delivery failing", "disk filling"
]

# Subjects that go wrong within this long of an alert are taken to be part of it.
SAME_INCIDENT = timedelta(hours=12)


class Incident(NamedTuple):
    kind: Kind
    subject: str
    """The subject, source, target or machine that it concerns. Empty if that is the whole agent."""
    opened_at: datetime
    told_at: datetime | None


_INCIDENTS = select(*(incidents.c[name] for name in Incident._fields))


def of_agent(connection: Connection, team: str, agent: str, **equal: str) -> list[Incident]:
    """The oldest first."""
    query = _INCIDENTS.filter_by(team=team, agent=agent, **equal).order_by(incidents.c.opened_at)
    return [Incident(*row) for row in connection.execute(query)]


def report(
    connection: Connection, sender: Sender, kind: Kind, subject: str, title: str, body: str, **about: Any
) -> None:
    """Open the incident if it is new, and alert unless the owner has been told. Hold the team's lock."""
    own = {"team": sender.team, "agent": sender.name, "kind": kind}
    insert_new(connection, incidents, own | {"subject": subject, "opened_at": now()})
    is_relevant = (incidents.c.subject == subject) | (incidents.c.told_at > now() - SAME_INCIDENT)
    told = _INCIDENTS.filter_by(**own).where(incidents.c.told_at.is_not(None), is_relevant)
    if connection.execute(told.limit(1)).first():
        return
    # If the limit on alerts holds this one back, the next report tries again.
    if outbox.alert(connection, sender, digest(kind, subject, now()), title, body, **about):
        connection.execute(update(incidents).filter_by(**own, subject=subject).values(told_at=now()))


def resolve(connection: Connection, sender: Sender, incident: Incident, body: str, **about: Any) -> None:
    """Close it, and say so if its owner was told of it."""
    own = delete(incidents).filter_by(team=sender.team, agent=sender.name, kind=incident.kind, subject=incident.subject)
    if connection.execute(own).rowcount and incident.told_at:
        outbox.post_alert(connection, sender, digest("over", *incident), _recovery(sender, incident), body, **about)


def name_of(sender: Sender, subject: str | None) -> str:
    return " on ".join(filter(None, [sender.name, subject and one_line(subject, 80)]))


def _recovery(sender: Sender, incident: Incident) -> str:
    if incident.kind == "disk filling":
        return "The disk has room again"
    return f"{name_of(sender, incident.subject if incident.kind == 'failing' else None)} has recovered"
