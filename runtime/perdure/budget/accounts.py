"""The accounts that one attempt is charged to: its run, and its persona, agent and team by day and by month."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from typing import Literal

from perdure.budget.caps import AGENT_DEFAULTS, PERSONA_DEFAULTS, RUN_DEFAULTS, TEAM_DEFAULTS, Budget
from perdure.core.model import Frozen
from perdure.core.money import MICROS, show_dollars, to_dollars
from perdure.core.names import DEFAULT_TEAM

Unit = Literal["usd", "tokens", "steps"]
Window = Literal["run", "day", "month"]
Holder = Literal["run", "persona", "agent", "team"]

DEFAULTS: dict[Holder, Budget] = {"persona": PERSONA_DEFAULTS, "agent": AGENT_DEFAULTS, "team": TEAM_DEFAULTS}


class Payer(Frozen):
    """Whose caps a paid call counts against."""

    team: str = DEFAULT_TEAM
    run_id: str | None = None
    persona: str | None = None
    agent: str | None = None
    subject: str | None = None
    callers: tuple[str, ...] | None = None
    """The other personas whose caps hold, since they called `persona` as a tool."""


@dataclass(frozen=True)
class Account:
    holder: Holder
    name: str
    window: Window
    key: str
    is_a_callers: bool = False

    @property
    def whose(self) -> str:
        """The key of its budget among those that are in force."""
        return caller(self.name) if self.is_a_callers else self.holder

    def limit(self, budget: Budget, unit: Unit) -> int | None:
        """In micro-dollars, tokens or steps."""
        cap = None if unit == "steps" and self.window != "run" else budget.limit(self.cap_name(unit))
        return None if cap is None else int(cap * MICROS if unit == "usd" else cap)

    def cap_name(self, unit: str) -> str:
        return f"{unit}_per_{self.window}"

    def remedy(self, unit: str, team: str, *, fits_later: bool = False) -> str:
        """`fits_later` is whether the step would fit under the cap with nothing used of it."""
        flag = self.cap_name(unit).replace("_", "-")
        target = "" if self.holder == "team" else f" --{self.holder} {self.name}"
        target += "" if team == DEFAULT_TEAM else f" --team {team}"
        wait = f", or wait for the next {self.window} (UTC)" if fits_later and self.window != "run" else ""
        command = f"perdure budget set{target} --{flag} N"
        return f"Raise it with `{command}`{wait}; `perdure resume` then goes on from this step."


def windows(holder: Holder, name: str, day: date) -> Iterator[Account]:
    yield Account(holder, name, "day", f"{holder}/{name}/{day.isoformat()}")
    yield Account(holder, name, "month", f"{holder}/{name}/{day.isoformat()[:7]}")


def run_account(run_id: str) -> Account:
    return Account("run", run_id, "run", f"run/{run_id}")


def accounts_of(payer: Payer, day: date) -> list[Account]:
    found = [run_account(payer.run_id)] if payer.run_id else []
    holders: dict[Holder, str | None] = {"persona": payer.persona, "agent": payer.agent, "team": payer.team}
    found += [account for holder, name in holders.items() if name for account in windows(holder, name, day)]
    for name in payer.callers or ():
        found += [replace(account, is_a_callers=True) for account in windows("persona", name, day)]
    return found


def caller(name: str) -> str:
    return f"caller {name}"


def in_force(written: dict[str, Budget]) -> dict[str, Budget]:
    """Fill in the defaults. A run takes its own caps, or else the lowest that its personas, agent or team give."""
    budgets = {whose: budget.over(PERSONA_DEFAULTS) for whose, budget in written.items() if whose != "run"}
    budgets |= {str(holder): written.get(holder, Budget()).over(default) for holder, default in DEFAULTS.items()}
    lowest = {}
    for name in RUN_DEFAULTS.given():
        if caps := [cap for budget in budgets.values() if (cap := getattr(budget, name)) is not None]:
            lowest[name] = min(caps, key=lambda cap: cap if isinstance(cap, Decimal) else Decimal("Infinity"))
    budgets["run"] = written.get("run", Budget()).over(RUN_DEFAULTS.model_copy(update=lowest))
    return budgets


def in_unit(amount: int, unit: Unit) -> Decimal:
    """As caps are written: in dollars, tokens or steps."""
    return to_dollars(amount) if unit == "usd" else Decimal(amount)


def show(amount: int, unit: Unit) -> str:
    return show_dollars(to_dollars(amount)) if unit == "usd" else f"{amount:,}"
