"""Whether two notes count shares alike, judged by the EPS that each gives for the periods that both show."""

import math
from collections.abc import Mapping
from typing import Any

from perdure.equity.analysis.panel import on_latest_basis
from perdure.equity.checkpoints import Trend
from perdure.equity.figures.figure import Figure
from perdure.equity.figures.splits import is_explained, ratio_between
from perdure.equity.wording import capital, name_of

_EPS = "eps_diluted"


def split_between(old: Mapping[str, Any], new: Mapping[str, Any]) -> float | None:
    """How many of the newer note's shares one of the older's has become, or None if their states do not show it.

    A restatement moves EPS too, so a split must explain most of the shared periods, and at least two. It must also
    explain the last of them, which a note on a release may have had on the new basis already.
    """
    before, after = _eps_by_period(old), _eps_by_period(new)
    pairs = [(value, after[label]) for label, value in before.items() if label in after]
    if sum(math.isclose(*pair) for pair in pairs) > len(pairs) / 2:
        return 1
    fitting = [
        ratio
        for ratio in {ratio_between(*pair) for pair in pairs}
        if ratio and is_explained(*pairs[-1], ratio)
        if sum(is_explained(*pair, ratio) for pair in pairs) > max(len(pairs) / 2, 1)
    ]
    return fitting[0] if len(fitting) == 1 else None


def _eps_by_period(state: Mapping[str, Any]) -> dict[str, float]:
    """On the note's own basis, oldest first. EPS of zero says nothing of a basis, and is left out."""
    trends = map(Trend.model_validate, state.get("trends", ()))
    charted = {bar.label: bar.value for t in trends if t.title.startswith(capital(name_of(_EPS))) for bar in t.bars}
    figures = map(Figure.model_validate, state.get("figures", ()))
    latest = {each.fiscal_label: on_latest_basis(each) for each in figures if each.metric == _EPS}
    return {label: value for label, value in (charted | latest).items() if value}
