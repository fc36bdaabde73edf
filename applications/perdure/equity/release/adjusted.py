"""A release's adjusted figures, read from its reconciliations.

The GAAP figure, which is already known, finds the column and the scale. What cannot be tied to it is left out.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

from perdure.equity.release.document import Block, Grid
from perdure.plugin.settings import Frozen

_MEASURES = {
    "operating_income": r"operating (?:income|profit|earnings)|income from operations",
    "net_income": r"net (?:income|earnings)|earnings",
    "eps_diluted": r"(?:diluted )?(?:eps|(?:net )?(?:income|earnings) per (?:diluted )?(?:common )?share)(?: diluted)?",
}
_ADJUSTED = re.compile(r"\b(?:non gaap|(?:as )?adjusted)\b")
_NOISE = re.compile(r"\(\w\)|\b(?:loss|gaap|u s|as reported|reported)\b")
_NUMBER = re.compile(r"\$? ?(\(|[-−])? ?\$? ?(\d[\d,]{0,18}(?:\.\d+)?|\.\d+) ?\)?")


class Adjusted(Frozen):
    metric: str
    gaap: float
    adjusted: float


def adjusted_in(blocks: Sequence[Block], gaap: Mapping[str, float]) -> tuple[Adjusted, ...]:
    found = []
    for metric in (each for each in _MEASURES if gaap.get(each)):
        grids = (block for block in blocks if isinstance(block, Grid))
        values = {value for grid in grids for value in _beside(grid, metric, gaap[metric])}
        if len(values) == 1 and (value := values.pop()) != gaap[metric]:
            found.append(Adjusted(metric=metric, gaap=gaap[metric], adjusted=value))
    return tuple(found)


def _beside(grid: Grid, metric: str, gaap: float) -> Iterator[float]:
    anchors: dict[int, float] = {}
    heading = ""
    for first, *cells in grid.rows:
        label = " ".join(re.findall(r"[a-z]+", re.sub(r"\(\w\)", "", first.text.lower())))
        name = " ".join(_NOISE.sub("", _ADJUSTED.sub("", label)).split())
        numbers = {cell: _value(match) for cell in cells if (match := _NUMBER.fullmatch(cell.text))}
        # Under a heading that names the measure, rows may say only "GAAP" and "Non-GAAP".
        heading = name or heading
        if not (numbers and re.fullmatch(_MEASURES[metric], heading)):
            continue
        if _ADJUSTED.search(label):
            yield from (round(value * anchors[cell.stop], 4) for cell, value in numbers.items() if cell.stop in anchors)
        else:
            scales = (1,) if metric == "eps_diluted" else (1, 1e3, 1e6)
            pairs = ((cell, value, scale) for cell, value in numbers.items() for scale in scales)
            anchors = {cell.stop: scale for cell, value, scale in pairs if abs(value * scale / gaap - 1) < 1e-9}


def _value(match: re.Match[str]) -> float:
    return float(match[2].replace(",", "")) * (-1 if match[1] else 1)
