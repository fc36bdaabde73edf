"""A report's paragraphs, and the items that they fall under."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from perdure.equity.report.inline import Element

_BLOCKS = {"p", "div", "li", "h1", "h2", "h3", "h4", "h5", "h6", "hr", "center", "tr"}
_UNSEEN = {"script", "style", "head", "ix:header"}
_EMPHASIS = {"b", "strong", "i", "em", "u", "h1", "h2", "h3", "h4", "h5", "h6"}
_HIDDEN = re.compile(r"display\s*:\s*none", re.IGNORECASE)
_STRESSED = re.compile(r"font-weight\s*:\s*(?:bold|[6-9]00)|font-style\s*:\s*italic|font:[^;]*(?:bold|italic)", re.I)
_FURNITURE = re.compile(r"[-– ]*\d{1,3}[-– ]*|table of contents|index|.{0,70}\bform 10-[kq]\b.{0,12}\d", re.IGNORECASE)
_ITEM = re.compile(r"(?:part i+\W+)?items? (\d{1,2}[a-c]?)\b[ .:–—-]*(.{0,140})", re.IGNORECASE)
_DISCUSSION = re.compile(r"management['’]?s (?:discussion|narrative)|operating and financial review", re.IGNORECASE)
_AFTER_DISCUSSION = re.compile(
    r"report of independent|notes to (?:the )?(?:\w+ ){0,3}financial statements|management['’]s (?:annual )?report on",
    re.IGNORECASE,
)
_WIDEST_ROW = 9
_SHORTEST_DISCUSSION = 15
_LONGEST = 20_000


class Paragraph(NamedTuple):
    text: str
    stressed: str = ""
    """The words that open it in bold or italics."""


def paragraphs_of(root: Element) -> list[Paragraph]:
    """Without tables of figures or page numbers. A paragraph that a page break cut in two is one again."""
    reader = _Reader()
    reader.read(root, is_stressed=False)
    reader.end()
    found: list[Paragraph] = []
    is_new_page = False
    for each in reader.paragraphs:
        if _FURNITURE.fullmatch(each.text):
            is_new_page = True
            continue
        last = found[-1] if found else None
        if last and _runs_on(last, each, is_new_page=is_new_page):
            stressed = f"{last.stressed} {each.stressed}".strip() if last.stressed == last.text else last.stressed
            found[-1] = Paragraph(f"{last.text} {each.text}", stressed)
        else:
            found.append(each)
        is_new_page = False
    return found


def item(paragraphs: Sequence[Paragraph], title: str) -> Sequence[Paragraph]:
    """The text under the item whose title matches. The table of contents names it too, with nothing under it."""
    starts = [(at, match) for at, each in enumerate(paragraphs) if (match := _ITEM.fullmatch(each.text))]
    # Some reports repeat the item's name at the head of each page.
    starts = [each for at, each in enumerate(starts) if not at or starts[at - 1][1][1].lower() != each[1][1].lower()]
    ends = [*(at for at, _ in starts[1:]), len(paragraphs)]
    sections = [
        paragraphs[at + 1 : end]
        for (at, match), end in zip(starts, ends, strict=False)
        if re.match(title, match[2] or "".join(each.text for each in paragraphs[at + 1 : at + 2]), re.IGNORECASE)
    ]
    return max(sections, key=len, default=[])


def discussion(paragraphs: Sequence[Paragraph]) -> Sequence[Paragraph]:
    """Management's discussion and analysis, which some reports put behind their items, or head with none."""
    found = item(paragraphs, _DISCUSSION.pattern)
    if len(found) >= _SHORTEST_DISCUSSION:
        return found
    headings = [(at, each.text) for at, each in enumerate(paragraphs) if len(each.text) < 120]
    starts = [at for at, text in headings if _DISCUSSION.match(text)]
    ends = [*(at for at, text in headings if _AFTER_DISCUSSION.match(text) or _ITEM.fullmatch(text)), len(paragraphs)]
    sections = (paragraphs[start + 1 : next(end for end in ends if end > start)] for start in starts[:50])
    return max([found, *sections], key=len)


def _runs_on(last: Paragraph, following: Paragraph, *, is_new_page: bool) -> bool:
    if not 60 < len(last.text) < _LONGEST or last.text[-1] in '.:;?”"' or following.text[0] in "•●▪◦(":
        return False
    return following.text[0].islower() or (is_new_page and len(last.text) > 150 and not following.stressed)


class _Reader:
    def __init__(self) -> None:
        self.paragraphs: list[Paragraph] = []
        self._text: list[str] = []
        self._plain_from: int | None = None

    def read(self, element: Element, *, is_stressed: bool, in_row: bool = False) -> None:
        tag, style = element.tag, element.get("style", "")
        if tag in _UNSEEN or ("none" in style and _HIDDEN.search(style)):
            return
        if tag == "table" and _holds_figures(element):
            self.end()
            return
        is_stressed = is_stressed or tag in _EMPHASIS or bool(_STRESSED.search(style))
        is_block = tag in _BLOCKS and not in_row
        if is_block:
            self.end()
        elif tag in _BLOCKS or tag in ("br", "td"):
            self._text.append(" ")
        self._add(element.text, is_stressed)
        for child in element:
            self.read(child, is_stressed=is_stressed, in_row=in_row or (tag == "tr" and len(element) > 1))
            self._add(child.tail, is_stressed)
        if is_block:
            self.end()

    def end(self) -> None:
        if self._text and (text := _joined(self._text)):
            self.paragraphs.append(Paragraph(text, _joined(self._text[: self._plain_from])))
        self._text, self._plain_from = [], None

    def _add(self, text: str | None, is_stressed: bool) -> None:
        if text:
            if self._plain_from is None and not is_stressed and text.strip(" \n\xa0•●▪."):
                self._plain_from = len(self._text)
            self._text.append(text)


def _joined(parts: list[str]) -> str:
    return " ".join("".join(parts).replace("\u200b", "").split())


def _holds_figures(table: Element) -> bool:
    """Other tables only lay out a heading or a bullet."""
    return any(len(row) > _WIDEST_ROW or sum(len(cell) > 0 for cell in row) > 3 for row in table.iter("tr"))
