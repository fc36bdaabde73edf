"""A view, as its file has it. Numbers and tests stay in the analyst's own spelling."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field, StringConstraints, field_validator, model_validator

from perdure.core.errors import NewerFormatError
from perdure.core.keys import digest
from perdure.core.model import Frozen
from perdure.core.text import printable, storable
from perdure.equity.view.terms import measure_in, number_in, period_in, threshold_in

FORMAT = 1
_MOST = 12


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
