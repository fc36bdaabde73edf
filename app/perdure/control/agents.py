"""Inspects agents and wakes them. All of it happens in the store; `up` notices within a moment."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import Any

from sqlalchemy import Connection

from perdure.agents import events, incidents, polling, registry, rounds, wakeups
from perdure.agents.events import Receipt
from perdure.agents.registry import StoredAgent
from perdure.agents.scheduler import next_tick, wake_subjects
from perdure.agents.wakeups import Wakeup
from perdure.budget import reports
from perdure.core.clock import now, start_of
from perdure.core.cloudevents import Event
from perdure.core.errors import InputError
from perdure.core.model import Frozen
from perdure.core.money import Dollars
from perdure.core.names import MAIN_BRANCH
from perdure.delivery import outbox
from perdure.engine.services import Services
from perdure.store import runs, teams, workers

MOST_BACKFILLED = 100_000


class AgentStatus(Frozen):
    team: str
    name: str
    version: int
    pipeline: tuple[str, ...]
    subjects: int
    paused: bool
    # False while no `up` is running, and then nothing wakes it.
    served: bool
    # The kinds of its open incidents, such as `failing`.
    incidents: tuple[str, ...]
    last_wakeup: datetime | None
    next_wakeup: datetime | None
    running: int
    waiting: int
    # Its runs that have failed, and have been neither resumed nor cancelled.
    failed: int
    # All that counts against its cap for the day, reservations included.
    usd_today: Dollars

    @property
    def state(self) -> str:
        """In a few words, for a list."""
        if self.paused:
            return "paused"
        return ", ".join(self.incidents if self.served else ("no worker", *self.incidents)) or "up"


class Undelivered(Frozen):
    title: str
    state: str
    attempts: int
    error: str | None


class Trouble(Frozen):
    kind: str
    subject: str
    opened_at: datetime


class AgentReport(AgentStatus):
    # Its oldest open incidents.
    troubles: list[Trouble]
    definition: dict[str, Any]
    wakeups: list[Wakeup]
    undelivered: list[Undelivered]
    digest: str | None
    # How many of its subjects have had their first poll. News of the others would not wake it yet.
    polled: int


def statuses(services: Services, team: str | None) -> list[AgentStatus]:
    with services.database.read() as connection:
        return [_status(connection, each) for each in registry.listing(connection, team)]


def agent_report(services: Services, team: str, name: str) -> AgentReport:
    with services.database.read() as connection:
        stored, last = registry.get(connection, team, name), rounds.last_closed(connection, team, name)
        troubled = outbox.troubled(connection, team, name)
        return AgentReport(
            **dict(_status(connection, stored)),
            troubles=[
                Trouble(kind=each.kind, subject=each.subject, opened_at=each.opened_at)
                for each in incidents.of_agent(connection, team, name)[:20]
            ],
            definition=stored.agent.definition(),
            wakeups=wakeups.listing(connection, team=team, agent=name, limit=20),
            undelivered=[Undelivered(**each.model_dump(include=set(Undelivered.model_fields))) for each in troubled],
            digest=last.digest if last else None,
            polled=polling.polled(connection, stored),
        )


def trigger(
    services: Services, team: str, name: str, subjects: Sequence[str], idempotency_key: str | None = None
) -> int:
    """Wake the agent now, on these subjects or else on all of its own. Returns how many wake-ups that made."""
    with services.database.write() as connection:
        teams.lock(connection, team)
        stored = registry.get(connection, team, name)
        return wake_subjects(
            connection, stored, "manual", now(), _subjects(stored, subjects), idempotency_key=idempotency_key
        )


def backfill(services: Services, team: str, name: str, first: date, last: date) -> int:
    """Wake the agent for each day of the range on which it has a tick (every day, if it has no schedule)."""
    with services.database.read() as connection:
        stored = registry.get(connection, team, name)
    subjects = _subjects(stored, ())
    if not 0 < ((last - first).days + 1) * max(len(subjects), 1) <= MOST_BACKFILLED:
        raise InputError(f"--from must not be after --to, and days times subjects is limited to {MOST_BACKFILLED:,}.")
    days = [
        day
        for day in (first + timedelta(days=each) for each in range((last - first).days + 1))
        if _ticks_on(stored, day)
    ]
    with services.database.write() as connection:
        teams.lock(connection, team)
        return sum(wake_subjects(connection, stored, "backfill", start_of(day), subjects, as_of=day) for day in days)


def send_event(services: Services, team: str, event: Event) -> Receipt:
    with services.database.write() as connection:
        return events.accept(connection, team, event)


def is_served(connection: Connection) -> bool:
    return workers.SHARED_QUEUE in workers.living_queues(connection)


def _subjects(stored: StoredAgent, given: Sequence[str]) -> Sequence[str]:
    pipeline = stored.agent.named_pipeline
    spell = pipeline.subject if pipeline and pipeline.subject else str
    subjects = list(map(spell, given)) or stored.agent.subjects
    if stored.agent.reads_only_subjects and not subjects:
        raise InputError(f"{stored.name} works on subjects, and has none. Name one, or give it some.")
    return subjects


def _ticks_on(stored: StoredAgent, day: date) -> bool:
    return not stored.agent.schedules or any(schedule.fires_on(day) for schedule in stored.agent.schedules)


def _status(connection: Connection, stored: StoredAgent) -> AgentStatus:
    team, name = stored.team, stored.name
    coming = [next_tick(stored, now()), None if stored.paused else wakeups.next_due(connection, team, name, now())]
    return AgentStatus(
        team=team,
        name=name,
        version=stored.version,
        pipeline=stored.agent.pipeline,
        subjects=len(stored.agent.subjects),
        paused=stored.paused,
        served=is_served(connection),
        incidents=tuple(dict.fromkeys(each.kind for each in incidents.of_agent(connection, team, name))),
        last_wakeup=stored.woken_at,
        next_wakeup=min(filter(None, coming), default=None),
        running=runs.count(connection, "running", team=team, agent=name),
        failed=runs.count(connection, "failed", team=team, agent=name, branch=MAIN_BRANCH),
        waiting=wakeups.count(connection, team, name, "pending", "screening"),
        usd_today=reports.counted_today(connection, team, "agent", name),
    )
