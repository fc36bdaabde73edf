"""A view, and the measures, numbers, periods and tests in it, which stay in the analyst's own spelling.

Each parser raises ValueError, for pydantic.
"""

import operator
import re
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, Field, StringConstraints, field_validator, model_validator

from perdure.equity.figures import concepts
from perdure.plugin import NewerFormatError
from perdure.plugin.settings import Frozen
from perdure.plugin.text import digest, printable, storable, suggest

MARGINS = {
    "gross_margin": "gross_profit",
    "operating_margin": "operating_income",
    "net_margin": "net_income",
    "efficiency_ratio": "noninterest_expense",
}
_FLOWS = sorted({"revenue", "free_cash_flow", "eps_diluted", *concepts.FLOWS})
_METRICS = [*_FLOWS, *concepts.BALANCES, "debt", "debt_current", "cash_and_investments", "diluted_shares"]
MEASURES = (*_METRICS, *MARGINS, *(f"{each}_yoy" for each in _METRICS), *(f"{each}_ttm" for each in _FLOWS))
_ALIASES = {"eps": "eps_diluted", "diluted_eps": "eps_diluted", "sales": "revenue", "fcf": "free_cash_flow"}
_SCALES = {"k": 1e3, "thousand": 1e3, "m": 1e6, "mm": 1e6, "mn": 1e6, "million": 1e6, "%": 0.01, "": 1}
_SCALES |= {"b": 1e9, "bn": 1e9, "billion": 1e9, "tn": 1e12, "trillion": 1e12}
_NUMBER = re.compile(r"([-+]?)\$?(-?(?:\d{1,3}(?:,\d{3}){1,5}|\d{0,18})(?:\.\d{1,9})?) ?([a-z%]*)")
_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_PERIOD = re.compile(r"(?:Q([1-4])|([1-4])Q)?[ -]?(?:FY)? ?((?:20)?\d\d)(?:[ -]?Q([1-4]))?")

FORMAT = 1
_MOST = 12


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


def _one_line(text: str) -> str:
    return " ".join(printable(storable(text)).split())


def _testable(text: str) -> str:
    threshold_in(text)
    return text


Line = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=300), AfterValidator(_one_line)]
Location = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000, pattern=r"^[^\x00-\x1f]*$")
]
Test = Annotated[Line, AfterValidator(_testable)]


class ThesisPoint(Frozen):
    point: Line
    test: Test | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        return {"point": given} if isinstance(given, str) else given


class View(Frozen):
    format: int = FORMAT
    ticker: Line
    thesis: tuple[ThesisPoint, ...] = Field(default=(), max_length=_MOST)
    estimates: dict[str, dict[str, str]] = Field(default={}, max_length=100)
    """By fiscal period, then by measure."""
    questions: tuple[Line, ...] = Field(default=(), max_length=_MOST)
    alerts: tuple[Test, ...] = Field(default=(), max_length=_MOST)

    prices: Location | None = None
    feeds: tuple[Location, ...] = Field(default=(), max_length=5)

    @property
    def content(self) -> dict[str, Any]:
        """What the analyst has said, which is nothing for an empty view."""
        return self.model_dump(mode="json", exclude={"format", "ticker"}, exclude_defaults=True)

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        if isinstance(found := given.get("format"), int) and found > FORMAT:
            raise NewerFormatError("A view", found, FORMAT)
        if isinstance(ticker := given.get("ticker"), bool):
            raise ValueError('YAML reads this ticker as yes or no. Put it in quotes, as in `ticker: "ON"`')
        lists = ("thesis", "questions", "alerts", "feeds")
        kept = {key: [value] if key in lists and isinstance(value, str) else value for key, value in given.items()}
        kept |= {"ticker": str(ticker)} if isinstance(ticker, int) else {}
        return {key: value for key, value in kept.items() if value is not None}

    @field_validator("estimates", mode="before")
    @classmethod
    def _by_label(cls, given: Any) -> dict[str, dict[str, str]]:
        if not (isinstance(given, dict) and all(isinstance(each, dict) for each in given.values())):
            raise ValueError("write each period with its figures, as in `FY2025 Q1: {revenue: 124bn, eps: 2.35}`")
        found: dict[str, dict[str, str]] = {}
        for period, figures in given.items():
            for name, value in figures.items():
                label, measure = period_in(str(period)), measure_in(str(name))
                number_in(str(value), measure)
                if measure in found.setdefault(label, {}):
                    raise ValueError(f"{measure} is given twice for {label}. Keep one")
                found[label][measure] = str(value).strip()
        return dict(sorted(found.items()))


def digest_of(view: View | None) -> str:
    return digest(view.content) if view else ""
