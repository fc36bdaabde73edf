"""What only a server can get wrong: many processes, few connections, restarts and frozen clients."""

import json
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest
from sqlalchemy import select, text

from perdure.budget.accounts import Payer, caller
from perdure.budget.caps import Budget
from perdure.budget.ledger import Ledger
from perdure.budget.prices import Cost
from perdure.budget.reservations import Claim
from perdure.core.errors import BudgetError, InputError, OutageError, SettingsError
from perdure.store import teams
from perdure.store.database import Database
from perdure.store.tables import personas
from tests.store.contender import PER_SECOND, THREADS
from tests.support.command import wait_for
from tests.support.stores import on_postgres

WAITING = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"


@pytest.fixture
def contend(tmp_path):
    started = []

    def start(task, url):
        command = [sys.executable, "-m", "tests.store.contender", task, url, tmp_path / f"home-{len(started)}"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        started.append(subprocess.Popen(command, cwd=Path(__file__).parents[2], text=True, bufsize=1, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def until(process, beginning):
    return next(line for line in process.stdout if line.startswith(beginning))


def test_processes_migrate_at_once_and_share_a_cap_an_event_a_run_and_a_rate(postgres, contend):
    url = postgres.create_database(migrated=False)
    processes = [contend("race", url) for _ in range(3)]
    for _ in range(5):
        for process in processes:
            until(process, "ready")
        began = time.time()
        for process in processes:
            process.stdin.write("\n")
    reports = [json.loads(until(process, "{")) for process in processes]
    done = {name: [each for report in reports for each in report[name]] for name in reports[0]}
    assert (sum(done["spend"]), sum(done["accept"]), len(set(done["cover"]))) == (10, THREADS, 1)
    # A request can be late for its turn and never early, and each turn is an interval after the one before.
    assert all(at > began + number / PER_SECOND for number, at in enumerate(sorted(done["request"])))


@on_postgres
def test_a_frozen_process_loses_the_teams_lock_once_and_for_all_its_connections(postgres, store_url, database, contend):
    with database.write() as connection:
        teams.set_caps(connection, "default", {"usd_per_day": 1})
    frozen = contend("hold", store_url)
    until(frozen, "ready")
    wait_for(lambda: postgres.execute(WAITING, store_url) == [(5,)])
    frozen.send_signal(signal.SIGSTOP)
    with database.write() as connection:
        assert teams.lock(connection, "default").caps == {"usd_per_day": 1}
    # Had they stayed in the queue, each would have been given the lock, and been ended in its turn.
    sessions = "SELECT sessions_fatal FROM pg_stat_database WHERE datname = current_database()"
    assert postgres.execute(WAITING, store_url) == [(0,)]
    assert postgres.execute(sessions, store_url)[0][0] <= 2
    frozen.send_signal(signal.SIGCONT)
    assert json.loads(until(frozen, "{")) == {"usd_per_day": 1}


def test_many_threads_share_few_connections_and_a_sign_of_life_goes_ahead(postgres, postgres_url, monkeypatch):
    def count(_):
        with database.read() as outer, database.write() as connection:
            teams.get(outer, "default")
            caps = teams.lock(connection, "default").caps
            with database.read() as inner:
                teams.names(inner)
            teams.set_caps(connection, "default", {"count": caps.get("count", 0) + 1})

    monkeypatch.setattr("perdure.store.postgres.LOCK_SECONDS", 0.05)
    with closing(Database(postgres_url, connections=3)) as database, closing(Database(postgres_url)) as other:
        count(0)
        with ThreadPoolExecutor(200) as pool, other.write() as holder:
            teams.lock(holder, "default")
            earlier = postgres.log().count("lock timeout")
            counting = pool.map(count, range(199))
            # They wait for longer than one wait may last.
            wait_for(lambda: teams.get(holder, "default") and postgres.log().count("lock timeout") > earlier + 4)
            with database.write(urgent=True) as connection:
                assert teams.get(connection, "default").caps == {"count": 1}
                assert database.engine.pool.checkedout() == 3
        list(counting)
        with database.read() as connection:
            assert teams.get(connection, "default").caps == {"count": 200}


@on_postgres
def test_a_team_whose_threads_all_wait_for_its_lock_leaves_connections_for_another(postgres, store_url, database):
    def lock(team):
        with teams.serving(team), database.write() as connection:
            return teams.lock(connection, team).id

    lock("busy")
    with ThreadPoolExecutor(31) as pool, closing(Database(store_url)) as other, other.write() as holder:
        teams.lock(holder, "busy")
        busy = [pool.submit(lock, "busy") for _ in range(30)]
        wait_for(lambda: teams.get(holder, "busy") and postgres.execute(WAITING, store_url)[0][0] >= 5)
        quiet = pool.submit(lock, "quiet")
        wait_for(lambda: teams.get(holder, "busy") and quiet.done(), "the quiet team", 20)
        assert quiet.result() == "quiet" and not any(each.done() for each in busy)
    assert [each.result() for each in busy] == ["busy"] * 30


@on_postgres
def test_a_teams_steps_go_on_side_by_side_and_the_last_room_goes_to_one_of_them(postgres, store_url, database):
    def caps_of(connection, payer):
        if payer.subject == "slow" and not reached.is_set():
            reached.set()
            wait_for(lambda: teams.get(connection, "default") and go_on.is_set())
        return {"persona": Budget(usd_per_day=1)}

    def spend(cents, subject=None):
        claim = Claim(
            payer=Payer(persona="p", subject=subject), kind="model", name="m", worst=Cost(micros=cents * 10**4)
        )
        return ledger.spend(claim, lambda: ("sent", None))

    def lock():
        with database.write() as connection:
            teams.lock(connection, "default")

    ledger, reached, go_on = Ledger(database, caps_of), threading.Event(), threading.Event()
    spend(85)
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(spend, 10, "slow")
        reached.wait()
        try:
            assert spend(10) == "sent"
            alone = pool.submit(lock)
            wait_for(lambda: postgres.execute(WAITING, store_url) == [(1,)], "the lock to wait for the step", 20)
        finally:
            go_on.set()
        assert isinstance(slow.exception(), BudgetError) and alone.exception() is None
    assert spend(5) == "sent"


@on_postgres
def test_steps_that_share_accounts_in_any_order_spend_a_cap_exactly_and_never_deadlock(postgres, database):
    def spend(number):
        persona, *callers = ("abc", "cba", "bca")[number % 3]
        claim = Claim(payer=Payer(persona=persona, callers=callers), kind="model", name="m", worst=Cost(micros=20_000))
        with suppress(BudgetError):
            return ledger.spend(claim, lambda: (1, Cost(micros=10_000)))
        return 0

    caps = dict.fromkeys(["persona", *map(caller, "abc")], Budget(usd_per_day=1))
    ledger, earlier = Ledger(database, lambda *_: caps), postgres.log().count("deadlock")
    with ThreadPoolExecutor(16) as pool:
        assert sum(pool.map(spend, range(120))) == 99  # The worst case of another would not fit.
    assert postgres.log().count("deadlock") == earlier


@on_postgres
def test_a_crash_is_an_outage_and_afterwards_stale_connections_are_replaced(postgres, store_url, database):
    with closing(Database(store_url)) as unused:
        with database.write() as connection:
            teams.lock(connection, "kept")
        try:
            with pytest.raises(OutageError), database.write() as connection:
                teams.lock(connection, "lost")
                postgres.crash()
            with pytest.raises(OutageError, match="reachable"), database.read():
                pass
        finally:
            postgres.start()
        for each in (database, unused):
            with each.write() as connection:
                assert teams.names(connection) == ["kept"]


@on_postgres
def test_a_deadlock_is_an_outage_and_a_value_that_can_never_fit_is_not(postgres, database):
    both = threading.Barrier(2)

    def cross(names):
        with database.write() as connection:
            connection.execute(text("SET LOCAL deadlock_timeout = 10"))
            teams.lock(connection, names[0])
            both.wait()
            teams.lock(connection, names[1])

    with ThreadPoolExecutor() as pool:
        errors = [each.exception() for each in [pool.submit(cross, names) for names in ("ab", "ba")]]
    [error] = filter(None, errors)
    assert isinstance(error, OutageError) and "deadlock" in str(error)
    with pytest.raises(InputError, match="cannot hold"), database.read() as connection:
        connection.execute(select(personas).filter_by(version=2**40))


def test_a_mistake_in_the_settings_is_named(postgres, postgres_url, monkeypatch):
    postgres.execute("CREATE ROLE stranger LOGIN")
    with pytest.raises(SettingsError, match="owner") as refused:
        Database(postgres_url.replace("postgres@", "stranger:hunter2@"))
    assert "hunter2" not in str(refused.value)
    with pytest.raises(SettingsError, match="option"):
        Database(f"{postgres_url}?ssl_mode=require")
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(SettingsError, match=r"perdure\[postgres\]"):
        Database(postgres_url)
