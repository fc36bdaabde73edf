"""A document as sentences, each with its headings and the period that it speaks of."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from perdure.equity.figures.calendar import Period
from perdure.equity.release.headings import MONTH, MONTHS, ORDINALS
from perdure.plugin.memory import suspicion

Timing = Literal["now", "year_ago", "other"]

LONGEST = 650
AMOUNT = r"\$ ?(?P<digits>\d[\d,]{0,14}(?:\.\d{1,4})?)(?:[ -](?P<scale>thousand|million|billion))?"
FORWARD = re.compile(
    r"\b(?:expect\w*|anticipat\w*|will|would|could|might|may(?! \d)|outlook|guidance|forecast\w*|if|intends?)\b", re.I
)
_SCALES = {"thousand": 1e3, "million": 1e6, "billion": 1e9, None: 1}
_END = re.compile(r"[.!?][”\"]? (?=[A-Z“\"]|[a-z][A-Z])")
_SHORTENED = re.compile(
    r"(?:\b(?:Inc|Corp|Co|Ltd|No|Mr|Ms|Mrs|Messrs|Dr|Jr|Sr|St|vs|Jan|Feb|Aug|Sept?|Oct|Nov|Dec)|(?<![\w-])[A-Z])\.$"
)
_OPENS = re.compile(r"(?:The|This|These|We|Our|In|For|As|On)\b")
_BULLETS = "•·●▪◦*–- "
_MOST_SENTENCES = 20_000

_YEAR = r"20\d\d"
_COUNT = r"(?:three|six|nine|twelve|thirteen|twenty-six|thirty-nine|\d\d?)"
PERIOD = re.compile(
    rf"\b(?:(?P<lengths>{_COUNT}(?:-? and {_COUNT})?)[ -](?:month|week)s?(?: periods?)?"
    rf"|(?P<ordinal>{'|'.join(ORDINALS)})[ -](?:fiscal )?quarters?|q(?P<number>[1-4])"
    r"|(?P<before>(?:prior|previous|preceding|last) quarter)"
    r"|(?P<ago>(?:prior|last|previous)[ -](?:fiscal )?year|year[ -](?:ago|earlier))"
    r"|(?P<quarter>quarter(?:ly)?)(?![ -](?:over|on)\b)"
    r"|(?P<longer>(?:first|second) half|year[ -]to[ -]date)"
    rf"|(?P<year>full[ -](?:fiscal )?year|years? ended|(?:for|during) the (?:fiscal )?year"
    rf"|(?:fiscal(?: years?)?|fy) ?(?={_YEAR})|(?:in|for|during) (?={_YEAR})))"
    rf"(?:,? (?:and (?:the )?(?:first half|first \w+ months|full[ -]year) )?(?:(?:of|ended|ending|for) )?(?:the )?"
    rf"(?P<fiscal>(?:fiscal(?: years?)?|fy) ?)?(?P<day>{MONTH}\.? \d\d?, )?)?(?P<named>{_YEAR})?",
    re.IGNORECASE,
)
_COMPARED = re.compile(
    r"\b(?:compared?(?: to| with)|versus|vs\.?|than|from|over|relative to|against)"
    r"(?: (?:the|a|same|first|comparable|corresponding|periods?|in|of|for|during|\S*\d\S*|[mb]illion|quarter))* $",
    re.IGNORECASE,
)


class Sentence(NamedTuple):
    text: str
    paragraph: int
    headings: tuple[str, ...]
    """Every heading before it, the nearest last. There is no telling their levels."""
    timing: Timing | None
    """Its own, or else that of the sentences or the heading above it."""

    @property
    def is_quotable(self) -> bool:
        return len(self.text) <= LONGEST and not suspicion(self.text)


def split(text: str) -> list[str]:
    found, start = [], 0
    text = text.lstrip(_BULLETS)
    for match in _END.finditer(text):
        before = text[max(match.start() - 8, start) : match.start() + 1]
        is_name = before.endswith(("Mr.", "Ms.", "Dr.", "vs."))
        if not _SHORTENED.search(before) or (_OPENS.match(text, match.end()) and not is_name):
            found.append(text[start : match.end() - 1])
            start = match.end()
    return [*found, text[start:]] if text[start:] else found


def is_heading(text: str) -> bool:
    is_short = len(text) < 100 and not re.search(r"[$%]|[a-z]{3}[.;,:]$|^[•·●▪◦(]", text)
    is_sentence = text.endswith(".") and len(text.split()) > 6
    return is_short and not is_sentence and bool(re.search("[A-Za-z]{2}", text))


def sentences_of(paragraphs: Iterable[str], period: Period) -> list[Sentence]:
    """`period` is the quarter or the year that the document reports."""
    found: list[Sentence] = []
    headings: tuple[str, ...] = ()
    under: Timing | None = None
    for number, paragraph in enumerate(paragraphs):
        if is_heading(paragraph):
            headings = (*headings[-11:], paragraph)
            under = timing_of(paragraph, period) if number else None
            continue
        timing = under
        for text in split(paragraph):
            timing = timing_of(text[: 2 * LONGEST], period) or timing
            found.append(Sentence(text, number, headings, timing))
        if len(found) > _MOST_SENTENCES:
            break
    return found


def timing_of(text: str, period: Period) -> Timing | None:
    """Which period the words are about, leaving aside those that it is compared with."""
    found = set(timings_in(text, period))
    order: tuple[Timing, ...] = ("now", "year_ago", "other")
    return next((each for each in order if each in found), None)


def timings_in(text: str, period: Period) -> Iterator[Timing]:
    for match in PERIOD.finditer(text):
        if not _COMPARED.search(text[max(match.start() - 70, 0) : match.start()]) and (
            timing := _timing(match, period)
        ):
            yield timing


def amount_of(match: re.Match[str]) -> float:
    """The value of a match of `AMOUNT`."""
    return float(match["digits"].replace(",", "")) * _SCALES[match["scale"] and match["scale"].lower()]


def _timing(match: re.Match[str], period: Period) -> Timing | None:
    named = re.match(r"FY(\d{4})", period.label)
    current = period.end.year if match["day"] or not named else int(named[1])
    back = current - int(match["named"]) if match["named"] else 0
    if match["ago"]:
        return "year_ago"
    is_ours = not match["before"]
    if period.quarter:
        number = ORDINALS[match["ordinal"].lower()] if match["ordinal"] else int(match["number"] or period.quarter)
        is_short = not match["lengths"] or re.search(
            r"\b(?:three|thirteen|3|1[2-7](?![ -]month))\b", match[0][:24].lower()
        )
        is_same_day = not match["day"] or _month_gap(match["day"], period) <= 1
        is_ours = is_ours and number == period.quarter and bool(is_short) and is_same_day
        is_ours = is_ours and not (match["longer"] or match["year"])
    elif match["quarter"] and not match["named"]:
        return None
    if not is_ours or back not in (0, 1):
        return "other"
    return "year_ago" if back else "now"


def _month_gap(day: str, period: Period) -> int:
    month = MONTHS.index(day[:3].lower())
    gap = abs(month + 1 - period.end.month)
    return min(gap, 12 - gap)
