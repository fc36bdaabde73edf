"""What a person decides about a memory: that it is wrong, or that it is safe."""

from perdure.core import clock
from perdure.core.errors import InputError, NotFoundError
from perdure.core.keys import digest
from perdure.memory.recall import Rivals
from perdure.memory.record import Draft, Filter, Record, Scope, checked
from perdure.memory.service import Memory

CORRECTS = "corrects"


def find(memory: Memory, scope: Scope, name: str) -> Record:
    """The memory with this key or id, among those that the scope sees."""
    found = memory.get(scope, [name]) if len(name) == 32 else []
    found = found or [each for each in memory.list(scope, Filter(history=True)) if each.id == name]
    if not found:
        raise NotFoundError(
            f"Team {scope.team_id} has no memory {name[:80]!r}. `perdure memory search` shows ids; "
            "a private memory needs its --user or --agent."
        )
    if len(found) > 1:
        raise InputError(f"Several memories have that id. Name one by its key: {', '.join(r.key for r in found[:5])}.")
    return found[0]


def correct(memory: Memory, scope: Scope, name: str, text: str) -> Record:
    """Replace a memory with a person's words, which no model's can replace in turn.

    The words that correct history take the old memory's place in time, so what is current stays current.
    """
    wrong = find(memory, scope, name)
    fields = wrong.model_dump(include={"ticker", "subject", "is_shared"}) | {
        "text": text,
        "key": digest(wrong.key, text),
        "memory_type": "procedural" if wrong.memory_type == "procedural" else "semantic",
        "origin": "correction",
        "verification": "verified",
        "importance": 0.9,
        "data": {CORRECTS: wrong.key},
    }
    author = wrong.scope.model_copy(update={"user_id": scope.user_id}) if wrong.is_shared else wrong.scope
    if not _is_current(memory, wrong):
        fields |= {"origin": "user", "importance": wrong.importance, "expires_at": wrong.expires_at}
    if fields["origin"] == "user" or wrong.valid_from or not wrong.subject:
        fields["valid_from"] = wrong.valid_from or wrong.known_at
    keys = memory.add(author, [checked(Draft, fields, "The correction")]).keys
    memory.set_status([wrong], "retracted")
    memory.dissolve_summaries(wrong.scope, [wrong.key])
    return memory.get(author, keys)[0]


def _is_current(memory: Memory, record: Record) -> bool:
    now = clock.now()
    if record.expires_at and record.expires_at <= now:
        return False
    readers = record.scope.model_copy(update={"user_id": None}) if record.is_shared else record.scope
    rivals = Rivals(memory.backend, readers, None, now)
    rivals.learn([record])
    return any(record.key in (each.key, each.data.get(CORRECTS)) for each in rivals.current(record))


def quarantined(memory: Memory, scope: Scope) -> list[Record]:
    """Agents' private memories are included, since somebody must review them. Other users' are not."""
    held = (each for each in memory.backend.of_team(scope.team_id) if each.status_at(None) == "quarantined")
    visible = (each for each in held if not each.about and (each.is_shared or each.user_id in (None, scope.user_id)))
    return sorted(visible, key=lambda record: record.observed_at)


def release(memory: Memory, scope: Scope, name: str) -> Record:
    record = next((each for each in quarantined(memory, scope) if name in (each.key, each.id)), None)
    if record is None:
        raise NotFoundError(f"No memory {name[:80]!r} is in quarantine. `perdure memory quarantine list` shows them.")
    memory.set_status([record], "active")
    return record
