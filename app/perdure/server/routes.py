"""The JSON API, version 1. A GET needs the role `read`, and a POST the role `operate`."""

from datetime import datetime

from fastapi import APIRouter
from pydantic import ConfigDict

from perdure.budget.reports import Grouping
from perdure.control.agents import AgentReport, AgentStatus
from perdure.control.budgets import BudgetReport
from perdure.control.team import Digest, PersonaVersion, Recollection
from perdure.core.model import Frozen
from perdure.engine.results import Result, RunReport
from perdure.erasure.forgetting import Receipt
from perdure.memory.record import Record
from perdure.personas.versions import Version
from perdure.server.guards import ApiTeam
from perdure.store.approvals import Approval
from perdure.store.runs import Status

router = APIRouter(prefix="/v1")


class Body(Frozen):
    model_config = ConfigDict(defer_build=False)  # FastAPI warns of a request body that is built late.


class Fork(Body):
    stage: str
    personas: tuple[str, ...] = ()


class Decision(Body):
    approve: bool
    comment: str | None = None


class Text(Body):
    text: str


@router.get("/digests")
def digests(team: ApiTeam) -> list[Digest]:
    return team.digests()


@router.get("/agents")
def agents(team: ApiTeam) -> list[AgentStatus]:
    return team.agents()


@router.get("/agents/{name}")
def agent(team: ApiTeam, name: str) -> AgentReport:
    return team.agent(name)


@router.post("/agents/{name}/pause", status_code=204)
def pause(team: ApiTeam, name: str) -> None:
    team.set_paused(name, paused=True)


@router.post("/agents/{name}/unpause", status_code=204)
def unpause(team: ApiTeam, name: str) -> None:
    team.set_paused(name, paused=False)


@router.post("/agents/{name}/trigger", status_code=202)
def trigger(team: ApiTeam, name: str) -> dict[str, int]:
    return {"wakeups": team.trigger(name)}


@router.get("/runs")
def runs(
    team: ApiTeam, status: Status | None = None, agent: str | None = None, before: datetime | None = None
) -> list[Result]:
    """Fifty at a time, newest first. For the next fifty, give the last one's `created_at` as `before`."""
    return team.runs(status, agent, before)


@router.get("/runs/{run_id}")
def run(team: ApiTeam, run_id: str) -> RunReport:
    return team.run(run_id)


@router.post("/runs/{run_id}/resume", status_code=204)
def resume(team: ApiTeam, run_id: str) -> None:
    team.resume(run_id)


@router.post("/runs/{run_id}/answer", status_code=204)
def answer(team: ApiTeam, run_id: str, given: Text) -> None:
    team.answer(run_id, given.text)


@router.post("/runs/{run_id}/cancel", status_code=204)
def cancel(team: ApiTeam, run_id: str) -> None:
    team.cancel(run_id)


@router.post("/runs/{run_id}/fork", status_code=202)
def fork(team: ApiTeam, run_id: str, asked: Fork) -> dict[str, str]:
    return {"run_id": team.fork(run_id, asked.stage, asked.personas)}


@router.get("/budget")
def budget(team: ApiTeam, by: Grouping = "persona") -> BudgetReport:
    return team.budget(by)


@router.get("/approvals")
def approvals(team: ApiTeam) -> list[Approval]:
    return team.approvals()


@router.post("/approvals/{approval_id}")
def decide(team: ApiTeam, approval_id: str, decision: Decision) -> Approval:
    return team.decide(approval_id, approve=decision.approve, comment=decision.comment)


@router.get("/personas")
def personas(team: ApiTeam) -> list[Version]:
    return team.personas()


@router.get("/personas/{name}")
def persona(team: ApiTeam, name: str) -> list[PersonaVersion]:
    return team.persona_history(name)


@router.get("/memory")
def search_memory(team: ApiTeam, query: str, user: str | None = None, history: bool = False) -> list[Recollection]:
    return team.search_memory(query, user, history=history)


@router.post("/memory/{key}/correct")
def correct_memory(team: ApiTeam, key: str, correction: Text, user: str | None = None) -> Record:
    return team.correct_memory(key, correction.text, user)


@router.post("/memory/{key}/forget")
def forget_memory(team: ApiTeam, key: str, user: str | None = None) -> Receipt:
    return team.forget_memory(key, user)
