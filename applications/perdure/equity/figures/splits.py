"""Stock splits, found where a filing repeats a period with more shares and less earnings for each."""

import math
from collections.abc import Iterator, Sequence
from datetime import date

from perdure.equity.figures.series import Change, Series, changes_among
from perdure.plugin.settings import Frozen

_FORWARD = (*range(2, 101), 1.5, 2.5, 4 / 3, 1.25, 1.2, 1.1, 1.05)
_USUAL = (*_FORWARD, *(1 / ratio for ratio in _FORWARD if ratio >= 1.5))
_HALF_CENT = 0.00501


class Split(Frozen):
    ratio: float
    """New shares for each old one."""
    filed: date
    accession: str
    """The first filing on the new basis."""

    @property
    def is_usual(self) -> bool:
        """Any other ratio is likelier to be a merger's, or that of a conversion at a flotation."""
        return any(math.isclose(self.ratio, usual) for usual in _USUAL) or _is_whole(self.ratio)


def factor(splits: Sequence[Split], since: date, until: date = date.max) -> float:
    """What one share of a filing made on `since` has become."""
    return math.prod(split.ratio for split in splits if since < split.filed <= until)


def ratio_between(old: float, new: float) -> float | None:
    """The one usual split that turns EPS of `old` into `new`, given that both are rounded to the cent."""
    error = _HALF_CENT / abs(old) + _HALF_CENT / abs(new)
    fitting = [ratio for ratio in (1, *_USUAL) if abs(old / new / ratio - 1) <= error]
    return fitting[0] if len(fitting) == 1 and not 0.7 < fitting[0] < 1.4 else None


def is_explained(old: float, new: float, ratio: float) -> bool:
    """Whether a split of `ratio` turns EPS of `old` into `new`, given that both are rounded to the cent."""
    return abs(old / ratio - new) <= _HALF_CENT * (1 + 1 / ratio)


def split_terms(ratio: float) -> str:
    """As in "10-for-1", or "1-for-8 reverse"."""
    return f"{ratio:.4g}-for-1" if ratio > 1 else f"1-for-{1 / ratio:.4g} reverse"


def find_splits(eps: Series, shares: Series, income: Series) -> list[Split]:
    splits: list[Split] = []
    evidence = sorted(_evidence(eps, shares, income), key=lambda item: (item[0].new.filed, item[2], item[0].span))
    for change, ratio, error in evidence:
        left = ratio / factor(splits, change.old.filed, change.new.filed)
        if abs(left - 1) < 0.04 + error or (splits and splits[-1].filed == change.new.filed):
            continue
        usual = min(_USUAL, key=lambda candidate: abs(left / candidate - 1))
        if abs(left / usual - 1) <= error and (error < 0.01 or not 0.7 < usual < 1.4):
            left = usual
        elif error > 0.01 or 0.7 < left < 1.4:
            continue
        splits.append(Split(ratio=left, filed=change.new.filed, accession=change.new.fact.accession))
    return splits


def _evidence(eps: Series, shares: Series, income: Series) -> Iterator[tuple[Change, float, float]]:
    """Yield each change of EPS that a split would explain, with the ratio and its relative error."""
    for change in _changes(eps, shares):
        old, new = change.old.value, change.new.value
        counts, profits = _both(shares, change), _both(income, change)
        same_profit = bool(profits and abs(profits[1] - profits[0]) <= 0.01 * abs(profits[0]))
        if counts and min(counts) > 0 and not max(counts) / min(counts) > 400:
            ratio = counts[1] / counts[0]
            restated = profits[1] / profits[0] if profits and profits[0] else 1
            # Any consistent statement passes the test of EPS, another company's after a reverse merger too.
            if not same_profit and profits and not (0.5 < restated < 2 and _is_whole(ratio)):
                continue
            if 0.7 < ratio < 1.4 and not (same_profit and _is_exact(ratio)):
                continue
            rounding = _HALF_CENT * (1 + 1 / ratio)
            if abs(old * restated / ratio - new) <= min(rounding + 0.05 * abs(new), abs(old * restated - new)):
                yield change, ratio, 0.004
        elif same_profit and old * new > 0 and (error := _HALF_CENT / abs(old) + _HALF_CENT / abs(new)) < 0.1:
            # Companies with several share classes tag no total count.
            yield change, old / new, max(error, 0.011)


def _is_whole(ratio: float) -> bool:
    multiple = max(ratio, 1 / ratio)
    return multiple > 1.4 and abs(2 * multiple - round(2 * multiple)) < 0.04


def _is_exact(ratio: float) -> bool:
    """A corrected count may land near a stock dividend's ratio, but not on it."""
    return any(abs(ratio / usual - 1) < 0.0005 for usual in _FORWARD)


def _changes(eps: Series, shares: Series) -> Iterator[Change]:
    """A 10-K's table of quarters has EPS but no counts, so a change is also followed back past it."""
    yield from eps.changes()
    for span, readings in eps.readings.items():
        counted = {reading.fact.accession for reading in shares.readings.get(span, ())}
        yield from changes_among(span, (reading for reading in readings if reading.fact.accession in counted))


def _both(series: Series, change: Change) -> tuple[float, float] | None:
    values = {reading.fact.accession: reading.value for reading in series.readings.get(change.span, ())}
    old, new = values.get(change.old.fact.accession), values.get(change.new.fact.accession)
    return None if old is None or new is None else (old, new)
