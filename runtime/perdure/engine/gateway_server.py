"""The one loopback server of this process's gateways. A request's key says whose it is."""

import asyncio
import threading
from functools import cache, partial
from typing import TYPE_CHECKING

from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from perdure.core.errors import BudgetError, PerdureError, RunCancelled, UnavailableError
from perdure.core.listening import LOOPBACK, Address, listen, serving, url_of
from perdure.core.threads import blocking, on_loop
from perdure.llm import chat_protocol
from perdure.llm.chat_protocol import MAX_REQUEST_BYTES, ChatRequest, Completion

if TYPE_CHECKING:
    from perdure.engine.gateway import Gateway

gateways: dict[str, "Gateway"] = {}
"""Those that are open, by their keys."""

_starting = threading.Lock()


def url() -> str:
    """It starts the server, at first need."""
    with _starting:
        return _started()


@cache
def _started() -> str:
    listener = listen(Address(LOOPBACK, 0))
    app = Starlette(routes=[Route("/{path:path}", _answer, methods=["GET", "POST"])])

    async def serve() -> None:
        async with serving(app, listener) as task:
            await asyncio.shield(task)

    address = f"{url_of(listener)}/v1"
    on_loop("gateway", serve())
    return address


async def _answer(request: Request) -> Response:
    gateway = gateways.get(request.headers.get("authorization", "").partition(" ")[2].strip())
    if gateway is None:
        return _error(401, "That is the key of no open gateway. A key dies with its block.", "invalid_api_key")
    if (request.method, request.url.path) == ("GET", "/v1/models"):
        return JSONResponse(chat_protocol.model_list(gateway.models()))
    if (request.method, request.url.path) != ("POST", "/v1/chat/completions"):
        return _error(404, "The gateway speaks only chat completions. Use your framework's client for those.")
    body = bytearray()
    try:
        async for part in request.stream():
            body += part
            if len(body) > MAX_REQUEST_BYTES:
                return _error(413, f"A request is limited to {MAX_REQUEST_BYTES:,} bytes. Send less.")
        asked = ChatRequest.parse(bytes(body))
        is_retry = request.headers.get("x-stainless-retry-count", "0") != "0"
        name, reply = await blocking(partial(gateway.complete, asked, is_retry=is_retry))
    except ClientDisconnect:
        return Response(status_code=400)
    except BudgetError as error:
        return _error(429, str(error), "insufficient_quota")
    except PerdureError as error:
        return _error(503 if isinstance(error, UnavailableError | RunCancelled) else 400, str(error))
    completion = Completion(name, asked)
    if not asked.stream:
        return JSONResponse(completion.whole(reply))
    # Nothing may build on a reply before it is journaled, so a stream comes all at once.
    chunks = [completion.first(), completion.piece(reply.text), *completion.rest(reply)]
    return Response(b"".join(chunks), media_type="text/event-stream")


def _error(status: int, message: str, code: str | None = None) -> Response:
    """Whatever was worth trying again has been."""
    return JSONResponse(chat_protocol.error_body(status, message, code), status, chat_protocol.NO_RETRY)
