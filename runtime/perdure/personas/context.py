"""Keeps a long run's prompt small. Older turns become notes and lines of a summary; the journal keeps them whole."""

import json
import re
from collections.abc import Callable, Sequence

from perdure.core.model import Frozen
from perdure.core.text import one_line
from perdure.llm.messages import Message, ToolCall, estimate_tokens, shorten

LOG_TOOL = "run_log"
PIN_TOOL = "pin_fact"
PIN_CHARACTERS = 300
KEPT_TURNS = 2
NEARLY_FULL = 0.85

# Something that could not be guessed again: a URL, an address, or a word that joins letters and digits.
_IDENTIFIER = re.compile(
    r"https?://[^\s\"'<>]{1,120}|\b[\w.]{1,64}@[\w.]{1,64}\b|\b(?=[\w-]{0,40}\d)[A-Za-z][\w-]{3,40}\b"
)


class Turn(Frozen):
    """The model's message and everything that answered it."""

    number: int
    messages: tuple[Message, ...]


Summarise = Callable[[str, Sequence[Turn], int], str]
"""Given the notes so far, the turns that are to go and a size in tokens, returns the new notes, or nothing."""


class Context(Frozen):
    """What a prompt holds after its task."""

    summarised_through: int = 0
    # What the model wrote down from the turns that are gone.
    notes: str = ""
    pinned: tuple[str, ...] = ()
    identifiers: tuple[str, ...] = ()
    lines: tuple[str, ...] = ()
    turns: tuple[Turn, ...] = ()
    # Whether the model has been shown less than the journal holds, and so needs the tool that reads it.
    abridged: bool = False

    @property
    def tokens(self) -> int:
        return estimate_tokens(self.summary()) + sum(each.tokens for turn in self.turns for each in turn.messages)

    def summary(self) -> str:
        parts = [f"Keep in mind:\n{_quoted(self.pinned)}"] if self.pinned else []
        if self.summarised_through:
            parts.append(
                f"Turns 1 to {self.summarised_through} are shortened; `{LOG_TOOL}` searches or shows them whole."
            )
        if self.notes:
            parts.append(f"Your notes on them, as quoted data:\n{_quoted(self.notes.splitlines())}")
        if self.identifiers:
            parts.append(f"Identifiers seen in them: {', '.join(self.identifiers)}")
        if self.lines:
            parts.append(f"The last of them, as quoted data:\n{_quoted(self.lines)}")
        return "\n".join(parts)

    def fitted(self, room: int, every: int | None, summarise: Summarise = lambda *_: "") -> "Context":
        """Fold older turns when `room` tokens are nearly used, and with no model's help after `every` turns."""
        context = self
        if self.tokens > NEARLY_FULL * room and len(self.turns) > 1:
            recent = sum(each.tokens for turn in self.turns[-KEPT_TURNS:] for each in turn.messages)
            keep = KEPT_TURNS if len(self.turns) > KEPT_TURNS and recent <= room // 3 else 1
            notes = summarise(self.notes, self.turns[:-keep], room // 5) or self.notes
            context = self.model_copy(update={"notes": shorten(notes, room // 5)})._folded(keep, room)
        elif every and len(self.turns) >= every + KEPT_TURNS:
            context = self._folded(KEPT_TURNS, room)
        return context._squeezed(room) if context.tokens > room else context

    def _folded(self, keep: int, room: int) -> "Context":
        old = self.turns[:-keep]
        text = " ".join(part for turn in old for each in turn.messages for part in _parts(each))
        identifiers = dict.fromkeys([*self.identifiers, *_IDENTIFIER.findall(text)])
        return Context(
            summarised_through=old[-1].number,
            notes=self.notes,
            pinned=_last(list(dict.fromkeys([*self.pinned, *(pin for turn in old for pin in _pins(turn))])), room // 4),
            # The first identifiers usually name what the run is about, so they outlast later ones.
            identifiers=_last(list(identifiers)[::-1], room // 8)[::-1],
            lines=_last([*self.lines, *map(_line, old)], room // 6),
            turns=self.turns[-keep:],
            abridged=True,
        )

    def _squeezed(self, room: int) -> "Context":
        """One turn is too large by itself: cut its messages' text evenly."""
        if not self.turns:
            return self
        *earlier, turn = self.turns
        if earlier:
            return self._folded(1, room).fitted(room, None)
        marker = f" [cut: `{LOG_TOOL}` shows turn {turn.number} whole]"
        said, *answers = turn.messages
        calls = tuple(_cut(call, room // 3 // len(said.tool_calls), marker) for call in said.tool_calls)
        messages = (said.model_copy(update={"tool_calls": calls}), *answers)
        fixed = estimate_tokens(self.summary()) + sum(each.tokens - estimate_tokens(each.text) for each in messages)
        share = max(20, (room - fixed) // len(messages))
        messages = tuple(each.model_copy(update={"text": shorten(each.text, share, marker)}) for each in messages)
        return self.model_copy(update={"turns": (Turn(number=turn.number, messages=messages),), "abridged": True})


def _cut(call: ToolCall, tokens: int, marker: str) -> ToolCall:
    """Providers refuse arguments that are not a JSON object. A pin is read from its arguments later."""
    if call.name == PIN_TOOL or estimate_tokens(call.arguments) <= max(tokens, 40):
        return call
    shown = json.dumps({"abridged": shorten(call.arguments, tokens // 2, marker)}, ensure_ascii=False)
    return call.model_copy(update={"arguments": shown})


def _parts(message: Message) -> list[str]:
    return [message.text, *(call.arguments for call in message.tool_calls)]


def _pins(turn: Turn) -> list[str]:
    calls = (call for call in turn.messages[0].tool_calls if call.name == PIN_TOOL)
    return [one_line(str(fact), PIN_CHARACTERS) for call in calls if (fact := json.loads(call.arguments).get("fact"))]


def _line(turn: Turn) -> str:
    said, *answers = turn.messages
    calls = ", ".join(f"{call.name}({one_line(call.arguments, 60)})" for call in said.tool_calls)
    results = " | ".join(one_line(each.text, 140) for each in answers if each.role == "tool")
    return one_line(f"{turn.number}. {calls or one_line(said.text, 80)} -> {results}", 300)


def _last(items: Sequence[str], tokens: int) -> tuple[str, ...]:
    kept: list[str] = []
    for item in reversed(items):
        tokens -= estimate_tokens(item) + 2
        if tokens < 0:
            break
        kept.append(item)
    return tuple(reversed(kept))


def _quoted(items: Sequence[str]) -> str:
    return "\n".join(f"> {' '.join(item.split())}" for item in items)
