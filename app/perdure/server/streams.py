"""`GET /v1/runs/ID/events`, and what it shares with any other stream of server-sent events."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Annotated

from fastapi import APIRouter, Header, Request, Response
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from perdure.core.errors import UnavailableError
from perdure.core.threads import blocking
from perdure.engine.following import RunEvent, check_position, follow
from perdure.operations.base import Caller
from perdure.operations.runs import RunOperations, shown_to
from perdure.server.guards import ApiCaller

# A comment is sent after this long with no news, so that a proxy does not take the stream for dead.
QUIET_SECONDS = 10.0
KEEP_ALIVE = b": waiting\n\n"

router = APIRouter(prefix="/v1", tags=["run"])


class EventStream(StreamingResponse):
    """A reader who leaves ends the stream, and nothing else."""

    media_type = "text/event-stream"

    def __init__(self, chunks: AsyncGenerator[bytes], on_end: Callable[[], None], **headers: str) -> None:
        super().__init__(chunks, headers={"X-Accel-Buffering": "no", **headers})
        self._chunks, self._on_end = chunks, on_end

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            async with aclosing(self._chunks):
                await super().__call__(scope, receive, send)
        finally:
            self._on_end()


@router.get("/runs/{run_id}/events", response_class=StreamingResponse)
async def run_events(
    request: Request,
    caller: ApiCaller,
    run_id: str,
    after: int = 0,
    last_event_id: Annotated[int | None, Header()] = None,
) -> Response:
    """Server-sent events after `Last-Event-ID`, or all: `text`, `abandoned`, `step`, `wait`, and last `result`."""
    after = after if last_event_id is None else last_event_id
    run = await blocking(lambda: RunOperations(caller).find(run_id))
    if not await blocking(lambda: check_position(caller.services, run, after)):
        return Response(status_code=204)  # By which a browser knows not to connect again.

    async def chunks() -> AsyncGenerator[bytes]:
        try:
            async with aclosing(follow(caller.services, run.id, after, quiet_seconds=QUIET_SECONDS)) as events:
                async for event in events:
                    yield _written(caller, event) if event else KEEP_ALIVE
        except UnavailableError:
            return  # The reader connects again, and is told then.

    return EventStream(chunks(), request.app.state.rates.open_stream(caller.grant))


def _written(caller: Caller, event: RunEvent) -> bytes:
    if event.result:
        data = shown_to(caller, event.result).model_dump_json(ensure_ascii=True)
    else:
        data = event.model_dump_json(exclude={"id", "type"}, exclude_none=True, ensure_ascii=True)
    return f"id: {event.id}\nevent: {event.type}\ndata: {data}\n\n".encode()
