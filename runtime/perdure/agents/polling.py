"""Looks for news on an agent's subjects without starting a run for each: by its pipeline's screen, and by polling."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from datetime import timedelta
from functools import partial
from typing import TypeVar

import structlog
from sqlalchemy import Connection, select

from perdure.agents import events, feeds, incidents, registry, scheduler, wakeups
from perdure.agents.definition import Changes, EventSource, Feed, Occurrence
from perdure.agents.registry import StoredAgent
from perdure.agents.run_health import recover_quietly
from perdure.agents.wakeups import Wakeup
from perdure.core import metrics
from perdure.core.clock import now, today
from perdure.core.cloudevents import Event
from perdure.core.errors import PerdureError
from perdure.core.faults import fault_point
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
# A source may show something later than its feed announces it. After the first of these that is reported, and after
# the second it is taken to have been withdrawn.
USUAL_LAG = timedelta(hours=1)
LONGEST_LAG = timedelta(days=7)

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
            if quiet:
                recover_quietly(connection, found[0], wakeup.subject)
            else:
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
        failures = _poll_changed(services, stored, source, source.feed, run) if source.feed else None
        if failures is None:
            subjects = stored.agent.subjects or [""]
            failures = list(filter(None, _for_each(services, subjects, partial(_poll, services, source, run))))
            if len(failures) == len(subjects):
                _note_outage(services, stored, source, "poll", failures)
                continue
            if not services.ledger.is_stopping:  # Then some subjects were not polled at all.
                _note_outage(services, stored, source, "poll", [])
        if failures:
            title, body = _described(stored, source, "poll", failures)
            with services.database.write() as connection:
                outbox.alert(connection, stored, f"poll/{source.name}/{today()}", title, body)


def polled(connection: Connection, stored: StoredAgent) -> int:
    """How many of the agent's subjects are being watched: they have had their first poll, or a feed covers them."""
    sources = [source.name for source in stored.agent.sources]
    query = select(watches.c.subject).where(watches.c.team == stored.team, watches.c.source.in_(sources))
    return len(set(connection.scalars(query)) & set(stored.agent.subjects))


def _poll(services: Services, source: EventSource, run: Run, subject: str) -> str | None:
    """Returns why it could not, if it could not."""
    try:
        found = list(source.poll(services, run.model_copy(update={"subject": subject or None})))
    except Exception as error:
        return f"{subject}: {_explained(error)}"
    _raise_events(services, source, run.team, subject, found)
    return None


def _poll_changed(
    services: Services, stored: StoredAgent, source: EventSource, feed: Feed, run: Run
) -> list[str] | None:
    """Poll the subjects that the feed names, and return why any could not be checked. None if it is not in use."""
    with services.database.read() as connection:
        position = feeds.load(connection, stored, source)
    try:
        changes = feed.read(services, run, stored.agent, position.cursor)
    except Exception as error:
        changes = Changes({}, position.cursor, [_explained(error)])
    if changes is None:
        if position.subjects:
            with services.database.write() as connection:
                feeds.drop(connection, stored, source)
        return None
    _note_outage(services, stored, source, "feed", changes.failures)
    with services.database.write() as connection:
        position = feeds.advance(connection, stored, source, position, changes)
    fault_point("feed:read")
    due, failures = dict(position.due), []

    def follow(subject: str) -> None:
        awaited = due[subject]
        try:
            found = feed.poll(services, run.model_copy(update={"subject": subject}), awaited.keys)
            occurrences = list(found.occurrences)
        except Exception as error:
            failures.append(f"{subject}: {_explained(error)}")
            due[subject] = awaited.postponed(awaited.keys)
            return
        _raise_events(services, source, run.team, subject, occurrences)
        waited = now() - awaited.since
        if found.missing and waited > USUAL_LAG:
            failures.append(f"{subject}: The feed announced {found.missing[0]}, which the source still does not show.")
        if found.again or (found.missing and waited < LONGEST_LAG):
            due[subject] = awaited.postponed(found.missing)
        else:
            del due[subject]

    if ready := position.ready(first=changes.subjects):
        _for_each(services, ready, follow)
        fault_point("feed:polled")
        with services.database.write() as connection:
            feeds.save(connection, stored, source, position.model_copy(update={"due": due}))
    return failures


def _raise_events(
    services: Services, source: EventSource, team: str, subject: str, occurrences: Sequence[Occurrence]
) -> None:
    """The only place where a source's events arise, so that it makes no difference what prompted the poll."""
    found = {each.key: each for each in occurrences}
    watch = {"team": team, "source": source.name, "subject": subject}
    with services.database.read() as connection:
        last = connection.execute(select(watches.c.seen, watches.c.polled_at).filter_by(**watch)).first()
    if last is None:
        new = []
    elif last.seen is None:  # A feed began this watch at `polled_at`, with no poll.
        new = [each for each in found.values() if each.at is None or each.at >= last.polled_at]
    elif not (new := [each for key, each in found.items() if key not in last.seen]):
        return
    with services.database.write() as connection:
        for each in new:
            about = {"source": source.name, "type": each.type, "subject": subject or None, "data": each.data}
            events.accept(connection, team, Event(specversion="1.0", id=f"{each.key}/{subject}", **about))
        upsert(connection, watches, watch | {"seen": list(found), "polled_at": now()})


def _note_outage(
    services: Services, stored: StoredAgent, source: EventSource, kind: str, failures: Sequence[str]
) -> None:
    """With `failures`, the agent is blind to the source. With none, it is no longer."""
    if failures:
        title, body = _described(stored, source, kind, failures)
        with services.database.write() as connection:
            teams.lock(connection, stored.team)
            incidents.report(connection, stored, "source failing", source.name, title, body)
        return
    with services.database.read() as connection:
        over = incidents.of_agent(connection, stored.team, stored.name, kind="source failing", subject=source.name)
    for incident in over:
        with services.database.write() as connection:
            said = f"It can check for {source.looks_for} again."
            incidents.resolve(connection, stored, incident, said)


def _described(stored: StoredAgent, source: EventSource, kind: str, failures: Sequence[str]) -> tuple[str, str]:
    """Count and log them, and return an alert's title and body."""
    metrics.POLL_FAILURES.labels(source.name, kind).inc(len(failures))
    _log.warning(f"could not check for {source.looks_for}", agent=stored.name, count=len(failures), first=failures[0])
    what = "the feed" if kind == "feed" else f"{len(failures)} of its subjects"
    return f"{stored.name} could not check {what} for {source.looks_for}", "\n".join(
        f"- {each}" for each in failures[:10]
    )


def _explained(error: Exception) -> str:
    said = str(error) if isinstance(error, PerdureError) else f"{type(error).__name__}: {error}"
    return one_line(redact(said), 1000)


def _agent_and_run(services: Services, team: str, name: str) -> tuple[StoredAgent, Run] | None:
    with services.database.write() as connection:
        stored = registry.find(connection, team, name)
        return (stored, scheduler.new_run(connection, services, stored)) if stored else None


def _for_each(services: Services, items: Sequence[T], work: Callable[[T], R]) -> list[R | None]:
    def unless_stopping(item: T) -> R | None:
        return None if services.ledger.is_stopping else work(item)

    with ThreadPoolExecutor(AT_ONCE) as pool:
        return [each.result() for each in [pool.submit(copy_context().run, unless_stopping, item) for item in items]]
