"""The console's buttons."""

from typing import Annotated, Literal
from urllib.parse import quote, urlencode

from fastapi import APIRouter, Depends, Form, Request, Response
from fastapi.responses import RedirectResponse

from perdure.server.console.rendering import page
from perdure.server.guards import TOKEN_COOKIE, PageTeam, check_form

router = APIRouter(include_in_schema=False, dependencies=[Depends(check_form)])

Field = Annotated[str, Form()]


@router.post("/sign-in")
def sign_in(request: Request, token: Field) -> Response:
    grant = request.app.state.access.by_token(token.strip())
    if grant is None or grant.user is not None:
        return page(request, "sign_in", status_code=401, refused=True)
    response = _see("/")
    response.set_cookie(
        TOKEN_COOKIE, token.strip(), httponly=True, samesite="strict", secure=request.url.scheme == "https"
    )
    return response


@router.post("/sign-out")
def sign_out() -> Response:
    response = _see("/sign-in")
    response.delete_cookie(TOKEN_COOKIE)
    return response


@router.post("/agents/{name}/{action}")
def steer_agent(team: PageTeam, name: str, action: Literal["pause", "unpause", "trigger"]) -> Response:
    getattr(team.agents, action)(name)
    return _see(f"/agents/{quote(name)}")


@router.post("/runs/{run_id}/fork")
def fork(team: PageTeam, run_id: str, stage: Field, persona: Field = "") -> Response:
    return _see(f"/runs/{team.runs.fork(run_id, stage, tuple(persona.split())).run_id}")


@router.post("/runs/{run_id}/{action}")
def steer_run(team: PageTeam, run_id: str, action: Literal["resume", "cancel"]) -> Response:
    getattr(team.runs, action)(run_id)
    return _see(f"/runs/{quote(run_id)}")


@router.post("/approvals/{approval_id}")
def decide(
    team: PageTeam, approval_id: str, decision: Annotated[Literal["approve", "reject"], Form()], comment: Field = ""
) -> Response:
    return _see(f"/runs/{team.approvals.decide(approval_id, approve=decision == 'approve', comment=comment).run_id}")


@router.post("/memory/{key}/correct")
def correct(team: PageTeam, key: str, text: Field, user: Field = "") -> Response:
    team.memory.correct(key, text, user)
    return _see(f"/memory?{urlencode({'query': text[:200], 'user': user})}")


@router.post("/memory/{key}/forget")
def forget(request: Request, team: PageTeam, key: str, user: Field = "") -> Response:
    receipt = team.memory.forget_one(key, user)
    return page(request, "forget", key=key, user=user, counts=receipt, erased=True, queued=not receipt.finished_at)


def _see(path: str) -> Response:
    return RedirectResponse(path, status_code=303)
