"""Reserve, send once, settle. Every paid call and every step goes through here."""

import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import TypeVar
from weakref import WeakValueDictionary

from sqlalchemy import Connection

from perdure.budget import reservations
from perdure.budget.leases import LEASE_SECONDS, Leases
from perdure.budget.prices import Cost
from perdure.budget.reservations import CapsOf, Claim, Reservation, State
from perdure.core import metrics, tracing
from perdure.core.errors import BudgetError, OutageError, PerdureError, UnavailableError
from perdure.core.faults import fault_point
from perdure.core.money import MICROS
from perdure.core.threads import in_thread
from perdure.store import approvals, fence, journal, runs, teams
from perdure.store.database import Database
from perdure.store.journal import Step, StepKey
from perdure.store.schema import ERASED

T = TypeVar("T")

# Returns its result with what it cost, or with None if that is unknown and the worst case must stand.
Work = Callable[[], tuple[T, Cost | None]]

_POLL_SECONDS = 0.2  # How soon a waiter notices that another process has settled.
_STOPPING = "The worker is stopping. `perdure resume` goes on from this step."


class Overdue(Exception):
    """Raised by work that has stopped waiting for a call which it cannot stop. `late` gives the step if it ends."""

    def __init__(self, late: Callable[[], Step]) -> None:
        self.late = late


class Ledger:
    def __init__(self, database: Database, caps_of: CapsOf, *, lease_seconds: float = LEASE_SECONDS) -> None:
        self._database = database
        self._caps_of = caps_of
        self._leases = Leases(database, lease_seconds)
        self._settled = threading.Condition()
        self._stopping = threading.Event()
        self._step_locks: WeakValueDictionary[StepKey | None, threading.Lock] = WeakValueDictionary()

    def step(self, claim: Claim, work: Work[Step]) -> Step:
        """Do a step unless the journal has it, and return the result that the journal keeps."""
        with self._settled:
            own_turn = self._step_locks.setdefault(claim.step, threading.Lock())
        # An attempt in this process is alive even if it has held the interpreter for so long that its lease lapsed.
        with own_turn:
            found = self._reserve(claim)
            if isinstance(found, Step):
                return found
            with self._leases.keep(found.id), _span(claim):
                fault_point(f"{claim.kind}:reserved")
                step, cost = self._attempt(found, work)
                fault_point(f"{claim.kind}:answered")
                kept = self._close(found, "settled", cost or claim.worst, step=step)
        if kept is None:
            raise fence.ErasedError
        fault_point(f"{claim.kind}:journaled")
        return kept

    def free_step(self, claim: Claim, work: Callable[[], Step]) -> Step:
        """Do a step that costs nothing and changes nothing, then count and journal it in one transaction.

        If a cap turns out to forbid it, its result is dropped.
        """
        with _span(claim):
            began, step = time.time(), work()
            fault_point(f"{claim.kind}:answered")
            kept = self._reserve(claim, done=(step, began))
        assert isinstance(kept, Step)
        _count(claim, "settled", Cost())
        fault_point(f"{claim.kind}:journaled")
        return kept

    def spend(self, claim: Claim, work: Work[T]) -> T:
        """Make a paid call that is not a step of a run."""
        reservation = self._reserve(claim)
        assert isinstance(reservation, Reservation)
        with self._leases.keep(reservation.id), _span(claim):
            result, cost = self._attempt(reservation, work)
            self._close(reservation, "settled", cost or claim.worst)
        return result

    @property
    def is_stopping(self) -> bool:
        return self._stopping.is_set()

    def stop(self) -> None:
        """Begin nothing more, and end every wait. Calls in flight still settle."""
        self._stopping.set()

    def pause(self, seconds: float) -> None:
        """Wait, unless the worker is stopping."""
        if self._stopping.wait(seconds):
            raise OutageError(_STOPPING)

    def _reserve(self, claim: Claim, done: tuple[Step, float] | None = None) -> Reservation | Step:
        while not self._stopping.is_set():
            with self._database.write() as connection:
                team = teams.lock(connection, claim.payer.team)
                if claim.step and (step := journal.get(connection, claim.step)):
                    return step
                fence.check(connection)
                try:
                    lease, since = self._leases.seconds, done[1] if done else None
                    if reservation := reservations.reserve(
                        connection, team, claim, self._caps_of, lease, done_since=since
                    ):
                        return journal.record(connection, done[0]) if done else reservation
                except BudgetError:
                    metrics.REFUSALS.labels(team.id).inc()
                    raise
            with self._settled:
                self._settled.wait(_POLL_SECONDS)
        raise OutageError(_STOPPING)

    def _attempt(self, reservation: Reservation, work: Work[T]) -> tuple[T, Cost | None]:
        try:
            return work()
        except Overdue as overdue:
            with self._database.write() as connection:
                teams.lock(connection, reservation.claim.payer.team)
                in_thread(partial(self._await_late, reservations.mark_overdue(connection, reservation), overdue.late))
            raise
        except Exception as error:
            if isinstance(error, PerdureError) and error.unbilled:
                state: State = "released" if isinstance(error, UnavailableError) else "refused"
                self._close(reservation, state, Cost(), error=str(error))
            else:
                said = str(error) if isinstance(error, PerdureError) else type(error).__name__
                self._close(reservation, "unknown", reservation.claim.worst, error=said)
            raise

    def _await_late(self, reservation: Reservation, late: Callable[[], Step]) -> None:
        """Its lease says that it is still running, and its result makes a person's decision needless."""
        with self._leases.keep(reservation.id):
            step, _ = self._attempt(reservation, lambda: (late(), None))
            self._close(reservation, "settled", Cost(), step=step)

    def _close(
        self, reservation: Reservation, state: State, cost: Cost, *, step: Step | None = None, error: str | None = None
    ) -> Step | None:
        while True:
            try:
                with self._database.write() as connection:
                    if not self._database.is_sqlite:
                        teams.lock(connection, reservation.claim.payer.team)
                    is_erased = fence.is_broken(connection)
                    reservations.close(connection, reservation, state, cost, ERASED if error and is_erased else error)
                    kept = _record(connection, reservation.claim, step, is_erased) if step else None
            except OutageError:
                # This result has been paid for and exists nowhere else, so it is held until the store is back.
                if self._stopping.wait(_POLL_SECONDS):
                    raise
            else:
                with self._settled:
                    self._settled.notify()
                _count(reservation.claim, state, cost)
                return kept


def _record(connection: Connection, claim: Claim, step: Step, is_erased: bool) -> Step | None:
    """After an erasure a model is asked again, but a tool has had its effect, so only its text is left out."""
    if is_erased:
        if step.kind == "model" or runs.get(connection, step.key.run_id).status == "cancelled":
            return None
        result = step.result | {"text": f"The call ended, and its result was {ERASED}."}
        step = step.model_copy(update={"request": {"arguments": "{}"}, "result": result})
    if claim.most_starts is not None:
        approvals.withdraw(connection, step.key.run_id, step=step.key.label)
    return journal.record(connection, step)


def _span(claim: Claim) -> AbstractContextManager[None]:
    # A tool's name is the model's to make up, so it stays out of traces.
    return tracing.span(
        f"{claim.kind} call",
        model=None if claim.kind == "tool" else claim.name,
        step=claim.step.label if claim.step else None,
    )


def _count(claim: Claim, state: State, cost: Cost) -> None:
    metrics.STEPS.labels(claim.kind, state).inc()
    if claim.kind != "tool":
        metrics.TOKENS.labels(claim.name, "input").inc(cost.input_tokens)
        metrics.TOKENS.labels(claim.name, "output").inc(cost.output_tokens)
        metrics.SPEND.labels(claim.payer.team).inc(cost.micros / MICROS)
        usage = {"gen_ai.usage.input_tokens": cost.input_tokens, "gen_ai.usage.output_tokens": cost.output_tokens}
        tracing.annotate(usd=cost.micros / MICROS, **usage)
