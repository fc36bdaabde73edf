"""Sets new facts among those that are known. Facts that replace one another share a `subject`."""

from collections.abc import Collection, Mapping, Sequence

from perdure.core import clock
from perdure.core.errors import InputError
from perdure.core.keys import digest
from perdure.core.model import Frozen
from perdure.memory import corrections, drafting, statements, text
from perdure.memory.learning.claims import Claim
from perdure.memory.record import FACT_TAG, QUOTATION, Draft, Filter, Record, Scope
from perdure.memory.service import Memory

NEIGHBOURS = 3
_SEARCHED = 8
# Below these, a model is not even asked whether one fact replaces another.
_ALIKE, _ALIKE_IF_CHANGED = 0.55, 0.3


class Pair(Frozen):
    """The keys of a new fact and of one that it may replace, or that may replace it."""

    new: str
    other: str


def as_records(claims: Sequence[Claim], sources: Mapping[str, Record]) -> list[Record]:
    """Each on a matter of its own. A fact has its source's scope and time, and goes when that is erased."""
    found = []
    for claim in (each for each in claims if each.source in sources):
        source, name = sources[claim.source], digest(claim.source, claim.statement)
        draft = Draft(
            **source.model_dump(include={"ticker", "is_shared", "known_at", "valid_from", "expires_at", "importance"}),
            key=name,
            text=claim.statement,
            subject=f"learned {name}",
            memory_type="semantic",
            origin="model",
            tags=(FACT_TAG,),
            derived_from=(source.key,),
            data={QUOTATION: claim.quotation, "kind": claim.kind},
        )
        found += drafting.records_for(source.scope, [draft], source.model, clock.now())
    return found


def neighbours(memory: Memory, facts: Sequence[Record]) -> list[tuple[Record, Record]]:
    """Each new fact with the few, stored or new, that are near enough to be on its matter."""
    pairs = []
    for number, fact in enumerate(facts):
        hits = memory.search(fact.scope, fact.text, filter=Filter(tags=(FACT_TAG,)), top_k=_SEARCHED)
        others = {each.key: each for each in (*(hit.record for hit in hits), *facts[:number])}.values()
        near = [(nearness, other) for other in others if (nearness := _nearness(memory, fact, other))]
        pairs += [(fact, other) for _, other in sorted(near, key=lambda each: -each[0])[:NEIGHBOURS]]
    return pairs


def store(memory: Memory, facts: Sequence[Record], replacing: Collection[Pair]) -> int:
    """Safe to repeat. Returns how many of the facts replaced another."""
    if not facts:
        return 0
    known = {each.key: each for each in memory.backend.get(facts[0].team_id, {pair.other for pair in replacing})}
    settled, retired, count = [], [], 0
    for fact in facts:
        rivals = [known[pair.other] for pair in replacing if pair.new == fact.key and pair.other in known]
        known[fact.key] = fact.model_copy(update={"subject": rivals[0].subject}) if rivals else fact
        settled.append(known[fact.key])
        retired += [each for each in rivals if each.subject != rivals[0].subject and each.true_from < fact.true_from]
        count += bool(rivals)
    memory.restore(settled)
    memory.set_status(memory.backend.get(facts[0].team_id, [each.key for each in retired]), "archived")
    return count


def reinstate(memory: Memory, scope: Scope, name: str) -> Record:
    """Undo a replacement: the old fact stands again, beside the one that replaced it."""
    old = corrections.find(memory, scope, name)
    if old.quotation is None:
        raise InputError("Only a learned fact can be reinstated. Use `perdure memory correct` for any other memory.")
    standing = memory.list(old.scope, Filter(tags=(FACT_TAG,)))
    if same := [each for each in standing if (each.derived_from, each.text) == (old.derived_from, old.text)]:
        return same[0]
    name = digest(old.key, "reinstated")
    fields = old.model_dump(include=set(Draft.model_fields)) | {"id": None, "key": name, "subject": f"learned {name}"}
    return memory.get(old.scope, memory.add(old.scope, [Draft(**fields)]).keys)[0]


def _nearness(memory: Memory, fact: Record, other: Record) -> float:
    """0 for facts of different people, of one moment, or on matters that lie too far apart."""
    whose = [(each.owner, each.ticker, text.speaker(each.text)) for each in (fact, other)]
    earlier, later = sorted((fact, other), key=lambda each: each.true_from)
    is_of_another = not statements.subjects(later.words) <= set(text.terms(earlier.words))
    is_of_another |= not statements.relatives(earlier.words) <= set(text.terms(later.words))
    if whose[0] != whose[1] or earlier.true_from == later.true_from or is_of_another:
        return 0
    if statements.ends(later.words, earlier.words):
        return 1
    readings = [(each.words, statements.frame(each.words)) for each in (earlier, later)]
    cosines = [memory.likeness(*pair) for pair in zip(*readings, strict=True)]
    likeness = sum(cosines) / len(cosines)
    is_changeable = any(statements.tells_of_change(each.words) for each in (earlier, later))
    return likeness if likeness >= (_ALIKE_IF_CHANGED if is_changeable else _ALIKE) else 0
