"""Risk factors that are new or gone, and a doubt about the company's survival or its controls."""

import re
from collections.abc import Iterable, Iterator, Sequence

from perdure.equity.disclosures import Concern, Quote
from perdure.equity.narrative.sentences import LONGEST, split
from perdure.equity.report.text import Paragraph, item
from perdure.plugin.memory import suspicion

_FEWEST_WORDS = 7
_MOST_HEADINGS = 300
_SAME_HEADING = 0.6
_SAME_TEXT = 0.3
_PHRASE_WORDS = 5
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
        self._texts: dict[str, list[str]] = {}
        under: list[str] = []
        for each in section:
            if _is_risk(each) and len(self._texts) < _MOST_HEADINGS:
                under = self._texts.setdefault(each.stressed, [])
            under.append(each.text)
        self.headings = list(self._texts)
        self._phrases = _phrases(each.text for each in section)

    def lacking_in(self, other: "RiskFactors") -> tuple[str, ...]:
        """Companies reword and merge their headings, so a risk is lacking only if most of its text is too."""
        known = [_stems(heading) for heading in other.headings]

        def is_there(heading: str) -> bool:
            stems, phrases = _stems(heading), _phrases(self._texts[heading])
            if any(2 * len(stems & each) >= _SAME_HEADING * (len(stems) + len(each)) for each in known):
                return True
            return len(phrases & other._phrases) >= _SAME_TEXT * len(phrases)

        return tuple(heading for heading in self.headings if not is_there(heading) and not suspicion(heading))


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
    if word and any(map(_is_relieved, texts)):
        return
    for sentence in (each for text in texts for each in split(text) if len(each) <= LONGEST):
        match = pattern.search(sentence)
        is_unrelieved = re.search(r"(?:not|cannot) (?:\w+ ){0,3}alleviate", sentence)
        if (
            match
            and (is_unrelieved or not _UNREAL.search(sentence[: match.end() + 30 * (not word)]))
            and not suspicion(sentence)
        ):
            yield sentence


def _is_relieved(text: str) -> bool:
    sentences = (each for each in split(text) if re.search(r"\balleviate[sd]?\b", each))
    return any(not re.search(r"\b(?:not|cannot|no|if|whether|may|could|to alleviate)\b", each) for each in sentences)


def _is_risk(paragraph: Paragraph) -> bool:
    """A risk is a sentence in bold or italics. A heading for a group of risks is no sentence."""
    text = paragraph.stressed
    is_sentence = text.rstrip('”" ').endswith(".") or paragraph.text.startswith(f"{text}.")
    is_lead_in = re.match(
        r"(?:you should|investing in|the following|in addition to|this (?:annual|section))", text, re.I
    )
    return len(text.split()) >= _FEWEST_WORDS and len(text) <= LONGEST and is_sentence and not is_lead_in


def _phrases(texts: Iterable[str]) -> set[tuple[str, ...]]:
    words = re.findall(r"[a-z]+", " ".join(texts).lower())
    return set(zip(*(words[at:] for at in range(_PHRASE_WORDS)), strict=False))


def _stems(text: str) -> set[str]:
    return {word[:5] for word in re.findall(r"[a-z]{3,}", text.lower())} - _COMMON_WORDS
