"""A declared model: its client, what its endpoint can do, and the most that a request to it can use."""

import json
import re
import unicodedata
from dataclasses import dataclass
from typing import Any

from perdure.core.errors import OutOfCreditError, RunError, UnavailableError
from perdure.core.metering import unbilled
from perdure.core.threads import in_thread
from perdure.llm.breaker import Breaker
from perdure.llm.client import Client, ThrottledError, unanswered
from perdure.llm.json_tools import as_json_prompt, from_json_reply
from perdure.llm.messages import Prompt, Reply, Usage

# What a chat template adds unseen: a default system prompt, markers around each message, a preamble on tool use.
_TEMPLATE_TOKENS = 256
_MESSAGE_TOKENS = 16
_TOOL_PREAMBLE_TOKENS = 1024

# Lets the client's own timeout come first, since it can tell a request that never left from one that did.
_GRACE_SECONDS = 1

_NO_TOOLS = re.compile(r"(not|n't) support\w* (tool|function)|tool.{0,40}(not supported|requires --)", re.IGNORECASE)
_NO_SCHEMAS = re.compile(r"response_format|json_schema|outputConfig|output_config", re.IGNORECASE)


@dataclass(frozen=True)
class Call:
    """One request, ready to send."""

    body: dict[str, Any]
    worst: Usage
    native_tools: bool
    json_tools: bool
    constrained: bool


class Model:
    def __init__(self, name: str, client: Client, *, native_tools: bool = True, json_schema: bool = True) -> None:
        self.name = name
        self.client = client
        self.breaker = Breaker()
        self._native_tools = native_tools
        self._json_schema = json_schema

    def prepare(self, prompt: Prompt) -> Call:
        json_tools = bool(prompt.tools) and not self._native_tools
        if json_tools:
            prompt = as_json_prompt(prompt)
        if prompt.tools or not self._json_schema:  # Some servers never call a tool once the output is constrained.
            prompt = prompt.model_copy(update={"output_schema": None})
        body = self.client.body(prompt)
        worst = Usage(input_tokens=_most_input_tokens(body, prompt), output_tokens=self.client.max_tokens)
        return Call(body, worst, bool(prompt.tools), json_tools, prompt.output_schema is not None)

    def send(self, call: Call) -> Reply:
        try:
            reply = self._within_deadline(call)
        except OutOfCreditError:
            self.breaker.rest()  # So that the next attempt goes to the fallback, if there is one.
            raise
        except UnavailableError as error:
            if not isinstance(error, ThrottledError):
                self.breaker.failed()
            raise
        except RunError as error:
            if self._learn_from(str(error), call):
                raise unbilled(UnavailableError(f"{error} The next attempt does without it.", retry_after=0)) from None
            raise
        self.breaker.succeeded()
        return from_json_reply(reply) if call.json_tools else reply

    def _within_deadline(self, call: Call) -> Reply:
        """A client's own timeout applies to each read, which a reply that trickles in never exceeds."""
        try:
            return in_thread(lambda: self.client.send(call.body)).result(self.client.timeout + _GRACE_SECONDS)
        except TimeoutError:
            raise unanswered(self.client.model_name, "did not finish its reply in time") from None

    def _learn_from(self, refusal: str, call: Call) -> bool:
        """Stop using a feature that the endpoint says it lacks."""
        if call.native_tools and _NO_TOOLS.search(refusal):
            self._native_tools = False
        elif call.constrained and _NO_SCHEMAS.search(refusal):
            self._json_schema = False
        else:
            return False
        return True


def _most_input_tokens(body: dict[str, Any], prompt: Prompt) -> int:
    """No tokenizer makes more than one token of a byte, though some first spell a character out in several."""
    text = json.dumps(body, ensure_ascii=False)
    size = max(len(form.encode(errors="replace")) for form in (text, unicodedata.normalize("NFKD", text)))
    hidden = _TEMPLATE_TOKENS + _MESSAGE_TOKENS * len(prompt.messages)
    return size + hidden + (_TOOL_PREAMBLE_TOKENS if prompt.tools else 0)
