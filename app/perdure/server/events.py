"""`POST /v1/events`."""

import asyncio
import math
import time

from fastapi import APIRouter, HTTPException, Request

from perdure.agents.events import Receipt
from perdure.control.agents import send_event
from perdure.core import tracing
from perdure.core.cloudevents import STRUCTURED, from_http
from perdure.engine.services import Services
from perdure.server.access import Access
from perdure.server.guards import permit


class Allowance:
    """A token bucket for each team, in this process."""

    def __init__(self, per_minute: int) -> None:
        self._per_minute = per_minute
        self._left: dict[str, tuple[float, float]] = {}

    def take(self, team: str) -> None:
        left, at = self._left.get(team, (self._per_minute, time.monotonic()))
        left = min(self._per_minute, left + (time.monotonic() - at) * self._per_minute / 60)
        if left < 1:
            wait = {"Retry-After": str(math.ceil((1 - left) * 60 / self._per_minute))}
            raise HTTPException(429, f"A team may send {self._per_minute} events a minute. Send this one later.", wait)
        self._left[team] = left - 1, time.monotonic()


def event_routes(services: Services, access: Access, nudged: asyncio.Event) -> APIRouter:
    router, allowance = APIRouter(), Allowance(services.settings.events_per_minute)

    @router.post("/v1/events", status_code=202)
    async def post_event(request: Request) -> Receipt:
        """Take one CloudEvent, in structured or binary mode. It is stored before it is acknowledged."""
        body, headers = await request.body(), dict(request.headers)
        grant = await asyncio.to_thread(access.by_headers, headers)
        if grant is None and (grant := access.by_signature(headers, body)):
            headers = {"content-type": STRUCTURED}  # A signature covers the body alone, so all must be in the body.
        grant = permit(grant, "POST")
        allowance.take(grant.team)
        with tracing.span("POST /v1/events", request.headers.get("traceparent")):
            receipt = await asyncio.to_thread(send_event, services, grant.team, from_http(headers, body))
        nudged.set()
        return receipt

    return router
