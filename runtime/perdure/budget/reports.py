"""What was spent, what is reserved, what is unconfirmed, and how close each cap is."""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any, Literal

from sqlalchemy import ColumnElement, Connection, String, Text, case, cast, func, select

from perdure.budget.accounts import DEFAULTS, Account, Holder, Payer, Unit, accounts_of, in_unit, windows
from perdure.budget.caps import Budget
from perdure.budget.reservations import WARN_AT, used
from perdure.core.clock import today
from perdure.core.model import Frozen
from perdure.core.money import Dollars, to_dollars
from perdure.store.schema import contains
from perdure.store.tables import AT_WORST_CASE, attempts

Grouping = Literal["run", "persona", "agent", "subject", "day"]

MOST_GROUPS = 500
_BATCH = 5000  # Databases limit the parameters of one statement.


class Spend(Frozen):
    """`usd` is all that counts against caps: the sum of what is spent, reserved and unconfirmed."""

    usd: Dollars = to_dollars(0)
    tokens: int = 0
    model_calls: int = 0
    spent_usd: Dollars = to_dollars(0)
    """What providers have reported."""
    reserved_usd: Dollars = to_dollars(0)
    """The worst case of the calls that are in flight."""
    unconfirmed_usd: Dollars = to_dollars(0)
    """The worst case of the calls that ended, or were lost, with no report of what they used."""


class Attempt(Frozen):
    step: str | None
    kind: str
    name: str
    state: str
    usd: Dollars
    input_tokens: int
    output_tokens: int
    error: str | None
    created_at: datetime


class CapUsage(Frozen):
    """One cap in its current window, in the cap's own unit. `limit` is None where someone wrote `unlimited`."""

    holder: Holder
    name: str
    cap: str
    window: str
    used: Dollars
    """All that counts against it: the sum of `spent`, `reserved` and `unconfirmed`."""
    spent: Dollars
    reserved: Dollars
    unconfirmed: Dollars
    limit: Dollars | None
    warning: bool


class CapReader:
    """Reads how much of a team's caps is used."""

    def __init__(self, connection: Connection, team: str) -> None:
        self._connection, self._team = connection, team
        self._reserved: dict[str, Counter[str]] = defaultdict(Counter)
        self._unconfirmed: dict[str, Counter[str]] = defaultdict(Counter)
        whose = (attempts.c.persona, attempts.c.agent, cast(attempts.c.callers, Text), attempts.c.day)
        query = select(*whose, *_worst_cases(attempts.c.micros), *_worst_cases(_TOKENS)).group_by(*whose)
        query = query.where(attempts.c.team == team, attempts.c.day >= today().replace(day=1), AT_WORST_CASE)
        for persona, agent, callers, day, *sums in connection.execute(query):
            payer = Payer(team=team, persona=persona, agent=agent, callers=json.loads(callers or "null"))
            for account in accounts_of(payer, day):
                self._note(account, *sums)

    def of(self, holder: Holder, name: str, written: Budget) -> list[CapUsage]:
        """The daily and monthly caps of a team, an agent or a persona. The first is `usd_per_day`."""
        units: tuple[Unit, ...] = ("usd", "tokens")
        return self._usage(list(windows(holder, name, today())), units, written.over(DEFAULTS[holder]))

    def of_run(self, account: Account, budget: Budget, seconds: float) -> list[CapUsage]:
        """The caps of one run, which has been at work for `seconds`."""
        query = select(*_worst_cases(attempts.c.micros), *_worst_cases(_TOKENS))
        self._note(account, *self._connection.execute(query.where(attempts.c.run_id == account.name)).one())
        timed = _cap_usage(account, "seconds", budget, Decimal(f"{seconds:.1f}"), Decimal(0), Decimal(0))
        return [*self._usage([account], ("usd", "tokens", "steps"), budget), timed]

    def _note(self, account: Account, *sums: Any) -> None:
        usd_reserved, usd_unconfirmed, tokens_reserved, tokens_unconfirmed = (int(each or 0) for each in sums)
        self._reserved[account.key].update(usd=usd_reserved, tokens=tokens_reserved)
        self._unconfirmed[account.key].update(usd=usd_unconfirmed, tokens=tokens_unconfirmed)

    def _usage(self, accounts: list[Account], units: tuple[Unit, ...], budget: Budget) -> list[CapUsage]:
        taken, found = used(self._connection, self._team, accounts), []
        for unit in units:
            for account in accounts:
                counted = taken[account.key][unit] if account.key in taken else 0
                amounts = (counted, self._reserved[account.key][unit], self._unconfirmed[account.key][unit])
                found.append(_cap_usage(account, unit, budget, *(in_unit(each, unit) for each in amounts)))
        return found


def counted_today(connection: Connection, team: str, holder: Holder, name: str) -> Decimal:
    """The dollars that count against the holder's `usd_per_day`."""
    day, _month = windows(holder, name, today())
    return to_dollars(sum(each["usd"] for each in used(connection, team, [day]).values()))


def spend_of_runs(connection: Connection, run_ids: Collection[str]) -> dict[str, Spend]:
    query, ids = select(attempts.c.run_id, *_sums()).group_by(attempts.c.run_id), list(run_ids)
    batches = (query.where(attempts.c.run_id.in_(ids[start : start + _BATCH])) for start in range(0, len(ids), _BATCH))
    return {run_id: _spend(*sums) for batch in batches for run_id, *sums in connection.execute(batch)}


def spend_of_steps(connection: Connection, run_id: str) -> dict[str | None, Spend]:
    """By the steps' labels. What the run paid for outside any step, such as embeddings, is under None."""
    query = select(attempts.c.step, *_sums()).filter_by(run_id=run_id).group_by(attempts.c.step)
    return {step: _spend(*sums) for step, *sums in connection.execute(query)}


def spend_by(
    connection: Connection,
    team: str,
    grouping: Grouping,
    since: date,
    until: date = date.max,
    *,
    search: str = "",
    offset: int = 0,
    limit: int | None = MOST_GROUPS,
) -> dict[str, Spend]:
    """The dearest first, or by date for days. Both dates are included."""
    column, sums = attempts.c["run_id" if grouping == "run" else grouping], _sums()
    paid = (attempts.c.team == team, attempts.c.day.between(since, until), attempts.c.kind != "tool")
    query = select(column, *sums).where(*paid).group_by(column).offset(offset).limit(limit)
    if search:
        query = query.where(contains(search, cast(column, String)))
    if grouping != "day":
        query = query.order_by(sums[0].desc())
    return {str(name or "(none)"): _spend(*sums) for name, *sums in connection.execute(query.order_by(column))}


def daily(connection: Connection, team: str, days: Sequence[date]) -> dict[date, Spend]:
    """The dollars of each of these consecutive days. They come from the caps' totals, so a busy month reads no more."""
    accounts = {day: next(windows("team", team, day)) for day in days}
    taken = used(connection, team, list(accounts.values()))
    query = select(attempts.c.day, *_worst_cases(attempts.c.micros)).group_by(attempts.c.day)
    query = query.where(attempts.c.team == team, attempts.c.day.between(days[0], days[-1]), AT_WORST_CASE)
    worst_cases = {day: (reserved, unconfirmed) for day, reserved, unconfirmed in connection.execute(query)}
    found = {}
    for day, account in accounts.items():
        reserved, unconfirmed = worst_cases.get(day, (0, 0))
        counted = taken[account.key]["usd"] if account.key in taken else 0
        # A call may have been reserved between the two readings.
        found[day] = _spend(max(counted, reserved + unconfirmed), 0, 0, reserved, unconfirmed)
    return found


def total(parts: Collection[Spend]) -> Spend:
    return Spend(**{name: sum(getattr(each, name) for each in parts) for name in Spend.model_fields})


def attempts_of(connection: Connection, run_id: str, step: str | None = None) -> list[Attempt]:
    query = select(attempts).filter_by(run_id=run_id).order_by(attempts.c.created_at)
    rows = connection.execute(query.filter_by(step=step) if step else query)
    fields = set(Attempt.model_fields) - {"usd"}
    return [Attempt(usd=to_dollars(row.micros), **{name: row._mapping[name] for name in fields}) for row in rows]


def last_error(connection: Connection, team: str, model: str, before: datetime) -> str | None:
    """What the model's provider last said to any of the team's calls that failed in the hour before."""
    since = before - timedelta(hours=1)
    query = select(attempts.c.error).filter_by(team=team, kind="model", name=model).where(attempts.c.error.is_not(None))
    query = query.where(
        attempts.c.day.between(since.date(), before.date()), attempts.c.created_at.between(since, before)
    )
    found: str | None = connection.scalar(query.order_by(attempts.c.created_at.desc()).limit(1))
    return found


_TOKENS = attempts.c.input_tokens + attempts.c.output_tokens


def _worst_cases(amount: ColumnElement[int]) -> tuple[ColumnElement[int], ColumnElement[int]]:
    """The sums that are reserved and unconfirmed. A call is in flight for as long as its lease is renewed."""
    reserved = func.sum(case(((attempts.c.state == "held") & (attempts.c.lease_until > time.time()), amount), else_=0))
    return reserved, func.sum(case((AT_WORST_CASE, amount), else_=0)) - reserved


def _sums() -> tuple[ColumnElement[int], ...]:
    was_sent = (attempts.c.kind == "model") & attempts.c.state.not_in(("released", "refused"))
    counted = (func.sum(attempts.c.micros), func.sum(_TOKENS), func.sum(case((was_sent, 1), else_=0)))
    return *counted, *_worst_cases(attempts.c.micros)


def _spend(micros: int, tokens: int, model_calls: int, reserved: int, unconfirmed: int) -> Spend:
    return Spend(
        usd=to_dollars(int(micros)),
        tokens=int(tokens),
        model_calls=int(model_calls),
        spent_usd=to_dollars(int(micros - reserved - unconfirmed)),
        reserved_usd=to_dollars(int(reserved)),
        unconfirmed_usd=to_dollars(int(unconfirmed)),
    )


def _cap_usage(
    account: Account, unit: str, budget: Budget, counted: Decimal, reserved: Decimal, unconfirmed: Decimal
) -> CapUsage:
    limit = budget.limit(account.cap_name(unit))
    # The totals are read a moment after the reservations, and a call may have settled for less in between.
    spent = max(counted - reserved - unconfirmed, Decimal(0))
    return CapUsage(
        holder=account.holder,
        name=account.name,
        cap=account.cap_name(unit),
        window="run" if account.window == "run" else account.key.rpartition("/")[2],
        used=counted,
        spent=spent,
        reserved=reserved,
        unconfirmed=unconfirmed,
        limit=limit,
        warning=limit is not None and counted > 0 and counted >= Decimal(str(WARN_AT)) * limit,
    )
