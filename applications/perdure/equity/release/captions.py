"""Which of the lines above a table describe it."""

import re

LONGEST_TITLE = 260
UNITS = re.compile(r"thousands|millions|billions|000|unaudited", re.IGNORECASE)
_MOST_LINES = 7
_SENTENCE = re.compile(r"(?:\S+ ){6}.*[a-z0-9)%K]\.[\"”]?$")
_POINTS = re.compile(r"following|follows|below|\btables?\b|\bin (?:thousands|millions|billions)", re.IGNORECASE)
_BOILERPLATE = re.compile(r"forward.looking|conference call|webcast|www\.|https?:", re.IGNORECASE)
_NAMES_A_TABLE = re.compile(
    r"statements? of|income statement|balance sheet|reconciliation|highlights"
    r"|(?:selected|summary|key) .{0,30}(?:data|information|results)|(?:financial|quarterly) summary|summary of"
    r"|(?:consolidated|quarterly) (?:financial|operating) (?:data|information)",
    re.IGNORECASE,
)


def followed_by(above: list[str], text: str) -> list[str]:
    """The caption so far, with one more line."""
    if _is_sentence(text) and _BOILERPLATE.search(text) and not _POINTS.search(text[-LONGEST_TITLE:]):
        return []
    # Of a paragraph, only the sentence that leads into the table describes it.
    if len(text) > LONGEST_TITLE:
        return [text[-LONGEST_TITLE:].split(". ")[-1]]
    if is_title(text):
        ends = [at + 1 for at, line in enumerate(above) if _is_sentence(line) and not _POINTS.search(line)]
        above = above[max(ends, default=0) :]
    return [*above, text][-_MOST_LINES:]


def is_title(text: str) -> bool:
    return len(text) <= LONGEST_TITLE and bool(_NAMES_A_TABLE.search(text)) and not _is_sentence(text)


def _is_sentence(text: str) -> bool:
    return bool(_SENTENCE.match(text[-LONGEST_TITLE:].lstrip())) and not text.endswith(("Inc.", "Corp.", "Co.", "Ltd."))
