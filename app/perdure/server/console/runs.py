"""The list of runs, and one run as a live timeline."""

from dataclasses import replace
from typing import Annotated, Literal
from urllib.parse import quote

from fastapi import APIRouter, Header, Request, Response

from perdure.engine import pipelines
from perdure.plugin.pages import CurrentListing
from perdure.server.console.forms import IdempotencyKey, Text, see
from perdure.server.console.rendering import page
from perdure.server.guards import PageTeam
from perdure.server.streams import run_events
from perdure.store.runs import Status

router = APIRouter()

# More than the default cap on steps, so that nearly every run is on one page.
TIMELINE_LINES = 400


@router.get("/runs")
def runs(
    request: Request, team: PageTeam, listing: CurrentListing, status: Status | None = None, agent: str = ""
) -> Response:
    found = team.runs.list(status, agent or None, search=listing.search, offset=listing.offset, limit=listing.limit)
    return page(request, "runs", runs=listing.page_from(found), status=status, agent=agent, agents=team.agents.names())


@router.get("/runs/{run_id}")
def run(request: Request, team: PageTeam, listing: CurrentListing, run_id: str) -> Response:
    # The timeline is read first, so that the page follows the events from before all that it shows.
    timeline, report = team.runs.timeline(run_id), team.runs.show(run_id, steps=False)
    pipeline = pipelines.find(report.pipeline)
    entries = [each for each in timeline.entries if listing.matches(each.kind, each.name, each.state, each.note)]
    return page(
        request,
        "run",
        run=report,
        cap=team.runs.find(run_id).paused_by,
        timeline=timeline,
        entries=replace(listing, size=TIMELINE_LINES).page_of(entries),
        output_page=pipeline.page(report.output) if pipeline and pipeline.page and report.output else None,
    )


@router.get("/runs/{run_id}/step")
def step(request: Request, team: PageTeam, run_id: str, label: str) -> Response:
    return page(request, "step", run=team.runs.show(run_id, steps=False), step=team.runs.step(run_id, label))


@router.get("/runs/{run_id}/recalled")
def recalled(request: Request, team: PageTeam, run_id: str) -> Response:
    return page(request, "recalled", run_id=run_id, memories=team.runs.recalled(run_id))


@router.get("/runs/{run_id}/events")
async def events(
    request: Request, team: PageTeam, run_id: str, after: int = 0, last_event_id: Annotated[int | None, Header()] = None
) -> Response:
    """The API's stream, for a browser, which has a cookie and cannot send a bearer token with it."""
    return await run_events(request, team.caller, run_id, after, last_event_id)


@router.post("/runs/{run_id}/fork")
def fork(team: PageTeam, run_id: str, key: IdempotencyKey, stage: Text, persona: Text = "") -> Response:
    forked = team.runs.fork(run_id, stage, tuple(persona.split()), idempotency_key=key)
    return see(f"/runs/{forked.run_id}")


@router.post("/runs/{run_id}/signal")
def signal(team: PageTeam, run_id: str, key: IdempotencyKey, text: Text) -> Response:
    team.runs.signal(run_id, text, idempotency_key=key)
    return see(f"/runs/{quote(run_id)}?sent=1")


@router.post("/runs/{run_id}/{action}")
def steer(team: PageTeam, run_id: str, action: Literal["resume", "cancel"], back: Text = "") -> Response:
    getattr(team.runs, action)(run_id)
    return see(f"/runs/{quote(run_id)}", back)
