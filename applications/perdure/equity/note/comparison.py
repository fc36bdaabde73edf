"""What changed from one note on a company to a later one: its figures, and its sentences."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any, Literal

from lxml import html

from perdure.equity.analysis.panel import on_latest_basis
from perdure.equity.figures.figure import PER_SHARE, Figure
from perdure.equity.figures.splits import split_terms
from perdure.equity.note.share_basis import split_between
from perdure.equity.wording import capital, hedged, name_of, units_of
from perdure.plugin import InputError
from perdure.plugin.settings import Frozen
from perdure.plugin.store import Headline, Note
from perdure.plugin.text import markdown_html

ShareBasis = Literal["same", "adjusted", "unknown"]

_OPENING = "Opening"
# The table moves by a column every quarter, and so differs in every line. The other is itself a comparison.
_NOT_COMPARED = ("Figures", "Workings", "Since the last note")
# Each note numbers its filings afresh.
_CITATIONS = re.compile(r" \(\[?\d{1,3}\]?(?:, \[?\d{1,3}\]?)*\)")
_LEAST_LIKENESS = 0.5


class FigureChange(Frozen):
    name: str
    old: str | None
    new: str | None
    is_changed: bool
    basis: ShareBasis
    """Whether `old` was put on the newer note's share basis, or may be on another and so cannot be compared."""


class Words(Frozen):
    text: str
    is_changed: bool


class Passage(Frozen):
    """A paragraph, a point or a table's row, as each note has it. One side is empty if only one note has it."""

    old: list[Words]
    new: list[Words]


class Comparison(Frozen):
    old: Headline
    new: Headline
    old_name: str
    new_name: str
    """The note's date, and which version it is if the other has the same date."""
    split: str | None
    """The terms of a stock split between the two, such as "10-for-1"."""
    old_period: str | None
    new_period: str | None
    figures: list[FigureChange]
    sections: dict[str, list[Passage]]
    """By heading, only the passages that differ."""


def compare(first: Note, second: Note) -> Comparison:
    """From the older of the two to the newer. Raises InputError if they are on different companies."""
    if first.subject != second.subject:
        raise InputError(
            f"One note is on {first.label} and the other on {second.label}. Choose two notes on the same company."
        )
    old, new = sorted((first, second), key=lambda note: (note.known_at, note.created_at))
    old_figures, new_figures = figures_in(old), figures_in(new)
    before, after = _sections(old.markdown), _sections(new.markdown)
    sections = {heading: list(_passages(before[heading], after[heading])) for heading in {**after, **before}}
    ratio = split_between(old.data.get("state", {}), new.data.get("state", {}))
    are_versions = old.known_at == new.known_at and old.id != new.id
    return Comparison(
        old=Headline.model_validate(dict(old), extra="ignore"),
        new=Headline.model_validate(dict(new), extra="ignore"),
        old_name=f"{old.known_at}{' (earlier version)' if are_versions else ''}",
        new_name=f"{new.known_at}{' (later version)' if are_versions else ''}",
        split=split_terms(ratio) if ratio and ratio != 1 else None,
        old_period=_period_of(old_figures),
        new_period=_period_of(new_figures),
        figures=list(_figure_changes(old_figures, new_figures, ratio)),
        sections={heading: passages for heading, passages in sections.items() if passages},
    )


def figures_in(note: Note) -> list[Figure]:
    """Those of the latest period that it knew, which a note on an announcement does not itself give."""
    return [Figure.model_validate(each) for each in note.data.get("state", {}).get("figures", ())]


def _period_of(figures: Sequence[Figure]) -> str | None:
    return figures[0].fiscal_label if figures else None


def _figure_changes(old: Sequence[Figure], new: Sequence[Figure], ratio: float | None) -> Iterator[FigureChange]:
    """`ratio` is that of the split between them, if known. No rate is worked out, since a recast may lie between."""
    old = [
        each.model_copy(update={"split_factor": each.split_factor * ratio})
        if ratio and each.metric in PER_SHARE
        else each
        for each in old
    ]
    before, after = _written(old), _written(new)
    figures = [{each.metric: each for each in side} for side in (old, new)]
    for metric in {**after, **before}:
        basis: ShareBasis = "same"
        if metric in PER_SHARE and metric in before and ratio != 1:
            basis = "adjusted" if ratio else "unknown"
        # An adjusted figure has more places than the one that the company restated, so the two are compared as written.
        if basis == "adjusted":
            is_changed = before[metric] != after.get(metric)
        else:
            is_changed = _exact(figures[0].get(metric)) != _exact(figures[1].get(metric))
        yield FigureChange(
            name=capital(name_of(metric)),
            old=before.get(metric),
            new=after.get(metric),
            is_changed=is_changed,
            basis=basis,
        )


def _exact(figure: Figure | None) -> tuple[float, str] | None:
    return (on_latest_basis(figure), figure.unit) if figure else None


def _written(figures: Sequence[Figure]) -> dict[str, str]:
    if not figures:
        return {}
    units = units_of(figures)
    return {each.metric: hedged(units.amount(each.metric, on_latest_basis(each)), each.estimate) for each in figures}


def _sections(markdown: str) -> dict[str, list[str]]:
    """The note's passages by heading, as a reader sees them: with no markup."""
    sections: dict[str, list[str]] = defaultdict(list)
    heading = _OPENING
    page = html.fragment_fromstring(markdown_html(markdown), create_parent="div")
    for element in page.iter("h1", "h2", "p", "li", "table"):
        if element.tag == "h2":
            heading = element.text_content()
        elif not heading.startswith(_NOT_COMPARED):
            texts = _rows(element) if element.tag == "table" else [_own_text(element)]
            sections[heading] += filter(None, (_CITATIONS.sub("", " ".join(text.split())) for text in texts))
    return sections


def _own_text(element: Any) -> str:
    """Without the paragraphs and lists within it, which are passages of their own."""
    return "".join(element.xpath("text() | *[not(self::p or self::ul or self::ol)]//text()"))


def _rows(table: Any) -> list[str]:
    """Each with its columns' headings, which hold the period and the unit."""
    headings, *rows = ([cell.text_content() for cell in row] for row in table.iter("tr"))
    return [
        f"{name} ({headings[0]}): " + " · ".join(map(" ".join, zip(headings[1:], cells, strict=True)))
        for name, *cells in rows
    ]


def _passages(old: list[str], new: list[str]) -> Iterator[Passage]:
    """Each new passage, beside the old one that it replaces if there is one, and then the old ones that are left."""
    gone, added = [text for text in old if text not in new], [text for text in new if text not in old]
    replaced = _pairs(gone, added)
    for text in added:
        if text in replaced:
            yield _word_by_word(replaced[text], text)
        else:
            yield Passage(old=[], new=[Words(text=text, is_changed=True)])
    for text in gone:
        if text not in replaced.values():
            yield Passage(old=[Words(text=text, is_changed=True)], new=[])


def _pairs(gone: list[str], added: list[str]) -> dict[str, str]:
    """By new passage, the old one. The most alike are paired first, since all the rows of a table are fairly alike."""
    pairs: dict[str, str] = {}
    likenesses = [(_matcher(old, new).ratio(), old, new) for old in gone for new in added]
    for likeness, old, new in sorted(likenesses, reverse=True):
        if likeness >= _LEAST_LIKENESS and new not in pairs and old not in pairs.values():
            pairs[new] = old
    return pairs


def _matcher(old: str, new: str) -> SequenceMatcher[str]:
    return SequenceMatcher(None, old.split(), new.split(), autojunk=False)


def _word_by_word(old: str, new: str) -> Passage:
    before, after = list[Words](), list[Words]()
    for action, old_from, old_to, new_from, new_to in _matcher(old, new).get_opcodes():
        for side, words in ((before, old.split()[old_from:old_to]), (after, new.split()[new_from:new_to])):
            if words:
                side.append(Words(text=" ".join(words), is_changed=action != "equal"))
    return Passage(old=before, new=after)
