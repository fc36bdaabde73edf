"""A scripted model: it says what a test tells it to, and keeps what it was asked."""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from perdure.llm.messages import Message


class Call(NamedTuple):
    """A tool call in a scripted reply. `call` makes one."""

    name: str
    arguments: dict[str, Any]


def call(name: str, /, **arguments: Any) -> Call:
    """A reply that calls a tool."""
    return Call(name, arguments)


@dataclass(frozen=True)
class Outage:
    """In place of a reply, the provider is down. The call is tried again, and costs nothing."""


Scripted = str | dict[str, Any] | Call | list[Call] | Outage
"""Text, a typed answer, one tool call, several at once, or an outage."""


@dataclass(frozen=True)
class Asked:
    """One request to the model."""

    model: str
    messages: "tuple[Message, ...]"
    """Each has a `role`, its `text` and its `tool_calls`."""
    tools: tuple[str, ...]

    @property
    def text(self) -> str:
        """The text of all its messages."""
        return "\n".join(each.text for each in self.messages)

    @property
    def last(self) -> "Message":
        """Its last message."""
        return self.messages[-1]


class ScriptedModel:
    """The model that every persona, tool and hosted agent gets in a test."""

    def __init__(self) -> None:
        self.requests: list[Asked] = []
        """What it has been asked, in order."""
        self.script: Callable[[Asked], Scripted] | None = None
        """Answers once the replies that were given to `say` have run out."""
        self.usd_per_call = 0.01
        """What each call costs."""
        self._replies: deque[Scripted] = deque()
        self._lock = threading.Lock()

    def say(self, *replies: Scripted) -> None:
        """Give these, in order, to the next requests."""
        self._replies.extend(replies)

    def answer(self, asked: Asked) -> Scripted:
        with self._lock:
            self.requests.append(asked)
            if self._replies:
                return self._replies.popleft()
        if self.script is None:
            raise AssertionError(
                f"The scripted model has no reply for request {len(self.requests)}, which ends: "
                f"{asked.last.text[-200:]!r}. Give it one with `say`, or set its `script`."
            )
        return self.script(asked)
