"""Scores every memory in a pool. Evidence is measured in standard deviations, so that its kinds can be added.

The factors are those of a linear model fitted to three LoCoMo conversations, rounded. docs/memory.md has the recall on
two others.
"""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from perdure.memory import text
from perdure.memory.pool import Floats, Indexes, Pool
from perdure.memory.record import Weights

_SATURATION = 1.2
_LENGTH_DAMPING = 0.4
_LEAST_LINES = 3  # Fewer lines that begin with one word and a colon are more likely headings than a speaker.

_MONTH_NAMES = "January February March April May June July August September October November December"
_MONTHS = _MONTH_NAMES.split()
_DAY = r"(\d{1,2})(?:st|nd|rd|th)?\b"
# A month that opens a query is as likely to be the verb or a name.
_WRITTEN = re.compile(rf"(?:\b{_DAY},? (?:of )?)?(?<=.)\b({'|'.join(_MONTHS)})\b(?: {_DAY})?(?:,? (\d{{4}})\b)?")
_ISO = re.compile(r"\b(\d{4})-(0[1-9]|1[0-2])(?:-(\d\d))?\b")
_WHEN = re.compile(r"\s*(when|how long)\b", re.IGNORECASE)


def score(pool: Pool, similarity: Floats, query: str, weights: Weights, now: datetime) -> dict[str, Floats]:
    """Each kind of evidence for every memory in the pool. A memory's score is their sum."""
    terms = text.terms(query)
    places = {term: np.flatnonzero(pool.terms == term) for term in terms}
    counts = [np.bincount(pool.term_rows[at], minlength=pool.size) for at in places.values() if len(at)]
    meaning = _standardised(similarity, 0.05)
    keywords = _standardised(_bm25(counts, pool.lengths), 0.3)
    # A line's topic is often named only in the lines around it.
    nearby = _standardised(_bm25((_window(pool, each) for each in counts), _window(pool, pool.lengths)), 0.3)
    age_days = np.maximum(now.timestamp() - pool.known_at, 0) / 86_400
    return {
        "meaning": 0.7 * meaning,
        "keywords": 0.1 * keywords + 0.3 * nearby + 0.35 * _phrases(pool, terms, places),
        "context": _context(pool, meaning, keywords, counts),
        "speaker": 2.2 * _named_speaker(pool, places),
        "detail": _detail(pool),
        "time": _time(pool, query),
        "recency": weights.recency * 0.5 ** (age_days / weights.half_life_days),
        "importance": weights.importance * pool.importance,
        "authority": weights.authority * pool.authority,
    }


def _bm25(counts: Iterable[Floats | Indexes], lengths: Floats | Indexes) -> Floats:
    total = np.zeros(len(lengths))
    damping = _SATURATION * (1 - _LENGTH_DAMPING + _LENGTH_DAMPING * lengths / max(lengths.mean(), 1))
    for count in counts:
        holders = np.count_nonzero(count)
        rarity = np.log(1 + (len(lengths) - holders + 0.5) / (holders + 0.5))
        total += rarity * count * (_SATURATION + 1) / (count + damping)
    return total


def _window(pool: Pool, values: Indexes) -> Floats | Indexes:
    if not pool.has_threads:
        return values
    before, after = _at(values, pool.before), _at(values, pool.after)
    return values + 0.6 * before + 0.3 * (after + _at(before, pool.before)) + 0.2 * _at(after, pool.after)


def _phrases(pool: Pool, terms: list[int], places: dict[int, Indexes]) -> Floats:
    """How many of the query's pairs of adjacent terms each memory has, up to three."""
    total = np.zeros(pool.size)
    for first, second in set(pairwise(terms)):
        starts = np.intersect1d(places[first], places[second] - 1, assume_unique=True)
        total[pool.term_rows[starts][pool.term_rows[starts] == pool.term_rows[starts + 1]]] += 1
    return np.minimum(total, 3)


def _context(pool: Pool, meaning: Floats, keywords: Floats, counts: list[Indexes]) -> Floats:
    """Evidence from neighbours and from the whole thread. A memory with no thread is a thread of one."""
    own = meaning + keywords
    neighbours = 0.2 * (_at(meaning, pool.before) + _at(meaning, pool.after))
    answers_a_match = 0.12 * _at(own * pool.asks, pool.before)
    best = np.full(pool.threads.max() + 1, -np.inf)
    np.maximum.at(best, pool.threads, own)
    whole = _bm25((np.bincount(pool.threads, each) for each in counts), np.bincount(pool.threads, pool.lengths))
    thread = 0.45 * _standardised(best[pool.threads], 1.5) + 0.15 * _standardised(whole[pool.threads], 0.3)
    return neighbours + answers_a_match + thread


def _named_speaker(pool: Pool, terms: Iterable[int]) -> Floats:
    """What is asked about a person was usually said by that person."""
    named = np.zeros(pool.size)
    for term in terms:
        lines = pool.speakers == term
        if np.count_nonzero(lines) >= _LEAST_LINES:
            named[lines] = 1
    return named


def _detail(pool: Pool) -> Floats:
    """In a conversation, facts lie in the lines that say more, tell rather than ask, and say when."""
    spoken = (pool.speakers != 0) & ((pool.before >= 0) | (pool.after >= 0))
    if not spoken.any():
        return np.zeros(pool.size)
    detail = 0.8 * np.log1p(np.minimum(pool.lengths, 50)) - 0.3 * pool.asks + 0.6 * pool.tells_time
    return np.where(spoken, detail - detail[spoken].mean(), 0)


def _time(pool: Pool, query: str) -> Floats:
    total = 1.4 * pool.tells_time if _asks_when(query) else np.zeros(pool.size)
    return total + 2.0 * _closeness(query, pool.known_at)


def _standardised(values: Floats, least_spread: float) -> Floats:
    """The least spread keeps trivial differences among a few memories from being blown up."""
    return (values - float(values.mean())) / max(float(values.std()), least_spread)


def _at(values: Floats | Indexes, rows: Indexes) -> Floats:
    return np.where(rows >= 0, values[rows], 0.0)


def _asks_when(query: str) -> bool:
    return bool(_WHEN.match(query))


def _closeness(query: str, seconds: NDArray[np.float64]) -> NDArray[np.float64]:
    """1 for each time in a month that the query names, in English or ISO form, and more in the week from its day."""
    total = np.zeros(len(seconds))
    for year, month, day in set(_named_dates(query)):
        days = (seconds // 86_400).astype("datetime64[D]")
        months = days.astype("datetime64[M]").astype(np.int64)
        named = (months // 12 if year is None else np.full(len(days), year - 1970)) * 12 + month - 1
        close = (months == named).astype(np.float64)
        if day is not None:
            # People tell of a thing in the days after it. The day before allows for time zones.
            since = (days - named.astype("datetime64[M]")).astype(np.int64) - (day - 1)
            close[(since >= -1) & (since <= 7)] = 1.6
        total = np.maximum(total, close)
    return total


def _named_dates(query: str) -> Iterator[tuple[int | None, int, int | None]]:
    for day_before, month, day_after, year in _WRITTEN.findall(query):
        day = day_before or day_after
        yield int(year) if year else None, _MONTHS.index(month) + 1, int(day) if day else None
    for year, month, day in _ISO.findall(query):
        yield int(year), int(month), int(day) if day else None
