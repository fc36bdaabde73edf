"""Lessons for later runs. They are in Perdure's words and people's, never a model's, a tool's or a document's."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from perdure.core.keys import digest
from perdure.core.model import Frozen
from perdure.core.text import one_line
from perdure.memory.corrections import CORRECTS
from perdure.memory.record import LESSON_TAG, Draft, Record, Scope
from perdure.store.journal import Step

_LAST_CALLS = 8
_REPEATS = 3


class Lesson(Frozen):
    scope: Scope
    draft: Draft


def from_corrections(records: Sequence[Record]) -> Iterator[Lesson]:
    for record in records:
        if CORRECTS in record.data and record.origin == "correction" and record.status_at(None) == "active":
            said = f"A person had to correct a memory to this: {one_line(record.text, 400)}"
            draft = _draft(f"{said} Check claims of that kind against their source.", record.key)
            inherited = {"ticker": record.ticker, "is_shared": record.is_shared, "derived_from": (record.key,)}
            yield Lesson(scope=record.scope, draft=draft.model_copy(update=inherited))


def from_failure(team: str, persona: str, tools: Collection[str], steps: Sequence[Step]) -> Iterator[Lesson]:
    """`steps` are those of the stage that failed. A name that is not among `tools` is the model's, and is not kept."""
    calls = [step for step in steps if step.kind == "tool" and step.name in tools][-_LAST_CALLS:]
    repeated = Counter((step.name, step.request["arguments"]) for step in calls)
    advice = {
        f"A run failed after repeating one call of `{name}`. When a call brings nothing new, change it or answer."
        for (name, _), times in repeated.items()
        if times >= _REPEATS
    }
    if calls and calls[-1].result.get("failed"):
        advice.add(f"A run failed after `{calls[-1].name}` gave an error. Read the error, and mend the arguments.")
    if steps and steps[-1].kind == "model" and not steps[-1].result.get("tool_calls"):
        advice.add("A run failed because its answers were empty, too long or malformed. Answer briefly, as asked.")
    for said in sorted(advice):
        yield Lesson(scope=Scope(team_id=team, agent_id=persona), draft=_draft(said, persona))


def unlearned(lessons: Sequence[Lesson], records: Sequence[Record]) -> list[Lesson]:
    known = {record.id for record in records}
    return list({each.draft.id: each for each in lessons if each.draft.id not in known}.values())


def _draft(said: str, about: str) -> Draft:
    name = f"lesson-{digest(said, about)[:12]}"
    return Draft(
        id=name, key=name, text=said, memory_type="procedural", origin="computed", tags=(LESSON_TAG,), is_shared=False
    )
