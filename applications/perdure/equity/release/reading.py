"""The quarter's GAAP figures in an earnings release. What cannot be read with confidence is left out."""

import re
from collections.abc import Iterator, Sequence
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from perdure.equity.edgar.documents import DamagedDocumentError, fault_of
from perdure.equity.edgar.transport import read_saved
from perdure.equity.figures.figure import Figure, unit_of
from perdure.equity.figures.parts import Part
from perdure.equity.release.captions import SCALES, Narrative, currency_of, stated_scale
from perdure.equity.release.document import MAX_BYTES, Block, parse_document, prose_of
from perdure.equity.release.entry import EARNED, Entry
from perdure.equity.release.flattened import unflattened
from perdure.equity.release.parts import parts_in
from perdure.equity.release.quarter import Quarter
from perdure.equity.release.sheets import Sheet, sheets_of
from perdure.equity.release.statement import Statement, with_lengths
from perdure.plugin import InputError

HEADLINE = ("revenue", "net_income", "eps_diluted", "operating_cash_flow")
_SUPPORTING = (
    "gross_profit",
    "operating_income",
    "pretax_income",
    "income_tax",
    "net_interest_income",
    "noninterest_expense",
)
_WHOLE_SHARES = 5_000_000
_MOST_LINES = 6
_MOST_STATEMENTS = 40
_TITLE = re.compile(
    r"statements? of (?:\w+ ){0,2}\(?(?:income|operations|earnings|loss)|(?:income|earnings) statements?"
    r"|consolidated (?:results of operations|operating statements?)"
)
_NOT_RESULTS = re.compile(r"outlook|guidance|forecast|targets?\b|pro ?forma|parent (?:company )?only|expected")
_NOT_WHOLE = re.compile(r"non[ ‑–-]?gaap|reconcil|adjusted|segment|funds from|pro ?forma|parent (?:company )?only")


class Reading(NamedTuple):
    value: float
    year_ago: float | None
    formula: str | None = None


class Release(NamedTuple):
    start: date
    end: date
    label: str
    currency: str
    quarter: dict[str, Reading]
    """Only the `HEADLINE` metrics have been cross-checked."""
    to_date: dict[str, Reading]
    """Cash flow, where only a longer period is given."""
    to_date_days: int | None
    parts: tuple[tuple[Part, ...], ...] = ()
    """Each way in which it breaks the quarter's revenue down."""


class _Table(NamedTuple):
    sheet: Sheet
    statement: Statement
    column: int
    year_ago: int | None

    def read(self, entries: Sequence[Entry], scale: int = 1) -> Reading:
        now, then = ([entry.at(column) for entry in entries] for column in (self.column, self.year_ago))
        values = [(value or 0) * scale for value in now]
        formula = " + ".join(f"{entry.label} {_plain(value):,}" for entry, value in zip(entries, values, strict=True))
        before = None if None in then else _plain(sum(filter(None, then)) * scale)
        return Reading(_plain(sum(values)), before, formula if len(entries) > 1 else None)

    @property
    def rank(self) -> int:
        """How much it looks like the consolidated income statement."""
        statement, caption = self.statement, self.sheet.caption
        found = (statement.other("income_tax"), statement.eps(), statement.revenue(), statement.shares())
        flaws = bool(_NOT_WHOLE.search(caption)) + statement.has_adjustments + bool(statement.operating_cash_flow())
        return 3 * bool(_TITLE.search(caption)) + bool(found[0]) + sum(map(bool, found)) - 2 * flaws


def read_release_file(path: Path) -> list[Figure]:
    """Revenue, net income, diluted EPS and operating cash flow, for the quarter that a saved release reports."""
    data = read_saved(path, MAX_BYTES)
    if 0 < len(data) <= MAX_BYTES and (fault := fault_of(data)):
        raise DamagedDocumentError(str(path), fault)
    if (release := read_release(parse_document(data, str(path)))) is None:
        raise InputError(
            f"{path} is not a release of quarterly results, or none that can be read with confidence: it has no HTML "
            "table that gives a dated quarter's earnings in known units. Give the EX-99 exhibit of an earnings 8-K."
        )
    return [
        Figure(
            metric=metric,
            period_start=release.start,
            period_end=release.end,
            fiscal_label=release.label,
            value=reading.value,
            unit=unit_of(metric, release.currency),
            source=str(path),
            formula=reading.formula,
        )
        for metric in HEADLINE
        if (reading := release.quarter.get(metric))
    ]


def read_release(blocks: list[Block]) -> Release | None:
    return _from_tables(blocks) or _from_words(unflattened(blocks))


def _from_words(blocks: list[Block]) -> Release | None:
    """Columns and sections are guessed at here, so sentences must bear out the figures."""
    if (release := _from_tables(blocks)) is None:
        return None
    narrative = Narrative([block for block in blocks if isinstance(block, str)])
    told = {metric for metric, reading in release.quarter.items() if narrative.says(Decimal(str(reading.value)))}
    if not told & {"net_income", "eps_diluted"}:
        return None
    # Nobody states a sum that is not printed, and net income has been checked against EPS.
    kept = {
        metric: reading
        for metric, reading in release.quarter.items()
        if metric in told or reading.formula or metric not in ("revenue", "eps_diluted")
    }
    return release._replace(quarter=kept)


def _from_tables(blocks: list[Block]) -> Release | None:
    prose = prose_of(blocks)
    sheets = [s for s in sheets_of(blocks) if _TITLE.search(s.caption) or not _NOT_RESULTS.search(s.caption)]
    sheets = list(map(with_lengths, sheets))
    earning = [sheet for sheet in sheets if _reports_earnings(sheet)]
    quarter = Quarter([sheet for sheet in earning if _TITLE.search(sheet.caption)], sheets, prose)
    quarter = quarter if quarter.end else Quarter(earning, sheets, prose)
    tables = [
        _Table(sheet, Statement(sheet.lines, column), column, quarter.column(sheet, years_back=1))
        for sheet in sheets
        if (column := quarter.column(sheet)) is not None
    ]
    tables.sort(key=lambda table: (-table.rank, bool(re.search("highlights|summary", table.sheet.caption))))
    narrative = Narrative(prose)
    tables = _without_segments(tables, narrative)
    main = next((table for table in tables if table.statement.earned), None)
    if main is None or quarter.end is None or not _is_trusted(main, tables):
        return None
    scale = _scale(main, narrative, sheets)
    found = _earnings(main, tables, scale, narrative)
    if not found.keys() & {"net_income", "eps_diluted"} or _is_misplaced(main, scale or 1, narrative):
        return None
    found |= _cash_flow(tables, main, scale)
    longer = [
        _Table(sheet, Statement(sheet.lines, column), column, quarter.longer_column(sheet, years_back=1))
        for sheet in sheets
        if (column := quarter.longer_column(sheet)) is not None
    ]
    longer = [table for table in longer if table.statement.operating_cash_flow()]
    lengths = {table.sheet.columns[table.column].days for table in longer}
    heading = main.sheet.columns[main.column]
    return Release(
        start=quarter.start(heading),
        end=quarter.closing(heading),
        label=quarter.label(heading),
        currency=currency_of(main.sheet.caption, prose),
        quarter=found,
        to_date=_cash_flow(longer, main, scale) if len(lengths) == 1 else {},
        to_date_days=min(filter(None, lengths), default=None),
        parts=_parts(tables, found.get("revenue"), scale),
    )


def _parts(tables: list[_Table], revenue: Reading | None, scale: int | None) -> tuple[tuple[Part, ...], ...]:
    if not (revenue and revenue.year_ago and scale):
        return ()
    found = [
        tuple(parts)
        for table in tables[:_MOST_STATEMENTS]
        if table.year_ago is not None
        for parts in parts_in(table.sheet, table.column, table.year_ago, (revenue.value, revenue.year_ago), scale)
    ]
    return tuple({tuple(part.value for part in parts): parts for parts in found}.values())


def _without_segments(tables: list[_Table], narrative: Narrative) -> list[_Table]:
    """A segment's statement reads like the company's, but has no EPS, and its income is a part of another's."""
    earning = [table for table in tables if table.statement.earned][:_MOST_STATEMENTS]
    incomes = {table.statement.earned[0].value for table in earning}
    if len(incomes) < 2:
        return tables
    bare = [table for table in earning if not table.statement.eps()]
    checked = [table for table in earning if _gives_eps(table, tables, narrative)]
    if checked:
        parts = [table for table in bare if table not in checked]
    else:
        parts = [table for table in bare if any(_lists(other, table) for other in earning)]
        titled = [table for table in bare if _TITLE.search(table.sheet.caption)]
        if len({table.statement.earned[0].value for table in titled}) > 1:
            parts += [table for table in titled if "consolidated" not in table.sheet.caption]
    # A statement of cash flows begins with income before minorities, and is still needed.
    return [table for table in tables if table not in parts or table.statement.operating_cash_flow()]


def _gives_eps(table: _Table, tables: list[_Table], narrative: Narrative) -> bool:
    """Whether EPS times a count of shares comes to the table's income."""
    return any(other.statement.shares() for other in tables) and _eps(table, tables, narrative)[0] is not None


def _lists(whole: _Table, part: _Table) -> bool:
    """Whether one table has the other's income among the lines under a heading of net income."""
    income = part.statement.earned[0].value
    return income not in _incomes(whole) and any(
        line.values.get(whole.column) == income and re.match(f"net {EARNED}", line.section[-1])
        for line in whole.sheet.lines
        if line.section
    )


def _is_trusted(main: _Table, tables: list[_Table]) -> bool:
    """A summary may stand in for the income statement, unless it may be adjusted or another as good differs from it."""
    incomes = {
        table.statement.earned[0].value
        for table in tables
        if table.rank == main.rank and table.statement.earned and table.statement.eps()
    }
    if _TITLE.search(main.sheet.caption):
        return main.rank >= 2
    # Beside a statement whose own net income could not be found, a summary's may well be the adjusted one.
    beside = any(_TITLE.search(table.sheet.caption) and table.rank > main.rank for table in tables)
    is_gaap = not (beside or _NOT_WHOLE.search(main.sheet.caption)) or "gaap" in main.statement.earned[0].label
    is_whole = bool(main.statement.eps()) or "consolidated" in main.sheet.caption
    return main.rank >= 2 - is_whole and is_gaap and len(incomes) < 2


def _is_misplaced(main: _Table, scale: int, narrative: Narrative) -> bool:
    """Headings that do not line up with their columns show when the sentences tell only of another column."""

    def told(column: int) -> int:
        statement = Statement(main.sheet.lines, column)
        amounts = [entry.value * scale for entry in (*statement.revenue()[:1], *statement.earned[:1])]
        return sum(map(narrative.says, amounts + [entry.value for entry in statement.eps()[:1]]))

    others = (index for index, each in enumerate(main.sheet.columns) if each.days is None or each.is_quarter)
    return not told(main.column) and any(told(index) >= 2 for index in others)


def _reports_earnings(sheet: Sheet) -> bool:
    return any(
        Statement(sheet.lines, index).earned for index, column in enumerate(sheet.columns) if not column.qualified
    )


def _scale(table: _Table, narrative: Narrative, sheets: Sequence[Sheet]) -> int | None:
    statement = table.statement
    values = {entry.value for entry in (*statement.revenue(), *statement.earned)}
    stated = stated_scale(table.sheet.caption)
    if scale := narrative.scale(list(values), stated):
        return scale
    if stated:
        return None
    # The same amounts may stand in another table that does state its scale.
    scales = {
        stated_scale(sheet.caption)
        for sheet in sheets
        if any(value and value in line.values.values() for line in sheet.lines for value in values)
    } - {None}
    scales = scales or {*_scales_by_shares(statement)}
    return scales.pop() if len(scales) == 1 else None


def _scales_by_shares(statement: Statement) -> Iterator[int]:
    """So large a count is of single shares, and EPS then tells what the amounts are in."""
    return (
        scale
        for count in statement.shares()[:_MOST_LINES]
        for eps in statement.eps()[:_MOST_LINES]
        for scale in SCALES
        if count.value >= _WHOLE_SHARES
        and abs(abs(statement.earned[0].value * scale / count.value) - abs(eps.value)) < abs(eps.value) / 5
    )


def _earnings(main: _Table, tables: list[_Table], scale: int | None, narrative: Narrative) -> dict[str, Reading]:
    statement, found = main.statement, {}
    income = statement.net_income
    eps, is_consistent = _eps(main, tables, narrative)
    if eps:
        found["eps_diluted"] = eps
    if scale is None:
        return found
    is_consistent = is_consistent or (bool(statement.eps()) and statement.foots())
    if income and (is_consistent or narrative.says(income[0].value * scale)):
        found["net_income"] = main.read(income, scale)
    if (revenue := statement.revenue()) and sum(entry.value for entry in revenue) > 0:
        found["revenue"] = main.read(revenue, scale)
    for metric in _SUPPORTING:
        if entry := statement.other(metric):
            found[metric] = main.read([entry], scale)
    return found


def _eps(main: _Table, tables: list[_Table], narrative: Narrative) -> tuple[Reading | None, bool]:
    """Diluted EPS, and whether nothing is amiss between it, income and the share count."""
    usable = [main, *(t for t in tables if t is not main and not re.search("segment|funds from", t.sheet.caption))]
    source = next((table for table in usable if table.statement.eps()), None)
    if source is None:
        return None, True
    counts = [entry.value for table in (source, main) for entry in table.statement.shares()]
    counts = counts or [entry.value for table in usable for entry in table.statement.shares()]
    incomes = [entry.at(main.column) or Decimal(0) for entry in main.statement.earned]
    # Not every statement prints what is left for the common shares.
    alike = [table for table in usable if table is source or _incomes(table) & _incomes(main)]
    dividends = [entry for table in alike for entry in table.statement.preferred_dividends()]
    incomes += [incomes[0] - abs(entry.value) for entry in dividends[:_MOST_LINES]]
    candidates = {entry.at(source.column) or Decimal(0): entry for entry in reversed(source.statement.eps())}

    def fitting(tolerance: float) -> list[Decimal]:
        return [
            value
            for value in candidates
            if any(_divides(income, count, value, tolerance) for income in incomes for count in counts)
        ]

    passed = fitting(0.03) or [value for value in fitting(0.2) if narrative.says(value)]
    if not counts:
        witnessed = [value for value in candidates if _goes_with(source, main) or narrative.says(value)]
        passed = [value for value in witnessed if any(value * income >= 0 for income in incomes[:1])]
    if len(passed) > 1:
        return None, True
    # Classes of shares, converted units and revalued warrants all part EPS from income over shares.
    if not passed and len(candidates) == 1 and source is main and _TITLE.search(main.sheet.caption):
        [(value, entry)] = candidates.items()
        if "dilut" in f"{entry.context} {entry.label}" and narrative.says(value) and value * incomes[0] > 0:
            return source.read([entry]), False
    return (source.read([candidates[passed[0]]]), True) if passed else (None, not counts)


def _incomes(table: _Table) -> set[Decimal]:
    return {entry.value for entry in table.statement.earned}


def _goes_with(table: _Table, main: _Table) -> bool:
    """A summary may give its per-share lines in a table of their own, under the same headings."""
    is_plain = not (_NOT_WHOLE.search(table.sheet.caption) or table.statement.has_adjustments or table.statement.earned)
    return table is main or (is_plain and table.sheet.columns == main.sheet.columns)


def _divides(income: Decimal, count: Decimal, eps: Decimal, tolerance: float) -> bool:
    """Shares and amounts need not be on one scale."""
    rounding = sum(
        float(Decimal("0.5").scaleb(int(each.as_tuple().exponent)) / abs(each)) for each in (income, count) if each
    )
    slack = 0.0101 + (tolerance + min(rounding, 0.1)) * abs(float(eps))
    ratios = (*SCALES[:3], 1e-3, 1e-6)
    return income * eps >= 0 and any(abs(float(income / count) * ratio - float(eps)) <= slack for ratio in ratios)


def _cash_flow(tables: Sequence[_Table], main: _Table, scale: int | None) -> dict[str, Reading]:
    """Every table that gives operating cash flow must agree, to within its rounding."""
    found = []
    for table in tables:
        entry, stated = table.statement.operating_cash_flow(), stated_scale(table.sheet.caption)
        same = _incomes(table) & _incomes(main)
        if entry and "segment" not in table.sheet.caption and (unit := scale if same else stated):
            found.append((unit * 10.0 ** int(entry.value.as_tuple().exponent), unit, table, entry))
    if not found:
        return {}
    _, unit, table, entry = min(found, key=lambda each: (each[0], each[2].statement.capital_spending() is None))
    cash = table.read([entry], unit)
    if any(abs(other.read([line], size).value - cash.value) > step for step, size, other, line in found):
        return {}
    readings = {"operating_cash_flow": cash}
    for metric, line in table.statement.payments().items():
        paid = table.read([line], unit)
        readings[metric] = Reading(abs(paid.value), paid.year_ago and abs(paid.year_ago))
    return readings


def _plain(value: Decimal | int) -> float:
    return int(value) if value == int(value) and abs(int(value)) >= 1000 else float(value)
