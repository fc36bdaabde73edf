"""Measures, numbers, periods and tests as an analyst types them. Each parser raises ValueError, for pydantic."""

import operator
import re
from typing import NamedTuple

from perdure.core.text import suggest
from perdure.equity.figures import concepts

MARGINS = {
    "gross_margin": "gross_profit",
    "operating_margin": "operating_income",
    "net_margin": "net_income",
    "efficiency_ratio": "noninterest_expense",
}
_FLOWS = sorted({"revenue", "free_cash_flow", *concepts.FLOWS})
_METRICS = [*_FLOWS, *concepts.BALANCES, "debt", "eps_diluted", "diluted_shares"]
MEASURES = (*_METRICS, *MARGINS, *(f"{each}_yoy" for each in _METRICS), *(f"{each}_ttm" for each in _FLOWS))
_ALIASES = {"eps": "eps_diluted", "diluted_eps": "eps_diluted", "sales": "revenue", "fcf": "free_cash_flow"}
_SCALES = {"k": 1e3, "thousand": 1e3, "m": 1e6, "mm": 1e6, "mn": 1e6, "million": 1e6, "%": 0.01, "": 1}
_SCALES |= {"b": 1e9, "bn": 1e9, "billion": 1e9, "tn": 1e12, "trillion": 1e12}
_NUMBER = re.compile(r"([-+]?)\$?(-?(?:\d{1,3}(?:,\d{3}){1,5}|\d{0,18})(?:\.\d{1,9})?) ?([a-z%]*)")
_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_PERIOD = re.compile(r"(?:Q([1-4])|([1-4])Q)?[ -]?(?:FY)? ?((?:20)?\d\d)(?:[ -]?Q([1-4]))?")


class Threshold(NamedTuple):
    measure: str
    comparison: str
    value: float

    def holds(self, actual: float) -> bool:
        return bool(_COMPARISONS[self.comparison](round(actual, 9), self.value))


def is_rate(measure: str) -> bool:
    return measure in MARGINS or measure.endswith("_yoy")


def measure_in(text: str) -> str:
    name = re.sub(r"_growth$", "_yoy", "_".join(text.lower().split()))
    stem = re.sub(r"_(?:yoy|ttm)$", "", name)
    name = _ALIASES.get(stem, stem) + name.removeprefix(stem)
    if name not in MEASURES:
        raise ValueError(f"`{name[:40]}` is not a measure. {suggest(name, MEASURES)}")
    return name


def number_in(text: str, measure: str) -> float:
    match = _NUMBER.fullmatch(text.strip().lower().replace("−", "-"))
    if not match or not re.search(r"\d", match[2]) or match[3] not in _SCALES:
        raise ValueError(f"{text[:40]!r} is not a number. Write it as 124.5bn, 980m, 2.35 or 46%")
    value = float(match[2].replace(",", "")) * _SCALES[match[3]] * (-1 if match[1] == "-" else 1)
    if value and is_rate(measure) != (match[3] == "%"):
        wanted = "a rate, so write it with %" if is_rate(measure) else f"an amount; for its growth use {measure}_yoy"
        raise ValueError(f"{measure} is {wanted}")
    return round(value, 9)


def threshold_in(text: str) -> Threshold:
    parts = re.split(r"([<>]=?)", text.replace("≥", ">=").replace("≤", "<="))
    if len(parts) != 3:
        raise ValueError("write a measure, one of > >= < <=, and a number, as in `gross_margin >= 45%`")
    measure = measure_in(parts[0])
    return Threshold(measure, parts[1], number_in(parts[2], measure))


def period_in(text: str) -> str:
    """The label that a note gives the period."""
    match = _PERIOD.fullmatch(" ".join(text.upper().split()))
    quarters = [each for each in match.group(1, 2, 4) if each] if match else []
    if not match or len(quarters) > 1:
        raise ValueError(f"{text[:40]!r} is not a fiscal period. Write it as FY2025 Q1, or FY2025 for a year")
    return f"FY20{match[3][-2:]}" + "".join(f" Q{quarter}" for quarter in quarters)
