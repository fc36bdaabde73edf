"""Warns the agents' owners of a disk that is filling, while there is still room to store the warning."""

import shutil
import socket
from collections import deque
from datetime import datetime, timedelta

from perdure.agents import incidents, registry
from perdure.agents.registry import StoredAgent
from perdure.core.clock import now
from perdure.engine.services import Services
from perdure.store import teams

NOTICE = timedelta(days=3)
# The rate of filling is taken over at least the first and at most the second.
SHORTEST_SPAN, LONGEST_SPAN = timedelta(hours=6), timedelta(days=1)
# So that a disk which hovers at the limit sends one alert, it has recovered only with this many times the margin.
RECOVERED_AT = 1.5
_REMEDY = "`perdure store size` says what takes the room, and `disk_alert_mb` sets the margin."


class DiskWatch:
    """Watches the disk of this machine's home."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._samples = deque[tuple[datetime, int]]()

    def check(self) -> None:
        least = self._services.settings.disk_alert_mb * 1e6
        if not least:
            return
        free = shutil.disk_usage(self._services.settings.home).free
        daily = self._daily_use(free)
        needed = max(least, daily * NOTICE.days)
        if free < needed:
            rate = f", and it loses {daily / 1e6:,.0f} MB a day" if daily > 0 else ""
            self._report(f"{free / 1e6:,.0f} MB is free on {socket.gethostname()}{rate}.")
        elif free >= RECOVERED_AT * needed:
            self._resolve(f"{free / 1e6:,.0f} MB is free on {socket.gethostname()}.")

    def _daily_use(self, free: int) -> float:
        self._samples.append((now(), free))
        while now() - self._samples[0][0] > LONGEST_SPAN:
            self._samples.popleft()
        then, free_then = self._samples[0]
        span = now() - then
        return (free_then - free) / (span / timedelta(days=1)) if span >= SHORTEST_SPAN else 0

    def _report(self, said: str) -> None:
        body = f"{said} Runs stop when it is full. {_REMEDY}"
        for stored in self._messengers():
            with self._services.database.write() as connection:
                teams.lock(connection, stored.team)
                incidents.report(connection, stored, "disk filling", socket.gethostname(), "A disk is filling", body)

    def _resolve(self, said: str) -> None:
        database, this = self._services.database, {"kind": "disk filling", "subject": socket.gethostname()}
        with database.read() as connection:
            agents = registry.listing(connection)
            over = [(a, each) for a in agents for each in incidents.of_agent(connection, a.team, a.name, **this)]
        for stored, incident in over:
            with database.write() as connection:
                incidents.resolve(connection, stored, incident, said)

    def _messengers(self) -> list[StoredAgent]:
        """Enough agents to reach every target of alerts, since many may have the same."""
        with self._services.database.read() as connection:
            agents = registry.listing(connection)
        chosen, reached = [], set[object]()
        for stored in agents:
            if new := {(stored.team, each) for each in stored.targets if "alert" in each.only} - reached:
                chosen.append(stored)
                reached |= new
        return chosen
