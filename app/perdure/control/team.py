"""One team's view of Perdure. The JSON API and the console both call this, and it reaches no other team's data."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from perdure.agents import registry, rounds
from perdure.budget.accounts import Payer
from perdure.budget.reports import Grouping
from perdure.control import agents, steering
from perdure.control.agents import AgentReport, AgentStatus
from perdure.control.budgets import BudgetReport, budget_report
from perdure.core.model import Frozen
from perdure.engine.results import Result, RunReport, report_of, summaries_of
from perdure.engine.services import Services
from perdure.erasure import forgetting
from perdure.erasure.target import Target
from perdure.memory import corrections
from perdure.memory.record import Filter, Record, Scope, checked
from perdure.personas import versions
from perdure.personas.versions import Version
from perdure.store import approvals, runs
from perdure.store.approvals import Approval
from perdure.store.runs import Status

PAGE = 50


class Digest(Frozen):
    agent: str
    closed_at: datetime
    markdown: str


class PersonaVersion(Frozen):
    version: int
    origin: str
    created_at: datetime
    definition: dict[str, Any]
    # Against the version before.
    diff: str


class Recollection(Frozen):
    score: float
    parts: dict[str, float]
    record: Record


class TeamScope:
    def __init__(self, services: Services, team: str, *, erases: bool = True) -> None:
        """Unless it `erases`, what it is told to forget is left to the maintenance worker."""
        self.team = team
        self._erase = forgetting.forget if erases else forgetting.request
        self._services = services
        self._database = services.database

    def digests(self) -> list[Digest]:
        """Each agent's latest."""
        with self._database.read() as connection:
            latest = [
                rounds.last_closed(connection, self.team, each.name) for each in registry.listing(connection, self.team)
            ]
        return [
            Digest(agent=each.agent, closed_at=each.closed_at, markdown=each.digest)
            for each in latest
            if each and each.digest
        ]

    def agents(self) -> list[AgentStatus]:
        return agents.statuses(self._services, self.team)

    def agent(self, name: str) -> AgentReport:
        return agents.agent_report(self._services, self.team, name)

    def set_paused(self, name: str, *, paused: bool) -> None:
        with self._database.write() as connection:
            registry.set_paused(connection, self.team, name, paused=paused)

    def trigger(self, name: str) -> int:
        return agents.trigger(self._services, self.team, name, ())

    def runs(
        self, status: Status | None = None, agent: str | None = None, before: datetime | None = None
    ) -> list[Result]:
        """A page of them, newest first."""
        with self._database.read() as connection:
            found = runs.listing(connection, team=self.team, status=status, agent=agent, before=before, limit=PAGE)
        return summaries_of(self._services, found)

    def run(self, run_id: str) -> RunReport:
        return report_of(self._services, run_id, self.team)

    def resume(self, run_id: str) -> None:
        steering.request_resume(self._services, run_id, self.team)

    def answer(self, run_id: str, text: str) -> None:
        steering.answer(self._services, run_id, text, self.team)

    def cancel(self, run_id: str) -> None:
        steering.cancel(self._services, run_id, self.team)

    def fork(self, run_id: str, stage: str, personas: Sequence[str] = ()) -> str:
        with self._database.read() as connection:
            original = runs.find(connection, run_id, self.team)
        planned = steering.forked(self._services, original, stage, personas)
        return steering.start_fork(self._services, planned, stage, steering.UNCLAIMED).id

    def budget(self, by: Grouping | None = None) -> BudgetReport:
        return budget_report(self._services, self.team, by)

    def approvals(self) -> list[Approval]:
        with self._database.read() as connection:
            return approvals.pending(connection, team=self.team)

    def decide(self, approval_id: str, *, approve: bool, comment: str | None) -> Approval:
        with self._database.write() as connection:
            return approvals.decide(connection, approval_id, approve=approve, comment=comment or None, team=self.team)

    def personas(self) -> list[Version]:
        with self._database.read() as connection:
            return [versions.get(connection, self.team, name) for name in versions.names(connection, self.team)]

    def persona_history(self, name: str) -> list[PersonaVersion]:
        """Newest first."""
        with self._database.read() as connection:
            every = versions.history(connection, self.team, name)
        written = [each.persona.definition() for each in every]
        return [
            PersonaVersion(**each.model_dump(exclude={"persona"}), definition=own, diff=versions.diff(before, own))
            for each, before, own in zip(every, [written[0], *written], written, strict=False)
        ][::-1]

    def search_memory(self, query: str, user: str | None = None, *, history: bool = False) -> list[Recollection]:
        memory = self._services.memory(Payer(team=self.team))
        hits = memory.search(self._scope(user), query, filter=Filter(history=history), top_k=10)
        return [Recollection(score=hit.score, parts=hit.parts, record=hit.record) for hit in hits]

    def correct_memory(self, key: str, text: str, user: str | None = None) -> Record:
        return corrections.correct(self._services.memory(Payer(team=self.team)), self._scope(user), key, text)

    def preview_forgetting(self, key: str, user: str | None = None) -> forgetting.Counts:
        return forgetting.preview(self._services, self._target(key, user))

    def forget_memory(self, key: str, user: str | None = None) -> forgetting.Receipt:
        return self._erase(self._services, self._target(key, user))

    def _scope(self, user: str | None) -> Scope:
        return checked(Scope, {"team_id": self.team, "user_id": user or None}, "The user")

    def _target(self, key: str, user: str | None) -> Target:
        record = corrections.find(self._services.memory(Payer(team=self.team)), self._scope(user), key)
        return Target(team=self.team, ids=(record.key,))
