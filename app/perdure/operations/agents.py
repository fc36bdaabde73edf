"""Shows, pauses and wakes agents, and takes in the events that wake them."""

import builtins
from datetime import date, datetime
from typing import Annotated

from pydantic import Field

from perdure.agents import events, registry, rounds, wakeups
from perdure.agents.events import Receipt, Received
from perdure.agents.wakeups import Wakeup
from perdure.control import agents
from perdure.control.agents import AgentReport, AgentStatus
from perdure.core.clock import today
from perdure.core.cloudevents import Event
from perdure.core.errors import InputError
from perdure.core.model import Frozen, Lines
from perdure.operations.base import PAGE, Count, IdempotencyKey, Operations, Search, operation


class Digest(Frozen):
    agent: str
    closed_at: datetime
    markdown: str


class Woken(Frozen):
    wakeups: int


class AgentOperations(Operations):
    @operation("GET", "/agents")
    def list(self) -> builtins.list[AgentStatus]:
        """With their last and next wake-ups."""
        return agents.statuses(self._services, self._team)

    def names(self) -> builtins.list[str]:
        with self._database.read() as connection:
            return [each.name for each in registry.listing(connection, self._team)]

    @operation("GET", "/agents/{name}")
    def show(self, name: str) -> AgentReport:
        """With its latest wake-ups, and what it could not deliver."""
        return agents.agent_report(self._services, self._team, name)

    @operation("GET", "/agents/{name}/wakeups")
    def wakeups(
        self, name: str, *, search: Search = "", offset: Count = 0, limit: Count = PAGE
    ) -> builtins.list[Wakeup]:
        """Newest first. `search` looks in each one's subject, cause, state and run."""
        with self._database.read() as connection:
            registry.get(connection, self._team, name)
            return wakeups.listing(connection, team=self._team, agent=name, search=search, offset=offset, limit=limit)

    @operation("GET", "/digests")
    def digests(self) -> builtins.list[Digest]:
        """Each agent's latest."""
        with self._database.read() as connection:
            stored = registry.listing(connection, self._team)
            latest = [rounds.last_closed(connection, self._team, each.name) for each in stored]
        return [
            Digest(agent=each.agent, closed_at=each.closed_at, markdown=each.digest)
            for each in latest
            if each and each.digest
        ]

    @operation("POST", "/agents/{name}/pause", status=204)
    def pause(self, name: str) -> None:
        """Start and wake no more runs. Events wait, and ticks pass."""
        with self._database.write() as connection:
            registry.set_paused(connection, self._team, name, paused=True)

    @operation("POST", "/agents/{name}/unpause", status=204)
    def unpause(self, name: str) -> None:
        """Go on, beginning with the events that have waited."""
        with self._database.write() as connection:
            registry.set_paused(connection, self._team, name, paused=False)

    @operation("POST", "/agents/{name}/trigger", status=202, headers=("idempotency_key",))
    def trigger(self, name: str, subjects: Lines = (), *, idempotency_key: IdempotencyKey | None = None) -> Woken:
        """Wake it now, on these subjects or else on all of its own. The same `Idempotency-Key` wakes it once."""
        return Woken(wakeups=agents.trigger(self._services, self._team, name, subjects, idempotency_key))

    @operation("POST", "/agents/{name}/backfill", status=202)
    def backfill(self, name: str, first: date, last: date) -> Woken:
        """Run it for each of its days in a range, each as of that day."""
        if (last - today()).days > 1:
            raise InputError(f"{last} is in the future. Give today or an earlier day.")
        return Woken(wakeups=agents.backfill(self._services, self._team, name, first, last))

    @operation("POST", "/agents/{name}/delete", status=204)
    def delete(self, name: str) -> None:
        """Delete it, and cancel its unfinished runs and its timers."""
        with self._database.write() as connection:
            registry.remove(connection, self._team, name)


class EventOperations(Operations):
    @operation("POST", "/events", status=202)
    def send(self, event: Event) -> Receipt:
        """Store it, and wake the agents and runs that it matches."""
        return agents.send_event(self._services, self._team, event)

    @operation("GET", "/events")
    def list(
        self, unmatched: bool = False, limit: Annotated[int, Field(ge=1, le=1000)] = 100
    ) -> builtins.list[Received]:
        """Newest first."""
        with self._database.read() as connection:
            return events.listing(connection, self._team, unmatched=unmatched, limit=limit)
