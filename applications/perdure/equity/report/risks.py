"""Risk factors that are new or gone, and a doubt about the company's survival or its controls."""

import re
from collections.abc import Iterator, Sequence

from perdure.equity.disclosures import Concern, Quote
from perdure.equity.narrative.sentences import LONGEST, split
from perdure.equity.report.text import Paragraph, item
from perdure.plugin.memory import suspicion

_FEWEST_WORDS = 7
_MOST_HEADINGS = 300
_SAME = 0.5
_COMMON_WORDS = frozenset(
    re.findall(
        r"\w{3,5}",
        "the and our may could can that which with for are not from have has its other such any will would been this "
        "busin finan condi resul opera adver affec mater impac harm negat compa signi subje risk risks inclu",
    )
)
_DOUBT = re.compile(r"substantial doubt\b.{0,120}\bgoing concern", re.IGNORECASE)
_WEAKNESS = re.compile(
    r"(?:identified|there (?:was|were|is|are)|existence of|because of|due to|result of)\b[^.]{0,60}material weakness"
    r"|(?:controls? and procedures|financial reporting)\b[^.]{0,160}\b(?:was|were|is|are) (?:not effective"
    r"|ineffective)",
    re.IGNORECASE,
)
_UNREAL = re.compile(
    r"\b(?:if|whether|could|might|may(?! \d)|would|should|unless|in the (?:past|future)|no longer|alleviat\w+"
    r"|(?:not|never) (?:\w+ )?(?:raise|identif|exist|believe|aware)\w*|no (?:substantial doubt|material weakness)\w*"
    r"|(?<!not )(?<!not yet )(?:been|were|was|has|have|fully|successfully) remediated|assessing the risk)\b",
    re.IGNORECASE,
)


class RiskFactors:
    """Item 1A of one report."""

    def __init__(self, paragraphs: Sequence[Paragraph]) -> None:
        section = item(paragraphs, "risk factors")
        headings = (each.stressed for each in section if _is_risk(each))
        self.headings = list(dict.fromkeys(headings))[:_MOST_HEADINGS]
        sentences = (sentence for each in section for sentence in split(each.text))
        self._sentences = [_stems(each) for each in (*self.headings, *sentences)]

    def lacking_in(self, other: "RiskFactors") -> tuple[str, ...]:
        """The headings that no heading or sentence of the other resembles. Companies reword and merge them yearly."""
        return tuple(each for each in self.headings if not other._says(_stems(each)) and not suspicion(each))

    def _says(self, stems: set[str]) -> bool:
        shared = ((len(stems & each), len(each)) for each in self._sentences)
        return any(
            count >= _SAME * len(stems) and (count >= 0.25 * size or count >= 0.8 * len(stems))
            for count, size in shared
        ) or any(
            len(each) > 3 and len(stems & each) >= 0.75 * len(each) for each in self._sentences[: len(self.headings)]
        )


def concerns_in(paragraphs: Sequence[Paragraph], accession: str) -> tuple[Concern, ...]:
    """Only what the report asserts: every report says what would follow from a weakness, if there were one."""
    found = []
    if text := next(_asserted(paragraphs, "going concern", _DOUBT), None):
        found.append(Concern(kind="going_concern", quote=Quote(sentences=(text,), accession=accession)))
    controls = item(paragraphs, "controls and procedures")
    is_effective = any(re.search(r"procedures\b[^.]{0,200}\b(?:were|are) effective", each.text) for each in controls)
    if not is_effective and (text := next(_asserted(controls, "", _WEAKNESS), None)):
        found.append(Concern(kind="material_weakness", quote=Quote(sentences=(text,), accession=accession)))
    return tuple(found)


def _asserted(paragraphs: Sequence[Paragraph], word: str, pattern: re.Pattern[str]) -> Iterator[str]:
    texts = [each.text for each in paragraphs if word in each.text]
    # Management may name a doubt, and go on to conclude that its plans remove it.
    if word and any(re.search(r"(?<!not )(?<!not be )\balleviates?d?\b", text) and "not" not in text for text in texts):
        return
    for sentence in (each for text in texts for each in split(text) if len(each) <= LONGEST):
        match = pattern.search(sentence)
        is_unrelieved = re.search(r"(?:not|cannot) (?:\w+ ){0,3}alleviate", sentence)
        if match and (is_unrelieved or not _UNREAL.search(sentence[: match.end() + 30])) and not suspicion(sentence):
            yield sentence


def _is_risk(paragraph: Paragraph) -> bool:
    """A risk is a sentence in bold or italics. A heading for a group of risks is no sentence."""
    text = paragraph.stressed
    is_sentence = text.rstrip('”" ').endswith(".") or paragraph.text.startswith(f"{text}.")
    is_lead_in = re.match(
        r"(?:you should|investing in|the following|in addition to|this (?:annual|section))", text, re.I
    )
    return len(text.split()) >= _FEWEST_WORDS and len(text) <= LONGEST and is_sentence and not is_lead_in


def _stems(text: str) -> set[str]:
    return {word[:5] for word in re.findall(r"[a-z]{3,}", text.lower())} - _COMMON_WORDS
