"""`Memory`: the one way in, whichever back end and embedder are behind it."""

import builtins
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

import numpy as np

from perdure.core import clock, metrics, tracing
from perdure.core.errors import DeniedError, InputError
from perdure.core.metering import Meter
from perdure.core.model import Frozen
from perdure.memory import drafting, recall, screening, text
from perdure.memory.backend import Backend, Entry, OtherModelError
from perdure.memory.embedding import Embedder
from perdure.memory.record import FACT_TAG, STATUS_TAG, SUMMARY_TAG, Draft, Filter, Hit, Record, Scope, Status, Weights
from perdure.memory.rereading import Reader
from perdure.memory.search import Search

MAX_TOP_K = 1000
MAX_QUERY = 20_000
_WRITE_BATCH = 250

T = TypeVar("T")
Records = builtins.list[Record]


class Added(Frozen):
    keys: tuple[str, ...]
    """One for each draft, in order."""
    new: int
    """How many were not there when the call began."""
    erased: int = 0
    """How many an erasure keeps out."""


@contextmanager
def _measured(operation: str) -> Iterator[None]:
    with tracing.span(f"memory {operation}"), metrics.MEMORY_SECONDS.labels(operation).time():
        yield


class Memory:
    """Synchronous and safe to share between threads. An outage raises `OutageError`, and is never an answer."""

    def __init__(self, backend: Backend, embedder: Embedder, reader: Reader | None = None) -> None:
        self._backend = backend
        self._reader = reader
        self._embedder = embedder

    @property
    def backend(self) -> Backend:
        return self._backend

    @property
    def embedder(self) -> Embedder:
        return self._embedder

    def embedder_for(self, team_id: str) -> Embedder:
        """The configured embedder, or the former one whose vectors the team's memories still have."""
        embedder = self.embedder
        return embedder.serving(self.backend.model_of(team_id)) if embedder.models[1:] else embedder

    def metered(self, meter: Meter) -> "Memory":
        """The same memory, with its paid embedding requests charged to `meter`."""
        return Memory(self.backend, self.embedder.metered(meter), self._reader)

    def initialise(self, team_id: str = "default") -> builtins.list[str]:
        """Create what the back end needs, check what is there, and name what was created. Safe to repeat."""
        return self.backend.initialise(team_id, self.embedder.dimension())

    def check(self, team_id: str = "default") -> None:
        """Raise if the back end is unreachable, or does not suit the embedder. It creates nothing."""
        self.backend.check(team_id, self.embedder.dimension())

    @_measured("write")
    def add(self, scope: Scope, drafts: Sequence[Draft]) -> Added:
        """Write the drafts that are new. After a crash, the same call writes the rest."""
        drafts = [screening.screened(draft) for draft in drafts]
        records = drafting.records_for(scope, drafts, self.embedder.model, clock.now())
        records = self._restated(scope, drafts, records)
        new = self.restore(self._threaded(scope, records))
        erased = len(self.erased_among(records)) if new < len(records) else 0
        return Added(keys=tuple(record.key for record in records), new=new, erased=erased)

    def restore(self, records: Iterable[Record]) -> int:
        """Write whole records under their own keys and scopes, as from a backup, and count those that were new."""
        teams: dict[str, dict[str, Record]] = defaultdict(dict)
        for record in records:
            teams[record.team_id].setdefault(record.key, record)
        new = 0
        for team_id, by_key in teams.items():
            keys = builtins.list(by_key)
            for start in range(0, len(keys), _WRITE_BATCH):
                batch = keys[start : start + _WRITE_BATCH]
                stored = {record.key for record in self.backend.get(team_id, batch)}
                if missing := [by_key[key] for key in batch if key not in stored]:
                    self._embedding(team_id, partial(self._put, team_id, missing))
                    new += len(missing)
            self._apply_statuses(team_id, [record for record in by_key.values() if record.about])
        return new

    def erased_among(self, records: Sequence[Record]) -> set[str]:
        """The keys of those that an erasure keeps out. Without a store there are no erasures."""
        return set()

    def set_status(self, records: Iterable[Record], status: Status) -> None:
        """From now on. As of an earlier time, each is still what it was."""
        now = clock.now()
        self.restore(drafting.status_record(each, status, now) for each in records if each.status_at(None) != status)

    @_measured("search")
    def search(
        self,
        scope: Scope,
        query: str,
        *,
        filter: Filter | None = None,
        top_k: int = 5,
        weights: Weights | None = None,
        max_tokens: int | None = None,
        admit: recall.Admit | None = None,
    ) -> builtins.list[Hit]:
        """The best `top_k` memories that are current, distinct, and together within `max_tokens`."""
        query = query.encode(errors="replace").decode()
        if not query.strip() or len(query) > MAX_QUERY:
            raise InputError(f"A query must have 1 to {MAX_QUERY:,} characters. Say in words what to look for.")
        if not 1 <= top_k <= MAX_TOP_K:
            raise InputError(f"top_k is {top_k}. Ask for 1 to {MAX_TOP_K:,} results.")
        filter, now = filter or Filter(), clock.now()
        if filter.ticker:
            # Every candidate is about it, so its name would only favour those that happen to repeat it.
            query = re.sub(rf"(?<!\w){re.escape(filter.ticker)}(?!\w)", "", query).strip() or query
        search = Search(self.backend, scope, filter, now, admit)
        found = self._embedding(scope.team_id, lambda embedder: search.candidates(query, embedder, top_k))
        return search.hits(found, query, weights or Weights(), self._reader, top_k, max_tokens) if found else []

    def likeness(self, first: str, second: str) -> float:
        """How alike two sentences are, up to 1. Without the model for that, the share of their terms that both have."""
        if self._reader and (cosine := self._reader.likeness(first, second)) is not None:
            return cosine
        own, other = set(text.terms(first)), set(text.terms(second))
        return len(own & other) / max(min(len(own), len(other)), 1)

    def list(self, scope: Scope, filter: Filter | None = None) -> Records:
        """Every current memory that matches, oldest first. It embeds nothing."""
        filter, now = filter or Filter(), clock.now()
        found = recall.filter_visible(self.backend.select(scope, filter, now), scope)
        records = [record for record in found if filter.matches(record, now)]
        if not filter.history:
            # What replaced a record may itself lie outside the filter.
            rivals = recall.Rivals(self.backend, scope, filter.known_by, now)
            rivals.learn(records)
            records = [record for record in records if record in rivals.current(record)]
        return sorted(records, key=lambda record: (record.known_at, record.observed_at, record.key))

    def get(self, scope: Scope, keys: Collection[str]) -> Records:
        """The records with these keys that the scope may see, current or not."""
        return recall.filter_visible(self.backend.get(scope.team_id, keys), scope)

    def remove(self, scope: Scope, filter: Filter | None = None, *, keys: Collection[str] | None = None) -> int:
        """Delete what the scope sees on its own branch and the filter and keys match, history included."""
        filter = (filter or Filter()).model_copy(update={"history": True})
        if keys is None and filter == Filter(history=True):
            raise InputError("Nothing says which memories to remove. Give a filter or their keys.")
        found = self.backend.of_team(scope.team_id, torn=True) if keys is None else self.get(scope, keys)
        now, own = clock.now(), (each for each in found if scope.sees(each) and each.branch == scope.branch)
        doomed = {record.key: record for record in own if filter.matches(record, now)}
        if doomed:
            self.dissolve_summaries(scope, doomed, along_with=doomed)
        return sum(record.about is None for record in doomed.values())

    def dissolve_summaries(self, scope: Scope, sources: Collection[str], *, along_with: Collection[str] = ()) -> None:
        """Delete every summary and fact that draws on `sources`, and unarchive a summary's other sources."""
        now = clock.now()
        summaries = self.backend.select(scope, Filter(tags=(SUMMARY_TAG,), history=True), now)
        gone = set(sources)
        dissolved = []
        for summary in sorted(summaries, key=lambda record: record.level):
            if summary.key in gone or not gone.isdisjoint(summary.derived_from):
                gone.add(summary.key)
                dissolved.append(summary)
        others = self.get(scope, {key for summary in dissolved for key in summary.derived_from} - gone)
        self.set_status([each for each in others if each.status_at(None) == "archived"], "active")
        facts = self.backend.select(scope, Filter(tags=(FACT_TAG,), history=True), now)
        dissolved += [fact for fact in facts if not set(sources).isdisjoint(fact.derived_from)]
        doomed = {*along_with, *(summary.key for summary in dissolved)}
        statuses = self.backend.select(scope, Filter(tags=(STATUS_TAG,), history=True), now)
        remove = self.discard if along_with else self.withdraw  # One who asks for a deletion must hear it refused.
        remove(scope.team_id, [each.key for each in statuses if each.about in doomed])
        # From the top down, so that an interrupted call leaves the lineage that its repetition needs.
        for summary in reversed(dissolved):
            remove(scope.team_id, [summary.key])
        self.discard(scope.team_id, along_with)

    def discard(self, team_id: str, keys: Collection[str]) -> None:
        """Delete these records, whoever owns them, and nothing else. For upkeep."""
        if keys:
            removed = self.backend.delete(team_id, keys)
            self.embedder.forget(
                [piece for each in removed for piece in {*text.chunks(each.text), *text.passages(each.text)}]
            )

    def withdraw(self, team_id: str, keys: Collection[str]) -> None:
        """Discard them, or under a role that may not delete, keep them from recall until maintenance does."""
        try:
            self.discard(team_id, keys)
        except DeniedError:
            retracted = {"changed_to": "retracted", "changed_at": clock.now()}
            self.backend.restamp(
                team_id, [each.model_copy(update=retracted) for each in self.backend.get(team_id, keys)]
            )

    def _apply_statuses(self, team_id: str, statuses: Records) -> None:
        latest = {each.about or "": each for each in sorted(statuses, key=lambda record: record.known_at)}
        changed = [
            record.model_copy(update={"changed_to": change.status, "changed_at": change.known_at})
            for record in (self.backend.get(team_id, latest) if latest else ())
            if (change := latest[record.key]).scope.sees(record)
            and (record.changed_at is None or record.changed_at < change.known_at)
        ]
        if changed:
            self.backend.restamp(team_id, changed)

    def _restated(self, scope: Scope, drafts: Sequence[Draft], records: Records) -> Records:
        subjects = {
            record.subject_key or ""
            for draft, record in zip(drafts, records, strict=True)
            if drafting.is_restatable(draft)
        }
        histories = defaultdict(builtins.list)
        for earlier in recall.filter_visible(self.backend.on_subjects(scope, subjects), scope):
            histories[earlier.subject_key].append(earlier)
        settled = []
        for draft, record in zip(drafts, records, strict=True):
            history = histories[record.subject_key]
            settled.append(drafting.restated(record, history) if drafting.is_restatable(draft) else record)
            history.append(settled[-1])
        return settled

    def _threaded(self, scope: Scope, records: Records) -> Iterable[Record]:
        last: dict[str, str | None] = {}
        for record in records:
            if thread := record.thread_key:
                previous = last[thread] if thread in last else self.backend.last_in_thread(scope, thread)
                last[thread] = record.key
                # The two are equal when another writer has just stored this very record.
                yield record if previous == record.key else record.model_copy(update={"previous": previous})
            else:
                yield record

    def _embedding(self, team_id: str, work: Callable[[Embedder], T]) -> T:
        """A collection may change its model between the choice of an embedder and the use of its vectors."""
        embedder = self.embedder_for(team_id)
        try:
            return work(embedder)
        except OtherModelError:
            if (current := self.embedder_for(team_id)).model == embedder.model:
                raise
            return work(current)

    def _put(self, team_id: str, records: Records, embedder: Embedder) -> None:
        pieces = [text.passages(record.text) for record in records]
        vectors = embedder.embed([passage for passages in pieces for passage in passages])
        split = np.split(vectors, np.cumsum([len(passages) for passages in pieces])[:-1])
        marked = (record.model_copy(update={"model": embedder.model}) for record in records)
        self.backend.put(team_id, [Entry(*each) for each in zip(marked, split, strict=True)])


def counterparts(memory: Memory, records: Iterable[Record]) -> dict[str, Record]:
    """What `memory` holds under the keys of `records`, which may be of several teams."""
    keys = defaultdict(list)
    for record in records:
        keys[record.team_id].append(record.key)
    return {found.key: found for team_id in keys for found in memory.backend.get(team_id, keys[team_id])}
