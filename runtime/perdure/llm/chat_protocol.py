"""OpenAI's chat completions from the server's side: its requests as messages, and replies in its shapes."""

import base64
import binascii
import json
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from perdure.core import clock
from perdure.core.errors import InputError
from perdure.core.text import storable
from perdure.llm.attachments import Attachment, attachments_of
from perdure.llm.messages import Message, Options, Prompt, Reply, ToolCall, ToolSpec, Usage

MAX_REQUEST_BYTES = 32 * 2**20
MOST_MESSAGES = 10_000
DONE = b"data: [DONE]\n\n"
NO_RETRY = {"x-should-retry": "false"}
"""OpenAI's SDKs otherwise send a request again after a 409, a 429 or a 5xx."""

_FINISH_REASONS = {"length": "length", "context": "length", "filtered": "content_filter"}


class _Given(BaseModel):
    """Clients send many keys that mean nothing here."""

    model_config = ConfigDict(frozen=True, extra="ignore", hide_input_in_errors=True)


class _Function(_Given):
    name: str
    arguments: str = "{}"
    description: str | None = None
    parameters: dict[str, Any] | None = None


class _Tool(_Given):
    """A tool, a call of one, or the choice of one."""

    id: str = ""
    type: Literal["function"] = "function"
    function: _Function


class _Part(_Given):
    type: Literal["text", "refusal", "image_url", "file"]
    text: str = ""
    image_url: dict[str, Any] = {}
    file: dict[str, Any] = {}


class _Message(_Given):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: list[_Part] | str | None = None
    tool_calls: list[_Tool] | None = None
    tool_call_id: str | None = None


class _ResponseFormat(_Given):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: dict[str, Any] = {}


class ChatRequest(_Given):
    model: str = ""
    messages: list[_Message] = Field(min_length=1, max_length=MOST_MESSAGES)
    stream: bool | None = None
    stream_options: dict[str, Any] | None = None
    user: str | None = None
    thread: str | None = Field(default=None, description="Perdure's own: the thread that keeps the conversation.")
    n: Literal[1] | None = None
    tools: list[_Tool] | None = None
    tool_choice: _Tool | Literal["auto", "none", "required"] | None = None
    response_format: _ResponseFormat | None = None
    max_tokens: Annotated[int, Field(gt=0)] | None = None
    max_completion_tokens: Annotated[int, Field(gt=0)] | None = None
    stop: list[str] | str | None = None
    temperature: float | None = None
    top_p: float | None = None
    seed: int | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    parallel_tool_calls: bool | None = None

    @classmethod
    def parse(cls, body: bytes) -> "ChatRequest":
        try:
            return cls.model_validate_json(body)
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(str(each) for each in first["loc"] if "[" not in str(each))[:200] or "The body"
            raise InputError(f"`{where}`: {first['msg']}. Send a chat completions request.") from None

    @property
    def wants_usage(self) -> bool:
        return bool((self.stream_options or {}).get("include_usage"))

    def said(self) -> tuple[list[Message], dict[str, Attachment]]:
        """Its messages, and by digest the images and PDFs in them."""
        messages, attached, call_ids = list[Message](), dict[str, Attachment](), set[str | None]()
        for given in self.messages:
            parts = [_Part(type="text", text=given.content)] if isinstance(given.content, str) else given.content or []
            files = attachments_of([_data_in(each) for each in parts if each.type in ("image_url", "file")])
            attached |= {each.reference.digest: each for each in files}
            calls = [
                ToolCall(id=each.id, name=each.function.name, arguments=each.function.arguments)
                for each in given.tool_calls or ()
            ]
            call_ids |= {each.id for each in calls}
            if given.role == "tool" and given.tool_call_id not in call_ids:
                raise InputError("A `tool` message answers no earlier call. Give it that call's `tool_call_id`.")
            message = Message(
                role="system" if given.role == "developer" else given.role,
                text=storable("\n".join(each.text for each in parts if each.type == "text")),
                tool_calls=tuple(calls),
                tool_call_id=given.tool_call_id if given.role == "tool" else None,
                attachments=tuple(each.reference for each in files),
            )
            messages.append(message)
        return messages, attached

    def prompt(self, messages: list[Message]) -> Prompt:
        """All that it asks of a model, given what it `said`."""
        tools = [
            ToolSpec(name=each.name, description=each.description or "", parameters=each.parameters or _NO_PARAMETERS)
            for each in (tool.function for tool in self.tools or ())
        ]
        chosen = self.tool_choice if tools else None
        options = Options(
            **self.model_dump(include={"temperature", "top_p", "seed", "presence_penalty", "frequency_penalty"}),
            parallel_tool_calls=self.parallel_tool_calls if tools else None,
            stop=((self.stop,) if isinstance(self.stop, str) else tuple(self.stop)) if self.stop else None,
            tool_choice=chosen if chosen in ("none", "required") else None,
            tool=chosen.function.name if isinstance(chosen, _Tool) else None,
        )
        schema = None
        if self.response_format and self.response_format.type != "text":
            schema = self.response_format.json_schema.get("schema")
            # Not every endpoint can be held to a schema, so the model is told as well.
            rule = "Give your final answer as JSON alone" + (
                f", fitting this schema: {json.dumps(schema)}" * bool(schema)
            )
            own = [messages[0].text] * (messages[0].role == "system")
            messages = [Message(role="system", text="\n\n".join([*own, rule])), *messages[len(own) :]]
        return Prompt(messages=tuple(messages), tools=tuple(tools), output_schema=schema, options=options)


_NO_PARAMETERS = {"type": "object", "properties": {}}


class Completion:
    """Writes one reply, whole or as a stream's chunks."""

    def __init__(self, name: str, request: ChatRequest, **extra: object) -> None:
        self._wants_usage = request.wants_usage
        self._head = {
            "id": f"chatcmpl-{name}",
            "created": int(clock.now().timestamp()),
            "model": request.model,
            **extra,
        }

    def whole(self, reply: Reply) -> dict[str, Any]:
        message: dict[str, Any] = {"role": "assistant", "content": reply.text or (None if reply.tool_calls else "")}
        if reply.tool_calls:
            message["tool_calls"] = _calls(reply)
        choice = {"index": 0, "message": message, "finish_reason": _finish_reason(reply), "logprobs": None}
        return {**self._head, "object": "chat.completion", "choices": [choice], "usage": _usage(reply.usage)}

    def first(self) -> bytes:
        return self._chunk({"role": "assistant", "content": ""})

    def piece(self, text: str) -> bytes:
        return self._chunk({"content": text})

    def rest(self, reply: Reply) -> Iterator[bytes]:
        """All that follows the text."""
        if reply.tool_calls:
            yield self._chunk({"tool_calls": [call | {"index": index} for index, call in enumerate(_calls(reply))]})
        # A chunk with no choice breaks some clients, so only one that asks for it gets one.
        usage = {"usage": _usage(reply.usage)}
        yield self._chunk({}, _finish_reason(reply), **({} if self._wants_usage else usage))
        if self._wants_usage:
            yield data({**self._head, "object": "chat.completion.chunk", "choices": [], **usage})
        yield DONE

    def _chunk(self, delta: dict[str, Any], finish_reason: str | None = None, **extra: Any) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return data({**self._head, "object": "chat.completion.chunk", "choices": [choice], **extra})


def data(value: object) -> bytes:
    return f"data: {json.dumps(value)}\n\n".encode()


def error_body(status: int, message: str, code: str | None = None) -> dict[str, Any]:
    kinds = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
    kind = kinds.get(status, "server_error" if status >= 500 else "invalid_request_error")
    kind = code if code == "insufficient_quota" else kind
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def model_list(names: list[str]) -> dict[str, Any]:
    listed = [{"id": name, "object": "model", "created": 0, "owned_by": "perdure"} for name in names]
    return {"object": "list", "data": listed}


def _data_in(part: _Part) -> bytes:
    head, _, encoded = str(part.image_url.get("url") or part.file.get("file_data")).rpartition(",")
    try:
        if head.startswith("data:") or (part.type == "file" and not head):
            return base64.b64decode(encoded, validate=True)
    except (binascii.Error, ValueError):
        pass
    raise InputError("An image or a file is not given as base64 data. No address is fetched, so send a `data:` URL.")


def _calls(reply: Reply) -> list[dict[str, Any]]:
    return [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in reply.tool_calls
    ]


def _finish_reason(reply: Reply) -> str:
    return _FINISH_REASONS.get(reply.stop, "tool_calls" if reply.tool_calls else "stop")


def _usage(usage: Usage | None) -> dict[str, Any]:
    used = usage or Usage(input_tokens=0)
    return {
        "prompt_tokens": used.input_tokens,
        "completion_tokens": used.output_tokens,
        "total_tokens": used.input_tokens + used.output_tokens,
    }
