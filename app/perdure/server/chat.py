"""`POST /v1/chat/completions` and `GET /v1/models`: a persona behind OpenAI's protocol."""

from collections.abc import AsyncGenerator
from contextlib import ExitStack, aclosing, suppress
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Header, Request, Response
from fastapi.responses import JSONResponse

from perdure.core.errors import InputError, UnavailableError
from perdure.core.threads import blocking
from perdure.engine.following import follow
from perdure.engine.results import Result
from perdure.llm import chat_protocol
from perdure.llm.chat_protocol import NO_RETRY, ChatRequest, Completion
from perdure.llm.messages import Reply
from perdure.operations import chat
from perdure.operations.base import Caller, IdempotencyKey
from perdure.operations.runs import shown_to
from perdure.server.guards import ApiCaller
from perdure.server.streams import KEEP_ALIVE, QUIET_SECONDS, EventStream
from perdure.store.request_keys import Given
from perdure.store.runs import Run

PATHS = ("/v1/chat/", "/v1/models")

router = APIRouter(prefix="/v1", tags=["chat"])


class _Failure(Exception):
    """The run has no reply to give. It may have had effects, so a client must not send the request again unasked."""

    def __init__(self, status: int, message: str, code: str | None = None) -> None:
        self.status, self.body = status, chat_protocol.error_body(status, message, code)


@router.get("/models")
def models(caller: ApiCaller) -> dict[str, Any]:
    """The personas that can be talked to."""
    return chat_protocol.model_list(chat.personas_for(caller))


@router.get("/models/{name}")
def model(caller: ApiCaller, name: str) -> dict[str, Any]:
    """One persona, as OpenAI's protocol describes a model."""
    chat.check_persona(caller, name)
    found: dict[str, Any] = chat_protocol.model_list([name])["data"][0]
    return found


@router.post("/chat/completions")
async def completions(
    request: Request,
    caller: ApiCaller,
    idempotency_key: Annotated[IdempotencyKey | None, Header()] = None,
    x_perdure_thread: Annotated[str | None, Header()] = None,
) -> Response:
    """`model` names a persona, and `user` the user. With a `thread`, Perdure keeps the conversation."""
    asked, rates = ChatRequest.parse(await request.body()), request.app.state.rates
    if asked.tools:
        raise InputError("A persona calls its own tools, and none of the caller's. Leave `tools` out.")
    rates.count_start(caller.grant)
    is_retry = request.headers.get("x-stainless-retry-count", "0") != "0"
    whose: dict[str, Any] = {"user": asked.user, "thread": asked.thread or x_perdure_thread, "is_remote": True}

    def send() -> tuple[Run, Given, chat.Speech]:
        chat.check_persona(caller, asked.model)
        said = asked.said()
        run, given = chat.send(caller, asked.model, *said, **whose, idempotency_key=idempotency_key, is_retry=is_retry)
        return run, given, chat.Speech(caller.services, run)

    with ExitStack() as reading:
        reading.callback(rates.open_stream(caller.grant))
        run, given, speech = await blocking(send)
        completion, headers = Completion(run.id, asked, run_id=run.id), {"X-Perdure-Run": run.id}
        pieces = _pieces(caller, given, speech)
        try:
            # Until there is something to say, a spent cap can still be told by its status.
            first = await _unless_left(request, pieces, is_streamed=bool(asked.stream))
        except _Failure as failure:
            return JSONResponse(failure.body, failure.status, NO_RETRY | headers)
        if not asked.stream:
            return JSONResponse(completion.whole(first) if isinstance(first, Reply) else {}, headers=headers)
        return EventStream(_chunks(completion, first, pieces), reading.pop_all().close, **headers)


async def _unless_left(request: Request, pieces: AsyncGenerator[str | Reply], *, is_streamed: bool) -> str | Reply:
    """A stream's first piece, or else the whole reply. It is empty if the caller leaves, and the run goes on."""
    async for piece in pieces:
        if is_streamed:
            return piece
        if isinstance(piece, Reply) or (not piece and await request.is_disconnected()):
            await pieces.aclose()
            return piece
    return ""


async def _pieces(caller: Caller, given: Given, speech: chat.Speech) -> AsyncGenerator[str | Reply]:
    """Text as it comes, which is empty when there has been no news for a while, and last the whole reply."""
    services = caller.services
    with suppress(UnavailableError):
        async with aclosing(follow(services, given.run_id, given.after, quiet_seconds=QUIET_SECONDS)) as events:
            async for event in events:
                if (text := speech.more(event) if event else "") or not event:
                    yield text
                if event and event.result:
                    yield await blocking(partial(_reply, caller, given, event.result))
                    return
    said = f"This server is stopping, or has lost its store. Run {given.run_id} goes on: do not send it again."
    raise _Failure(503, said)


def _reply(caller: Caller, given: Given, result: Result) -> Reply:
    if (text := chat.last_words(result)) is not None:
        is_cut = "is cut short" in (result.reason or "")
        return Reply(text=text, stop="length" if is_cut else "done", usage=chat.usage_of(caller.services, given))
    if result.cause == "budget":
        raise _Failure(429, chat.refusal_for_money(caller.services, result), "insufficient_quota")
    said = f"Run {result.run_id} {result.status}: {shown_to(caller, result).reason}"
    raise _Failure(409 if result.status == "cancelled" else 502 if result.cause == "unavailable" else 500, said)


async def _chunks(
    completion: Completion, piece: str | Reply, pieces: AsyncGenerator[str | Reply]
) -> AsyncGenerator[bytes]:
    async with aclosing(pieces):
        yield completion.first()
        try:
            while isinstance(piece, str):
                yield completion.piece(piece) if piece else KEEP_ALIVE
                piece = await anext(pieces)
        except _Failure as failure:
            yield chat_protocol.data(failure.body) + chat_protocol.DONE
        else:
            yield b"".join(completion.rest(piece))
