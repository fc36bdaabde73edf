"""The base of the built-in tools, and those by which a long run keeps hold of its own past."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from perdure.engine.services import Services
from perdure.memory import text
from perdure.personas.context import LOG_TOOL, PIN_CHARACTERS
from perdure.store import journal, runs
from perdure.store.journal import Step
from perdure.store.runs import Run
from perdure.tools.functions import ToolContext, tool

PAGE_CHARACTERS = 900
_PASSAGE = 240
_MATCHES = 5


class Toolset:
    """Each public method is a tool. Whose data it reaches comes from `place`, never from its arguments."""

    def __init__(self, services: Services) -> None:
        self.services = services

    def place(self, context: ToolContext) -> tuple[Run, str]:
        """The run and the stage that made the call."""
        with self.services.database.read() as connection:
            return runs.get(connection, context.run_id), context.stage


class LogTools(Toolset):
    @tool(read_only=True, short=True)
    def run_log(self, context: ToolContext, query: str = "", turn: int | None = None, page: int = 1) -> str:
        """Search this run's earlier turns, or show one a page at a time."""
        _, stage = self.place(context)
        with self.services.database.read() as connection:
            steps = [step for step in journal.of_run(connection, context.run_id) if step.key.stage == stage]
        if turn is None:
            return _search([step for step in steps if step.name != LOG_TOOL], query)
        whole = "\n".join(_text(step) for step in steps if step.key.turn == turn)
        pages = -(-len(whole) // PAGE_CHARACTERS)
        return f"Turn {turn}, page {page} of {pages}:\n{whole[max(page - 1, 0) * PAGE_CHARACTERS :][:PAGE_CHARACTERS]}"

    @tool(idempotent=True)
    def pin_fact(self, fact: Annotated[str, Field(max_length=PIN_CHARACTERS)]) -> str:
        """Keep a fact in view for the rest of this run."""
        return "Pinned."


def _text(step: Step) -> str:
    called = f"{step.name}({step.request['arguments']}) -> " if step.kind == "tool" else ""
    return f"{called}{step.result['text']}"


def _search(steps: list[Step], query: str) -> str:
    """The sentences that hold the most of the query's words, a rare word counting for more."""
    wanted = set(text.terms(query))
    places: dict[str, str] = {}
    for step in steps:
        for start, passage in _passages(_text(step)):
            places.setdefault(passage, f"Turn {step.key.turn}, near page {start // PAGE_CHARACTERS + 1}")
    held = {passage: terms for passage in places if (terms := wanted.intersection(text.terms(passage)))}
    holders = Counter(term for terms in held.values() for term in terms)

    def merit(passage: str) -> tuple[float, bool]:
        # Of equal matches, one with a figure is the likelier to be worth looking up.
        return round(sum(math.log1p(len(places) / holders[term]) for term in held[passage]), 6), bool(
            text.figures(passage)
        )

    best = sorted(held, key=merit, reverse=True)[:_MATCHES]
    return "\n".join(f"{places[each]}: {each}" for each in best) or f"Nothing in this run matches {query!r}."


def _passages(whole: str) -> Iterator[tuple[int, str]]:
    """Each sentence with where it starts. A long one, such as a line of JSON, comes in overlapping pieces."""
    start = 0
    for sentence in text.sentences(whole):
        start = whole.find(sentence, start)
        for offset in range(0, max(len(sentence) - _PASSAGE // 2, 1), _PASSAGE // 2):
            yield start + offset, sentence[offset : offset + _PASSAGE]
