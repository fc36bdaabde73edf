"""Looks for news on an agent's subjects without starting a run for each: by its pipeline's screen, and by polling."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import TypeVar

import structlog
from sqlalchemy import Connection, select

from perdure.agents import events, registry, scheduler, wakeups
from perdure.agents.definition import EventSource
from perdure.agents.registry import StoredAgent
from perdure.agents.wakeups import Wakeup
from perdure.core.clock import now, today
from perdure.core.cloudevents import Event
from perdure.core.errors import PerdureError
from perdure.core.text import one_line
from perdure.delivery import outbox
from perdure.engine.services import Services
from perdure.memory.screening import redact
from perdure.store import teams
from perdure.store.agent_tables import watches
from perdure.store.database import upsert
from perdure.store.runs import Run

T = TypeVar("T")
R = TypeVar("R")

# Enough requests in flight to keep to a rate limit's pace when each takes most of a second.
AT_ONCE = 8

_log = structlog.get_logger()


def screen(services: Services, team: str, name: str) -> None:
    """Settle each wake-up that awaits screening as quiet, or as needing a run."""
    if (found := _agent_and_run(services, team, name)) is None:
        return
    pipeline, run = found[0].agent.named_pipeline, found[1]

    def settle(wakeup: Wakeup) -> None:
        quiet = None
        try:
            if pipeline and pipeline.screen:
                quiet = pipeline.screen(services, run.model_copy(update={"subject": wakeup.subject or None}))
        except Exception as error:  # A run has retries, and says why if it too cannot check.
            _log.info("could not screen", exc_info=error)
        with services.database.write() as connection:
            teams.lock(connection, team)
            wakeups.change_if(connection, wakeup, state="quiet" if quiet else "pending", detail=quiet or None)
            if not quiet:
                registry.nudge(connection, team, name)

    with services.database.read() as connection:
        waiting = wakeups.listing(connection, team=team, agent=name, state="screening")
    _for_each(services, waiting, settle)


def poll(services: Services, team: str, name: str) -> None:
    """Raise an event for whatever the agent's sources have gained since the last poll."""
    if (found := _agent_and_run(services, team, name)) is None:
        return
    stored, run = found
    for source in stored.agent.sources:
        outcomes = _for_each(services, stored.agent.subjects or [""], partial(_poll, services, source, run))
        if failures := list(filter(None, outcomes)):
            _log.warning(f"could not check for {source.looks_for}", agent=name, count=len(failures), first=failures[0])
            title = f"{name} could not check {len(failures)} of its subjects for {source.looks_for}"
            body = "\n".join(f"- {each}" for each in failures[:10])
            with services.database.write() as connection:
                outbox.alert(connection, stored, f"poll/{source.name}/{today()}", title, body)


def polled(connection: Connection, stored: StoredAgent) -> int:
    """How many of the agent's subjects have had their first poll."""
    sources = [source.name for source in stored.agent.sources]
    query = select(watches.c.subject).where(watches.c.team == stored.team, watches.c.source.in_(sources))
    return len(set(connection.scalars(query)) & set(stored.agent.subjects))


def _poll(services: Services, source: EventSource, run: Run, subject: str) -> str | None:
    """Returns why it could not, if it could not."""
    try:
        found = {each.key: each for each in source.poll(services, run.model_copy(update={"subject": subject or None}))}
    except Exception as error:
        said = str(error) if isinstance(error, PerdureError) else f"{type(error).__name__}: {error}"
        return f"{subject}: {one_line(redact(said), 1000)}"
    watch = {"team": run.team, "source": source.name, "subject": subject}
    with services.database.read() as connection:
        seen = connection.scalar(select(watches.c.seen).filter_by(**watch))
    new = [] if seen is None else [each for key, each in found.items() if key not in seen]
    if seen is None or new:
        with services.database.write() as connection:
            for key, kind, data in new:
                about = {"source": source.name, "type": kind, "subject": subject or None, "data": data}
                events.accept(connection, run.team, Event(specversion="1.0", id=f"{key}/{subject}", **about))
            upsert(connection, watches, watch | {"seen": list(found), "polled_at": now()})
    return None


def _agent_and_run(services: Services, team: str, name: str) -> tuple[StoredAgent, Run] | None:
    with services.database.write() as connection:
        stored = registry.find(connection, team, name)
        return (stored, scheduler.new_run(connection, services, stored)) if stored else None


def _for_each(services: Services, items: Sequence[T], work: Callable[[T], R]) -> list[R | None]:
    def unless_stopping(item: T) -> R | None:
        return None if services.ledger.is_stopping else work(item)

    with ThreadPoolExecutor(AT_ONCE) as pool:
        return [each.result() for each in [pool.submit(copy_context().run, unless_stopping, item) for item in items]]
