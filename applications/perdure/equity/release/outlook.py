"""The revenue that a release guides to for a quarter, where its words leave no doubt."""

import re
from collections.abc import Sequence

_ORDINALS = ("first", "second", "third", "fourth")
_QUARTER = re.compile(rf"\b(?:({'|'.join(_ORDINALS)})[ -](?:fiscal )?quarter|q([1-4]))\b")
_YEAR = re.compile(r"\bfull[ -](?:fiscal )?year|\bannual|\bfor the (?:fiscal )?year|\band (?:for )?(?:fiscal|fy)")
_ANY_PERIOD = re.compile(r"\b(?:quarter|year|fiscal|fy|20\d\d)")
_AMOUNT = r"\$ ?(\d[\d,]{0,18}(?:\.\d+)?)(?: ?(billion|million))?"
# Any other word before "revenue" may name a segment or an adjusted measure.
_REVENUE = re.compile(
    r"(?:^|/ |: |\b(?:expects|anticipates|quarter(?: of)?(?: fiscal)?(?: year)?(?: 20\d\d)?,?) )"
    r"(?:(?:total|consolidated) )?(?:revenues?|net sales)"
    r"(?: (?:is|are|expected|to|be|of|in|the|a|range|between|from|approximately|about))* "
    rf"{_AMOUNT}(?: ?(?:to|and|-|–) ?{_AMOUNT}"
    rf"|,? (?:plus or minus|\+/-|±) ?(?:(\d{{1,3}}(?:\.\d+)?) ?(?:%|percent)|{_AMOUNT}))?"
    r"(?=$|[.;,](?: |$)| / | and [a-z]| for )"
)
_SCALES = {"billion": 1e9, "million": 1e6}


def guided_revenue(passages: Sequence[str], quarter: int) -> tuple[float, float] | None:
    """The low and the high end. A passage that names no period is about that of the last one that did."""
    found, is_ours = set(), False
    for passage in (each.lower() for each in passages):
        if _ANY_PERIOD.search(passage) or _QUARTER.search(passage):
            named = {int(digit or _ORDINALS.index(word) + 1) for word, digit in _QUARTER.findall(passage)}
            is_ours = named == {quarter} and not _YEAR.search(passage)
        if is_ours and (match := _REVENUE.search(passage)) and (ends := _ends(match)):
            found.add(ends)
    return found.pop() if len(found) == 1 else None


def _ends(match: re.Match[str]) -> tuple[float, float] | None:
    first, first_scale, second, second_scale, share, margin, margin_scale = match.groups()
    if not (first_scale or second_scale) or (margin and not margin_scale):
        return None
    value = _amount(first, first_scale or second_scale)
    if second:
        return value, _amount(second, second_scale or first_scale)
    spread = _amount(margin, margin_scale) if margin else value * float(share or 0) / 100
    return round(value - spread), round(value + spread)


def _amount(digits: str, scale: str) -> float:
    return round(float(digits.replace(",", "")) * _SCALES[scale])
