"""Looks at EDGAR for an agent's companies without starting a run for each."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TYPE_CHECKING, TypeVar

import structlog
from sqlalchemy import select

from perdure.activities.coverage import assignment_of, last_note_of
from perdure.activities.messages import COVERAGE
from perdure.agents import events, registry, wakeups
from perdure.agents.definition import FILING_EVENTS
from perdure.agents.registry import StoredAgent
from perdure.agents.wakeups import Wakeup
from perdure.core.clock import now, today
from perdure.core.cloudevents import Event
from perdure.core.errors import PerdureError
from perdure.delivery import outbox
from perdure.engine.pipelines import cast
from perdure.engine.services import Services
from perdure.store import teams
from perdure.store.agent_tables import watches
from perdure.store.database import upsert
from perdure.store.runs import Request, Run
from perdure.store.workers import SHARED_QUEUE

if TYPE_CHECKING:
    from perdure.equity.stages import PriorNote

T = TypeVar("T")
R = TypeVar("R")

# Enough requests in flight to keep to the rate limit's pace when each takes most of a second.
AT_ONCE = 8
SOURCE = "perdure/edgar"

_log = structlog.get_logger()


class Lookout:
    def __init__(self, services: Services, stored: StoredAgent) -> None:
        self._services = services
        self._database = services.database
        self._enrolled = stored
        source = services.source(stored.agent.edgar)
        with self._database.write() as connection:
            stages = cast(connection, stored.team, [COVERAGE])
        # The run that a company would get, for asking what that run would find. It is never stored.
        self._would_run = Run(
            team=stored.team,
            pipeline=COVERAGE,
            stages=stages,
            request=Request(as_of=today(), source=source),
            agent=stored.name,
            queue=SHARED_QUEUE,
        )

    def screen(self) -> None:
        """Settle each of a round's wake-ups as quiet, or as needing a run."""
        with self._database.read() as connection:
            waiting = wakeups.listing(
                connection, team=self._enrolled.team, agent=self._enrolled.name, state="screening"
            )
        self._for_each(waiting, self._screen)

    def poll(self) -> None:
        """Raise an event for each filing that has appeared since the last poll."""
        failures = [each for each in self._for_each(self._enrolled.agent.subjects, self._poll) if each]
        if failures:
            _log.warning(
                "could not check for filings", agent=self._enrolled.name, companies=len(failures), first=failures[0]
            )
            with self._database.write() as connection:
                title = f"{self._enrolled.name} could not check {len(failures)} of its companies for filings"
                outbox.alert(
                    connection,
                    self._enrolled,
                    f"poll/{today()}",
                    title,
                    "\n".join(f"- {each}" for each in failures[:10]),
                )

    def _screen(self, wakeup: Wakeup) -> None:
        try:
            standing = self._standing_note(wakeup.subject)
        except PerdureError:
            standing = None  # A run has retries, and says why if it too cannot check.
        with self._database.write() as connection:
            teams.lock(connection, wakeup.team)
            wakeups.change_if(
                connection, wakeup, state="quiet" if standing else "pending", detail=standing.id if standing else None
            )
            if standing is None:
                registry.nudge(connection, wakeup.team, wakeup.agent)

    def _standing_note(self, symbol: str) -> "PriorNote | None":
        """The company's last note, if nothing has changed since."""
        from perdure.equity.stages import is_unchanged

        run = self._would_run.model_copy(update={"subject": symbol})
        edgar, last_note = self._services.edgar(run.request.source), last_note_of(self._services, run)
        note = last_note(edgar.resolve(symbol).subject)
        return note if note and is_unchanged(edgar, assignment_of(self._services, run), lambda _subject: note) else None

    def _poll(self, symbol: str) -> str | None:
        from perdure.equity.watch import is_awaiting_facts, news_of

        team = self._enrolled.team
        try:
            company, news = news_of(self._services.edgar(self._would_run.request.source), symbol, today())
            found = {each.accession: (each.type, each.model_dump(mode="json", exclude={"type"})) for each in news}
            # A report's figures can reach EDGAR's API hours after it is listed, and no new filing marks that moment.
            note = last_note_of(self._services, self._would_run)(company.subject)
            if note and is_awaiting_facts(note.state) and self._standing_note(symbol) is None:
                found[note.id] = f"{FILING_EVENTS}facts", {}
        except PerdureError as error:
            return f"{symbol}: {error}"
        with self._database.read() as connection:
            seen = connection.scalar(select(watches.c.seen).filter_by(team=team, subject=symbol))
        if seen is None or not found.keys() <= set(seen):
            with self._database.write() as connection:
                for key, (kind, data) in () if seen is None else found.items():  # The first poll replays no history.
                    if key not in seen:
                        event = Event(
                            specversion="1.0", id=f"{key}/{symbol}", source=SOURCE, type=kind, subject=symbol, data=data
                        )
                        events.accept(connection, team, event)
                upsert(connection, watches, {"team": team, "subject": symbol, "seen": list(found), "polled_at": now()})
        return None

    def _for_each(self, items: Sequence[T], work: Callable[[T], R]) -> list[R | None]:
        def unless_stopping(item: T) -> R | None:
            return None if self._services.ledger.is_stopping else work(item)

        with ThreadPoolExecutor(AT_ONCE) as pool:
            return [
                each.result() for each in [pool.submit(copy_context().run, unless_stopping, item) for item in items]
            ]
