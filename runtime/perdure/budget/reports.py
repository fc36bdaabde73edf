"""What was spent, and how close each cap is."""

from collections.abc import Collection
from datetime import date, datetime
from typing import Literal

from sqlalchemy import Connection, case, func, select

from perdure.budget.accounts import DEFAULTS, Holder, Unit, windows
from perdure.budget.caps import Budget
from perdure.budget.reservations import WARN_AT, used
from perdure.core.clock import today
from perdure.core.model import Frozen
from perdure.core.money import Dollars, to_dollars
from perdure.store.tables import attempts

Grouping = Literal["run", "persona", "agent", "subject", "day"]

MOST_GROUPS = 500
_BATCH = 5000  # Databases limit the parameters of one statement.

_SUMS = (
    func.sum(attempts.c.micros),
    func.sum(attempts.c.input_tokens + attempts.c.output_tokens),
    func.sum(case(((attempts.c.kind == "model") & attempts.c.state.not_in(("released", "refused")), 1), else_=0)),
    func.sum(case((attempts.c.state.in_(("held", "unknown", "unmeasured")), attempts.c.micros), else_=0)),
)


class Spend(Frozen):
    """Calls in flight, and calls whose outcome is unknown, count at their worst case."""

    usd: Dollars = to_dollars(0)
    tokens: int = 0
    model_calls: int = 0
    unconfirmed_usd: Dollars = to_dollars(0)
    """The part of `usd` that is a worst case, since no provider has reported it."""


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
    """One cap in its current window. `limit` is None where someone wrote `unlimited`."""

    holder: Holder
    name: str
    cap: str
    window: str
    used: Dollars
    limit: Dollars | None
    warning: bool


def spend_of_runs(connection: Connection, run_ids: Collection[str]) -> dict[str, Spend]:
    query, ids = select(attempts.c.run_id, *_SUMS).group_by(attempts.c.run_id), list(run_ids)
    batches = (query.where(attempts.c.run_id.in_(ids[start : start + _BATCH])) for start in range(0, len(ids), _BATCH))
    return {run_id: _spend(*sums) for batch in batches for run_id, *sums in connection.execute(batch)}


def spend_by(connection: Connection, team: str, grouping: Grouping, since: date) -> dict[str, Spend]:
    """The dearest MOST_GROUPS, or by date for days."""
    column = attempts.c["run_id" if grouping == "run" else grouping]
    paid = (attempts.c.team == team, attempts.c.day >= since, attempts.c.kind != "tool")
    query = (
        select(column, *_SUMS).where(*paid).group_by(column).order_by(column if grouping == "day" else _SUMS[0].desc())
    )
    return {str(name or "(none)"): _spend(*sums) for name, *sums in connection.execute(query.limit(MOST_GROUPS))}


def attempts_of(connection: Connection, run_id: str, step: str | None = None) -> list[Attempt]:
    query = select(attempts).filter_by(run_id=run_id).order_by(attempts.c.created_at)
    rows = connection.execute(query.filter_by(step=step) if step else query)
    fields = set(Attempt.model_fields) - {"usd"}
    return [Attempt(usd=to_dollars(row.micros), **{name: row._mapping[name] for name in fields}) for row in rows]


def cap_usage(connection: Connection, team: str, holder: Holder, name: str, written: Budget) -> list[CapUsage]:
    budget, accounts = written.over(DEFAULTS[holder]), list(windows(holder, name, today()))
    taken = used(connection, team, accounts)
    units: tuple[Unit, ...] = ("usd", "tokens")
    found = []
    for unit in units:
        for account in accounts:
            amount = taken[account.key][unit] if account.key in taken else 0
            limit = account.limit(budget, unit)
            usage = {
                "holder": holder,
                "name": name,
                "cap": account.cap_name(unit),
                "window": account.key.rpartition("/")[2],
                "used": to_dollars(amount) if unit == "usd" else amount,
                "limit": budget.limit(account.cap_name(unit)),
                "warning": limit is not None and amount > 0 and amount >= WARN_AT * limit,
            }
            found.append(CapUsage.model_validate(usage))
    return found


def _spend(micros: int, tokens: int, model_calls: int, unconfirmed: int) -> Spend:
    usd, unconfirmed_usd = to_dollars(int(micros)), to_dollars(int(unconfirmed))
    return Spend(usd=usd, tokens=int(tokens), model_calls=int(model_calls), unconfirmed_usd=unconfirmed_usd)
