"""Revenue by segment or product, where a release's table lists lines that add up to it in both years."""

import re
from collections.abc import Iterator
from decimal import Decimal

from perdure.equity.figures.parts import Part, tie
from perdure.equity.release.sheets import Line, Sheet

_NO_PART = re.compile(
    r"interest|\bcosts?\b|expense|gaap|adjust|currency|impact|effect|acquisition|organic|gross|profit|margin|^less|^total$"
    r"|allowance|discount|returns|excise|provision|^(?:net )?(?:sales|revenues?)$"
)
_MOST_LINES = 25


def parts_in(sheet: Sheet, column: int, year_ago: int, total: tuple[float, float], scale: int) -> Iterator[list[Part]]:
    """`total` is revenue now and a year earlier."""

    def amounts(line: Line) -> tuple[float, float]:
        now, then = (line.values.get(each, Decimal()) * scale for each in (column, year_ago))
        return round(now), round(then)

    for at, line in enumerate(sheet.lines):
        if amounts(line) != total:
            continue
        run: list[Part] = []
        for above in sheet.lines[max(at - _MOST_LINES, 0) : at][::-1]:
            now, then = amounts(above)
            if (now, then) == total or not above.title or _NO_PART.search(above.label):
                break
            run.insert(0, Part(label=above.title, value=now, year_ago=then))
            unit = scale * 10.0 ** int(line.values[column].as_tuple().exponent)
            is_first = above.opens or above is sheet.lines[0]
            tied = tie(run, total[0], unit) if is_first and len(run) > 1 else None
            if tied and tied.is_exact and len({part.label for part in run}) == len(run):
                earlier = sum(part.year_ago or 0 for part in tied.parts if not part.is_nested)
                if abs(earlier - total[1]) <= unit * len(run):
                    yield list(tied.parts)
                    break
