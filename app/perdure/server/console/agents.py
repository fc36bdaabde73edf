"""Agents and personas."""

from typing import Literal
from urllib.parse import quote

from fastapi import APIRouter, Request, Response

from perdure.core.errors import NotFoundError
from perdure.plugin.pages import CurrentListing
from perdure.server.console.forms import IdempotencyKey, see
from perdure.server.console.rendering import page
from perdure.server.guards import PageTeam

router = APIRouter()

MOST_FAILURES = 3


@router.get("/agents")
def agents(request: Request, team: PageTeam, listing: CurrentListing) -> Response:
    found = [each for each in team.agents.list() if listing.matches(each.name, each.state, *each.pipeline)]
    return page(request, "agents", agents=listing.page_of(found))


@router.get("/agents/{name}")
def agent(request: Request, team: PageTeam, listing: CurrentListing, name: str) -> Response:
    wakeups = team.agents.wakeups(name, search=listing.search, offset=listing.offset, limit=listing.limit)
    return page(
        request,
        "agent",
        agent=team.agents.show(name),
        failures=team.runs.list("failed", name, limit=MOST_FAILURES),
        wakeups=listing.page_from(wakeups),
    )


@router.post("/agents/{name}/trigger")
def wake(team: PageTeam, name: str, key: IdempotencyKey) -> Response:
    team.agents.trigger(name, idempotency_key=key)
    return see(f"/agents/{quote(name)}")


@router.post("/agents/{name}/{action}")
def steer(team: PageTeam, name: str, action: Literal["pause", "unpause"]) -> Response:
    getattr(team.agents, action)(name)
    return see(f"/agents/{quote(name)}")


@router.get("/personas")
def personas(request: Request, team: PageTeam, listing: CurrentListing) -> Response:
    found = [
        each
        for each in team.personas.list()
        if listing.matches(each.persona.name, each.persona.model, each.persona.role, each.persona.instructions)
    ]
    return page(request, "personas", personas=listing.page_of(found))


@router.get("/personas/{name}")
def persona(
    request: Request, team: PageTeam, listing: CurrentListing, name: str, version: int | None = None
) -> Response:
    history = team.personas.history(name)
    chosen = [each for each in history if version in (None, each.version)]
    if not chosen:
        raise NotFoundError(f"`{name}` has no such version. Choose from 1 to {history[0].version}.")
    found = [each for each in chosen if listing.matches(each.origin, each.diff, str(each.definition))]
    return page(request, "persona", name=name, version=version, versions=listing.page_of(found))
