"""Chat completions as servers other than OpenAI's really speak them."""

import json
from typing import Any, cast

from openai.types.chat import ChatCompletion
from pydantic import ValidationError
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.profiles import ModelProfile
from pydantic_ai.usage import RequestUsage

# Tags that no reply has. Pydantic AI would cut `<think>` out of a JSON string, and take an unclosed one for the answer.
TAGS_LEFT_IN = ModelProfile(thinking_tags=("<\0>", "</\0>"))
# Many servers ignore `max_completion_tokens`, and would then have no limit. What else they lack, they refuse.
UNKNOWN_SERVER = cast(
    ModelProfile,
    {
        **TAGS_LEFT_IN,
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
        """Some servers bill reasoning that they count only in the total."""
        usage = super()._map_usage(response)
        total = response.usage.total_tokens if response.usage else 0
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
