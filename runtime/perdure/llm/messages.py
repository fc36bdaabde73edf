"""Prompts and replies, in one shape for every provider. The journal stores them as they are here."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from perdure.core.model import Attached, Frozen
from perdure.core.text import storable

BYTES_PER_TOKEN = 3  # A cautious guess for sizing a context. Money uses a true bound instead.


# What a model wrote. It may hold half an emoji, which nothing downstream could store.
Written = Annotated[str, BeforeValidator(lambda text: storable(text) if isinstance(text, str) else text)]


class ToolCall(Frozen):
    id: Written
    name: Written
    # As the model wrote them, which is not always JSON.
    arguments: Written


class Reasoning(Frozen):
    """A reply as its provider must have it back, with its thinking and signatures."""

    response: dict[str, Any]
    """A Pydantic AI `ModelResponse`."""
    model: str
    opening: str
    """A digest of how the prompt began. Some models refuse thinking that followed another beginning.

    It is empty for a reply from an earlier run, whose reasoning is never sent back.
    """
    tokens: int


class Message(Frozen):
    role: Literal["system", "user", "assistant", "tool"]
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    attachments: tuple[Attached, ...] = ()
    reasoning: Reasoning | None = None

    @property
    def tokens(self) -> int:
        """An estimate. An attachment usually takes a small part of its most."""
        written = estimate_tokens(self.text + "".join(call.name + call.arguments for call in self.tool_calls))
        thought = self.reasoning.tokens if self.reasoning else 0
        return 4 + written + thought + sum(each.tokens for each in self.attachments) // 4


class ToolSpec(Frozen):
    name: str
    description: str
    parameters: dict[str, Any]


class Options(Frozen):
    """What one request asks for, over the declaration. A provider is sent those that it can take."""

    temperature: float | None = None
    top_p: float | None = None
    seed: int | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    stop: tuple[str, ...] | None = None
    parallel_tool_calls: bool | None = None
    tool_choice: Literal["none", "required"] | None = None
    tool: str | None = None
    """The name of the one tool that must be called."""


class Prompt(Frozen):
    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...] = ()
    output_schema: dict[str, Any] | None = None
    opening: int = 2
    """The number of messages up to and including the task. A thread's earlier messages are among them."""
    options: Options = Options()

    def journaled(self) -> dict[str, Any]:
        """Without its reasoning, which the replies that it came from have."""
        return self.model_dump(mode="json", exclude_defaults=True, exclude={"messages": {"__all__": {"reasoning"}}})


class Usage(Frozen):
    """`input_tokens` includes the cached ones."""

    input_tokens: int
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


class Reply(Frozen):
    text: Written = ""
    tool_calls: tuple[ToolCall, ...] = ()
    stop: Literal["done", "length", "malformed", "filtered", "context"] = "done"
    # None if the provider did not say, and then the call is counted at its worst case.
    usage: Usage | None = None
    reasoning: Reasoning | None = None


def estimate_tokens(text: str) -> int:
    """Errs high for English prose, since figures and non-Latin scripts take more tokens."""
    return -(-len(text.encode(errors="replace")) // BYTES_PER_TOKEN)


def shorten(text: str, tokens: int, marker: str = " [...]") -> str:
    """`text`, or as much of its beginning as fits in about `tokens`, followed by `marker`."""
    if estimate_tokens(text) <= tokens:
        return text
    room = max(0, tokens * BYTES_PER_TOKEN - len(marker.encode()))
    return text.encode(errors="replace")[:room].decode(errors="ignore") + marker
