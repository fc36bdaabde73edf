"""Searches, writes, corrects and erases memory."""

import json
from typing import Annotated, Any

from pydantic import Field

from perdure.budget.accounts import Payer
from perdure.control import maintenance
from perdure.core.clock import now
from perdure.core.errors import InputError
from perdure.core.model import Frozen
from perdure.engine.maintenance import CONSOLIDATION
from perdure.engine.results import Result, results_of
from perdure.erasure import forgetting
from perdure.erasure.forgetting import Counts, Receipt
from perdure.erasure.target import Target
from perdure.memory import corrections, transfer
from perdure.memory.consolidation.planning import Policy
from perdure.memory.files import SHARED, File, FileStore, owners_for
from perdure.memory.record import Draft, Filter, Overview, Record, Scope, checked
from perdure.memory.service import Memory
from perdure.memory.stats import Stats, stats_of
from perdure.memory.transfer import Imported
from perdure.operations.base import Operations, operation
from perdure.store.workers import UNCLAIMED


class Recollection(Frozen):
    score: float
    parts: dict[str, float]
    record: Record

    @property
    def text(self) -> str:
        return self.record.text


class MemoryOperations(Operations):
    @operation("GET", "/memory")
    def search(
        self,
        query: str,
        user: str | None = None,
        *,
        agent: str | None = None,
        subject: str | None = None,
        top_k: Annotated[int, Field(ge=1, le=100)] = 10,
        history: bool = False,
    ) -> list[Recollection]:
        """The best matches among the team's memories, and the private ones of the user or the persona named."""
        scope = self._overview(user, agent) if subject is None else self._scope(user, agent, subject)
        hits = self._memory.search(scope, query, filter=Filter(history=history), top_k=top_k)
        return [Recollection(score=hit.score, parts=hit.parts, record=hit.record) for hit in hits]

    @operation("POST", "/memory", status=201)
    def write(self, text: str, *, user: str | None = None, shared: bool = False, about: str | None = None) -> Record:
        """Remember it for one `user`, or `shared` for the team. A newer memory `about` a matter replaces an older."""
        if bool(user) == shared:
            raise InputError("Say whose memory it is: give either a `user`, or `shared` for the whole team.")
        draft = checked(Draft, {"text": text, "subject": about, "memory_type": "semantic"}, "The memory")
        added = self._memory.add(self._scope(user), [draft])
        if added.erased:
            raise InputError("An erasure that is under way keeps that out of memory. Write it when that has ended.")
        return self._memory.get(self._scope(user), added.keys)[0]

    @operation("POST", "/memory/import")
    def import_(self, lines: list[dict[str, Any]]) -> Imported:
        """Each has the keys of a line of `perdure memory import`."""
        placed = ((f"Line {number}", json.dumps(each)) for number, each in enumerate(lines, 1))
        return transfer.import_lines(self._memory, placed, team=self._team, only_own=True)

    @operation("GET", "/memory/export")
    def export(self, user: str | None = None) -> list[dict[str, Any]]:
        """The team's shared memories and that user's own, as lines that `import_` restores exactly."""
        return [json.loads(line) for line in transfer.export_lines(self._memory, self._scope(user))]

    @operation("GET", "/memory/stats")
    def stats(self) -> Stats:
        """How many memories the team has, and their tokens."""
        return stats_of(self._memory.backend.of_team(self._team), now())

    @operation("POST", "/memory/consolidate", status=202)
    def consolidate(self, older_than_days: Annotated[int, Field(ge=0, le=36_500)] = 7) -> Result:
        """Start a run that summarises and archives old episodes."""
        policy = maintenance.policy_for(self._services, self._team, Policy(older_than_days=older_than_days))
        run = maintenance.start_upkeep(self._services, UNCLAIMED, self._team, CONSOLIDATION, policy.model_dump_json())
        return results_of(self._services, [run])[0]

    @operation("POST", "/memory/forget")
    def forget(
        self,
        *,
        user: str | None = None,
        agent: str | None = None,
        subject: str | None = None,
        ticker: str | None = None,
        ids: tuple[str, ...] = (),
    ) -> Receipt:
        """Erase what meets every condition for good, with all that was made from it."""
        return self._erase(self._target(user=user, agent=agent, subject=subject, ticker=ticker, ids=ids))

    @operation("POST", "/memory/forget/preview")
    def preview(
        self,
        *,
        user: str | None = None,
        agent: str | None = None,
        subject: str | None = None,
        ticker: str | None = None,
        ids: tuple[str, ...] = (),
    ) -> Counts:
        """How much `forget` would erase. It changes nothing."""
        target = self._target(user=user, agent=agent, subject=subject, ticker=ticker, ids=ids)
        return forgetting.preview(self._services, target)

    @operation("GET", "/memory/receipts")
    def receipts(self) -> list[Receipt]:
        """One for each erasure. It says how much was erased, and nothing of what."""
        return forgetting.receipts(self._services, self._team)

    @operation("GET", "/memory/quarantine")
    def quarantined(self, user: str | None = None) -> list[Record]:
        """What was held back because it reads as instructions."""
        return corrections.quarantined(self._memory, self._scope(user))

    @operation("GET", "/memory/files/{store}")
    def files(self, store: str, user: str | None = None, subject: str | None = None) -> list[File]:
        """A store's files at their latest versions, as the runs of that user or subject have them."""
        owners = owners_for(user, subject) if user or subject else SHARED
        return FileStore(self._database, self._team, store, owners).files()

    @operation("POST", "/memory/{key}/release", query=("user",))
    def release(self, key: str, user: str | None = None) -> Record:
        """Let a quarantined memory be recalled, as quoted data."""
        return corrections.release(self._memory, self._scope(user), key)

    @operation("GET", "/memory/{key}")
    def show(self, key: str, user: str | None = None, *, agent: str | None = None) -> Record:
        """One memory. A private one needs its `user`, or the persona that keeps it as `agent`."""
        return corrections.find(self._memory, self._overview(user, agent), key)

    @operation("POST", "/memory/{key}/correct", query=("user", "agent"))
    def correct(self, key: str, text: str, user: str | None = None, *, agent: str | None = None) -> Record:
        """Replace a memory with your own words, which no model can replace in turn."""
        return corrections.correct(self._memory, self._overview(user, agent), key, text)

    @operation("POST", "/memory/{key}/forget", query=("user", "agent"))
    def forget_one(self, key: str, user: str | None = None, *, agent: str | None = None) -> Receipt:
        """Erase one memory for good, with all that was made from it."""
        return self.forget(user=user or None, agent=agent, ids=(self.show(key, user, agent=agent).key,))

    @property
    def _memory(self) -> Memory:
        return self._services.memory(Payer(team=self._team))

    def _scope(
        self, user: str | None, agent: str | None = None, subject: str | None = None, kind: type[Scope] = Scope
    ) -> Scope:
        fields = {"team_id": self._team, "user_id": user or None, "agent_id": agent, "subject_id": subject}
        return checked(kind, fields, "The user, agent or subject")

    def _overview(self, user: str | None, agent: str | None) -> Scope:
        return self._scope(user, agent, None, Overview if agent else Scope)

    def _target(self, **conditions: object) -> Target:
        return checked(Target, {"team": self._team, **conditions}, "What to forget")

    def _erase(self, target: Target) -> Receipt:
        return (forgetting.forget if self._caller.erases else forgetting.request)(self._services, target)
