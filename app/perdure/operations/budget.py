"""Shows and changes caps. What bounds the whole team is an admin's to loosen."""

from collections.abc import Sequence
from datetime import date

from perdure.budget import halts, reports
from perdure.budget.caps import Budget
from perdure.budget.reports import Grouping, Spend
from perdure.control import budgets
from perdure.control.budgets import BudgetReport
from perdure.core.clock import today
from perdure.core.model import Frozen
from perdure.core.money import Dollars
from perdure.operations.base import Count, Operations, Search, operation


class Released(Frozen):
    released_usd: Dollars


class BudgetOperations(Operations):
    @operation("GET", "/budget")
    def show(self, by: Grouping | None = "persona") -> BudgetReport:
        """Each cap with what is used of it, and this month's spend."""
        return budgets.budget_report(self._services, self._team, by)

    @operation("GET", "/budget/spend")
    def spend(
        self,
        by: Grouping = "persona",
        since: date | None = None,
        until: date | None = None,
        *,
        search: Search = "",
        offset: Count = 0,
        limit: Count | None = None,
    ) -> dict[str, Spend]:
        """From `since` through `until`, by default this month so far. The dearest come first, and days in order."""
        period = since or today().replace(day=1), until or today()
        with self._database.read() as connection:
            return reports.spend_by(connection, self._team, by, *period, search=search, offset=offset, limit=limit)

    def daily(self, days: Sequence[date]) -> dict[date, Spend]:
        """The dollars alone of `spend` by day, for a chart."""
        with self._database.read() as connection:
            return reports.daily(connection, self._team, days)

    @operation("POST", "/budget/set")
    def set(
        self, caps: Budget, *, persona: str | None = None, agent: str | None = None, run: str | None = None
    ) -> Budget:
        """Change the team's caps, unless a persona, an agent or a run is named. They apply to runs in flight."""
        if persona is None and agent is None and run is None:
            self._caller.require("admin", "change the team's caps")
        return budgets.set_caps(self._services, self._team, caps.given(), persona=persona, agent=agent, run_id=run)

    @operation("POST", "/budget/unset")
    def unset(self, *, persona: str | None = None, agent: str | None = None) -> Budget:
        """Give a persona or an agent back the caps of its definition."""
        return budgets.unset_caps(self._services, self._team, persona=persona, agent=agent)

    @operation("POST", "/budget/release", role="admin")
    def release(self, run: str | None = None) -> Released:
        """Stop counting calls that failed or were lost, once the provider's bill shows that it did not charge."""
        return Released(released_usd=budgets.release_unconfirmed(self._services, self._team, run))

    @operation("POST", "/budget/halt", status=204)
    def halt(self) -> None:
        """Stop every new paid call of the team's."""
        with self._database.write() as connection:
            halts.halt(connection, self._team)

    @operation("POST", "/budget/lift", status=204, role="admin")
    def lift(self) -> None:
        """End the team's halt."""
        with self._database.write() as connection:
            halts.lift(connection, self._team)
