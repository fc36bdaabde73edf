"""Text in a fixed-width font, as paragraphs and rows. A cell's place is that of its characters."""

import re
from collections.abc import Iterator

Piece = tuple[str, int, int]

_PIECE = re.compile(r"\S+(?: (?!\$)\S+)*")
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


def typeset(text: str) -> Iterator[str | list[list[Piece]]]:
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
    return [(match[0], *match.span()) for match in _PIECE.finditer(line)]


def _is_row(pieces: list[Piece], in_table: bool) -> bool:
    if not pieces:
        return False
    text, start, stop = pieces[-1]
    if start >= _LABELS and (_FIGURE.fullmatch(text) or _PERIOD.fullmatch(text)):
        return True
    return in_table and len(pieces) == 1 and start < _MARGIN and stop < _LONGEST_LABEL
