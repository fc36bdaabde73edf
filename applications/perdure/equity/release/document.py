"""A filing's HTML or fixed-width text as paragraphs and grids, in reading order."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from lxml import etree

from perdure.plugin import InputError
from perdure.plugin.text import decode

MAX_BYTES = 20 * 2**20
MAX_DEPTH = 1000
MAX_ELEMENTS = 600_000
MAX_TABLES = 2000
MAX_DOCUMENTS = 2000
MAX_CHARACTERS = 5_000_000
_MOST_TYPESET = 300_000
_PIECE = 500
_WIDEST = 300
_BLOCKS = {"p", "div", "li", "ul", "ol", "h1", "h2", "h3", "h4", "h5", "h6", "hr", "center", "pre", "caption", "body"}
_UNSEEN = {"script", "style", "title", "noscript", "template", "ix:header"}
_HIDDEN = re.compile(r"display\s*:\s*none", re.IGNORECASE)
_RAISED = re.compile(r"vertical-align\s*:\s*(?:super|top)|top\s*:\s*-", re.IGNORECASE)
_FOOTNOTE = re.compile(r"(?:[\s,]*(?:\(\w{1,2}\)|\d(?!\d\d)|[a-z]\b|[*†‡]))+\s*")
_INVISIBLE = dict.fromkeys([*range(9), *range(14, 28), 0x7F, 0xAD, *range(0x200B, 0x2010), 0x2060, 0xFEFF])
_PLAIN = _INVISIBLE | str.maketrans("‐‒―", "-–—", "¹²³⁴⁵⁶⁷⁸⁹⁽⁾")
_DOCUMENT = re.compile(r"<DOCUMENT>\s*<TYPE>([^\s<]*)", re.IGNORECASE)

Piece = tuple[str, int, int]

_FIXED_WIDTH_CELL = re.compile(r"\S+(?: (?!\$)\S+)*")
_LEADER = re.compile(r"\.{3,}|[-=_]{4,}")
_FIGURE = re.compile(r"[-$(\d.,)%—– ]+")
_PERIOD = re.compile(
    r"(?:(?:for|the|fiscal|months?|weeks?|quarters?|years?|end(?:ed|ing)|three|six|nine|twelve|thirteen|first|second"
    r"|third|fourth|change|unaudited|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*)\b|[^a-z])+",
    re.IGNORECASE,
)
_MARGIN = 12
_LABELS = 28
_LONGEST_LABEL = 70
_LONGEST_LINE = 250


class Cell(NamedTuple):
    text: str
    start: int
    stop: int


class Grid(NamedTuple):
    rows: list[list[Cell]]
    """Without empty cells or rows."""


Block = str | Grid


def parse_document(data: bytes, name: str) -> list[Block]:
    """Read an exhibit, bare or in EDGAR's wrapper. Of a whole submission, only the EX-99 exhibits are read."""
    if len(data) > MAX_BYTES:
        raise InputError(f"{name} is over the limit of {MAX_BYTES:,} bytes. Check that it is the right file.")
    if data.startswith((b"%PDF", b"PK\x03\x04")):
        raise InputError(f"{name} is a PDF or an archive. Give the release as HTML, such as the 8-K's EX-99 exhibit.")
    wrapped = _DOCUMENT.split(decode(data, name, windows_1252=True), MAX_DOCUMENTS + 1)
    if len(wrapped) // 2 > MAX_DOCUMENTS:
        raise InputError(f"{name} is over the limit of {MAX_DOCUMENTS:,} documents. Give the EX-99 exhibit alone.")
    documents = list(zip(wrapped[1::2], wrapped[2::2], strict=True))
    texts = [text for kind, text in documents if kind.upper().startswith("EX-99")]
    texts = texts or [text for _, text in documents[:1]] or wrapped
    reader = _Reader(name)
    for text in texts:
        body = re.split("<TEXT>", text, maxsplit=1, flags=re.IGNORECASE)[-1] if documents else text
        # The parser would stop at the first of these, and some files have several.
        body = re.sub(r"</(?:html|body)\s*>", "", body, flags=re.IGNORECASE)
        if body.strip():
            parser = etree.HTMLParser(target=reader, encoding="utf-8", huge_tree=True)  # type: ignore[arg-type]
            parser.feed(body.encode(errors="replace"))
            parser.close()
    return reader.blocks


def lines_of(block: Block) -> list[str]:
    return [block] if isinstance(block, str) else [" | ".join(cell.text for cell in row) for row in block.rows]


def prose_of(blocks: list[Block]) -> list[str]:
    """Paragraphs, with the bullets and headlines that are laid out as tables."""
    found = []
    for block in blocks:
        if isinstance(block, str):
            found.append(block)
        else:
            rows = [[cell.text for cell in row if len(cell.text) > 2] for row in block.rows]
            found += [row[0] for row in rows if len(row) == 1 and (len(rows) < 4 or len(row[0]) > 60)]
    return found


def _clean(parts: list[str]) -> str:
    return " ".join("".join(parts).translate(_PLAIN).split())


def _span(attributes: Mapping[str, str], name: str) -> int:
    digits = re.match(r"\s*([0-9]{1,4})", attributes.get(name) or "")
    return min(max(int(digits[1]), 1), _WIDEST) if digits else 1


@dataclass
class _Table:
    rows: list[list[Cell]] = field(default_factory=list)
    column: int = 0
    taken: dict[int, int] = field(default_factory=dict)
    """For a column that a cell of an earlier row reaches down into, the last row that it fills."""
    cell: tuple[int, int] | None = None
    """The width and height of the open cell."""

    def add(self, text: str) -> None:
        if self.cell is None:
            return
        (width, height), self.cell = self.cell, None
        self.rows = self.rows or [[]]
        while self.taken.get(self.column, 0) >= len(self.rows):
            self.column += 1
        start, self.column = self.column, self.column + width
        if start < _WIDEST:
            if height > 1:
                self.taken |= dict.fromkeys(range(start, self.column), len(self.rows) + height - 1)
            if text:
                self.rows[-1].append(Cell(text, start, self.column))


class _Reader:
    """Takes the parser's events, so that no tree is built and the limits apply at once."""

    def __init__(self, name: str) -> None:
        self.blocks: list[Block] = []
        self._name = name
        self._text: list[str] = []
        self._tables: list[_Table] = []
        self._open: list[int | None] = []
        """For each open element that is raised above the line, where its text begins."""
        self._hidden_at: int | None = None
        self._elements = self._grids = self._characters = self._typeset_characters = 0

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self._elements += 1
        self._grids += tag == "table"
        if len(self._open) >= MAX_DEPTH or self._elements > MAX_ELEMENTS or self._grids > MAX_TABLES:
            raise InputError(
                f"{self._name} is over the limit of {MAX_ELEMENTS:,} elements or {MAX_TABLES:,} tables, "
                f"nested {MAX_DEPTH:,} deep. Check that it is the right file."
            )
        style = attributes.get("style") or ""
        raised = tag == "sup" or (tag in ("font", "span") and _RAISED.search(style))
        self._open.append(len(self._text) if raised and "".join(self._text[-3:]).strip(" \xa0\n$(") else None)
        if self._hidden_at is None and (tag in _UNSEEN or _HIDDEN.search(style)):
            self._hidden_at = len(self._open)
        if self._hidden_at is not None:
            return
        if tag == "table":
            self._paragraph()
            self._tables.append(_Table())
        elif tag == "tr" and self._tables:
            self._tables[-1].rows.append([])
            self._tables[-1].column = 0
        elif tag in ("td", "th") and self._tables:
            self._paragraph()
            width, height = self._tables[-1].cell = _span(attributes, "colspan"), _span(attributes, "rowspan")
            # Each later row has to step over the columns that this cell fills.
            self._elements += width * (height - 1)
        elif tag == "br":
            # After a few words it ends a heading, and after many only a line.
            is_heading = len(self._text) < 9 and len(_clean(self._text)) < 40
            self._text.append(" ")
            if is_heading:
                self._break()
        elif tag in _BLOCKS:
            self._break()

    def end(self, tag: str) -> None:
        depth, raised = len(self._open), self._open.pop() if self._open else None
        if self._hidden_at is not None:
            self._hidden_at = None if depth <= self._hidden_at else self._hidden_at
        elif raised is not None and _FOOTNOTE.fullmatch("".join(self._text[raised : raised + 9])[:20]):
            if len(_clean(self._text[raised : raised + 9])) < 12:
                self._text[raised:] = [" "]
        elif tag in ("td", "th") and self._tables:
            self._tables[-1].add(_clean(self._text))
            self._text = []
        elif tag == "table" and self._tables:
            if rows := list(filter(None, self._tables.pop().rows)):
                self.blocks.append(Grid(rows))
        elif tag == "pre" and not self._tables:
            self._typeset()
        elif tag in _BLOCKS:
            self._break()

    def data(self, text: str) -> None:
        if self._hidden_at is not None:
            return
        self._characters += len(text)
        if self._characters > MAX_CHARACTERS:
            raise InputError(
                f"{self._name} is over the limit of {MAX_CHARACTERS:,} characters of text. "
                "Check that it is the right file."
            )
        # In pieces, because the last few are looked at again for every tag that follows.
        self._text += (text[at : at + _PIECE] for at in range(0, len(text), _PIECE))

    def close(self) -> None:
        self._paragraph()

    def _typeset(self) -> None:
        text = "".join(self._text).translate(_PLAIN)
        self._typeset_characters += len(text)
        if self._typeset_characters > _MOST_TYPESET:
            self._paragraph()
            return
        self._text = []
        for part in typeset(text):
            self.blocks.append(part if isinstance(part, str) else Grid([[Cell(*each) for each in row] for row in part]))

    def _break(self) -> None:
        if self._tables and self._tables[-1].cell:
            self._text.append(" ")
        else:
            self._paragraph()

    def _paragraph(self) -> None:
        if text := _clean(self._text):
            self.blocks.append(text)
        self._text = []


def typeset(text: str) -> Iterator[str | list[list[Piece]]]:
    """Text in a fixed-width font, as paragraphs and rows. A cell's place is that of its characters."""
    words: list[str] = []
    rows: list[list[Piece]] = []
    for line in text.expandtabs().replace("\xa0", " ").splitlines():
        pieces = _pieces(line) if len(line) <= _LONGEST_LINE else []
        is_row = _is_row(pieces, bool(rows))
        is_words = not is_row and (bool(pieces) or len(line) > _LONGEST_LINE)
        if words and not is_words:
            yield " ".join(words)
            words = []
        if is_row:
            # An indented label is still in the first column.
            rows.append([(piece, 0 if start < _MARGIN else start, stop) for piece, start, stop in pieces])
        elif is_words:
            if rows:
                yield rows
                rows = []
            words += line.split()
    if words or rows:
        yield rows or " ".join(words)


def _pieces(line: str) -> list[Piece]:
    line = _LEADER.sub(lambda match: " " * len(match[0]), line)
    return [(match[0], *match.span()) for match in _FIXED_WIDTH_CELL.finditer(line)]


def _is_row(pieces: list[Piece], in_table: bool) -> bool:
    if not pieces:
        return False
    text, start, stop = pieces[-1]
    if start >= _LABELS and (_FIGURE.fullmatch(text) or _PERIOD.fullmatch(text)):
        return True
    return in_table and len(pieces) == 1 and start < _MARGIN and stop < _LONGEST_LABEL
