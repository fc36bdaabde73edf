"""The words by which a report calls a segment or a product line.

A member's label is in another file of the filing, so it is taken from the page: the row, the column or the heading of
a tagged amount. The member's own name, such as `PacificMember`, says which of these it is.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import dropwhile, islice, takewhile
from typing import NamedTuple

from perdure.equity.release.headings import MONTH
from perdure.equity.report.inline import Element, Tagged
from perdure.plugin.memory import suspicion

_RAISED = re.compile(r"vertical-align\s*:\s*super|top\s*:\s*-", re.IGNORECASE)
_MARKS = re.compile(r"(?:\s*(?:\((?:\d\d?|[a-z])(?:, ?\w\d?)*\)|\[\w\]|[*†‡:]))+$|[®™\u200b]")
_MEASURE = (
    r"(?:total|net|gross|operating|segments?|reportable|external|consolidated|revenues?|sales|income|earnings|loss(?:es)?"
    r"|profit|margin|from|to|of|and|by|before|operations|taxes|customers|unaffiliated|third|party|intersegment|interest"
    r"|expenses?|costs?|contracts?|with|adjusted)"
)
_PERIOD = rf"(?:{MONTH}|three|six|nine|twelve|months?|weeks?|quarters?|years?|ended|fiscal|first|second|for|the|q\d)"
_SAYS_NOTHING = re.compile(
    rf"(?:(?:{_MEASURE}|{_PERIOD}|in|millions|thousands|dollars|amounts|unaudited)\b|[^a-z])*", re.IGNORECASE
)
_AFTER_SEGMENT = re.compile(
    r"(?:[ ,:–—-]+(?:total|net|operating|reportable|segment|revenues?|sales|income|\(loss\)|results))+$", re.IGNORECASE
)
_LONGEST = 80
_MOST_FACTS = 12
_MOST_ROWS = 400
_ALIKE = 0.6
_PLACES = {"US": "United States", "NonUs": "Outside the United States", "CN": "China", "GB": "United Kingdom"}


class _Cell(NamedTuple):
    element: Element
    start: int
    stop: int
    text: str


class Labels:
    """Reads each table once."""

    def __init__(self) -> None:
        self._grids: dict[Element, list[list[_Cell]]] = {}

    def of(self, facts: Mapping[str, Sequence[Tagged]], *, are_segments: bool) -> dict[str, str]:
        """A label for each member of one axis, given the facts that each has."""
        found: dict[str, list[tuple[str, bool]]] = {}
        for member, own in facts.items():
            places = [place for fact in own[:_MOST_FACTS] for place in self._around(fact.element)]
            cleaned = ((_cleaned(text, is_segment=are_segments), is_beside) for text, is_beside in places)
            found[member] = [each for each in cleaned if len(each[0]) <= _LONGEST and not _is_empty(each[0])]
        uses = Counter(text for places in found.values() for text in {text for text, is_beside in places if is_beside})
        labels = {member: _best(member, places, uses) for member, places in found.items()}
        taken = Counter(labels.values())
        return {
            member: label if taken[label] == 1 and not suspicion(label) else name_of(member)
            for member, label in labels.items()
        }

    def _around(self, element: Element) -> Iterator[tuple[str, bool]]:
        """Each text that may name the amount, and whether it heads the amount's own row, column or section."""
        cell = next(element.iterancestors("td", "th"), None)
        table = next(element.iterancestors("table"), None)
        if cell is None or table is None:
            return
        if table not in self._grids:
            self._grids[table] = _grid(table)
        rows = self._grids[table]
        places = ((at, each) for at, row in enumerate(rows) for each in row if each.element is cell)
        at, own = next(places, (0, None))
        if own is None:
            return
        yield from ((each.text, True) for each in rows[at] if each.start < own.start and _has_words(each.text))
        above = [each for row in rows[:at] for each in row if each.start < own.stop and own.start < each.stop]
        # One table may hold a second block of segments, under a head of its own.
        nearest = takewhile(lambda each: not _is_amount(each), dropwhile(_is_amount, reversed(above)))
        head = [each.text for each in nearest if each.start and not _is_empty(each.text)][::-1]
        if head:
            yield " ".join(dict.fromkeys(head)), True
            yield from ((text, False) for text in head)
        headings = [row[0].text for row in rows[:at] if row and not any(map(_is_amount, row[1:]))]
        named = [text for text in headings if not _is_empty(text)]
        yield from ((text, not at) for at, text in enumerate(named[:-4:-1]))
        earlier = (each for outer in (table, *islice(table.iterancestors(), 2)) for each in _before(outer))
        yield from ((text, False) for text in islice(filter(None, map(text_of, earlier)), 3))


def name_of(member: str) -> str:
    """A member's own name in words, for one that the page does not label."""
    bare = re.sub(r"(?:Reportable|Operating|Business)?(?:Segments?)?(?:Member)?$", "", member) or member
    return _PLACES.get(bare) or re.sub(r"(?<=[a-z])(?=[A-Z\d])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", bare)[:_LONGEST]


def text_of(element: Element) -> str:
    """Without the marks of footnotes, and with a space where a line breaks."""
    parts = [element.text or ""]
    for child in element:
        if child.tag != "sup" and not _RAISED.search(child.get("style", "")):
            gap = " " if child.tag in ("br", "div", "p") else ""
            inner = "".join(map(str, child.itertext()))
            parts += [gap, " " * inner[:1].isspace(), text_of(child), " " * inner[-1:].isspace(), gap]
        parts.append(child.tail or "")
    return " ".join("".join(parts).split())


def _best(member: str, places: list[tuple[str, bool]], uses: Counter[str]) -> str:
    name = name_of(member)
    own = [text for text, is_beside in places if is_beside and uses[text] == 1]
    likeness = {text: _likeness(name, text) for text, _ in places}
    # A filer keeps a member's name when it renames the segment, so the page's own words come first.
    if own and (best := max(own, key=likeness.__getitem__)) and likeness[best] >= _ALIKE:
        return best
    best = max(likeness, key=likeness.__getitem__, default="")
    if best and likeness[best] >= (0.9 if own else _ALIKE):
        return best
    return Counter(own).most_common(1)[0][0] if own else name


def _likeness(name: str, text: str) -> float:
    one, other = (re.sub(r"\band\b|[^a-z0-9]", "", each.lower()) for each in (name, text))
    return SequenceMatcher(None, one, other).ratio()


def _cleaned(text: str, *, is_segment: bool) -> str:
    text = _MARKS.sub("", text[: 2 * _LONGEST].replace("’", "'")).strip(" :–—-")
    if is_segment:
        text = _AFTER_SEGMENT.sub("", re.sub(r"^total ", "", text, flags=re.IGNORECASE))
    return text


def _is_empty(text: str) -> bool:
    """Whether it names only a measure, a period or a scale."""
    return bool(_SAYS_NOTHING.fullmatch(text[: 2 * _LONGEST]))


def _has_words(text: str) -> bool:
    return bool(re.search("[A-Za-z]{2}", text))


def _is_amount(cell: _Cell) -> bool:
    return bool(re.fullmatch(r"[^A-Za-z]*|N/?[AM]", cell.text)) and not re.fullmatch(r"20\d\d", cell.text)


def _before(element: Element) -> Iterator[Element]:
    earlier = islice(element.itersiblings(preceding=True), 4)
    return (each for each in earlier if next(each.iter("table"), None) is None)


def _grid(table: Element) -> list[list[_Cell]]:
    """The cells that hold anything, each with the columns that it spans."""
    rows: list[list[_Cell]] = []
    taken: dict[int, int] = {}
    for number, row in enumerate(islice(table.iter("tr"), _MOST_ROWS)):
        rows.append([])
        column = 0
        for cell in islice(row.iterchildren("td", "th"), 200):
            while taken.get(column, -1) >= number:
                column += 1
            width, height = (_span(cell.get(name, "")) for name in ("colspan", "rowspan"))
            if height > 1:
                taken |= dict.fromkeys(range(column, column + width), number + height - 1)
            if (len(cell) or cell.text) and (text := text_of(cell)):
                rows[-1].append(_Cell(cell, column, column + width, text))
            column += width
    return rows


def _span(text: str) -> int:
    return max(int(text), 1) if re.fullmatch(r"[0-9]{1,2}", text) else 1
