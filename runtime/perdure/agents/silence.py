"""Notices an agent that should have worked and has not, which no run would ever report."""

import time
from collections.abc import Collection
from datetime import datetime, timedelta

from sqlalchemy import Connection, func, select

from perdure.agents import incidents, registry, scheduler
from perdure.agents.registry import StoredAgent
from perdure.core.clock import now
from perdure.store import teams
from perdure.store.agent_tables import wakeups
from perdure.store.database import Database
from perdure.store.runs import parked_subjects
from perdure.store.tables import attempts, checkpoints, runs

PATIENCE = timedelta(hours=1)


def changed_agents(database: Database) -> set[tuple[str, str]]:
    """The team and name of each that has gone silent, or come back, since its owner was last told."""
    with database.read() as connection:
        agents = [each for each in registry.listing(connection) if not each.paused]
        return {(each.team, each.name) for each in agents if _has_changed(connection, each)}


def tell_owners(database: Database, agents: Collection[tuple[str, str]]) -> None:
    for team, name in sorted(agents):
        with database.write() as connection:
            teams.lock(connection, team)
            if stored := registry.find(connection, team, name):
                _tell(connection, stored)


def _has_changed(connection: Connection, stored: StoredAgent) -> bool:
    known = incidents.of_agent(connection, stored.team, stored.name, kind="silent")
    if _why_silent(connection, stored):
        return not any(each.told_at for each in known)
    return bool(known)


def _tell(connection: Connection, stored: StoredAgent) -> None:
    if why := _why_silent(connection, stored):
        body = f"{why}\n\n`perdure agents show {stored.name}` has its latest wake-ups."
        incidents.report(connection, stored, "silent", "", f"{stored.name} has gone silent", body)
        return
    for incident in incidents.of_agent(connection, stored.team, stored.name, kind="silent"):
        incidents.resolve(connection, stored, incident, "It is working again.")


def _why_silent(connection: Connection, stored: StoredAgent) -> str | None:
    limit, long_ago = stored.agent.silent_after_seconds, now() - PATIENCE
    if limit and now() - (last := stored.woken_at or stored.created_at) > timedelta(seconds=limit):
        return f"Nothing has woken it since {_when(last)}, which is over its `silent_after_seconds`. Check its sources."
    if (tick := scheduler.next_tick(stored, stored.ticked_until)) and tick < long_ago:
        return f"Its tick of {_when(tick)} has not been handled. Check Temporal and the workers."
    if _has_worked(connection, stored, long_ago):
        return None
    own = {"team": stored.team, "agent": stored.name}
    if stuck := connection.scalar(select(runs.c.id).filter_by(**own, status="running").limit(1)):
        return f"Its run {stuck} has taken no step for an hour. `perdure runs show {stuck}` says where it is."
    parked = parked_subjects(connection, **own)
    waiting = select(func.min(wakeups.c.due_at)).filter_by(**own, as_of=None).where(wakeups.c.subject.not_in(parked))
    due = connection.scalar(waiting.where(wakeups.c.state.in_(("pending", "screening"))))
    if due and due < long_ago:
        return f"A wake-up has waited for a run since {_when(due)}. Check Temporal and the workers."
    return None


def _has_worked(connection: Connection, stored: StoredAgent, since: datetime) -> bool:
    """Whether a run has begun since then, or one that is running has got further or is in the middle of a call."""
    own = select(runs.c.id).filter_by(team=stored.team, agent=stored.name)
    is_recent = (attempts.c.created_at > since) | (attempts.c.lease_until > time.time())
    stepped = select(attempts).where(attempts.c.run_id == runs.c.id, is_recent).exists()
    saved = select(checkpoints).where(checkpoints.c.run_id == runs.c.id, checkpoints.c.created_at > since).exists()
    going = own.filter_by(status="running").where((runs.c.updated_at > since) | stepped | saved)
    return any(connection.scalar(each.limit(1)) for each in (own.where(runs.c.created_at > since), going))


def _when(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC"
