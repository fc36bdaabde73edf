"""Scores every memory in a pool.

No kind of evidence depends on the embedder's scale: meaning is in standard deviations of the pool, and keywords are
shares of the query. The factors are those of a linear model, rounded. docs/evaluation.md has the method.
"""

import re
from collections.abc import Iterable
from datetime import date, datetime
from itertools import pairwise

import numpy as np

from perdure.memory import dates, text
from perdure.memory.pool import Floats, Indexes, Pool
from perdure.memory.record import Weights

_SATURATION = 0.6
_LENGTH_DAMPING = 0.75
_LEAST_LINES = 3  # Fewer lines that begin with one word and a colon are more likely headings than a speaker.
_LEAST_SPREAD = 0.06  # Of the distance from the pool's mean cosine to 1.
_SHORT, _LONG = 60, 140  # In terms.
_NEAREST = 10
_EPOCH = date(1970, 1, 1).toordinal()
_WHEN = re.compile(r"\s*(when|how long)\b", re.IGNORECASE)

Places = dict[int, Indexes]


def score(pool: Pool, similarity: Floats, query: str, weights: Weights, now: datetime) -> dict[str, Floats]:
    """Each kind of evidence for every memory in the pool. A memory's score is their sum."""
    terms = text.terms(query)
    places = {term: np.flatnonzero(pool.terms == term) for term in terms}
    meaning = _standardised(similarity, _LEAST_SPREAD * max(1 - float(similarity.mean()), 0.01))
    own, nearby = _coverage(pool, places)
    # A long text holds many of any query's words by chance, so among long texts meaning counts for more.
    nearest = np.argpartition(-meaning, min(_NEAREST, pool.size) - 1)[:_NEAREST]
    are_long = np.clip((pool.lengths[nearest] - _SHORT) / (_LONG - _SHORT), 0, 1).mean()
    age_days = np.maximum(now.timestamp() - pool.known_at, 0) / 86_400
    return {
        "meaning": (0.8 + 0.7 * are_long) * meaning,
        "keywords": 6.2 * nearby * np.sqrt(nearby) + 3.4 * _phrases(pool, terms, places) + 1.7 * _title(pool, places),
        "context": _context(pool, meaning, meaning + 5 * own),
        "speaker": 2.7 * np.isin(pool.speakers, named_speakers(pool, places)),
        "detail": _detail(pool),
        "time": 1.6 * pool.tells_time * bool(_WHEN.match(query)) + 2.0 * _closeness(pool, query, now.date()),
        "recency": weights.recency * np.exp2(-age_days / weights.half_life_days),
        "importance": weights.importance * pool.importance,
        "authority": weights.authority * pool.authority,
    }


def named_speakers(pool: Pool, terms: Iterable[int]) -> list[int]:
    """What is asked about a person was usually said by that person."""
    return [term for term in terms if np.count_nonzero(pool.speakers == term) >= _LEAST_LINES]


def without_speakers(pool: Pool, query: str) -> str:
    """A name draws an embedder to the lines that greet that person, and away from what the person said."""
    named = named_speakers(pool, set(text.terms(query)))
    kept = [word for word in query.split() if not (word[0].isupper() and set(text.terms(word)) & set(named))]
    return " ".join(kept) if named and text.terms(" ".join(kept)) else query


def _coverage(pool: Pool, places: Places) -> tuple[Floats, Floats]:
    """BM25 as a share of the most that the query could score: for each memory, and with the lines around it.

    A term that no memory has counts in that most, so keywords weigh little when a query has words of its own.
    """
    own, nearby, most = np.zeros(pool.size), np.zeros(pool.size), 1e-9
    every = np.arange(pool.size)
    lengths = (pool.lengths, _window(pool, every, pool.lengths))
    dampings = [_SATURATION * (1 - _LENGTH_DAMPING + _LENGTH_DAMPING * each / max(each.mean(), 1)) for each in lengths]
    for at in places.values():
        rows, counts = np.unique(pool.term_rows[at], return_counts=True)
        rarity = np.log(1 + (pool.size - len(rows) + 0.5) / (len(rows) + 0.5)) if len(rows) else np.log(1 + pool.size)
        most += rarity
        own[rows] += rarity * counts / (counts + dampings[0][rows])
        if pool.has_threads:
            rows = np.flatnonzero(window := _window(pool, rows, counts))
            nearby[rows] += rarity * window[rows] / (window[rows] + dampings[1][rows])
    return own / most, (nearby if pool.has_threads else own) / most


def _window(pool: Pool, rows: Indexes, values: Indexes) -> Floats:
    """A line's topic is often named only in the lines around it, so it lends them a share of its values."""
    total = np.bincount(rows, values, pool.size).astype(np.float64)
    for links, shares in ((pool.after, (0.6, 0.3)), (pool.before, (0.3, 0.2))) if pool.has_threads else ():
        reached, lent = rows, values
        for share in shares:
            reached = links[reached]
            reached, lent = reached[reached >= 0], lent[reached >= 0]
            total[reached] += share * lent
    return total


def _phrases(pool: Pool, terms: list[int], places: Places) -> Floats:
    """The share of the query's pairs of adjacent terms that each memory has."""
    total = np.zeros(pool.size)
    for first, second in set(pairwise(terms)):
        starts = places[first][places[first] + 1 < len(pool.terms)]
        starts = starts[(pool.terms[starts + 1] == second) & (pool.term_rows[starts] == pool.term_rows[starts + 1])]
        total[pool.term_rows[starts]] += 1
    return total / max(len(terms) - 1, 1)


def _title(pool: Pool, places: Places) -> Floats:
    """The share of each title's terms that the query has."""
    total = np.zeros(pool.size)
    for at in places.values() if pool.title_terms.any() else ():
        rows = pool.term_rows[at]
        total[rows[at - pool.starts[rows] < pool.title_terms[rows]]] += 1
    shares: Floats = total / np.maximum(pool.title_terms, 1)
    return shares


def _context(pool: Pool, meaning: Floats, own: Floats) -> Floats:
    """Evidence from neighbours and from the best line of the thread."""
    if not pool.has_threads:
        return np.zeros(pool.size)
    neighbours = np.maximum(_at(meaning, pool.before), _at(meaning, pool.after))
    answers_a_match = _at(own * pool.asks, pool.before)
    best = np.full(pool.size, -np.inf)
    np.maximum.at(best, pool.threads, own)
    total: Floats = 0.15 * neighbours + 0.3 * answers_a_match + 0.55 * _standardised(best[pool.threads], 1.5)
    return total


def _detail(pool: Pool) -> Floats:
    """In a conversation, facts lie in the lines that tell rather than ask, and that say when."""
    spoken = (pool.speakers != 0) & ((pool.before >= 0) | (pool.after >= 0))
    if not spoken.any():
        return np.zeros(pool.size)
    detail = 0.4 * pool.tells_time - 0.45 * pool.asks
    return np.where(spoken, detail - detail[spoken].mean(), 0)


def _closeness(pool: Pool, query: str, today: date) -> Floats:
    """More than 0 for what became known in, or tells of, a time that the query names. A shorter time counts more."""
    total = np.zeros(pool.size)
    for span in dates.named(query, today):
        first, last = span.first.toordinal(), span.last.toordinal()
        known, weight = pool.known_at // 86_400 + _EPOCH, 1.6 if span.days <= 7 else 1.0 if span.days <= 31 else 0.6
        is_then = (known >= first) & (known <= last)
        # People tell of a thing in the days after it. The day before allows for time zones.
        is_near = (known >= first - 1) & (known <= last + 7) & (span.days <= 7)
        is_exact_enough = pool.last_day - pool.first_day < span.days + 7
        tells_of_it = (pool.first_day <= last) & (pool.last_day >= first) & is_exact_enough
        total = np.maximum(total, weight * np.select([tells_of_it, is_then, is_near], [1.25, 1.0, 0.8]))
    return total


def _standardised(values: Floats, least_spread: float) -> Floats:
    """The least spread keeps trivial differences among a few memories from being blown up."""
    return (values - float(values.mean())) / max(float(values.std()), least_spread)


def _at(values: Floats, rows: Indexes) -> Floats:
    return np.where(rows >= 0, values[rows], 0.0)
