"""Stock splits that a release announces."""

import re
from collections.abc import Sequence

_COUNTS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_SPELT = {word: count for count, word in enumerate(_COUNTS, 1)} | {"fifteen": 15, "twenty": 20, "fifty": 50}
_COUNT = rf"[1-9]\d{{0,2}}|{'|'.join(_SPELT)}"
_TERMS = re.compile(rf"\b({_COUNT})[ ‑–-]for[ ‑–-]({_COUNT})\b")
_PAST = re.compile(r"retroactive|retrospective|restated|(?:been|are|were) adjusted")


def splits_in(prose: Sequence[str]) -> tuple[float, ...]:
    """New shares for each old one. A footnote on figures that were adjusted tells of a split that is over."""
    sentences = (each for text in prose for each in text.lower().split(". ") if "split" in each)
    terms = (match.groups() for each in sentences if not _PAST.search(each) for match in _TERMS.finditer(each))
    ratios = ((_SPELT.get(new) or int(new)) / (_SPELT.get(old) or int(old)) for new, old in terms)
    return tuple(dict.fromkeys(ratio for ratio in ratios if ratio != 1))
