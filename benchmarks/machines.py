"""Workers on one PostgreSQL and one Temporal, against a model that takes a second: their rate, and their fairness."""

import itertools
import statistics
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from benchmarks.arena import arena
from benchmarks.rig import SCOUT
from perdure.engine import starting
from perdure.engine.services import Services
from perdure.personas import versions
from perdure.personas.persona import Persona
from perdure.store import runs
from perdure.store.workers import UNCLAIMED
from tests.support.command import wait_for
from tests.support.postgres import Postgres, find_binaries
from tests.support.scripted_model import Asked, Say, call
from tests.support.stores import settings_for

TURNS, UNDER_WAY, MODEL_SECONDS = 5, 60, 1
WARM_SECONDS, TIMED_SECONDS = 8, 12
TEAMS = [f"team-{number}" for number in range(10)]
_PERSONA = Persona.model_validate(SCOUT | {"tools": ["pin_fact"]})


class Cluster:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._answered: list[float] = []
        with services.database.write() as connection:
            for team in (*TEAMS, "quiet"):
                versions.save(connection, team, _PERSONA, "benchmark")

    def reply(self, asked: Asked) -> Say:
        time.sleep(MODEL_SECONDS)
        self._answered.append(time.monotonic())
        return call("pin_fact", fact=str(asked.turn)) if asked.turn < TURNS else Say("Done.")

    def turns_per_second(self) -> float:
        before, began = len(self._answered), time.monotonic()
        time.sleep(TIMED_SECONDS)
        return (len(self._answered) - before) / (time.monotonic() - began)

    def quiet_seconds(self, times: int = 2) -> float:
        """From storing a run of a team that has no other to its end."""
        taken = []
        for _ in range(times):
            began = time.monotonic()
            self._start("quiet")
            wait_for(lambda: not self._running(team="quiet"), "the quiet team's run")
            taken.append(time.monotonic() - began)
        return statistics.mean(taken)

    @contextmanager
    def busy(self, teams: Sequence[str]) -> Iterator[None]:
        """Keep `UNDER_WAY` runs going. Those that are left at the end give way to the next load's as they finish."""
        turns, is_wanted = itertools.cycle(teams), True

        def top_up() -> None:
            while is_wanted:
                for team in itertools.islice(turns, max(UNDER_WAY - self._running(), 0)):
                    self._start(team)
                time.sleep(0.2)

        with ThreadPoolExecutor(1) as pool:
            topping_up = pool.submit(top_up)
            try:
                time.sleep(WARM_SECONDS)
                yield
            finally:
                is_wanted = False
            topping_up.result()

    def check(self) -> None:
        with self._services.database.read() as connection:
            stopped = runs.listing(connection, statuses=["failed", "paused"])
        assert not stopped, stopped[0].reason

    def _start(self, team: str) -> None:
        starting.start(self._services, UNCLAIMED, [_PERSONA.name], ["Go."], team=team)

    def _running(self, **whose: str) -> int:
        with self._services.database.read() as connection:
            return runs.count(connection, "running", **whose)


def measure() -> dict[str, float]:
    if not find_binaries():
        print("No PostgreSQL was found, so the figures of many machines are left out.")
        return {}
    with Postgres(fsync="on") as postgres, arena() as ring:
        url, found = postgres.create_database(), {}
        ring.perdure.environment |= {"PERDURE_DATABASE_URL": url, "PERDURE_TEMPORAL_ADDRESS": ring.address}
        with closing(Services(settings_for(ring.perdure.home, url))) as services:
            cluster = Cluster(services)
            ring.model.script = cluster.reply
            ring.perdure.stand("worker", "--duty", "runs")
            cluster.quiet_seconds(1)  # Warms the worker.
            alone = cluster.quiet_seconds(1)
            with cluster.busy(TEAMS):
                found["turns_1_worker_10_teams"] = cluster.turns_per_second()
            with cluster.busy(TEAMS[:1]):
                found["turns_1_worker_1_team"] = cluster.turns_per_second()
                ring.perdure.stand("worker", "--duty", "runs")
            with cluster.busy(TEAMS[:1]):
                found["turns_2_workers_1_team"] = cluster.turns_per_second()
                found["quiet_team_slowdown"] = cluster.quiet_seconds() / alone
            with cluster.busy(TEAMS):
                found["turns_2_workers_10_teams"] = cluster.turns_per_second()
            cluster.check()
    return found
