"""`POST /v1/events`."""

import asyncio

from fastapi import APIRouter, Request

from perdure.agents.events import Receipt
from perdure.control.agents import send_event
from perdure.core import tracing
from perdure.core.cloudevents import STRUCTURED, from_http
from perdure.engine.services import Services
from perdure.server.access import Access
from perdure.server.guards import permit_team


def event_routes(services: Services, access: Access, nudged: asyncio.Event) -> APIRouter:
    router = APIRouter()

    @router.post("/v1/events", status_code=202)
    async def post_event(request: Request) -> Receipt:
        """Take one CloudEvent, in structured or binary mode. It is stored before it is acknowledged."""
        body, headers = await request.body(), dict(request.headers)
        grant = await asyncio.to_thread(access.by_headers, headers)
        if grant is None and (grant := access.by_signature(headers, body)):
            headers = {"content-type": STRUCTURED}  # A signature covers the body alone, so all must be in the body.
        grant = permit_team(grant, "POST")
        request.app.state.rates.events.take(grant.team)
        with tracing.span("POST /v1/events", request.headers.get("traceparent")):
            receipt = await asyncio.to_thread(send_event, services, grant.team, from_http(headers, body))
        nudged.set()
        return receipt

    return router
