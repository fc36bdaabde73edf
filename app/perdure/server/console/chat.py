"""Conversations with personas."""

import secrets
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response

from perdure.core.errors import NotFoundError
from perdure.core.keys import digest
from perdure.llm.messages import Message
from perdure.operations import chat
from perdure.operations.team import Team
from perdure.operations.threads import ThreadMessage
from perdure.plugin.pages import CurrentListing, Listing, Paged
from perdure.server.console.forms import IdempotencyKey, Text, see
from perdure.server.console.rendering import page
from perdure.server.guards import PageTeam

router = APIRouter()

MOST_OPEN_RUNS = 10


@router.get("/chat")
def threads(request: Request, team: PageTeam, listing: CurrentListing, persona: str = "") -> Response:
    found = team.threads.list(search=listing.search, offset=listing.offset, limit=listing.limit)
    return page(
        request,
        "chat",
        personas=chat.personas_for(team.caller),
        persona=persona,
        threads=listing.page_from(found),
        new_thread=f"chat-{secrets.token_hex(3)}",
    )


@router.get("/chat/thread")
def thread(request: Request, team: PageTeam, listing: CurrentListing, name: str, user: str = "") -> Response:
    owner = user or None
    # Runs are read before messages, so that a run which ends in between is still followed to its end.
    runs = team.threads.runs(name, owner)[-MOST_OPEN_RUNS:]
    if not runs:
        raise NotFoundError("There is no such thread, or it is another user's. The Chat page lists every thread.")
    unanswered = [
        (team.runs.timeline(run.id), team.runs.show(run.id, steps=False)) for run in runs if run.status != "completed"
    ]
    return page(
        request,
        "thread",
        name=name,
        user=user,
        personas=chat.personas_for(team.caller),
        persona=runs[-1].pipeline,
        messages=_messages(team, listing, name, owner),
        unanswered=unanswered,
        timers=[each for each in team.timers.list(owner, name) if each.user == owner],
    )


@router.post("/chat")
def send(
    request: Request, team: PageTeam, key: IdempotencyKey, persona: Text, thread: Text, text: Text, user: Text = ""
) -> Response:
    user, thread = user.strip(), thread.strip()
    request.app.state.rates.count_start(team.caller.grant)
    chat.check_persona(team.caller, persona)
    chat.send(
        team.caller,
        persona,
        [Message(role="user", text=text)],
        {},
        user=user or None,
        thread=thread,
        idempotency_key=digest(key, persona, thread, text),  # Whoever goes back and edits it is sending a new message.
        is_remote=True,
    )
    return see(f"/chat/thread?{urlencode({'name': thread, 'user': user})}")


@router.post("/timers/{timer_id}/cancel")
def cancel_timer(team: PageTeam, timer_id: str, back: Text = "") -> Response:
    team.timers.cancel(timer_id)
    return see("/chat", back)


def _messages(team: Team, listing: Listing, name: str, user: str | None) -> Paged[ThreadMessage]:
    """The first page has the latest messages."""
    last = team.threads.length(name, user) - listing.offset
    after = max(last - listing.size, 0)
    found = team.threads.show(name, user, after, last - after).messages if last > 0 else []
    return Paged([each for each in found if each.number <= last], listing.number, has_more=after > 0)
