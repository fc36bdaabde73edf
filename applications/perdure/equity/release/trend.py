"""Tables that date a run of quarters without saying how long each period is."""

from itertools import pairwise

from perdure.equity.release.headings import QUARTER_DAYS
from perdure.equity.release.sheets import Sheet
from perdure.equity.release.statement import Statement

_FEWEST = 4
_STEADY = 2


def with_lengths(sheet: Sheet) -> Sheet:
    """Years to date would grow fourfold within the run, so steady revenue is that of quarters."""
    dated = {index: column.end for index, column in enumerate(sheet.columns) if column.end and not column.qualified}
    if len(dated) < _FEWEST or any(column.days is not None for column in sheet.columns):
        return sheet
    if not all(abs((later - earlier).days) in QUARTER_DAYS for earlier, later in pairwise(dated.values())):
        return sheet
    if "twelve" in sheet.caption or "year" in " ".join(" ".join(line.section) for line in sheet.lines):
        return sheet
    statements = [Statement(sheet.lines, index) for index in dated]
    revenues = [sum(entry.value for entry in each.revenue()[:1]) for each in statements]
    if not all(each.earned for each in statements) or max(revenues) >= _STEADY * min(revenues):
        return sheet
    return sheet._replace(columns=[each._replace(days=91) if each.end else each for each in sheet.columns])
