"""The pages that show things."""

from datetime import datetime
from typing import Any

from fastapi import APIRouter, Request, Response

from perdure.budget.reports import Grouping
from perdure.engine import pipelines
from perdure.operations.base import PAGE
from perdure.server.console.rendering import page
from perdure.server.guards import PageTeam
from perdure.store.runs import Status

router = APIRouter(include_in_schema=False)


@router.get("/sign-in")
def sign_in(request: Request) -> Response:
    return page(request, "sign_in", refused=False)


@router.get("/")
def today(request: Request, team: PageTeam) -> Response:
    waiting: dict[str, Any] = {
        "approvals": team.approvals.list(),
        "paused": team.runs.list("paused"),
        "budget": team.budget.show(None),
    }
    return page(request, "today", digests=team.agents.digests(), agents=team.agents.list(), **waiting)


@router.get("/agents")
def agents(request: Request, team: PageTeam) -> Response:
    return page(request, "agents", agents=team.agents.list())


@router.get("/agents/{name}")
def agent(request: Request, team: PageTeam, name: str) -> Response:
    return page(request, "agent", agent=team.agents.show(name))


@router.get("/runs")
def runs(
    request: Request,
    team: PageTeam,
    status: Status | None = None,
    agent: str | None = None,
    before: datetime | None = None,
) -> Response:
    found = team.runs.list(status, agent, before)
    older = (
        request.url.include_query_params(before=found[-1].created_at.isoformat()).query if len(found) == PAGE else None
    )
    return page(request, "runs", runs=found, status=status, older=older)


@router.get("/runs/{run_id}")
def run(request: Request, team: PageTeam, run_id: str, still: bool = False) -> Response:
    report = team.runs.show(run_id)
    pipeline = pipelines.find(report.pipeline)
    output_page = pipeline.page(report.output) if pipeline and pipeline.page and report.output else None
    return page(request, "run", run=report, still=still, output_page=output_page)


@router.get("/spend")
def spend(request: Request, team: PageTeam, by: Grouping = "persona") -> Response:
    return page(request, "spend", budget=team.budget.show(by))


@router.get("/approvals")
def approvals(request: Request, team: PageTeam) -> Response:
    return page(request, "approvals", approvals=team.approvals.list())


@router.get("/personas")
def personas(request: Request, team: PageTeam) -> Response:
    return page(request, "personas", personas=team.personas.list())


@router.get("/personas/{name}")
def persona(request: Request, team: PageTeam, name: str) -> Response:
    return page(request, "persona", name=name, versions=team.personas.history(name))


@router.get("/memory")
def memory(request: Request, team: PageTeam, query: str = "", user: str = "", history: bool = False) -> Response:
    found = team.memory.search(query, user, history=history) if query.strip() else None
    return page(request, "memory", query=query, user=user, history=history, found=found)


@router.get("/memory/{key}/forget")
def forgetting(request: Request, team: PageTeam, key: str, user: str = "") -> Response:
    return page(request, "forget", key=key, user=user, counts=team.memory.preview_forgetting(key, user), erased=False)
