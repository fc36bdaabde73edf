"""The inbox: what waits for a person, and what people have decided."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response

from perdure.operations.inbox import Kind
from perdure.plugin.pages import CurrentListing
from perdure.server.console.forms import Text, see
from perdure.server.console.rendering import page
from perdure.server.guards import PageTeam

router = APIRouter()


@router.get("/inbox")
@router.get("/approvals")
def inbox(
    request: Request, team: PageTeam, listing: CurrentListing, show: Kind | Literal["history"] | None = None
) -> Response:
    counts = team.inbox.counts()
    if show == "history":
        decided = team.inbox.history(search=listing.search, offset=listing.offset, limit=listing.limit)
        return page(request, "inbox", show=show, counts=counts, listed=listing.page_from(decided))
    waiting = team.inbox.list(show, search=listing.search, offset=listing.offset, limit=listing.limit)
    return page(request, "inbox", show=show, counts=counts, listed=listing.page_from(waiting))


@router.post("/approvals/{approval_id}")
def decide(
    team: PageTeam,
    approval_id: str,
    decision: Annotated[Literal["approve", "reject"], Form()],
    comment: Text = "",
    back: Text = "",
) -> Response:
    decided = team.approvals.decide(approval_id, approve=decision == "approve", comment=comment.strip())
    return see(f"/runs/{decided.run_id}", back)
