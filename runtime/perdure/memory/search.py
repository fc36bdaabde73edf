"""One search, from its query to its hits."""

from datetime import datetime
from itertools import chain, islice, takewhile

import structlog

from perdure.core.errors import OutageError
from perdure.memory import ranking, recall, rereading, statements
from perdure.memory.backend import Backend, Candidates, Query
from perdure.memory.embedding import Embedder
from perdure.memory.pool import Floats
from perdure.memory.record import Filter, Hit, Scope, Weights

_log = structlog.get_logger()


class Search:
    def __init__(
        self, backend: Backend, scope: Scope, filter: Filter, now: datetime, admit: recall.Admit | None
    ) -> None:
        self._backend, self._scope, self._filter, self._now = backend, scope, filter, now
        self._rivals = recall.Rivals(backend, scope, filter.known_by, now, admit)
        self._outage: OutageError | None = None

    def candidates(self, query: str, embedder: Embedder, at_least: int) -> Candidates | None:
        def near(meaning: str) -> Candidates | None:
            try:
                vector = embedder.embed_query(meaning)
            except OutageError as outage:
                vector, self._outage = None, outage
            asked = Query(query, vector, embedder.model)
            return self._backend.candidates(self._scope, self._filter, self._now, asked, at_least)

        found = near(query)
        if found and not self._outage and (meaning := ranking.without_speakers(found.pool, query)) != query:
            return near(meaning)
        return found

    def hits(
        self,
        found: Candidates,
        query: str,
        weights: Weights,
        reader: rereading.Reader | None,
        top_k: int,
        max_tokens: int | None,
    ) -> list[Hit]:
        """With the embedder down, what matches a keyword. If nothing does, the outage is raised."""
        filter, moment = self._filter, self._filter.known_by or self._now
        parts = ranking.score(found.pool, found.similarity, query, weights, moment)
        if self._outage:
            del parts["meaning"]
        hits = recall.ranked(found, parts, self._rivals, filter, step=max(top_k, rereading.DEPTH) + 5)
        if self._outage:
            hits = (hit for hit in hits if hit.parts["keywords"] > 0)
        if not filter.history:
            hits = recall.knowledge(hits)
        first = list(islice(hits, rereading.DEPTH))
        best = list(takewhile(lambda hit: "question" not in hit.parts, first))
        rest = chain(first[len(best) :], hits)
        if filter.history:
            best = rereading.reranked(best, query, reader)
        else:
            best = rereading.reranked(recall.told_once(best), query, reader)
            unseen = self._sequels(found, parts, best)
            best = rereading.newer_first([*best, *unseen], query, moment, reader, self._rivals.outdated_words())
            best = [hit for hit in best if hit not in unseen]
        chosen = recall.packed(chain(best, rest), top_k, max_tokens, thin=not filter.history)
        if self._outage:
            if not chosen:
                raise self._outage
            _log.warning("searched by keywords alone", cause=str(self._outage))
        outdated = self._rivals.outdated_words()
        return [
            recall.annotated(hit, self._rivals, filter, is_outdated=rereading.is_outdated(hit, query, outdated))
            for hit in chosen
        ]

    def _sequels(self, found: Candidates, parts: dict[str, Floats], best: list[Hit]) -> list[Hit]:
        """Statements that end what the best result tells of, and scored too little to be read with it."""
        if not best:
            return []
        first, held = best[0].record, {hit.record.key for hit in best}
        rows = rereading.sequels(found.pool, first)
        later = recall.ranked(found, parts, self._rivals, self._filter, step=rereading.DEPTH, among=rows)
        return [hit for hit in later if hit.record.key not in held and statements.ends(hit.record.words, first.words)]
