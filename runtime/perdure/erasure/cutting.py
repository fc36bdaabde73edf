"""Cuts erased text out of what belongs to someone else. It is applied only to runs that were shown that text.

A model may repeat what it read in any order and any words of its own, so what goes is each word or phrase that the run
can have had only from the erased text. What the run was also told by its own user, instructions or tools stays.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

from perdure.memory import text
from perdure.store.schema import ERASED

_PHRASE_WORDS = 4
_LEAST_WORDS = 3
_LONG_WORDS = 12
_DAMAGE = re.compile(rf"{re.escape(ERASED)}|\[cut\b|\.\.\.\W*$")

Words = tuple[str, ...]
# A word's term, or a phrase.
Feature = int | Words


class Shown(NamedTuple):
    """A text that a run was given, with what the erasure leaves of it."""

    before: str
    after: str = ""
    is_certain: bool = True
    """If not, the run may have seen another version of the file, or a part of the thread that lacks it."""
    is_request: bool = False
    """It is in the run's input, which is otherwise the run's own."""


class Copies:
    """Recognises a line that quotes one of some lines, though with a label added, shortened, or already cut."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._holders: dict[str, list[str]] = defaultdict(list)
        self._sizes = {line: len(set(_words(line))) for each in texts for line in lines_in(each)}
        for line in self._sizes:
            for word in set(_words(line)):
                self._holders[word].append(line)

    def __contains__(self, line: str) -> bool:
        words = set(_words(line))
        shared = Counter(original for word in words for original in self._holders.get(word, ()))
        for original, count in shared.items():
            size = self._sizes[original]
            fewer, is_damaged = min(size, len(words)), bool(_DAMAGE.search(line) or ERASED in original)
            # A long line may have lost part of a word at each end, to the edge of a page.
            needed = fewer / 2 if is_damaged else max(fewer - 2 * (fewer >= _LONG_WORDS), min(size, _LEAST_WORDS))
            if count >= needed:
                return True
        return False


class Cutter:
    """Tell it the run's texts in the order that they arose, with `own`, `told` and `said`. Then it can `cut`."""

    def __init__(self, shown: Collection[Shown], intact: Collection[str]) -> None:
        """A line of `intact` is another source, however like the erased text it is."""
        self._intact = set(lines_in(list(intact)))
        self._copies = Copies(each.before for each in shown)
        self._erased: set[Feature] = set()
        self._sizes = {_PHRASE_WORDS}
        for each in shown:
            self._sizes |= {
                len(words) for line in lines_in(each.before) if 1 < len(words := _words(line)) < _PHRASE_WORDS
            }
        for each in shown:
            left = self._features(lines_in(each.after))
            self._erased |= {
                lost for lost in self._features(lines_in(each.before)) - left if not _straddles(lost, left)
            }
        self._repeated: set[Feature] = set()
        self._echoes = [each.before for each in shown]

    def own(self, value: object) -> None:
        """The run's user or author wrote this, even if the erased text says the same."""
        self._erased -= self._features(lines_in(value))

    def told(self, value: object) -> None:
        """The model was given this. It may quote the erased text, or give back what the model has said."""
        others = (line for line in lines_in(value) if line in self._intact or line not in self._copies)
        self._erased -= self._features(others) - self._repeated

    def said(self, value: object) -> None:
        """The model wrote this."""
        for line in lines_in(value):
            if repeated := self._features([line]) & self._erased:
                self._repeated |= repeated
                self._echoes.append(line)

    def cut(self, value: Any, *, sparing: Collection[str] = ()) -> Any:
        """`value` is text or JSON. Its structure stays, and so do the values of the keys in `sparing`."""
        return _mapped(value, self._cut_line, sparing, with_numbers=not sparing)

    def quotations(self) -> Callable[[Any], Any]:
        """For a document that code made: cuts only the lines in which it quotes the model or the erased text."""
        quoted = Copies(self._echoes)

        def cut_line(line: str) -> str:
            return self._cut_line(line) if self._is_prose(line) and line in quoted else line

        return lambda value: _mapped(value, cut_line, (), with_numbers=False)

    def _is_prose(self, line: str) -> bool:
        """Dates, numbers and names of kinds must stay valid, unless the line is all that the model said."""
        return " " in line.strip() or line in self._echoes

    def _cut_line(self, line: str) -> str:
        spans = text.word_spans(line)
        words = tuple(word for word, _, _ in spans)
        is_cut = [not self._erased.isdisjoint(_terms(word)) for word in words]
        for size in self._sizes:
            for start, phrase in enumerate(_windows(words, size)):
                if phrase in self._erased:
                    is_cut[start : start + size] = [True] * size
        if sum(is_cut) == 1 and re.fullmatch(r"\d{1,3}", words[is_cut.index(True)]):
            return line  # One small number is as likely the model's own arithmetic, and tells nothing by itself.
        pieces, end, is_adjoining = [], 0, False
        for (word, start, stop), goes in zip(spans, is_cut, strict=True):
            if goes:
                pieces.append("" if is_adjoining else line[end:start] + ERASED)
                end = stop
            # Only small words lie between two cuts, and they go with them.
            is_adjoining = goes or (is_adjoining and not text.terms(word))
        return "".join(pieces) + line[end:]

    def _features(self, lines: Iterable[str]) -> set[Feature]:
        found: set[Feature] = set()
        for words in map(_words, lines):
            found.update(term for word in words for term in _terms(word))
            # A long number may be repeated without its spaces and dashes.
            numbers = ("".join(run) for is_number, run in groupby(words, str.isdecimal) if is_number)
            found.update(term for number in numbers for term in _terms(number))
            phrases = (phrase for size in self._sizes for phrase in _windows(words, size))
            found.update(phrase for phrase in phrases if any(map(text.terms, phrase)))
        return found


def lines_in(value: object) -> list[str]:
    """Every line of text in `value`, through any depth of JSON inside strings."""
    found: list[str] = []

    def keep(line: str) -> str:
        found.append(line)
        return line

    _mapped(value, keep, (), with_numbers=True)
    return found


def says_anything(line: str) -> bool:
    return bool(text.terms(line.replace(ERASED, " ")))


def _mapped(value: Any, change: Callable[[str], str], sparing: Collection[str], *, with_numbers: bool) -> Any:
    if isinstance(value, dict):
        return {
            key: each if key in sparing else _mapped(each, change, sparing, with_numbers=with_numbers)
            for key, each in value.items()
        }
    if isinstance(value, list | tuple):
        return [_mapped(each, change, sparing, with_numbers=with_numbers) for each in value]
    if not isinstance(value, str):
        is_number = with_numbers and type(value) in (int, float)
        return ERASED if is_number and change(str(value)) != str(value) else value
    if (inner := _parsed(value)) is not None:
        changed = _mapped(inner, change, (), with_numbers=with_numbers or bool(sparing))
        return value if changed == inner else json.dumps(changed, ensure_ascii=False)
    if "\n" in value:
        return "\n".join(_mapped(line, change, sparing, with_numbers=with_numbers) for line in value.split("\n"))
    return change(value)


def _parsed(said: str) -> Any:
    try:
        return json.loads(said) if said.lstrip()[:1] in ("{", "[") else None
    except (ValueError, RecursionError):
        return None


def _straddles(feature: Feature, left: set[Feature]) -> bool:
    """Whether it is a phrase that is lost only because some of its words are. The others must not go with them."""
    return isinstance(feature, tuple) and len({term in left for word in feature for term in _terms(word)}) > 1


def _words(line: str) -> Words:
    return tuple(word for word, _, _ in text.word_spans(line))


def _terms(word: str) -> list[int]:
    """One letter or digit says nothing by itself."""
    return [] if len(word) == 1 and word.isascii() else text.terms(word)


def _windows(words: Words, size: int) -> Iterator[Words]:
    return (words[start : start + size] for start in range(len(words) - size + 1))
