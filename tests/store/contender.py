"""One of several processes on one store. It acts when a line arrives on its input, and prints what it achieved.

python -m tests.store.contender race|hold URL HOME
"""

import json
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import alembic.command  # noqa: F401  So that no process is late to the migration for importing it.

from perdure.agents import events
from perdure.budget.accounts import Payer
from perdure.budget.prices import Cost
from perdure.budget.reservations import Claim
from perdure.core.cloudevents import Event
from perdure.core.errors import BudgetError, OutageError
from perdure.engine import starting
from perdure.engine.services import Services
from perdure.store import teams, workers
from perdure.store.limiter import Limiter
from tests.support.stores import settings_for

THREADS = 10
PER_SECOND = 50


def wait_for_the_others():
    print("ready", flush=True)
    sys.stdin.readline()


def race(url, home):
    def spend(_):
        with suppress(BudgetError):
            claim = Claim(payer=Payer(), kind="model", name="m", worst=Cost(micros=100_000))
            return services.ledger.spend(claim, lambda: (1, None))
        return 0

    def accept(number):
        with services.database.write() as connection:
            event = Event(specversion="1.0", id=str(number), source="test", type="test")
            return int(not events.accept(connection, "default", event).duplicate)

    def cover(_):
        return starting.start_on_subjects(services, "shared", "coverage", ["QUILL"])[0].id

    def request(_):
        Limiter(services.database, "EDGAR", PER_SECOND).wait()
        return time.time()

    wait_for_the_others()
    services = Services(settings_for(home, url, database_connections=4))
    with services.database.write() as connection:
        teams.set_caps(connection, "default", {"usd_per_day": 1})
        workers.report(connection, home.name, "shared")
    done = {}
    with ThreadPoolExecutor(THREADS) as pool:
        for work in (spend, accept, cover, request):
            wait_for_the_others()
            done[work.__name__] = list(pool.map(work, range(THREADS)))
    print(json.dumps(done), flush=True)


def hold(url, home):
    """Hold the team's lock on one connection, and queue for it on others."""
    from perdure.store import postgres

    postgres.IDLE_SECONDS, postgres.LOCK_SECONDS = postgres.IDLE_SECONDS / 4, postgres.LOCK_SECONDS / 4
    database = Services(settings_for(home, url)).database

    def queue():
        with suppress(OutageError), database.write() as connection:
            teams.lock(connection, "default")

    try:
        with database.write() as connection:
            teams.set_caps(connection, "default", {"usd_per_day": 99})
            for _ in range(5):
                threading.Thread(target=queue).start()
            print("ready", flush=True)
            while True:
                teams.get(connection, "default")
    except OutageError:
        with database.read() as connection:
            print(json.dumps(teams.get(connection, "default").caps), flush=True)


if __name__ == "__main__":
    {"race": race, "hold": hold}[sys.argv[1]](sys.argv[2], Path(sys.argv[3]))
