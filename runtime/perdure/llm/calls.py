"""A request that is ready to send, and the most input that it can be billed for. No SDK is imported here."""

import unicodedata
from dataclasses import dataclass

from perdure.llm.messages import BYTES_PER_TOKEN, Message, Prompt, Usage

# What a chat template adds unseen: a default system prompt, markers around each message, a preamble on tool use.
_TEMPLATE_TOKENS = 256
_MESSAGE_TOKENS = 16
_TOOL_PREAMBLE_TOKENS = 1024


@dataclass(frozen=True)
class Call:
    """One request, ready to send."""

    prompt: Prompt
    worst: Usage
    json_tools: bool = False
    window: int = 0
    """The tokens that the model was thought to take when the call was prepared."""


def most_input(prompt: Prompt, counted_messages: int = 0, counted_tokens: int = 0) -> int:
    """The most input tokens of `prompt`, whose first `counted_messages` were once billed as `counted_tokens`.

    No tokenizer makes more than one token of a byte, though some first spell a character out in several.
    """
    earlier, added = prompt.messages[:counted_messages], prompt.messages[counted_messages:]
    most = _TEMPLATE_TOKENS + sum(map(_most_of, added))
    if earlier:
        # Its own count may have left out what it had in a cache.
        return most + max(counted_tokens, sum(len(each.text) for each in earlier) // BYTES_PER_TOKEN)
    preamble = _TOOL_PREAMBLE_TOKENS if prompt.tools else 0
    return most + preamble + _bytes(prompt.model_dump_json(include={"tools", "output_schema"}))


def _most_of(message: Message) -> int:
    thought = message.reasoning.tokens if message.reasoning else 0  # A signature can stand for far more than its size.
    attached = sum(each.tokens for each in message.attachments)
    return _MESSAGE_TOKENS + _bytes(message.model_dump_json(exclude_defaults=True)) + thought + attached


def _bytes(text: str) -> int:
    return max(len(form.encode(errors="replace")) for form in (text, unicodedata.normalize("NFKD", text)))
