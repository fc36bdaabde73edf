import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import timedelta

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sqlalchemy import update
from structlog.testing import capture_logs

from perdure.budget import halts, reports, reservations
from perdure.budget.accounts import Payer, in_force
from perdure.budget.caps import Budget
from perdure.budget.ledger import Ledger
from perdure.budget.prices import Cost
from perdure.budget.reservations import Blocked, Claim, Lease, Reservation
from perdure.core import clock
from perdure.core.errors import BudgetError, UnavailableError
from perdure.store import runs, teams
from perdure.store.database import Database
from perdure.store.journal import Step, StepKey
from perdure.store.tables import attempts
from tests.support.command import wait_for
from tests.support.stores import on_both


def capped(micros):
    return lambda connection, payer: {"persona": Budget(usd_per_day=micros / 1e6)}


def claim(micros, persona="p", **fields):
    return Claim(payer=Payer(persona=persona), kind="model", name="m", worst=Cost(micros=micros), **fields)


def expire_leases(database):
    with database.write() as connection:
        connection.execute(update(attempts).values(lease_until=0))


OPERATIONS = st.tuples(
    st.sampled_from(["reserve", "reserve", "settle", "release", "fail", "expire"]),
    st.sampled_from("ab"),
    st.integers(0, 60),
)


@on_both
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(operations=st.lists(OPERATIONS, max_size=40))
def test_no_order_of_events_lets_the_provider_bill_over_a_cap(database, operations):
    """The provider is taken to bill the worst case for every call that is not settled or definitely refused."""
    billed, open_, persona_cap, team_cap = {}, [], 100, 150
    with database.write() as connection:
        teams.set_caps(connection, "default", {"usd_per_day": team_cap / 1e6})
        for operation, persona, amount in operations:
            if operation == "reserve":
                held = None
                with suppress(BudgetError):
                    held = reservations.reserve(connection, claim(amount, persona), capped(persona_cap), Lease(60))
                held = held if isinstance(held, Reservation) else None
                own = sum(micros for each, micros in billed.values() if each == persona)
                fits = own + amount <= persona_cap and sum(micros for _, micros in billed.values()) + amount <= team_cap
                assert bool(held) == fits
                if held:
                    billed[held.id] = persona, amount
                    open_.append(held)
            elif operation == "expire":
                connection.execute(update(attempts).values(lease_until=0))
            elif open_:
                held = open_.pop(amount % len(open_))
                worst = held.claim.worst.micros
                state, cost = {
                    "settle": ("settled", min(amount, worst)),
                    "release": ("released", 0),
                    "fail": ("unknown", worst),
                }[operation]
                for _ in range(2):
                    reservations.close(connection, held, state, Cost(micros=cost), None)
                billed[held.id] = held.claim.payer.persona, cost
        spent = reports.counted_today(connection, "default", "team", "default")
        assert spent * 1_000_000 == sum(micros for _, micros in billed.values()) <= team_cap
        connection.rollback()


@on_both
def test_a_call_blocked_only_by_a_live_reservation_waits_for_it(database):
    ledger, begun, finish = Ledger(database, capped(100)), threading.Event(), threading.Event()
    with ThreadPoolExecutor() as pool:
        pool.submit(ledger.spend, claim(100), lambda: (begun.set() or finish.wait(60), Cost(micros=10)))
        begun.wait(60)
        with database.write() as connection:
            found = reservations.reserve(connection, claim(90), capped(100), Lease(60))
        assert found == Blocked(f"persona/p/{clock.today()}")
        second = pool.submit(ledger.spend, claim(90), lambda: ("sent", None))
        finish.set()
        assert second.result() == "sent"
    with pytest.raises(BudgetError, match=r"usd_per_day of persona p is \$0\.0001"):
        ledger.spend(claim(1), lambda: pytest.fail("sent over the cap"))


@on_both
def test_a_lease_is_renewed_while_its_call_lasts(database):
    def leased_until():
        with database.read() as connection:
            return connection.execute(attempts.select()).one().lease_until

    def work():
        first = leased_until()
        return wait_for(lambda: leased_until() > first), None

    assert Ledger(database, capped(100), lease_seconds=0.2).spend(claim(1), work)
    assert leased_until() < time.time()


@on_both
def test_when_a_lease_lapses_both_attempts_are_reserved_and_one_result_wins(database):
    with database.write() as connection:
        run = runs.create(connection, runs.Run(pipeline="p", stages=(), request=runs.Request(), queue="q"))
    key = StepKey(run_id=run.id, stage="p", turn=1)
    asked = claim(10, step=key).model_copy(update={"payer": Payer(run_id=run.id)})
    ledger = Ledger(database, capped(100), lease_seconds=600)

    def answer(text):
        return Step(key=key, kind="model", name="m", request={}, result={"text": text}), Cost(micros=7)

    def slow():
        expire_leases(database)
        Ledger(database, capped(100)).step(asked, lambda: answer("second"))
        return answer("first")

    assert ledger.step(asked, slow).result == {"text": "second"}
    assert ledger.step(asked, lambda: pytest.fail("a journaled step was sent again")).result == {"text": "second"}
    with database.read() as connection:
        assert reports.spend_of_runs(connection, [run.id])[run.id].usd * 1_000_000 == 14


@on_both
def test_a_cap_has_room_again_when_its_window_turns(database, monkeypatch):
    ledger = Ledger(database, capped(10))
    with pytest.raises(UnavailableError):
        ledger.spend(claim(10), lambda: (_ for _ in ()).throw(UnavailableError("timed out")))
    with pytest.raises(BudgetError):
        ledger.spend(claim(10), lambda: ("sent", None))
    monkeypatch.setattr(reservations, "now", lambda: clock.now() + timedelta(days=1))
    assert ledger.spend(claim(10), lambda: ("sent", None)) == "sent"


@on_both
def test_a_halt_reaches_other_processes_until_it_is_lifted(database):
    ledger = Ledger(database, capped(100))
    with closing(Database(database.engine.url.render_as_string())) as other:
        with other.write() as connection:
            halts.halt(connection, None)
        with pytest.raises(BudgetError, match="halted"):
            ledger.spend(claim(1), lambda: pytest.fail("sent during a halt"))
        with other.write() as connection:
            halts.lift(connection, None)
    assert ledger.spend(claim(1), lambda: ("sent", None)) == "sent"


@on_both
def test_crossing_eighty_percent_warns_once(database):
    ledger = Ledger(database, capped(100))
    with capture_logs() as logs:
        for _ in range(10):
            ledger.spend(claim(10), lambda: (None, None))
    assert [each["cap"] for each in logs if each["log_level"] == "warning"] == ["usd_per_day"]


def test_nothing_is_unlimited_unless_someone_writes_so():
    defaults = in_force({})
    assert all(defaults["run"].limit(f"{unit}_per_run") for unit in ("usd", "tokens", "steps", "seconds"))
    assert all(defaults[holder].limit("usd_per_month") for holder in ("persona", "agent", "team"))
    assert in_force({"persona": Budget(usd_per_run="unlimited")})["run"].limit("usd_per_run") is None
    assert in_force({"persona": Budget(usd_per_run="unlimited"), "team": Budget(usd_per_run=3)})["run"].usd_per_run == 3
