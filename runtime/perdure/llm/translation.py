"""Turns a prompt into Pydantic AI's messages, and its response into a reply."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Literal

from pydantic_ai import messages as ai
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.tools import ToolDefinition

from perdure.core.keys import digest
from perdure.core.text import storable
from perdure.llm.messages import Message, Prompt, Reasoning, Reply, ToolCall, Usage, estimate_tokens
from perdure.llm.thinking import without_thinking

Load = Callable[[str], bytes]
"""Given an attachment's digest, its bytes."""

_KEPT = ("kind", "parts", "model_name", "provider_name", "provider_url", "canonical_system", "provider_details")


def request_of(
    prompt: Prompt, model: str, load: Load, *, drop_stale_thinking: bool = False
) -> tuple[list[ai.ModelMessage], ModelRequestParameters]:
    """Only what `model` itself thought is given back to it."""
    history: list[ai.ModelMessage] = []
    tool_names: dict[str, str] = {}
    opening = _opening(prompt) if drop_stale_thinking else None
    for message in _with_distinct_ids(prompt.messages):
        if message.role == "assistant":
            tool_names |= {call.id: call.name for call in message.tool_calls}
            history.append(_response(message, model, opening))
        elif history and isinstance(last := history[-1], ai.ModelRequest):
            last.parts = [*last.parts, _part(message, tool_names, load)]
        else:
            history.append(ai.ModelRequest([_part(message, tool_names, load)]))
    tools = [
        ToolDefinition(
            name=each.name, description=each.description, parameters_json_schema=each.parameters, strict=False
        )
        for each in prompt.tools
    ]
    if prompt.output_schema is None:
        return history, ModelRequestParameters(function_tools=tools)
    answer = OutputObjectDefinition(prompt.output_schema, name="answer")
    # The system prompt has the schema already.
    return history, ModelRequestParameters(output_mode="native", output_object=answer, prompted_output_template=False)


def reply_of(response: ai.ModelResponse, prompt: Prompt, model: str) -> Reply:
    details, stop = response.provider_details or {}, _stop(response)
    text = _answer_in(response)
    if stop == "filtered":
        text = text or str(details.get("refusal") or details.get("block_reason") or details.get("finish_reason") or "")
    calls = tuple(
        ToolCall(id=call.tool_call_id, name=call.tool_name, arguments=_arguments(call)) for call in response.tool_calls
    )
    reasoning = _reasoning(response, prompt, model)
    return Reply(text=text, tool_calls=calls, stop=stop, usage=usage_of(response), reasoning=reasoning)


def usage_of(response: ai.ModelResponse) -> Usage | None:
    """None if the provider did not say. No request has zero tokens of input."""
    used = response.usage
    if used.unmeasured_requests or used.input_tokens <= 0 or used.output_tokens < 0:
        return None
    if response.parts and not used.output_tokens:
        return None
    read = min(max(used.cache_read_tokens, 0), used.input_tokens)
    return Usage(
        input_tokens=used.input_tokens,
        output_tokens=used.output_tokens,
        cache_read_tokens=read,
        cache_write_tokens=min(max(used.cache_write_tokens, 0), used.input_tokens - read),
    )


def has_failed(response: ai.ModelResponse) -> bool:
    """Whether the provider gave up part-way, though it answered 200."""
    if not (response.parts or response.finish_reason or usage_of(response)):
        return True
    return _finish(response) in ("error", "failed", "cancelled", "insufficient_system_resource", "abort", "other")


def written_in(response: ai.ModelResponse) -> str:
    """Its text, with any thinking that is in tags."""
    return "".join(part.content for part in response.parts if isinstance(part, ai.TextPart))


def _answer_in(response: ai.ModelResponse) -> str:
    return storable(without_thinking(written_in(response)))


def _finish(response: ai.ModelResponse) -> str:
    """In the provider's own word."""
    return str((response.provider_details or {}).get("finish_reason") or "").lower()


def _stop(response: ai.ModelResponse) -> Literal["done", "length", "malformed", "filtered", "context"]:
    if _finish(response) == "model_context_window_exceeded":
        return "context"
    if response.finish_reason == "length" or _finish(response) in ("max_tokens", "model_length"):
        return "length"
    if response.finish_reason == "content_filter":
        return "filtered"
    return "malformed" if response.finish_reason == "error" else "done"


def _arguments(call: ai.ToolCallPart) -> str:
    return call.args if isinstance(call.args, str) and call.args.strip() else json.dumps(call.args or {})


def _reasoning(response: ai.ModelResponse, prompt: Prompt, model: str) -> Reasoning | None:
    thoughts = [part.content for part in response.parts if isinstance(part, ai.ThinkingPart)]
    is_signed = any(getattr(part, "provider_details", None) for part in response.parts)
    if not (thoughts or is_signed or "reasoning_details" in (response.provider_details or {})):
        return None
    (whole,) = ai.ModelMessagesTypeAdapter.dump_python(
        [replace(response, parts=list(_storable(response)))], mode="json"
    )
    tokens = response.usage.output_reasoning_tokens or estimate_tokens("".join(thoughts))
    kept = {key: whole[key] for key in _KEPT if whole.get(key) is not None}
    return Reasoning(response=kept, model=model, opening=_opening(prompt), tokens=tokens)


def _storable(response: ai.ModelResponse) -> Iterator[ai.ModelResponsePart]:
    for part in response.parts:
        if isinstance(part, ai.TextPart | ai.ThinkingPart):
            yield replace(part, content=storable(part.content))
        elif isinstance(part, ai.ToolCallPart):
            yield _signed(ToolCall(id=part.tool_call_id, name=part.tool_name, arguments=""), part)


def _opening(prompt: Prompt) -> str:
    return digest([each.text for each in prompt.messages[: prompt.opening]], [tool.name for tool in prompt.tools])[:16]


def _with_distinct_ids(messages: tuple[Message, ...]) -> Iterator[Message]:
    """Two runs of one thread may have given their calls the same id, which several providers refuse."""
    latest: dict[str, str] = {}
    for place, message in enumerate(messages):
        ids = {
            call.id: f"call_{digest(call.id, place)[:16]}" if call.id in latest else call.id
            for call in message.tool_calls
        }
        latest |= ids
        if any(old != new for old, new in ids.items()):
            calls = tuple(call.model_copy(update={"id": ids[call.id]}) for call in message.tool_calls)
            yield message.model_copy(update={"tool_calls": calls})
        elif message.tool_call_id and latest.get(message.tool_call_id) != message.tool_call_id:
            # A result whose call is not in the prompt is left with no id, and goes as the user's text.
            yield message.model_copy(update={"tool_call_id": latest.get(message.tool_call_id)})
        else:
            yield message


def _response(message: Message, model: str, opening: str | None) -> ai.ModelResponse:
    """The message has the last word on its text and calls, which may have been mended or shortened since."""
    calls = list(message.tool_calls)
    text = [ai.TextPart(message.text)] if message.text.strip() else []
    if message.reasoning is None or message.reasoning.model != model or not message.reasoning.opening:
        return ai.ModelResponse([*text, *(ai.ToolCallPart(call.name, call.arguments, call.id) for call in calls)])
    (response,) = ai.ModelMessagesTypeAdapter.validate_python([message.reasoning.response])
    assert isinstance(response, ai.ModelResponse)
    is_unchanged, is_stale = _answer_in(response) == message.text, opening not in (None, message.reasoning.opening)
    parts: list[ai.ModelResponsePart] = []
    for part in response.parts:
        if isinstance(part, ai.ThinkingPart):
            parts += [] if is_stale else [part]
        elif isinstance(part, ai.TextPart) and is_unchanged:
            parts.append(part)
            text = []
        elif isinstance(part, ai.ToolCallPart) and calls:
            parts += [*text, _signed(calls.pop(0), part)]
            text = []
    return replace(response, parts=[*parts, *text])


def _signed(call: ToolCall, original: ai.ToolCallPart[Any]) -> ai.ToolCallPart:
    """The call, with what its provider attached to it."""
    attached = {name: getattr(original, name) for name in ("id", "provider_name", "provider_details")}
    return ai.ToolCallPart(call.name, call.arguments, call.id, **attached)


def _part(message: Message, tool_names: dict[str, str], load: Load) -> ai.ModelRequestPart:
    if message.role == "system":
        return ai.SystemPromptPart(message.text)
    text = message.text if message.text.strip() else "(empty)"  # Several providers refuse blank text.
    files = [ai.BinaryContent(load(each.digest), media_type=each.media_type) for each in message.attachments]
    content: Any = [text, *files] if files else text
    if message.tool_call_id:
        return ai.ToolReturnPart(tool_names[message.tool_call_id], content, message.tool_call_id)
    return ai.UserPromptPart(content)
