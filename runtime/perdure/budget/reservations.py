"""Reservations and the totals that they add to, each part inside a transaction that holds the team's lock.

On PostgreSQL steps may share that lock. Each then changes the totals last of all, so that their rows are locked only
until its commit, and is rolled back if the new totals are near a cap or over it.
"""

import json
import time
import uuid
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from functools import cache, lru_cache
from typing import Any, Literal, NamedTuple

import structlog
from sqlalchemy import Connection, bindparam, case, func, insert, literal, select, update

from perdure.budget.accounts import Account, Payer, Unit, accounts_of, in_force, in_unit, show
from perdure.budget.caps import Budget
from perdure.budget.halts import HALTED
from perdure.budget.prices import Cost
from perdure.core.clock import now
from perdure.core.errors import BudgetError, ReachedCap, RunCancelled
from perdure.core.model import Frozen
from perdure.core.waiting import may_suspend
from perdure.store import fence, journal, waits
from perdure.store.database import insert_new
from perdure.store.journal import Step, StepKey
from perdure.store.prepared import Prepared
from perdure.store.runs import lock_row as lock_run
from perdure.store.tables import attempts, runs, teams, totals
from perdure.store.teams import lock as lock_team
from perdure.store.teams import share as share_team

WARN_AT = 0.8

# Gives the caps that are written today for a payer's persona and agent.
CapsOf = Callable[[Connection, Payer], dict[str, Budget]]
Amounts = dict[Unit, int]
# `unknown` is an attempt that failed after it may have been charged for. It stays at its worst case.
# `unmeasured` was answered with no word of its usage, and stays at its worst case too.
# `failed` gave no result, and cost what its provider reported.
# `released` and `refused` cost nothing, and `refused` could not succeed if it were repeated.
# `overdue` is a tool that is past its timeout and still running.
# `unsent` is a tool's call that reached no one, and so is not a start of it.
State = Literal["held", "overdue", "settled", "unmeasured", "failed", "released", "refused", "unknown", "unsent"]
OPEN: tuple[State, ...] = ("held", "overdue")

_log = structlog.get_logger()

# Each statement costs more than its work does, so the ledger's are few and are built once.
_HELD_UNTIL = func.max(case((attempts.c.state == "held", attempts.c.lease_until), else_=0))
_EARLIER = select(_HELD_UNTIL).filter_by(run_id=bindparam("run_id"), step=bindparam("step"))
_STARTS = _EARLIER.with_only_columns(func.count()).where(attempts.c.state != "unsent")
_PAYER = Prepared(
    select(
        teams.c.caps.label("team_caps"),
        runs.c.status,
        runs.c.caps,
        runs.c.seconds,
        runs.c.generation,
        runs.c.erasures,
        waits.ANY_WAITS.label("has_waiters"),
        HALTED.label("halted"),
        # Null if the step has had no attempt.
        _EARLIER.scalar_subquery().label("leased_until"),
    )
    .select_from(teams.outerjoin(runs, runs.c.id == bindparam("run_id")))
    .where(teams.c.id == bindparam("team"))
)
_OPEN = Prepared(insert(attempts))
_CLOSE = Prepared(
    update(attempts).where(attempts.c.id == bindparam("attempt"), attempts.c.state.in_(list(map(literal, OPEN))))
)
# Steps that ran side by side share their seconds: only the time not yet counted is added.
_FROM = case((runs.c.timed_until > bindparam("began"), runs.c.timed_until), else_=bindparam("began"))
_TIME = Prepared(
    update(runs)
    .where(runs.c.id == bindparam("run"), runs.c.timed_until < bindparam("ended"))
    .values(seconds=runs.c.seconds + bindparam("ended") - _FROM, timed_until=bindparam("ended"))
)


class Claim(Frozen):
    """What an attempt asks for before it begins."""

    payer: Payer
    kind: Literal["model", "tool", "embedding"]
    name: str
    worst: Cost = Cost()
    step: StepKey | None = None
    # How many attempts the step may have in all, if a second could repeat an effect.
    most_starts: int | None = None
    # If a cap refuses it, a smaller claim follows.
    can_shrink: bool = False


class Lease(NamedTuple):
    """How long a reservation holds unless it is renewed, and the worker that renews it."""

    seconds: float
    worker: str | None = None


class AlreadyStarted(Exception):
    """The step has had all the attempts that its claim allows, and none of them has given a result."""

    def __init__(self, starts: int) -> None:
        self.starts = starts


class Contended(Exception):
    """What a transaction that shares the team's lock was to do must be decided with the lock to itself."""


@dataclass(frozen=True)
class Reservation:
    id: str
    claim: Claim
    day: date
    began: float | None
    # Whether any of the team's steps was waiting for room when this was made.
    has_waiters: bool = False


@dataclass(frozen=True)
class Blocked:
    """Live reservations are in the way. Room may come when one that is charged to `account` is closed."""

    account: str
    # When to look again untold, if what is in the way is the lease of another attempt at the same step.
    seconds: float | None = None


def share(connection: Connection, payer: Payer) -> None:
    """Begin a transaction that goes on beside those of the team's other runs."""
    share_team(connection, payer.team)
    if payer.run_id:
        lock_run(connection, payer.run_id)


def reserve(
    connection: Connection,
    claim: Claim,
    caps_of: CapsOf,
    lease: Lease,
    *,
    done: tuple[Step, float] | None = None,
    shared: bool = False,
) -> Reservation | Blocked | Step:
    """Reserve the worst case, unless the journal has the step. Raises when waiting cannot help.

    It locks the team, unless the lock is `shared` already. A step that is free and is `done`, since the time that is
    given with it, is entered as settled and journaled.
    """
    payer, moment = claim.payer, now()
    label = claim.step.label if claim.step else None
    asked = {"team": payer.team, "run_id": payer.run_id, "step": label}
    # SQLite's transactions exclude one another anyway, so there the lock serves only to create a new team.
    found = _PAYER.first(connection, asked) if shared or connection.dialect.name == "sqlite" else None
    if shared and (found is None or found.has_waiters or (found.leased_until or 0) > time.time()):
        raise Contended
    if found is None:
        lock_team(connection, payer.team)
        found = _PAYER.first(connection, asked)
    is_first = found.leased_until is None
    if claim.step and not is_first and (step := journal.get(connection, claim.step)):
        return step
    _check_run(found, payer)
    accounts = accounts_of(payer, moment.date())
    if (left := (found.leased_until or 0) - time.time()) > 0:
        return Blocked(accounts[0].key, left)
    if claim.most_starts is not None and not is_first:
        starts = connection.execute(_STARTS, {"run_id": payer.run_id, "step": label}).scalar_one()
        if starts >= claim.most_starts:
            raise AlreadyStarted(starts)
    budgets = _budgets(found, claim, caps_of(connection, payer))
    need: Amounts = {"usd": claim.worst.micros, "tokens": claim.worst.tokens, "steps": int(bool(label) and is_first)}
    if shared and payer.run_id:
        _open_account(connection, payer.team, accounts[0].key)
    if not shared and (short := _short_account(connection, payer.team, accounts, budgets, need)):
        return Blocked(short.key)
    began = done[1] if done else time.time()
    reservation = Reservation(uuid.uuid4().hex, claim, moment.date(), began, found.has_waiters)
    row: dict[str, Any] = {
        "id": reservation.id,
        "step": label,
        "kind": claim.kind,
        "name": claim.name,
        "day": reservation.day,
    }
    if done:
        row |= {"state": "settled", "lease_until": 0, "worker": None}
    else:
        row |= {"state": "held", "lease_until": time.time() + lease.seconds, "worker": lease.worker}
    _OPEN.run(connection, {**row, "created_at": moment, **payer.model_dump(), **claim.worst.model_dump()})
    outcome: Reservation | Step = reservation
    if done:
        _count_time(connection, reservation)
        outcome = journal.record(connection, done[0])
    after = _add(connection, payer.team, accounts, need)
    if shared and not _is_routine(accounts, budgets, need, after):
        raise Contended
    return outcome


def close(connection: Connection, reservation: Reservation, state: State, cost: Cost, error: str | None) -> None:
    """Replace the worst case with `cost`, in the day and month that it was reserved in."""
    claim = reservation.claim
    outcome = {"attempt": reservation.id, "state": state, "lease_until": 0, "error": error}
    if not _CLOSE.run(connection, outcome | cost.model_dump()):
        return  # An earlier try committed, and lost its connection before it heard so.
    _count_time(connection, reservation)
    if cost != claim.worst:
        change: Amounts = {
            "usd": cost.micros - claim.worst.micros,
            "tokens": cost.tokens - claim.worst.tokens,
            "steps": 0,
        }
        _add(connection, claim.payer.team, accounts_of(claim.payer, reservation.day), change)
    if cost.micros > claim.worst.micros:
        _log.warning("the provider billed more than was reserved, so later calls reserve more", model=claim.name)


def mark_overdue(connection: Connection, reservation: Reservation) -> Reservation:
    """The run's clock stops for it. The reservation that is returned closes it without counting any more time."""
    held = update(attempts).filter_by(id=reservation.id, state="held")
    connection.execute(held.values(state="overdue", error="It is past its timeout."))
    _count_time(connection, reservation)
    return replace(reservation, began=None)


def renew(connection: Connection, attempt_ids: Collection[str], seconds: float) -> None:
    ours = update(attempts).where(attempts.c.id.in_(attempt_ids), attempts.c.state.in_(OPEN))
    connection.execute(ours.values(lease_until=time.time() + seconds))


def end_leases(connection: Connection, workers: Collection[str]) -> set[str]:
    """Let the leases of dead workers lapse now, and return the runs that they were for."""
    theirs = update(attempts).where(attempts.c.lease_until > time.time(), attempts.c.worker.in_(workers))
    return set(filter(None, connection.scalars(theirs.values(lease_until=0).returning(attempts.c.run_id))))


def release_unconfirmed(connection: Connection, team: str, run_id: str | None) -> int:
    """Give back what was reserved for calls that failed or were lost, and return it in micro-dollars."""
    lock_team(connection, team)
    # An hour after its lease lapsed, or with its worker known to be dead, nobody is going to settle it.
    is_lost = (attempts.c.state == "held") & (attempts.c.lease_until < time.time() - 3600)
    query = select(attempts).where(attempts.c.team == team, attempts.c.kind != "tool")
    query = query.where((attempts.c.state == "unknown") | is_lost)
    rows = connection.execute(query.where(attempts.c.run_id == run_id) if run_id else query).all()
    for row in rows:
        connection.execute(update(attempts).filter_by(id=row.id).values(state="released", **Cost().model_dump()))
        payer = Payer(team=team, run_id=row.run_id, persona=row.persona, agent=row.agent, callers=row.callers)
        back: Amounts = {"usd": -row.micros, "tokens": -row.input_tokens - row.output_tokens, "steps": 0}
        _add(connection, team, accounts_of(payer, row.day), back)
    return sum(row.micros for row in rows)


def used(connection: Connection, team: str, accounts: list[Account]) -> dict[str, Amounts]:
    """What is spent or reserved, for the accounts that have any entry."""
    return _by_account(_on_accounts(len(accounts)).totals.rows(connection, _naming(team, accounts)))


def run_caps(connection: Connection, payer: Payer, caps_of: CapsOf) -> Budget:
    """The `_per_run` caps that the payer's next call will be held to."""
    found = _PAYER.first(connection, {"team": payer.team, "run_id": payer.run_id, "step": None})
    written = tuple(caps_of(connection, payer).items())
    return _in_force(written, json.dumps(found.team_caps), json.dumps(found.caps or {}))["run"]


def _check_run(run: Any, payer: Payer) -> None:
    """A tool that has begun is let finish its calls, whoever has the run by now."""
    if run.status == "cancelled":
        raise RunCancelled("The run was cancelled.")
    if (seen := fence.seen()) and seen.run_id == payer.run_id:
        if run.erasures != seen.erasures:
            raise fence.ErasedError
        if may_suspend.get() and (run.status, run.generation) != ("running", seen.generation):
            raise RunCancelled("The run was taken over by another worker.")


def _budgets(run: Any, claim: Claim, written: dict[str, Budget]) -> dict[str, Budget]:
    payer = claim.payer
    if claim.kind != "tool" and run.halted:
        raise BudgetError(
            "Paid calls are halted. `perdure halt --lift`, then `perdure resume`, goes on from this step."
        )
    budgets = _in_force(tuple(written.items()), json.dumps(run.team_caps), json.dumps(run.caps or {}))
    seconds = budgets["run"].limit("seconds_per_run")
    if run.status and claim.step and seconds is not None and run.seconds >= seconds:
        remedy = accounts_of(payer, now().date())[0].remedy("seconds", payer.team)
        raise BudgetError(
            f"seconds_per_run of this run is {seconds:f}, and {run.seconds:.1f} have passed. {remedy}",
            ReachedCap("run", claim.step.run_id, "seconds_per_run", seconds, Decimal(int(run.seconds) + 1)),
        )
    return budgets


@lru_cache(maxsize=1024)
def _in_force(written: tuple[tuple[str, Budget], ...], team: str, run: str) -> dict[str, Budget]:
    return in_force({**dict(written), "team": Budget.model_validate_json(team), "run": Budget.model_validate_json(run)})


def _short_account(
    connection: Connection, team: str, accounts: list[Account], budgets: dict[str, Budget], need: Amounts
) -> Account | None:
    """An account that has room for `need` only if live reservations give some back."""
    taken = used(connection, team, accounts)
    unopened = [account.key for account in accounts if account.key not in taken]
    for key in unopened:
        _open_account(connection, team, key)
    short, nearly = [], []
    for account in accounts:
        for unit, amount in need.items():
            limit = account.limit(budgets[account.whose], unit) if amount else None
            before = taken[account.key][unit] if account.key in taken else 0
            if limit is not None and before + amount > limit:
                short.append((account, unit, limit, before))
            elif limit is not None and before < WARN_AT * limit <= before + amount:
                nearly.append((account, unit, limit))
    held = _live(connection, team) if short else {}
    for account, unit, limit, before in short:
        spent = before - held.get((account.key, unit), 0)
        if spent + need[unit] > limit:
            holder = "this run" if account.holder == "run" else f"{account.holder} {account.name}"
            remedy = account.remedy(unit, team, fits_later=need[unit] <= limit)
            amounts = in_unit(limit, unit), in_unit(spent + need[unit], unit)
            raise BudgetError(
                f"{account.cap_name(unit)} of {holder} is {show(limit, unit)}: {show(spent, unit)} used, and the next "
                f"step may take {show(need[unit], unit)}. {remedy}",
                ReachedCap(account.holder, account.name, account.cap_name(unit), *amounts),
            )
    for account, unit, limit in () if short else nearly:
        _log.warning(
            "80% of a cap is spent or reserved", cap=account.cap_name(unit), of=account.name, limit=show(limit, unit)
        )
    return short[0][0] if short else None


def _is_routine(accounts: list[Account], budgets: dict[str, Budget], need: Amounts, after: dict[str, Amounts]) -> bool:
    """Whether every account was open, and adding `need` took none over its cap or to the point of a warning."""
    for account in accounts:
        if account.key not in after:
            return False
        for unit, amount in need.items():
            limit, total = account.limit(budgets[account.whose], unit), after[account.key][unit]
            if amount and limit is not None and (total > limit or total - amount < WARN_AT * limit <= total):
                return False
    return True


def _open_account(connection: Connection, team: str, key: str) -> None:
    insert_new(connection, totals, {"team": team, "account": key, "micros": 0, "tokens": 0, "steps": 0})


def _live(connection: Connection, team: str) -> dict[tuple[str, Unit], int]:
    """What may yet come back to each account: its reservations whose leases have not lapsed."""
    held: dict[tuple[str, Unit], int] = {}
    for row in connection.execute(select(attempts).where(attempts.c.lease_until > time.time())):
        if row.team != team:  # Filtered here so that the database goes by the short index of leases.
            continue
        payer = Payer(team=row.team, run_id=row.run_id, persona=row.persona, agent=row.agent, callers=row.callers)
        amounts: Amounts = {"usd": row.micros, "tokens": row.input_tokens + row.output_tokens}
        for account in accounts_of(payer, row.day):
            for unit, amount in amounts.items():
                held[account.key, unit] = held.get((account.key, unit), 0) + amount
    return held


def _add(connection: Connection, team: str, accounts: list[Account], amounts: Amounts) -> dict[str, Amounts]:
    """On PostgreSQL it returns the new totals."""
    change = {"usd": amounts["usd"], "more_tokens": amounts["tokens"], "more_steps": amounts["steps"]}
    statements, values = _on_accounts(len(accounts)), _naming(team, accounts) | change
    if connection.dialect.name != "sqlite":
        return _by_account(statements.add_in_order.rows(connection, values))
    statements.add.run(connection, values)
    return {}


def _by_account(rows: list[Any]) -> dict[str, Amounts]:
    return {row.account: {"usd": row.micros, "tokens": row.tokens, "steps": row.steps} for row in rows}


def _count_time(connection: Connection, reservation: Reservation) -> None:
    if (step := reservation.claim.step) and reservation.began:
        _TIME.run(connection, {"run": step.run_id, "began": reservation.began, "ended": time.time()})


class _Statements(NamedTuple):
    totals: Prepared
    add: Prepared
    add_in_order: Prepared
    """Locks the rows by name, so that transactions which share the team's lock cannot deadlock."""


@cache
def _on_accounts(count: int) -> _Statements:
    slots: list[Any] = [bindparam(f"account_{number}") for number in range(count)]
    ours = (totals.c.team == bindparam("of")) & totals.c.account.in_(slots)
    more = {
        "micros": totals.c.micros + bindparam("usd"),
        "tokens": totals.c.tokens + bindparam("more_tokens"),
        "steps": totals.c.steps + bindparam("more_steps"),
    }
    add = update(totals).where(ours).values(more)
    ordered = select(totals.c.account).where(ours).order_by(totals.c.account).with_for_update(key_share=True)
    locked = ordered.cte("locked").prefix_with("MATERIALIZED")
    add_in_order = add.where(totals.c.account.in_(select(locked.c.account))).returning(*totals.c)
    return _Statements(Prepared(select(totals).where(ours)), Prepared(add), Prepared(add_in_order))


def _naming(team: str, accounts: list[Account]) -> dict[str, Any]:
    return {"of": team, **{f"account_{number}": account.key for number, account in enumerate(accounts)}}
