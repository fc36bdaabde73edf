"""The back end. It needs an index and nothing else: no database, and no state between calls."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime

import numpy as np

from perdure.core import clock
from perdure.memory import text
from perdure.memory.backend import Candidates, Entry, Lineage, Page, Query, batches, require_model
from perdure.memory.pool import Floats, Pool
from perdure.memory.record import Filter, Record, Scope
from perdure.memory.s3 import layout
from perdure.memory.s3.bucket import MAX_TOP_K, Bucket, Vector
from perdure.memory.s3.indexes import Index, Indexes
from perdure.memory.s3.layout import Condition, Piece
from perdure.memory.settings import S3VectorsSettings

_BY_MEANING = 300
_BY_MEANING_ALONE = 500  # Without keyword search, a keyword match is found only if it is among these.
_BY_KEYWORD = 100
_LEADERS = 25  # How many of the best of each kind have their neighbours fetched.
_SUBJECTS_PER_QUERY = 80  # Each counts towards a filter's 100 constraints.
_THREAD_DEPTH = 500
_QUERY_TEXT = 1024
_TRACED = ("key", "id", "user_id", "agent_id", "subject_id", "ticker", "run_id", "about")
_FIRST_CHUNK: Condition = {"chunk": {"$eq": 0}}

Pieces = dict[str, dict[int, Piece]]


class S3VectorsBackend:
    def __init__(self, settings: S3VectorsSettings, models: Sequence[str]) -> None:
        """`models` are those whose vectors an index may hold, the configured one first."""
        self._models = models
        self._bucket = Bucket(settings.bucket, settings.region)
        self._indexes = Indexes(self._bucket, settings, models)

    def initialise(self, team_id: str, dimension: int) -> list[str]:
        return self._indexes.create(team_id, dimension)[1]

    def check(self, team_id: str, dimension: int) -> None:
        if index := self._indexes.to_read(team_id):
            index.require_dimension(dimension)

    def model_of(self, team_id: str) -> str | None:
        index = self._indexes.to_read(team_id)
        return index and index.model

    def put(self, team_id: str, entries: Sequence[Entry]) -> None:
        vectors = [vector for entry in entries for vector in layout.to_vectors(entry)]
        index = self._indexes.to_write(team_id, entries[0].vectors.shape[1])
        require_model(index.model, entries[0].record.model)
        self._bucket.put(index.name, vectors)

    def get(self, team_id: str, keys: Collection[str]) -> list[Record]:
        if not (index := self._indexes.to_read(team_id)):
            return []
        found = self._whole(index.name, self._pieces(self._bucket.get(index.name, keys)))
        return [record for record in found if record.team_id == team_id]

    def select(self, scope: Scope, filter: Filter, now: datetime) -> list[Record]:
        if not (index := self._indexes.to_read(scope.team_id)):
            return []
        conditions = [*layout.visible(scope), *layout.matching(filter, now)]
        vectors = self._all(index, conditions) if index.is_enhanced else self._bucket.scan(index.name)
        return self._whole(index.name, self._allowed(vectors, scope, filter, now))

    def candidates(self, scope: Scope, filter: Filter, now: datetime, query: Query, at_least: int) -> Candidates | None:
        if not (index := self._indexes.to_read(scope.team_id)):
            return None
        conditions = [*layout.visible(scope), *layout.matching(filter, now)]
        wanted = max(_BY_MEANING if index.has_keywords else _BY_MEANING_ALONE, 2 * at_least)
        # With no embedder any vector will do, and on a plain index keywords are looked for in all that it can bring.
        vector = np.ones(index.dimension) if query.vector is None else query.vector
        wanted = MAX_TOP_K if query.vector is None and not index.has_keywords else wanted
        index.require_dimension(len(vector))
        found = self._nearest(index, conditions, vector, wanted)
        if len(found) >= wanted:
            found += self._beyond(index, conditions, query.text, vector, found)
        pieces = self._allowed(found, scope, filter, now)
        if not pieces:
            return None
        for model in {piece.record.model for chunks in pieces.values() for piece in chunks.values()}:
            require_model(model, query.model)
        cosines = {each["key"]: 0.0 if query.vector is None else 1 - each["distance"] for each in found}
        least = min(cosines.values())
        similarity = {
            key: (cosines.get(key, least) + max(cosines[layout.vector_key(key, number)] for number in chunks)) / 2
            for key, chunks in pieces.items()
        }
        # A long text is ranked by those of its chunks that came back, and fetched whole only if it is chosen.
        return Candidates(
            Pool.of([layout.joined(chunks.values()) for chunks in pieces.values()]),
            np.array([similarity[key] for key in pieces]),
            lambda keys: self._whole(index.name, {key: pieces[key] for key in keys}),
        )

    def on_subjects(self, scope: Scope, subject_keys: Collection[str]) -> list[Record]:
        if not subject_keys or not (index := self._indexes.to_read(scope.team_id)):
            return []
        vectors = (
            vector
            for batch in batches(subject_keys, _SUBJECTS_PER_QUERY)
            for vector in self._all(index, [*layout.visible(scope), {"subject_key": {"$in": batch}}])
        )
        pieces = self._allowed(vectors, scope, Filter(history=True), clock.now())
        return [record for record in self._whole(index.name, pieces) if record.subject_key in subject_keys]

    def last_in_thread(self, scope: Scope, thread_key: str) -> str | None:
        if not (index := self._indexes.to_read(scope.team_id)):
            return None
        conditions = [*layout.visible(scope), {"thread_key": {"$eq": thread_key}}, _FIRST_CHUNK]
        found = self._pieces(self._nearest(index, conditions, np.ones(index.dimension), _THREAD_DEPTH))
        return max(found, key=lambda key: found[key][0].record.observed_at, default=None)

    def restamp(self, team_id: str, records: Sequence[Record]) -> None:
        if not (index := self._indexes.to_read(team_id)):
            return
        keys = {
            each.key: [layout.vector_key(each.key, n) for n in range(len(text.chunks(each.text)))] for each in records
        }
        found = self._bucket.get(index.name, [key for own in keys.values() for key in own], data=True)
        data = {vector["key"]: vector["data"]["float32"] for vector in found}
        whole = (record for record in records if all(key in data for key in keys[record.key]))
        entries = (Entry(record, np.array([data[key] for key in keys[record.key]])) for record in whole)
        # First chunks go last, so that repeating an interrupted call does not take it for done.
        self._bucket.put(index.name, [vector for entry in entries for vector in layout.to_vectors(entry)][::-1])

    def delete(self, team_id: str, keys: Collection[str]) -> list[Record]:
        if not (index := self._indexes.to_read(team_id)):
            return []
        heads = self._pieces(_belonging_to(team_id, self._bucket.get(index.name, keys)))
        seen = self._completed(index.name, heads)
        # First chunks go last, so that repeating an interrupted call finds what is left.
        self._bucket.delete(index.name, [layout.vector_key(key, n) for key in seen for n in seen[key] if n])
        self._bucket.delete(index.name, seen)
        return [layout.joined(pieces.values()) for pieces in seen.values()]

    def of_team(self, team_id: str, *, torn: bool = False) -> list[Record]:
        if not (index := self._indexes.to_read(team_id)):
            return []
        # Of the ways to find records, only a scan is promised to be complete.
        found = self._pieces(_belonging_to(team_id, self._bucket.scan(index.name))).values()
        return [layout.joined(pieces.values()) for pieces in found if torn or len(pieces) == _count(pieces)]

    def since(self, team_id: str, moment: datetime) -> list[Record]:
        return self.of_team(team_id)

    def lineage(self, team_id: str) -> Lineage:
        holders: dict[tuple[str, str], list[Record]] = defaultdict(list)
        for record in self.of_team(team_id, torn=True):
            named = [(field, getattr(record, field)) for field in _TRACED]
            for place in {*named, ("id", record.key), *(("derived_from", source) for source in record.derived_from)}:
                holders[place].append(record)
        return lambda field, values: [record for value in set(values) for record in holders.get((field, value), ())]

    def page(self, cursor: str | None, size: int) -> Page:
        name, token = json.loads(cursor) if cursor else ("", None)
        names = [each for each in self._indexes.names() if each >= name]
        if not names:
            return Page([], None)
        vectors, token = self._bucket.page(names[0], token if names[0] == name else None, size)
        heads = {key: chunks for key, chunks in self._pieces(vectors).items() if 0 in chunks}
        following: list[str | None] | None = None
        if token:
            following = [names[0], token]
        elif len(names) > 1:
            following = [names[1], None]
        return Page(self._whole(names[0], heads), json.dumps(following) if following else None)

    def _nearest(self, index: Index, conditions: list[Condition], vector: Floats, top_k: int) -> list[Vector]:
        # A CLASSIC index filters while it searches, and so misses matches, unless the query asks otherwise.
        mode = {} if index.is_enhanced else {"queryMode": "ENHANCED"}
        where = {"filter": {"$and": conditions}, "queryVector": {"float32": vector.tolist()}}
        return self._bucket.query(index.name, topK=top_k, returnDistance=True, **where, **mode)

    def _all(self, index: Index, conditions: list[Condition]) -> Iterable[Vector]:
        """At least the first chunk of every match: by a query if they fit in one, or else by a scan."""
        found = self._nearest(index, [*conditions, _FIRST_CHUNK], np.ones(index.dimension), MAX_TOP_K)
        return found if len(found) < MAX_TOP_K else self._bucket.scan(index.name)

    def _beyond(
        self, index: Index, conditions: list[Condition], query: str, vector: Floats, nearest: list[Vector]
    ) -> list[Vector]:
        """Keyword matches and neighbours of the leaders that the search by meaning left out."""
        matches = []
        if index.has_keywords:
            texts = [{"metadataKey": layout.CONTENT, "text": query.strip()[:_QUERY_TEXT]}]
            matches = self._bucket.query(index.name, topK=_BY_KEYWORD, queryTexts=texts, filter={"$and": conditions})
        leaders = [each for each in nearest[:_LEADERS] + matches[:_LEADERS] if "thread_key" in each["metadata"]]
        extra = []
        if keys := sorted({each["key"].partition("#")[0] for each in leaders}):
            extra = self._nearest(index, [*conditions, {"previous": {"$in": keys}}], vector, 4 * _LEADERS)
        missing = {each["key"] for each in matches} | {each["metadata"].get("previous") for each in leaders}
        missing |= {each["key"].partition("#")[0] for each in nearest[:_BY_KEYWORD] + matches}  # Long texts' heads.
        missing -= {None, *(each["key"] for each in nearest + extra)}
        for each in self._bucket.get(index.name, missing, data=True):
            extra.append(each | {"distance": 1 - float(vector @ np.array(each["data"]["float32"]))})
        return extra

    def _pieces(self, vectors: Iterable[Vector]) -> Pieces:
        pieces: Pieces = defaultdict(dict)
        for piece in filter(None, map(layout.to_piece, vectors)):
            require_model(piece.record.model, *self._models)
            pieces[piece.record.key][piece.chunk] = piece
        return pieces

    def _allowed(self, vectors: Iterable[Vector], scope: Scope, filter: Filter, now: datetime) -> Pieces:
        """IAM cannot enforce a filter, so scope is checked again on all that the service returns."""
        allowed: Pieces = defaultdict(dict)
        for piece in map(layout.to_piece, _belonging_to(scope.team_id, vectors)):
            if piece and scope.sees(piece.record) and filter.matches(piece.record, now):
                require_model(piece.record.model, *self._models)
                allowed[piece.record.key][piece.chunk] = piece
        return allowed

    def _whole(self, index: str, pieces: Pieces) -> list[Record]:
        """A record that lacks a chunk is being written or deleted, and does not exist yet or any more."""
        completed = self._completed(index, pieces).values()
        return [layout.joined(chunks.values()) for chunks in completed if len(chunks) == _count(chunks)]

    def _completed(self, index: str, pieces: Pieces) -> Pieces:
        lacking = [
            layout.vector_key(key, n)
            for key, chunks in pieces.items()
            for n in range(_count(chunks))
            if n not in chunks
        ]
        fetched = self._pieces(self._bucket.get(index, lacking))
        return {key: chunks | fetched[key] for key, chunks in pieces.items()}


def _belonging_to(team_id: str, vectors: Iterable[Vector]) -> Iterable[Vector]:
    return (vector for vector in vectors if (vector.get("metadata") or {}).get("team_id") == team_id)


def _count(chunks: dict[int, Piece]) -> int:
    return next(iter(chunks.values())).chunks
