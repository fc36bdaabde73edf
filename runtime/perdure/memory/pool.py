"""The memories that one search ranks, as columns, so that every back end is ranked by the same arithmetic."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perdure.memory import text
from perdure.memory.attribution import dates_in
from perdure.memory.record import Origin, Record

Floats = NDArray[np.floating[Any]]
Indexes = NDArray[np.intp]

AUTHORITY: dict[Origin, float] = {"correction": 1.0, "primary": 0.9, "computed": 0.7, "user": 0.5, "model": 0.2}
_TIME_TERMS = text.terms("""
yesterday today tonight tomorrow ago last next recently since day week weekend month year
monday tuesday wednesday thursday friday saturday sunday
""")


class Traits(NamedTuple):
    """What ranking needs to know of a memory."""

    key: str
    previous: str | None
    thread_key: str | None
    terms: bytes
    title_terms: int
    """How many of the terms are its title's."""
    speaker: int
    asks: bool
    known_at: int
    first_day: int
    last_day: int
    """The ordinals of the days that its most exact relative date means, or 0."""
    importance: float
    origin: Origin

    @classmethod
    def of(cls, record: Record) -> "Traits":
        span = min(dates_in(record).values(), key=lambda each: each.days, default=None)
        return cls(
            record.key,
            record.previous,
            record.thread_key,
            text.packed_terms(record.text),
            len(text.terms(text.title(record.text))),
            text.speaker(record.text),
            text.asks(record.text),
            microseconds(record.known_at.timestamp()),
            span.first.toordinal() if span else 0,
            span.last.toordinal() if span else 0,
            record.importance,
            record.origin,
        )


def microseconds(seconds: float) -> int:
    return round(seconds * 1_000_000)


class Pool:
    """It is never changed, so threads may share it."""

    def __init__(self, columns: Sequence[Sequence[Any]], base: "Pool | None" = None) -> None:
        """`columns` holds one sequence for each field of `Traits`. Its memories follow those of `base`."""
        keys, previous, threads, terms, titles, speakers, asks, known_at, first, last, importance, origins = columns
        start = base.size if base else 0

        def column(name: str, values: Any, kind: type) -> NDArray[Any]:
            own: NDArray[Any] = np.asarray(values, dtype=kind)
            return np.concatenate([getattr(base, name), own]) if base else own

        own_terms = np.frombuffer(b"".join(terms), dtype="<u4")
        lengths = np.fromiter(map(len, terms), np.intp, len(keys)) // 4
        rows = np.repeat(np.arange(len(keys), dtype=np.int32), lengths)
        self.keys: Sequence[str] = [*base.keys, *keys] if base else keys
        self.size: int = len(self.keys)
        self.terms = column("terms", own_terms, np.uint32)
        self.term_rows = column("term_rows", rows + start, np.int32)
        self.lengths = column("lengths", lengths, np.intp)
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.title_terms = column("title_terms", titles, np.intp)
        self.speakers = column("speakers", speakers, np.int64)
        self.asks = column("asks", asks, bool)
        timed = np.bincount(rows[np.isin(own_terms, _TIME_TERMS)], minlength=len(keys))
        self.tells_time = column("tells_time", timed, bool)
        self.known_at = column("known_at", np.array(known_at, dtype=np.float64) / 1_000_000, np.float64)
        self.first_day = column("first_day", first, np.int64)
        self.last_day = column("last_day", last, np.int64)
        self.importance = column("importance", importance, np.float64)
        self.authority = column("authority", [AUTHORITY[origin] for origin in origins], np.float64)

        # A thread is numbered by its first row. A memory with no thread is a thread of one.
        self._first_rows: dict[str, int] = dict(base._first_rows) if base else {}
        numbers = [self._first_rows.setdefault(own, row) if own else row for row, own in enumerate(threads, start)]
        self.threads: Indexes = column("threads", numbers, np.intp)
        self.has_threads = bool(self._first_rows)
        self._rows: dict[str, int] = dict(base._rows) if base else {}
        self._rows |= {key: row for row, (key, own) in enumerate(zip(keys, threads, strict=True), start) if own}
        # The rows of each memory's neighbours, or -1.
        self.before: Indexes = column("before", [-1] * len(keys), np.intp)
        self.after: Indexes = column("after", [-1] * len(keys), np.intp)
        self._unlinked: dict[int, str] = {}
        for row, key in [*(base._unlinked.items() if base else ()), *enumerate(previous, start)]:
            if key in self._rows:
                self.before[row], self.after[self._rows[key]] = self._rows[key], row
            elif key:
                self._unlinked[row] = key

    @classmethod
    def of(cls, records: Sequence[Record]) -> "Pool":
        return cls(list(zip(*map(Traits.of, records), strict=True)))
