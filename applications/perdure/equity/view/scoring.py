"""Results against the analyst's tests, thresholds and estimates."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from perdure.equity.analysis.panel import Panel
from perdure.equity.checkpoints import Remark, ThesisVerdict
from perdure.equity.view.model import MARGINS, MEASURES, View, is_rate, number_in, threshold_in
from perdure.equity.wording import capital, hedged, name_of, percent, points

# A fourth quarter's EPS that is the year less nine months can be this far out.
_ESTIMATE_ERROR = 0.04
_MOST_CITED = 3
_GAINS = {
    *("revenue", "net_interest_income", "premiums", "gross_profit", "operating_income", "pretax_income"),
    *("net_income", "eps_diluted", "operating_cash_flow", "free_cash_flow"),
}
_VERDICTS: dict[bool | None, Literal["supported", "weakened", "untested"]] = {
    True: "supported",
    False: "weakened",
    None: "untested",
}


class Actual(NamedTuple):
    """A measure's reported value, as a number and as the note writes it."""

    measure: str
    value: float
    text: str
    accessions: tuple[str, ...]
    estimate: bool

    def is_near(self, other: float) -> bool:
        return self.estimate and abs(self.value - other) <= max(0.015, _ESTIMATE_ERROR * abs(self.value))


def thesis_verdicts(panel: Panel, view: View) -> Iterator[ThesisVerdict]:
    """A verdict on each thesis point that has a test."""
    for each in view.thesis:
        if each.test:
            holds, said = _tested(panel, each.test)
            yield ThesisVerdict(
                point=each.point,
                verdict=_VERDICTS[holds],
                text=f"Your test is {each.test}. {said.text}",
                accessions=said.accessions,
            )


def alerts(panel: Panel, view: View) -> Iterator[tuple[bool, Remark]]:
    """Each threshold that is crossed, as True, or that cannot be checked, as False."""
    for test in view.alerts:
        holds, said = _tested(panel, test)
        if holds is not False:
            text = f"Your alert {test} {'is triggered' if holds else 'could not be checked'}. {said.text}"
            yield bool(holds), Remark(text=text, accessions=said.accessions)


def against_estimates(panel: Panel, view: View) -> Iterator[Remark]:
    for label, measure, typed, actual in _estimated(panel, view):
        if actual:
            said = f"{label} {_name(measure)} of {actual.text} {_gap(panel, actual, typed)}."
            yield Remark(text=said, accessions=actual.accessions)
        else:
            yield Remark(text=f"There is no {label} {_name(measure)} here to set against your estimate of {typed}.")


def shortfalls(panel: Panel, view: View) -> Iterator[str]:
    """The names of the results that `against_estimates` finds below an estimate, where more would be better."""
    for label, measure, typed, actual in _estimated(panel, view):
        if actual and _metric(measure) in _GAINS:
            expected = number_in(typed, actual.measure)
            is_clear = not _doubt(panel, actual, expected) and _shown(panel, actual.measure, expected) != actual.text
            if is_clear and actual.value < expected:
                yield f"{label} {_name(measure)}"


def _estimated(panel: Panel, view: View) -> Iterator[tuple[str, str, str, Actual | None]]:
    """The period, measure, estimate and result of each estimate for the latest period, or a year that ends with it."""
    labels = [panel.latest.label]
    if panel.latest.quarter == 4:
        labels.append(panel.latest.label.partition(" ")[0])
    for label in labels:
        for measure, typed in view.estimates.get(label, {}).items():
            yield label, measure, typed, _actual(panel, measure if label == panel.latest.label else f"{measure}_ttm")


def _tested(panel: Panel, test: str) -> tuple[bool | None, Remark]:
    threshold = threshold_in(test)
    name = _name(threshold.measure)
    if (actual := _actual(panel, threshold.measure)) is None:
        return None, Remark(text=f"The filings give no {name} for {panel.latest.label}.")
    doubt = _doubt(panel, actual, threshold.value)
    text = f"{capital(name)} was {actual.text} in {panel.latest.label}{f', but {doubt}' if doubt else ''}."
    return None if doubt else threshold.holds(actual.value), Remark(text=text, accessions=actual.accessions)


def _gap(panel: Panel, actual: Actual, typed: str) -> str:
    expected = number_in(typed, actual.measure)
    if doubt := _doubt(panel, actual, expected):
        return f"is not compared with your estimate of {typed}: {doubt}"
    if (shown := _shown(panel, actual.measure, expected)) == actual.text:
        return "matched your estimate"
    if is_rate(actual.measure):
        size = points(actual.value, expected)
    else:
        size = _shown(panel, actual.measure, abs(actual.value - expected))
        size += f" ({percent(abs(actual.value / expected - 1))})" if min(actual.value, expected) > 0 else ""
    side = "above" if actual.value > expected else "below"
    return f"was {hedged(size, actual.estimate)} {side} your estimate of {shown}"


def _doubt(panel: Panel, actual: Actual, given: float) -> str | None:
    if actual.is_near(given):
        return "this derived figure is too close to call"
    if is_rate(actual.measure) or not (given and actual.value):
        return None
    ratio = abs(given / actual.value)
    if actual.measure != "eps_diluted":
        return "your figure seems to lack its scale, such as m or bn" if ratio < 0.002 else None
    if any(abs(ratio / split.ratio - 1) < 0.25 < abs(ratio - 1) for split in panel.accounts.splits):
        return "your figure seems to be from before the split"
    return None


def _actual(panel: Panel, measure: str) -> Actual | None:
    metric, latest = _metric(measure), panel.latest
    if measure in MARGINS:
        value, periods = panel.ratio(metric, latest), [latest]
    elif measure.endswith("_yoy"):
        value, periods = panel.growth(metric), []
    elif measure.endswith("_ttm"):
        value = panel.trailing(metric, latest) if measure in MEASURES else None
        periods = panel.twelve_months(latest)[::-1]
    else:
        value, periods = panel.value(metric, latest), [latest]
    evidence = panel.evidence(metric, periods=periods)
    estimate = any(panel.cited(key).estimate for key in evidence)
    if value is None or (estimate and is_rate(measure)):
        return None
    text = hedged(_shown(panel, measure, value), estimate)
    return Actual(measure, value, text, panel.accessions(evidence)[:_MOST_CITED], estimate)


def _metric(measure: str) -> str:
    return MARGINS.get(measure, measure.removesuffix("_yoy").removesuffix("_ttm"))


def _shown(panel: Panel, measure: str, value: float) -> str:
    return percent(value) if is_rate(measure) else panel.units.amount(_metric(measure), value)


def _name(measure: str) -> str:
    if measure.endswith(("_yoy", "_ttm")):
        return name_of(_metric(measure)) + (" growth" if measure.endswith("_yoy") else " over twelve months")
    return f"GAAP {name_of(measure)}" if measure == "eps_diluted" else name_of(measure)
