"""Memories as dated sentences, which of those only repeat others, and sentences as the lines of a summary."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from functools import cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from perdure.memory import selection, text
from perdure.memory.pool import Floats
from perdure.memory.record import Record

ROUTINE_TIMES = 5
NEARBY_DAYS = 45
KEEP_WHOLE_FROM = 0.7  # The importance from which a memory's sentences are never taken for routine.
_UNUSUAL_DEVIATIONS = 8  # Median absolute deviations: about five standard ones.
_DATED = re.compile(r"(\d{4}-\d\d-\d\d): (.*)")


class Passage(NamedTuple):
    key: str
    number: int
    day: date
    label: str
    """Who was speaking, as `Name: `, or nothing."""
    sentence: str

    @property
    def shape(self) -> str:
        return text.shape(self.label + self.sentence)


def passages_of(record: Record) -> list[Passage]:
    found: list[Passage] = []
    for day, said in _dated(record):
        label = text.speaker_label(said)
        for sentence in text.sentences(said.removeprefix(label)) or [said]:
            found.append(Passage(record.key, len(found), day, label, sentence))
    return found


def lines_of(passages: Sequence[Passage], width: int) -> Iterator[tuple[str, str]]:
    """Each line with the key of the memory that it comes from. A sentence is never cut."""
    for (key, day, label), run in groupby(passages, lambda each: (each.key, each.day, each.label)):
        said = ""
        for passage in run:
            if said and len(said) + len(passage.sentence) > width:
                yield key, f"{day}: {label}{said}"
                said = ""
            said = f"{said} {passage.sentence}".lstrip()
        yield key, f"{day}: {label}{said}"


class Routine:
    """What one writer says again and again of one ticker. The latest saying of anything is always kept."""

    def __init__(self, records: Sequence[Record]) -> None:
        """`records` are oldest first, and include the archived."""
        # By a sentence's shape and number of figures, then by day.
        self._sayings: dict[tuple[str, int], dict[int, list[list[float]]]] = defaultdict(dict)
        self._usual = cache(self._usual_figures)
        self._latest: dict[str, Passage] = {}
        self._latest_exactly: dict[str, Passage] = {}
        for record in records:
            for passage in passages_of(record):
                shape = passage.shape
                if record.level == 0:
                    figures = text.figures(passage.sentence)
                    self._sayings[shape, len(figures)].setdefault(passage.day.toordinal(), []).append(figures)
                if record.status_at(None) == "active":
                    self._latest[shape] = self._latest_exactly[passage.label + passage.sentence] = passage

    def adds_nothing(self, passage: Passage, importance: float) -> bool:
        repeat = self._latest_exactly[passage.label + passage.sentence]
        if repeat != passage and (repeat.day - passage.day).days <= NEARBY_DAYS:
            return True
        if importance < KEEP_WHOLE_FROM and not selection.importance(passage.sentence):
            return True
        return self._latest[passage.shape] != passage and self.is_usual(passage, importance)

    def is_usual(self, passage: Passage, importance: float) -> bool:
        """Said often around that time, with figures like these."""
        own = text.figures(passage.sentence)
        usual = self._usual(passage.shape, len(own), passage.day.toordinal()) if importance < KEEP_WHOLE_FROM else None
        return usual is not None and bool((np.abs(own - usual[0]) <= _UNUSUAL_DEVIATIONS * usual[1]).all())

    def _usual_figures(self, shape: str, count: int, today: int) -> tuple[Floats, Floats] | None:
        """The median of each figure, and its spread, in the sayings around that day."""
        days = self._sayings[shape, count]
        peers = [
            figures for day in range(today - NEARBY_DAYS, today + NEARBY_DAYS + 1) for figures in days.get(day, ())
        ]
        if len(peers) < ROUTINE_TIMES:
            return None
        table = np.array(peers)
        middle = np.median(table, axis=0)
        return middle, np.median(np.abs(table - middle), axis=0)


def _dated(record: Record) -> Iterator[tuple[date, str]]:
    if record.level == 0:
        yield record.known_at.date(), record.text
        return
    for line in record.text.splitlines()[1:]:  # The first is its heading.
        dated = _DATED.fullmatch(line)
        try:
            yield (date.fromisoformat(dated[1]), dated[2]) if dated else (record.known_at.date(), line)
        except ValueError:  # A model wrote it.
            yield record.known_at.date(), line
