"""From scores to an answer: only what is true now, each thing once, within the caller's budget."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime

import numpy as np

from perdure.llm.messages import estimate_tokens
from perdure.memory import statements, text
from perdure.memory.backend import Backend, Candidates
from perdure.memory.pool import Floats, Indexes
from perdure.memory.record import Filter, Hit, Record, Scope

_DEEPEST = 2000  # How far down the ranking to look for hits that are current, distinct and small enough.
_LINEAGE_DEPTH = 5


# A further test of what a caller may be given, beyond its scope.
Admit = Callable[[Record], bool]


class Rivals:
    """The records on each subject, looked up once, and which of them are current at one moment."""

    def __init__(
        self, backend: Backend, scope: Scope, known_by: datetime | None, now: datetime, admit: Admit | None = None
    ) -> None:
        self.admits: Admit = admit or (lambda _record: True)
        self._now = now
        self._backend = backend
        self._scope = scope
        self._known_by = known_by
        self._moment = known_by or now
        self._subjects: dict[str, dict[str, Record]] = {}

    def learn(self, records: Sequence[Record]) -> None:
        """An approximate search may miss a record that it was just given, so those in hand count too."""
        new = {record.subject_key for record in records if record.subject_key} - self._subjects.keys()
        for record in [*filter_visible(self._backend.on_subjects(self._scope, new), self._scope), *records]:
            if record.subject_key and self._counts(record):
                self._subjects.setdefault(record.subject_key, {})[record.key] = record

    def current(self, record: Record) -> list[Record]:
        """What is current on the record's subject: itself, its replacement, or several that time cannot tell apart."""
        rivals = list(self._subjects.get(record.subject_key or "", {}).values())
        if self._scope.sees_every_subject:
            rivals = [each for each in rivals if each.subject_id in (None, record.subject_id)]
        # What is announced for a later date does not replace what holds today.
        in_force = [each for each in rivals if self._in_force(each)]
        firm = _latest([each for each in in_force if each.origin != "model"])
        if any(each.origin == "correction" for each in firm):
            in_force = firm
        latest = _latest(in_force)
        # A model may dispute a primary source, but cannot replace it.
        latest += [each for each in firm if each.origin == "primary" and each not in latest]
        return latest + [each for each in rivals if not self._in_force(each)] or [record]

    def shows(self, record: Record, filter: Filter) -> bool:
        return self._scope.sees(record) and filter.matches(record, self._now)

    def outdated_words(self) -> dict[str, list[str]]:
        """By the key of each message, its words whose fact has been replaced. Only facts in hand are known."""
        outdated, standing = defaultdict(list), set()
        for fact in (each for rivals in self._subjects.values() for each in rivals.values() if each.quotation):
            for source in fact.derived_from:
                if any(each.text == fact.text for each in self.current(fact)):
                    standing.add((source, fact.words))
                else:
                    outdated[source].append(fact.words)
        return {
            key: left
            for key, own in outdated.items()
            if (left := [each for each in own if (key, each) not in standing])
        }

    def conflicts(self, record: Record) -> tuple[Record, ...]:
        """The other current records on its subject that say something else."""
        others = (each for each in self.current(record) if each.text.split() != record.text.split())
        return tuple(filter(self._in_force, others)) if record.subject_key and self._in_force(record) else ()

    def is_stale(self, record: Record) -> bool:
        """Whether it is marked stale, or derives from a memory that has since been replaced or retracted."""
        # A summary is made only of memories that nothing can replace, and is dissolved when one is corrected.
        keys = set() if record.level else set(record.derived_from)
        for _ in range(_LINEAGE_DEPTH):
            if not keys:
                break
            sources = filter_visible(self._backend.get(self._scope.team_id, keys), self._scope)
            self.learn(sources)
            if any(map(self._has_fallen, sources)):
                return True
            keys = {key for source in sources if not source.level for key in source.derived_from}
        return record.status_at(self._moment) == "stale"

    def _has_fallen(self, source: Record) -> bool:
        repeated = any(each.text == source.text for each in self.current(source))
        return not repeated or source.status_at(self._moment) in ("retracted", "stale")

    def _counts(self, record: Record) -> bool:
        is_known = self._known_by is None or record.known_at <= self._known_by
        stands = record.is_recallable and record.status_at(self._moment) != "retracted"
        return is_known and stands and self.admits(record)

    def _in_force(self, record: Record) -> bool:
        return not record.valid_from or record.valid_from <= self._moment


def ranked(
    found: Candidates, parts: dict[str, Floats], rivals: Rivals, filter: Filter, step: int, among: Indexes | None = None
) -> Iterator[Hit]:
    """Hits from best to worst, loaded `step` at a time. A replaced memory gives its place to what replaced it."""
    totals = sum(parts.values(), np.zeros(found.pool.size))
    depth = min(max(_DEEPEST, step), len(totals))
    best = np.sort(np.argpartition(-totals, depth - 1)[:depth]) if among is None else among
    order, seen = best[np.argsort(-totals[best], kind="stable")], set()
    for start in range(0, len(order), step):
        rows = {found.pool.keys[row]: row for row in order[start : start + step]}
        records = sorted(found.load(list(rows)), key=lambda record: (-totals[rows[record.key]], record.key))
        if not filter.history:
            rivals.learn(records)
        for record in (each for each in records if rivals.admits(each)):
            row = rows[record.key]
            current = [record] if filter.history else rivals.current(record)
            for answer in sorted(current, key=lambda each: each.key != record.key):
                if answer.key not in seen and not answer.about and rivals.shows(answer, filter):
                    seen.add(answer.key)
                    own = {name: float(values[row]) for name, values in parts.items()}
                    yield Hit(record=answer, score=float(totals[row]), parts=own)


def knowledge(hits: Iterable[Hit]) -> Iterator[Hit]:
    """A bare question tells nothing. One that was imported under an id of its own is still found, after all else."""
    questions, least = [], np.inf
    for hit in hits:
        if not statements.only_asks(hit.record.text):
            least = hit.score
            yield hit
        elif hit.record.id != hit.record.key:
            questions.append(hit)
    drop = min(least - max((each.score for each in questions), default=0) - 1, 0)
    yield from (each.plus("question", drop) for each in questions)


def told_once(hits: Sequence[Hit]) -> list[Hit]:
    """A message gives way to the facts that quote all of it, unless it was imported under an id of its own."""
    quoted = defaultdict(list)
    for fact in (hit.record for hit in hits if hit.record.quotation):
        for source in fact.derived_from:
            quoted[source].append(fact.words)
    told = {key: set(text.terms(" ".join(words))) for key, words in quoted.items()}

    def is_told(record: Record) -> bool:
        said = " ".join(statements.spoken(record.text))
        return record.key in told and record.id == record.key and set(text.terms(said)) <= told[record.key]

    return [hit for hit in hits if not is_told(hit.record)]


def annotated(hit: Hit, rivals: Rivals, filter: Filter, *, is_outdated: bool) -> Hit:
    record = hit.record
    if filter.history and record.quotation:
        rivals.learn([record])
        is_outdated = all(each.key != record.key for each in rivals.current(record))
    conflicts = () if filter.history else rivals.conflicts(record)
    return hit.model_copy(update={"stale": is_outdated or rivals.is_stale(record), "conflicts": conflicts})


def filter_visible(records: Iterable[Record], scope: Scope) -> list[Record]:
    return [record for record in records if scope.sees(record)]


def packed(hits: Iterable[Hit], top_k: int, max_tokens: int | None, *, thin: bool) -> list[Hit]:
    """The best `top_k` that fit. A memory is never cut, since half of a statement can say something else."""
    chosen: list[Hit] = []
    said = set()
    room = np.inf if max_tokens is None else max_tokens
    for hit in hits:
        record, cost = hit.record, estimate_tokens(hit.record.text)
        # Only the same text is a repeat: one word or sign can reverse a statement, however long.
        claim = (record.ticker, record.subject_key, record.subject_id, *record.text.split())
        if cost > room or (thin and claim in said):
            continue
        said.add(claim)
        chosen.append(hit)
        room -= cost
        if len(chosen) == top_k:
            break
    return chosen


def _latest(records: Sequence[Record]) -> list[Record]:
    last = max((record.true_from for record in records), default=None)
    return [record for record in records if record.true_from == last]
