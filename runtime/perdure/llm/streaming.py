"""One streamed request, which ends in the response that a plain one would have had."""

import json
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import httpx2
from pydantic_ai import messages as ai
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.exceptions import ModelConnectionError
from pydantic_ai.models import Model

from perdure.llm.pieces import rejoined

_EVENT_STARTS = (b"data:", b"event:", b"id:", b":")
# Their plain replies hold a call's arguments as an object, and their streams as text that is spaced in any way.
_PARSE_ARGUMENTS = ("anthropic", "bedrock")


class InterruptedStreamError(Exception):
    """The stream failed after the model had begun to write, so it may be billed whatever `reason` says."""

    def __init__(self, reason: Exception) -> None:
        super().__init__()
        self.reason = reason


@dataclass
class _Exchange:
    whole: httpx2.Response | None = None
    """What the server sent instead of a stream."""


_exchange: ContextVar[_Exchange | None] = ContextVar("exchange", default=None)


class Client(httpx2.AsyncClient):
    """Keeps a plain reply that came where a stream was asked for, which an SDK would read as an empty stream."""

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        exchange = _exchange.get()
        if exchange and exchange.whole:
            return exchange.whole
        response = await super().send(request, **options)
        if exchange and response.is_success and "event-stream" not in response.headers.get("content-type", ""):
            try:
                body = await response.aread()
            finally:
                await response.aclose()
            if not body.lstrip().startswith(_EVENT_STARTS):
                exchange.whole = response
                raise httpx2.DecodingError("The reply is not a stream.", request=request)
        return response


async def streamed_request(
    model: Model, history: list[ai.ModelMessage], write: Callable[[str], None], **arguments: Any
) -> ai.ModelResponse:
    """As Pydantic AI's `model_request`, calling `write` with each piece of text as it comes."""
    exchange = _Exchange()
    token = _exchange.set(exchange)
    try:
        return await _read(model, history, write, arguments)
    except Exception:
        if exchange.whole is None:
            raise
        # This sends nothing: the client answers it with the reply that it kept.
        return await model_request(model, history, **arguments)
    finally:
        _exchange.reset(token)


async def _read(
    model: Model, history: list[ai.ModelMessage], write: Callable[[str], None], arguments: dict[str, Any]
) -> ai.ModelResponse:
    has_begun = False
    try:
        async with model_request_stream(model, history, **arguments) as stream:
            async for event in stream:
                has_begun = True
                if isinstance(event, ai.PartDeltaEvent) and isinstance(event.delta, ai.TextPartDelta):
                    write(event.delta.content_delta)
                elif isinstance(event, ai.PartStartEvent) and isinstance(event.part, ai.TextPart):
                    write(event.part.content)
    except Exception as error:
        if has_begun:
            raise InterruptedStreamError(error) from None
        raise
    response = stream.get()
    if not (response.finish_reason or (response.provider_details or {}).get("finish_reason")):
        raise ModelConnectionError(model.model_name, "The stream ended with no finish reason.", phase="read")
    for part in response.parts:
        _mend(part, parses_arguments=model.system in _PARSE_ARGUMENTS)
    return response


def _mend(part: ai.ModelResponsePart, *, parses_arguments: bool) -> None:
    """Undo what cutting it into chunks did to a part."""
    if isinstance(part, ai.TextPart | ai.ThinkingPart):
        part.content = rejoined(part.content)
    elif isinstance(part, ai.ToolCallPart) and isinstance(part.args, str):
        part.args = rejoined(part.args)
        if parses_arguments:
            with suppress(ValueError, RecursionError):
                part.args = json.dumps(json.loads(part.args))
