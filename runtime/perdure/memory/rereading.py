"""A closer look at a search's best results: how well each answers, and which of them is out of date."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import pairwise
from typing import Protocol

import numpy as np

from perdure.llm.messages import estimate_tokens
from perdure.memory import dates, statements, text
from perdure.memory.pool import AUTHORITY, Indexes, Pool
from perdure.memory.record import Hit, Record

DEPTH = 24
_WEIGHT = 0.2
_TOKENS = 800  # What the reranker reads for one search, queries included. Its time is in proportion.
_EXCERPT = 450
_QUERY = 300
_IN_ORDER = 5  # How many of the best are put in order of time. Only the very best can be overtaken from lower down.
_STATEMENT = 600  # A longer memory is a document, and is on many matters.
# Two sentences are on one matter if they share most terms or are this alike. News of a change may be less alike, the
# better it answers the query. These were fitted to one of the lives in benchmarks/recall.
_SHARED_TERMS, _ALIKE, _ALIKE_IF_CHANGED, _RELEVANCE = 0.6, 0.62, 0.2, 0.03
_NOT_LATIN = re.compile(r"[^\W\d_a-zA-Z\u00c0-\u024f]")


class Reader(Protocol):
    def relevance(self, query: str, passage: str) -> float | None: ...

    def likeness(self, first: str, second: str) -> float | None: ...


def reranked(hits: Sequence[Hit], query: str, reader: Reader | None) -> list[Hit]:
    """As many of the best as the reranker has time for gain by its opinion. The others keep their places."""
    if reader is None or len(hits) < 2 or _NOT_LATIN.search(query):
        return list(hits)
    opinions, room, query = [], _TOKENS, query[:_QUERY]
    for hit in hits:
        excerpt = _excerpt(hit.record.text, query)
        room -= estimate_tokens(query + excerpt)
        if room < 0 or (opinion := reader.relevance(query, excerpt)) is None:
            break
        opinions.append(opinion)
    read = [hit.plus("reranker", _WEIGHT * (own - min(opinions))) for hit, own in zip(hits, opinions, strict=False)]
    return [*sorted(read, key=lambda hit: -hit.score), *hits[len(read) :]]


def newer_first(
    hits: Sequence[Hit], query: str, now: datetime, reader: Reader | None, outdated: Mapping[str, Sequence[str]]
) -> list[Hit]:
    """Of two statements on one matter the newer goes first, unless the query asks about an earlier time.

    `outdated` has, by key, the words of a message that learning has found to be so no longer.
    """
    ordered = _unrestated(hits)
    if statements.asks_of_the_past(query) or any(span.last < now.date() for span in dates.named(query, now.date())):
        return ordered
    for place in range(min(_IN_ORDER, len(ordered) - 1)):
        held, below = ordered[place], ordered[place + 1 : _IN_ORDER if place else None]
        newest = _successor(held, below, query, reader)
        if is_outdated(newest or held, query, outdated):
            newest = next((each for each in below if each.record.quotation), newest)
        if newest:
            ordered.remove(newest)
            ceiling = ordered[place - 1].score if place else held.score + 0.02
            ordered.insert(place, newest.plus("newer", (ceiling + held.score) / 2 - newest.score))
    return ordered


def sequels(pool: Pool, first: Record) -> Indexes:
    """The rows of the newest memories that share a name with it. "I quit Siemens" matches no query about work."""
    names = statements.names(first.words) if len(first.text) <= _STATEMENT else set()
    rows = np.unique(pool.term_rows[np.isin(pool.terms, list(names))]) if names else np.zeros(0, np.intp)
    rows = rows[pool.known_at[rows] > first.known_at.timestamp()]
    newest: Indexes = rows[np.argsort(-pool.known_at[rows])[:_IN_ORDER]]
    return newest


def is_outdated(hit: Hit, query: str, outdated: Mapping[str, Sequence[str]]) -> bool:
    """Whether the sentence that it was recalled for is so no longer. A message's other sentences may still hold."""
    return any(_nearest(hit.record.text, query) in each for each in outdated.get(hit.record.key, ()))


def _successor(held: Hit, below: Sequence[Hit], query: str, reader: Reader | None) -> Hit | None:
    """The last of a chain: a second move may resemble only the first move, and not what was asked."""
    later = [each for each in below if _overtakes(each.record, held.record, query, reader)]
    newest = max(later, key=lambda each: each.record.true_from, default=None)
    if newest is None:
        return None
    since = [each for each in below if each.record.true_from > newest.record.true_from]
    return _successor(newest, since, query, reader) or newest


def _unrestated(hits: Sequence[Hit]) -> list[Hit]:
    """A measure of a named period has one value, so the same sentence with a newer amount replaces it."""
    measures = [(statements.measure(hit.record.text), hit.record) for hit in hits]

    def is_restated(measure: object, old: Record) -> bool:
        return any(
            measure == other and new.true_from > old.true_from and _may_replace(new, old) and new.source == old.source
            for other, new in measures
        )

    return [
        hit for hit, (measure, old) in zip(hits, measures, strict=True) if not (measure and is_restated(measure, old))
    ]


def _may_replace(new: Record, old: Record) -> bool:
    """One with a subject is replaced through that. A model's word replaces only a model's."""
    is_one_voice = text.speaker(new.text) == text.speaker(old.text) or old.origin == "model"
    return (
        not (new.subject and old.subject)
        and (new.ticker, new.subject_id) == (old.ticker, old.subject_id)
        and (new.user_id == old.user_id or None in (new.user_id, old.user_id))
        and is_one_voice
        and AUTHORITY[new.speaks_as] >= AUTHORITY[old.speaks_as]
    )


def _overtakes(new: Record, old: Record, query: str, reader: Reader | None) -> bool:
    if max(len(new.text), len(old.text)) > _STATEMENT or not _may_replace(new, old):
        return False
    # Whenever it was said, what is so goes before what was only supposed.
    is_joke = statements.is_supposition(old.words) and not statements.is_supposition(query)
    if statements.is_supposition(new.words) or not (is_joke or new.true_from > old.true_from):
        return False
    before = _nearest(old.words, query)
    return any(
        _is_one_matter(before, after, query, reader, is_change=is_joke or statements.tells_of_change(after))
        for after in statements.spoken(new.words)
        if not statements.only_asks(after)
    )


def _nearest(said: str, query: str) -> str:
    """The sentence that has most of the query's terms."""
    asked = set(text.terms(query))
    return max(statements.spoken(said), key=lambda each: len(asked.intersection(text.terms(each))), default=said)


def _is_one_matter(before: str, after: str, query: str, reader: Reader | None, *, is_change: bool) -> bool:
    old, new, asked = (set(text.terms(each)) for each in (before, after, query))
    is_of_another = not (statements.subjects(after) <= old | asked and statements.subjects(before) & asked <= new)
    lost = (old & asked) - new
    if is_of_another or lost & statements.names(query) or _names_another_kind(before, after, asked):
        return False
    if lost and not is_change:
        return False
    if statements.ends(after, before) or len(old & new) >= _SHARED_TERMS * max(len(old), len(new), 1):
        return True
    if reader is None:
        return False
    frames = statements.frame(before), statements.frame(after)
    likeness = ((reader.likeness(before, after) or 0) + (reader.likeness(*frames) or 0)) / 2
    if not is_change or likeness >= _ALIKE or likeness < _ALIKE_IF_CHANGED:
        return likeness >= _ALIKE
    relevance = reader.relevance(query[:_QUERY], after)
    return relevance is not None and likeness + _RELEVANCE * relevance >= _ALIKE_IF_CHANGED


def _names_another_kind(before: str, after: str, asked: set[int]) -> bool:
    """As "the back door" does, where "the front door" was asked about."""
    old, new = _compounds(before), _compounds(after)
    heads = {head for kind, head in old if {kind, head} <= asked and (kind, head) not in new}
    return any(head in heads and word != "new" and not word.endswith("ed") for (_, head), word in new.items())


def _compounds(said: str) -> dict[tuple[int, int], str]:
    """The terms of each two adjacent words that carry meaning, with the first word."""
    pairs = ((first, text.terms(f"{first} {second}")) for first, second in pairwise(text.words(said)))
    return {(terms[0], terms[1]): first for first, terms in pairs if len(terms) == 2}


def _excerpt(said: str, query: str) -> str:
    """The stretch of a long text that has most of the query's terms, under its title."""
    if len(said) <= _EXCERPT:
        return said
    asked, heading = set(text.terms(query)), text.title(said)
    body = " ".join(said.removeprefix(heading).split())
    stretches = (body[start : start + _EXCERPT] for start in range(0, max(len(body) - _EXCERPT // 3, 1), _EXCERPT // 2))
    return f"{heading}\n{max(stretches, key=lambda each: len(asked.intersection(text.terms(each))))}".strip()
