"""What a release says of the future, in its own words."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from perdure.equity.release.document import Block, Grid, prose_of

_HEADING = re.compile(r"\b(?:outlook|guidance|targets|expectations|forecast)\b", re.IGNORECASE)
# A headline may mention guidance without heading a section on it.
_NEWS = re.compile(
    r"\b(?:reports|announces|withdraws|raises|lowers|updates|reaffirms|reiterates|suspends|results|call)\b",
    re.IGNORECASE,
)
_FORWARD = re.compile(
    r"\b(?:expects?|(?:is|are) (?:now |also )?(?:expected|projected|anticipated)|anticipates?|forecasts?"
    r"|guidance|outlook|targets)\b",
    re.IGNORECASE,
)
_QUANTITY = re.compile(r"[$€£] ?\(?[\d.]|\d ?(?:%|percent)|\b(?:single|double)[ -]digit|\bflat\b")
_SUBJECT = re.compile(
    r"revenue|sales|earnings|\beps\b|margin|income|expenses|per share|cash flow|ffo|ebitda|tax rate", re.IGNORECASE
)
_STANCE = re.compile(
    r"\b(?:withdr[ae]w\w*|suspend\w*|not (?:be )?(?:provid|issu)\w*|reaffirm\w*"
    r"|reiterat\w*)\b[^.]{0,80}\b(?:guidance|outlook)\b",
    re.IGNORECASE,
)
_LEGAL = re.compile(
    r"forward[ -]looking statements|safe harbor|litigation reform|risks and uncertainties"
    r"|unreasonable effort|conference call",
    re.IGNORECASE,
)
_CONDITION = re.compile(
    r"\b(?:outlook|guidance|forecast)\b.*\b(?:assum|exclud|does not include)"
    r"|\bassum\w+.*\b(?:outlook|guidance|forecast)\b",
    re.IGNORECASE,
)
_PAST = re.compile(r"\b(?:was|were|exceed\w*|beat|above|ahead of|delivered|reported)\b", re.IGNORECASE)
_SENTENCE_END = re.compile(r"(?<=[a-z0-9%)][.!?]) (?=[A-Z“\"])")
_MOST = 12
_MOST_HEADINGS = 50
_SECTION_BLOCKS = 20
_LONGEST = 500


def guidance_in(blocks: Sequence[Block]) -> list[str]:
    """The section on the outlook if there is one, or else single sentences."""
    titles = ((index, prose_of([block])[0]) for index, block in enumerate(blocks, 1) if _is_heading(block))
    outlooks = ((index, title) for index, title in titles if _HEADING.search(title) and not _NEWS.search(title))
    for index, title in islice(outlooks, _MOST_HEADINGS):
        section = list(_section(blocks[index : index + _SECTION_BLOCKS]))
        if len(title.split()) > 2:
            section.insert(0, title)
        while section and not _has_substance(section[-1]):
            section.pop()
        if section:
            return section[:_MOST]
    sentences = [each for text in prose_of(list(blocks)) if not _LEGAL.search(text) for each in _sentences(text)]
    return list(dict.fromkeys(each for each in sentences if _looks_ahead(each)))[:_MOST]


def _is_heading(block: Block) -> bool:
    texts = prose_of([block])
    if isinstance(block, Grid) and len(block.rows) > 1:
        return False
    return len(texts) == 1 and len(texts[0]) < 80 and texts[0][-1] not in ".;" and not _QUANTITY.search(texts[0])


def _looks_ahead(sentence: str) -> bool:
    measured = _FORWARD.search(sentence) and _QUANTITY.search(sentence) and _SUBJECT.search(sentence)
    return bool(_STANCE.search(sentence) or (measured and not _PAST.search(sentence)))


def _belongs(sentence: str) -> bool:
    if _PAST.search(sentence) and not _FORWARD.search(sentence):
        return False
    return sentence.endswith(":") or _has_substance(sentence)


def _has_substance(text: str) -> bool:
    return any(pattern.search(text) for pattern in (_QUANTITY, _STANCE, _CONDITION))


def _section(blocks: Sequence[Block]) -> Iterator[str]:
    begun = False
    for block in blocks:
        if isinstance(block, Grid) and any(sum(len(cell.text) > 2 for cell in row) > 1 for row in block.rows):
            rows = [" ".join(cell.text for cell in row) for row in block.rows]
            # Half a table would mislead.
            if len(table := " / ".join(rows)) <= 2 * _LONGEST:
                yield table
        elif _is_heading(block) and not (text := prose_of([block])[0]).endswith(":"):
            if begun and not re.search(r"quarter|year|fiscal|20\d\d|^\d+$", text, re.IGNORECASE):
                return
            if re.search("highlights|results", text, re.IGNORECASE):
                return
            if not text.isdigit():
                yield text
        else:
            for text in prose_of([block]):
                if not _LEGAL.search(text):
                    yield from (s for s in _sentences(text) if _belongs(s))
        begun = True


def _sentences(text: str) -> list[str]:
    return [each for each in _SENTENCE_END.split(text.lstrip("•·●▪◦ ")) if len(each) <= _LONGEST]
