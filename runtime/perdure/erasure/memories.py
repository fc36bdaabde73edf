"""The memories that an erasure takes, and what it leaves of those that only repeat part of the erased text."""

from collections.abc import Iterable

from perdure.core.keys import digest
from perdure.core.model import Frozen
from perdure.erasure.cutting import Cutter, says_anything
from perdure.memory.record import Record
from perdure.memory.service import Memory


class Remains(Frozen):
    """What is still to be done in memory, which no transaction of the store can reach. It holds no erased text."""

    doomed: tuple[str, ...] = ()
    replacements: dict[str, Record] = {}
    """By the key of a doomed memory, the part of it that stays."""

    def then(self, later: "Remains") -> "Remains":
        """These and `later`, which may have cut more from the same memories."""
        doomed = {*self.doomed, *later.doomed}
        kept = {key: record for key, record in self.replacements.items() if key not in later.doomed}
        # A copy that has been stored, and is superseded by one with more cut, must go too.
        doomed |= {
            old.key
            for key, old in self.replacements.items()
            if key in later.doomed and old != later.replacements.get(key)
        }
        return Remains(doomed=tuple(sorted(doomed)), replacements=kept | later.replacements)

    def carry_out(self, memory: Memory, team: str) -> None:
        """Safe to repeat."""
        summaries = [record for record in memory.backend.get(team, self.doomed) if record.level]
        spared = memory.backend.get(team, {key for each in summaries for key in each.derived_from} - set(self.doomed))
        # They stand in for their summaries, until the next consolidation makes new ones.
        memory.set_status([record for record in spared if record.status_at(None) == "archived"], "active")
        memory.discard(team, self.doomed)
        memory.restore(record for record in self.replacements.values() if record.key not in self.doomed)


def cut_copy(record: Record, cutters: Iterable[Cutter]) -> Record | None:
    """The record itself if it repeats nothing, and None if it says nothing else. Records never change, so a copy
    has a key of its own.
    """
    text, subject = record.text, record.subject
    for cutter in cutters:
        text, subject = cutter.cut(text), cutter.cut(subject)
    if (text, subject) == (record.text, record.subject):
        return record
    if not says_anything(text):
        return None
    key = record.key[:8] + digest(record.key, text)[8:]
    changes = {"text": text, "subject": subject if subject == record.subject else None, "key": key, "id": key}
    is_archived = record.changed_to == "archived"  # Its summary goes with the erased text.
    return record.model_copy(update=changes | ({"changed_to": None, "changed_at": None} if is_archived else {}))
