"""Chat completions as servers other than OpenAI's really speak them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, cast

from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.chat.chat_completion_chunk import ChoiceDelta, ChoiceDeltaToolCall
from pydantic import ValidationError
from pydantic_ai.messages import ModelResponse, ModelResponseStreamEvent
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIStreamedResponse
from pydantic_ai.profiles import ModelProfile
from pydantic_ai.usage import RequestUsage

ANY_SERVER = cast(
    ModelProfile,
    {
        # Tags that no reply has. Pydantic AI would cut `<think>` out of a JSON string, and take an unclosed one for
        # the answer.
        "thinking_tags": ("<\0>", "</\0>"),
        "ignore_streamed_leading_whitespace": False,
        # Otherwise a stream that just stops is taken for a whole answer.
        "openai_chat_streaming_requires_finish_reason": True,
        # A server that puts usage in several chunks gives the total so far in each.
        "openai_chat_streaming_repeats_usage_totals": True,
    },
)
# Many servers ignore `max_completion_tokens`, and would then have no limit. What else they lack, they refuse.
UNKNOWN_SERVER = cast(
    ModelProfile,
    {
        **ANY_SERVER,
        "openai_chat_supports_max_completion_tokens": False,
        "openai_supports_strict_tool_definition": False,
        "supports_json_schema_output": True,
        "json_schema_transformer": None,
    },
)

# Where OpenRouter, and gateways that copy it, put signatures.
_DETAILS = "reasoning_details"


class CompatibleModel(OpenAIChatModel):
    def validate_completion(self, response: ChatCompletion) -> Any:
        """A reply that is paid for is not thrown away for lack of a field that nothing reads."""
        try:
            return super().validate_completion(response)
        except ValidationError:
            if not response.choices or response.choices[0].message is None:
                raise
            return super().validate_completion(ChatCompletion.construct(**_mended(response.to_dict(warnings=False))))

    def _process_provider_details(self, response: ChatCompletion) -> dict[str, Any] | None:
        details = super()._process_provider_details(response) or {}
        signatures = getattr(response.choices[0].message, _DETAILS, None)
        return details | {_DETAILS: signatures} if signatures else details

    def _map_model_response(self, message: ModelResponse) -> Any:
        sent, signatures = super()._map_model_response(message), (message.provider_details or {}).get(_DETAILS)
        return {**sent, _DETAILS: signatures} if sent and signatures else sent

    def _map_usage(self, response: ChatCompletion) -> RequestUsage:
        return _with_total(super()._map_usage(response), response)

    @property
    def streamed_response_cls(self) -> type[OpenAIStreamedResponse]:
        return _CompatibleStream


@dataclass
class _CompatibleStream(OpenAIStreamedResponse):
    """Reads a stream as leniently as `CompatibleModel` reads a whole reply."""

    _calls: list[ChoiceDeltaToolCall] = field(default_factory=list, init=False)
    """The first chunk of each tool call, as it came."""

    def _map_chunk(self, chunk: ChatCompletionChunk) -> Iterator[ModelResponseStreamEvent]:
        if chunk.usage and not all(
            isinstance(n, int) for n in (chunk.usage.prompt_tokens, chunk.usage.completion_tokens)
        ):
            chunk.usage = None
        if chunk.choices:
            choice = chunk.choices[0]
            delta = choice.delta = choice.delta or ChoiceDelta()  # Or its finish reason would be passed over.
            for call in delta.tool_calls or ():
                self._mend(call)
            if signatures := (delta.model_extra or {}).get(_DETAILS):
                self._keep(signatures)
        return super()._map_chunk(chunk)

    def _mend(self, call: ChoiceDeltaToolCall) -> None:
        """Some servers number no call or give all the same number, and some repeat a call's name in each chunk."""
        name = call.function.name if call.function else None
        place = next((n for n, first in reversed(list(enumerate(self._calls))) if _continues(call, first)), None)
        if place is None:
            place = len(self._calls)
            self._calls.append(call.model_copy(deep=True))
        elif call.function and (named := self._calls[place].function) and name == named.name:
            call.function.name = None
        call.index = place
        if call.function and not isinstance(call.function.arguments, str | None):
            call.function.arguments = json.dumps(call.function.arguments)

    def _keep(self, signatures: list[dict[str, Any]]) -> None:
        """An entry's text comes in pieces, each with the entry's type and index."""
        self.provider_details = self.provider_details or {}
        kept = self.provider_details.setdefault(_DETAILS, [])
        for piece in signatures:
            last = kept[-1] if kept else None
            if last is None or "data" in piece or any(piece.get(key) != last.get(key) for key in ("type", "index")):
                kept.append(dict(piece))
                continue
            for key, value in piece.items():
                if value:
                    last[key] = (last.get(key) or "") + value if key in ("text", "summary") else value

    def _map_usage(self, response: ChatCompletionChunk) -> RequestUsage:
        return _with_total(super()._map_usage(response), response)


def _continues(call: ChoiceDeltaToolCall, first: ChoiceDeltaToolCall) -> bool:
    is_numbered = isinstance(call.index, int)
    if is_numbered and call.index != first.index:
        return False
    if not (call.function and call.function.name):
        return True
    return call.id == first.id if call.id else is_numbered


def _with_total(usage: RequestUsage, response: ChatCompletion | ChatCompletionChunk) -> RequestUsage:
    """Some servers bill reasoning that they count only in the total."""
    total = (response.usage and response.usage.total_tokens) or 0
    usage.output_tokens = max(usage.output_tokens, total - usage.input_tokens)
    return usage


def send_as_given(completions: Any) -> None:
    """The SDK walks every message against its type hints to change nothing, which takes a tenth of a turn's CPU."""
    create = completions.create

    def with_extra_body(*, messages: object, tools: object, extra_body: Any, **rest: Any) -> Any:
        given = {"messages": messages, "tools": tools} if tools else {"messages": messages}
        return create(messages=[], extra_body=(extra_body or {}) | given, **rest)

    completions.create = with_extra_body


def _mended(body: dict[str, Any]) -> dict[str, Any]:
    choice, usage = body["choices"][0], body.get("usage") or {}
    calls = list(map(_mended_call, choice["message"].get("tool_calls") or ()))
    message = choice["message"] | {"role": "assistant", "tool_calls": calls}
    counts = [usage.get("prompt_tokens"), usage.get("completion_tokens")]
    is_counted = all(isinstance(count, int) for count in counts)
    return {
        "id": "",
        "object": "chat.completion",
        "created": 0,
        "model": "",
        "choices": [{"index": 0, "message": message, "finish_reason": choice.get("finish_reason") or "stop"}],
        "usage": usage | {"total_tokens": usage.get("total_tokens") or sum(filter(None, counts))}
        if is_counted
        else None,
    }


def _mended_call(call: dict[str, Any]) -> dict[str, Any]:
    arguments = call["function"].get("arguments") or "{}"
    function = {
        "name": call["function"].get("name") or "",
        "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments),
    }
    return call | {"id": str(call.get("id") or ""), "type": "function", "function": function}
