"""All that waits for a person: approvals, questions, calls with an unknown outcome, and failed runs."""

import builtins
from typing import Literal

from perdure.core.model import Frozen
from perdure.engine.results import Result, summaries_of
from perdure.operations.base import PAGE, Count, Operations, Search, operation
from perdure.store import approvals, runs
from perdure.store.approvals import Approval

Kind = Literal["approval", "question", "unknown_outcome", "failure"]

_ASKED: dict[Kind, tuple[approvals.Kind, ...]] = {
    "approval": ("permission", "fork"),
    "question": ("question",),
    "unknown_outcome": ("unknown_outcome",),
}


class Item(Frozen):
    """A run, with what it asks for. One that has failed asks for nothing, and waits to be resumed or cancelled."""

    run: Result
    approval: Approval | None = None


class InboxOperations(Operations):
    @operation("GET", "/inbox")
    def list(
        self, kind: Kind | None = None, *, search: Search = "", offset: Count = 0, limit: Count = PAGE
    ) -> builtins.list[Item]:
        """First what asks for a decision, from the oldest. Then the failed runs, from the newest."""
        kinds = [each for name, own in _ASKED.items() if kind in (None, name) for each in own]
        with self._database.read() as connection:
            asked = approvals.pending(
                connection, team=self._team, kinds=kinds, search=search, offset=offset, limit=limit
            )
            listed = [runs.get(connection, each.run_id) for each in asked]
            if kind in (None, "failure") and len(asked) < limit:
                counts = approvals.count_pending(connection, self._team, search)
                skipped = max(offset - sum(counts[each] for each in kinds), 0)
                listed += runs.listing(
                    connection,
                    team=self._team,
                    status="failed",
                    search=search,
                    offset=skipped,
                    limit=limit - len(asked),
                )
        results = summaries_of(self._services, listed)
        asking = [Item(run=run, approval=approval) for run, approval in zip(results, asked, strict=False)]
        return asking + [Item(run=run) for run in results[len(asked) :]]

    @operation("GET", "/inbox/counts")
    def counts(self) -> dict[Kind, int]:
        """How many of each kind are waiting."""
        with self._database.read() as connection:
            pending = approvals.count_pending(connection, self._team)
            counts = {name: sum(pending[each] for each in own) for name, own in _ASKED.items()}
            return {**counts, "failure": runs.count(connection, "failed", team=self._team)}

    @operation("GET", "/inbox/history")
    def history(self, *, search: Search = "", offset: Count = 0, limit: Count = PAGE) -> builtins.list[Approval]:
        """The approvals and questions that no longer wait, with who decided each and when. The latest are first."""
        with self._database.read() as connection:
            return approvals.history(connection, self._team, search=search, offset=offset, limit=limit)
