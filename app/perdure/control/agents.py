"""Inspects agents and wakes them. All of it happens in the store; `up` notices within a moment."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import Any

from sqlalchemy import Connection

from perdure.activities.services import Services
from perdure.activities.waking import next_tick, wake_subjects
from perdure.budget import reports
from perdure.core.clock import now, start_of
from perdure.core.errors import InputError
from perdure.core.model import Frozen
from perdure.core.money import Dollars
from perdure.store import runs, teams, workers
from perdure.triggers import events, outbox, roster, rounds, wakeups
from perdure.triggers.cloudevents import Event
from perdure.triggers.events import Receipt
from perdure.triggers.roster import Enrolled
from perdure.triggers.wakeups import Wakeup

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
    last_wakeup: datetime | None
    next_wakeup: datetime | None
    running: int
    waiting: int
    usd_today: Dollars


class Undelivered(Frozen):
    title: str
    state: str
    attempts: int
    error: str | None


class AgentReport(AgentStatus):
    definition: dict[str, Any]
    wakeups: list[Wakeup]
    undelivered: list[Undelivered]
    digest: str | None


def statuses(services: Services, team: str | None) -> list[AgentStatus]:
    with services.database.read() as connection:
        return [_status(connection, each) for each in roster.listing(connection, team)]


def agent_report(services: Services, team: str, name: str) -> AgentReport:
    with services.database.read() as connection:
        enrolled, last = roster.get(connection, team, name), rounds.last_closed(connection, team, name)
        troubled = outbox.troubled(connection, team, name)
        return AgentReport(
            **dict(_status(connection, enrolled)),
            definition=enrolled.agent.definition(),
            wakeups=wakeups.listing(connection, team=team, agent=name, limit=20),
            undelivered=[Undelivered(**each.model_dump(include=set(Undelivered.model_fields))) for each in troubled],
            digest=last.digest if last else None,
        )


def trigger(services: Services, team: str, name: str, subjects: Sequence[str]) -> int:
    """Wake the agent now, on these subjects or else on all of its own. Returns how many wake-ups that made."""
    with services.database.write() as connection:
        teams.lock(connection, team)
        enrolled = roster.get(connection, team, name)
        return wake_subjects(connection, enrolled, "manual", now(), _subjects(enrolled, subjects))


def backfill(services: Services, team: str, name: str, first: date, last: date) -> int:
    """Wake the agent for each day of the range on which it has a tick (every day, if it has no schedule)."""
    with services.database.read() as connection:
        enrolled = roster.get(connection, team, name)
    subjects = _subjects(enrolled, ())
    if not 0 < ((last - first).days + 1) * max(len(subjects), 1) <= MOST_BACKFILLED:
        raise InputError(f"--from must not be after --to, and days times subjects is limited to {MOST_BACKFILLED:,}.")
    days = [
        day
        for day in (first + timedelta(days=each) for each in range((last - first).days + 1))
        if _ticks_on(enrolled, day)
    ]
    with services.database.write() as connection:
        teams.lock(connection, team)
        return sum(wake_subjects(connection, enrolled, "backfill", start_of(day), subjects, as_of=day) for day in days)


def send_event(services: Services, team: str, event: Event) -> Receipt:
    with services.database.write() as connection:
        return events.accept(connection, team, event)


def is_served(connection: Connection) -> bool:
    return workers.SHARED_QUEUE in workers.living_queues(connection)


def _subjects(enrolled: Enrolled, given: Sequence[str]) -> Sequence[str]:
    subjects = [each.upper() if enrolled.agent.is_coverage else each for each in given] or enrolled.agent.subjects
    if enrolled.agent.is_coverage and not subjects:
        raise InputError(f"{enrolled.name} covers companies and has no subjects. Name a ticker, or give it some.")
    return subjects


def _ticks_on(enrolled: Enrolled, day: date) -> bool:
    return not enrolled.agent.schedules or any(schedule.fires_on(day) for schedule in enrolled.agent.schedules)


def _status(connection: Connection, enrolled: Enrolled) -> AgentStatus:
    team, name = enrolled.team, enrolled.name
    last = wakeups.listing(connection, team=team, agent=name, limit=1)
    coming = [next_tick(enrolled, now()), None if enrolled.paused else wakeups.next_due(connection, team, name, now())]
    return AgentStatus(
        team=team,
        name=name,
        version=enrolled.version,
        pipeline=enrolled.agent.pipeline,
        subjects=len(enrolled.agent.subjects),
        paused=enrolled.paused,
        served=is_served(connection),
        last_wakeup=last[0].created_at if last else None,
        next_wakeup=min(filter(None, coming), default=None),
        running=len(runs.listing(connection, team=team, agent=name, statuses=["running"])),
        waiting=wakeups.count(connection, team, name, "pending", "screening"),
        usd_today=reports.standings(connection, team, "agent", name, enrolled.agent.budget)[0].used,
    )
