"""Searching and correcting memory, and forgetting: first a preview, then a receipt."""

from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Form, Request, Response

from perdure.core.errors import NotFoundError
from perdure.core.threads import blocking
from perdure.plugin.pages import CurrentListing
from perdure.server.console.forms import Text, see
from perdure.server.console.rendering import page
from perdure.server.guards import PageTeam

router = APIRouter()

MOST_MATCHES = 100


def _conditions(
    kind: Annotated[Literal["user", "subject", "ticker", "agent", "memory"], Form()],
    name: Text,
    user: Text = "",
    agent: Text = "",
) -> dict[str, Any]:
    """What a form asks to forget. For one memory, `user` and `agent` say whose private memory it is."""
    if kind == "memory":
        return {"ids": (name,), "user": user or None, "agent": agent or None}
    return {kind: name.strip()}


Conditions = Annotated[dict[str, Any], Depends(_conditions)]


@router.get("/memory")
def search(
    request: Request, team: PageTeam, listing: CurrentListing, user: str = "", agent: str = "", history: bool = False
) -> Response:
    # Embedding a query can cost money, so a link from another site only fills in the form.
    is_asked = listing.search and request.headers.get("sec-fetch-site") not in ("cross-site", "same-site")
    user, agent, found = user.strip(), agent.strip(), None
    if is_asked:
        wanted = min(listing.offset + listing.limit, MOST_MATCHES)
        found = listing.page_of(
            team.memory.search(listing.search, user, agent=agent or None, top_k=wanted, history=history)
        )
    return page(request, "memory", user=user, agent=agent, history=history, found=found)


@router.get("/memory/forget")
def receipts(request: Request, team: PageTeam, listing: CurrentListing) -> Response:
    found = [each for each in reversed(team.memory.receipts()) if listing.matches(each.id, str(each.begun_at))]
    return page(request, "forget", receipts=listing.page_of(found))


@router.post("/memory/forget/preview")
async def preview(request: Request, team: PageTeam, conditions: Conditions) -> Response:
    counts = await blocking(lambda: team.memory.preview(**conditions))
    return page(request, "preview", counts=counts, asked=await request.form())


@router.post("/memory/forget")
def forget(team: PageTeam, conditions: Conditions) -> Response:
    return see(f"/memory/receipts/{team.memory.forget(**conditions).id}")


@router.get("/memory/receipts/{receipt_id}")
def receipt(request: Request, team: PageTeam, receipt_id: str) -> Response:
    found = next((each for each in team.memory.receipts() if each.id == receipt_id), None)
    if found is None:
        raise NotFoundError("There is no such receipt. The Forget page lists them all.")
    return page(request, "receipt", receipt=found)


@router.get("/memory/{key}")
def memory(request: Request, team: PageTeam, key: str, user: str = "", agent: str = "") -> Response:
    return page(request, "record", record=team.memory.show(key, user, agent=agent or None), user=user, agent=agent)


@router.post("/memory/{key}/correct")
def correct(team: PageTeam, key: str, text: Text, user: Text = "", agent: Text = "") -> Response:
    corrected = team.memory.correct(key, text, user, agent=agent or None)
    return see(f"/memory/{corrected.key}?{urlencode({'user': user, 'agent': agent})}")
