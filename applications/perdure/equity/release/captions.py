"""Which of the lines above a table describe it, and the scale and currency that it counts in."""

import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal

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

SCALES = (1, 10**3, 10**6, 10**9)
_MOST_AMOUNTS = 5000
_WORDS = {"thousand": 10**3, "million": 10**6, "billion": 10**9}
_STATED = re.compile(
    r"(?<![\d.] )\b(?P<word>thousand|million|billion)s\b|\bin (?P<single>thousand|million|billion)\b"
    r"|(?<![\d,.])(?P<zeros>000)(?:['’]?s\b|\)|,| omitted|$)|\$ ?(?P<letters>mm?|k|b)\b"
)
_SHARES_BEFORE = re.compile(
    r"\b(?:share|unit)s?(?:,? (?:amounts|data|counts?|outstanding|which|that|are|is|\w+ed))*,? (?:in )?\(?(?:in )?$"
)
_BOTH = re.compile(r"(?:dollars?|\$|amounts)(?: amounts)? and (?:\w+ ){0,2}(?:share|unit)s?(?: \w+)? in $")
_WRITTEN = re.compile(
    r"[$€£¥] ?\(?([0-9][0-9,]{0,18}(?:\.[0-9]{1,4})?)\)?(?:[ -]?(thousand|million|billion|mm?\b|bn?\b))?"
)
_CURRENCIES = {
    "CAD": r"canadian dollars|\bcdn?\$|\bc\$|\bcad\b",
    "EUR": r"€|\beuros?\b|\beur\b",
    "GBP": r"£|sterling\b|\bgbp\b",
    "JPY": r"¥|\byen\b",
    "CNY": r"\brmb|renminbi",
    "TWD": r"\bnt\$",
    "AUD": r"australian dollars|\ba\$",
    "BRL": r"\br\$|\breais\b",
    "CHF": r"\bchf\b",
    "INR": r"₹|\brupees\b",
}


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


def stated_scale(caption: str) -> int | None:
    """That of the amounts, which is not always that of the share counts. The nearest line that gives one decides."""
    for line in reversed(caption.split(" | ")):
        for match in _STATED.finditer(line):
            before = line[: match.start()]
            if match["single"]:
                before += "in "
            of_shares = (
                _SHARES_BEFORE.search(before)
                and not _BOTH.search(before)
                and not re.search(r"per (?:share|unit) \w*,? ?in $", before)
            )
            if not of_shares and not line[match.end() :].startswith(" of shares"):
                return _scale_of(match["word"] or match["single"] or match["letters"] or "k")
    return None


def currency_of(caption: str, prose: Sequence[str]) -> str:
    for code, pattern in _CURRENCIES.items():
        if re.search(rf"(?:\bin |\bof |\()(?:{pattern})", caption):
            return code
    text = " ".join(prose[:60]).lower()
    uses = Counter({code: len(re.findall(rf"(?:{pattern}) ?\d", text)) for code, pattern in _CURRENCIES.items()})
    code, count = uses.most_common(1)[0]
    return code if count > len(re.findall(r"(?<![a-z])(?:us)?\$ ?\d", text)) else "USD"


class Narrative:
    """The amounts that a release writes out in its sentences, which are a second witness to its tables."""

    def __init__(self, prose: Sequence[str]) -> None:
        self._amounts = []
        for digits, word in _WRITTEN.findall(" ".join(prose).lower())[:_MOST_AMOUNTS]:
            value, scale = Decimal(digits.replace(",", "")), _scale_of(word) if word else 1
            if len(value.as_tuple().digits) >= 2:
                step = 1000 if digits.rstrip(",").endswith(",000") and not word else scale
                self._amounts.append((value * scale, Decimal(step).scaleb(-len(digits.partition(".")[2]))))

    def says(self, value: Decimal) -> bool:
        return any(abs(abs(value) - said) <= step * Decimal("0.51") for said, step in self._amounts)

    def scale(self, values: Sequence[Decimal], stated: int | None) -> int | None:
        """The stated scale unless the sentences contradict it; without one, the only scale that they bear out."""
        votes = {
            scale: sum(self.says(value * scale) for value in values if abs(value * scale) > 1000) for scale in SCALES
        }
        best = [scale for scale, count in votes.items() if count and count == max(votes.values())]
        if stated:
            return stated if votes[stated] or max(votes.values()) < 2 else None
        return best[0] if len(best) == 1 else None


def _scale_of(word: str) -> int:
    return _WORDS.get(word) or {"k": 10**3, "m": 10**6, "b": 10**9}[word[0]]
