"""Guidance as figures, and how they differ from the last. Words that leave any doubt give no figure."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from perdure.equity.disclosures import Basis, Change, Target
from perdure.equity.edgar.filings import Filing
from perdure.equity.release.headings import MONTH, ORDINALS

RATES = ("gross_margin", "operating_margin", "tax_rate", "revenue_yoy")
_METRICS = {
    "revenue_yoy": r"(?:revenues?|sales) (?:growth|(?:(?:is|are) expected )?to (?:grow|increase))",
    "revenue": r"revenues?|sales",
    "eps_diluted": r"eps|(?:earnings|income) per (?:diluted |common )*share",
    "gross_margin": r"gross (?:profit )?margins?",
    "operating_margin": r"operating margins?",
    "operating_expenses": r"operating expenses",
    "operating_income": r"operating (?:income|profit)|income from operations",
    "net_income": r"net (?:income|earnings)(?! per)",
    "ebitda": r"ebitda",
    "tax_rate": r"tax rates?",
    "free_cash_flow": r"free cash flow",
    "operating_cash_flow": r"operating cash flow|cash (?:flow )?from operations",
    "capital_spending": r"capital (?:expenditures|spending)|capex",
}
_METRIC = re.compile("|".join(rf"\b(?P<{name}>{words})\b" for name, words in _METRICS.items()))
_NUMBER = r"(\$ ?)?(\d[\d,]{0,14}(?:\.\d{1,4})?)(?![\d,]*\d)(?: ?(billion|million|[bm]\b|%|percent\b))?"
_RANGE = re.compile(rf"(?<![\w.(-]){_NUMBER}(?: ?(?:to|and|-|–|—) ?{_NUMBER})?")
_SPREAD = re.compile(
    r",? ?\(?(?:plus or minus|\+/-|±) ?\$?(\d{1,4}(?:\.\d{1,3})?) ?(billion|million|%|percent|basis points|bps)?"
)
_SCALES: dict[str | None, float] = {"billion": 1e9, "b": 1e9, "million": 1e6, "m": 1e6, "%": 0.01, "percent": 0.01}
_BASIS = re.compile(r"\b(?:(?P<adjusted>non-gaap|adjusted)|gaap|reported)\b")
_PERIOD = re.compile(
    r"\b(?:(?:(?:fiscal(?: year)? |fy ?)?(?P<lead>20\d\d) )?"
    rf"(?:(?P<ordinal>{'|'.join(ORDINALS)})[ -](?:fiscal )?quarter"
    r"|q(?P<number>[1-4]))(?:,? (?:of )?(?:fiscal(?: year)? |fy ?)?(?P<of>20\d\d|(?<=fy)\d\d))?"
    r"|(?P<next>(?:next|current|coming) quarter)"
    r"|(?:(?:full[ -])?(?:fiscal[ -])?year|fiscal|fy) ?(?P<year>20\d\d|(?<=fy)\d\d)|(?P<bare>(?<!\d, )20\d\d)"
    r"|(?P<whole>full[ -](?:fiscal )?year|annual|(?<=the )(?:fiscal )?year)"
    r"|(?P<other>half|long[ -]term|months|(?:this|late|exit the|next) year|quarter))\b"
)
# Any other word beside a metric may name a segment, another measure or a condition.
_HARMLESS = re.compile(
    r"\b(?:the|company|we|our|its|it|now|also|still|currently|continues?|expects?|expected|anticipates?"
    r"|anticipated|project\w*"
    r"|forecasts?|estimate[sd]?|guidance|outlook|targets?|is|are|to|be|of|in|a|an|for|range|ranging|between"
    r"|from|approximately"
    r"|about|around|total|consolidated|net|diluted|effective|and|gaap|non|adjusted|reported|on|basis|rais\w+"
    r"|lower\w+|at|will"
    r"|updat\w+|reaffirm\w*|reiterat\w+|maintain\w*|narrow\w+|increas(?:es|ing)|revis\w+|that|ending|follows|as"
    r"|respectively"
    r"|income(?= $)|u\.s|within)\b|[^a-z]"
)
_RESTATED = re.compile(
    r"\((?:previous|prior|from|was|up|down|compared|vs)[^()]{0,90}\)"
    r"|\bfrom (?:(?:a|the|its|our|prior|previous|range|guidance|outlook|of) )*"
    r"[$\d.,%]+(?: [bm]illion)? ?(?:to|-|–) ?[$\d.,%]+(?: [bm]illion)?,? (?=to )"
    r"|,? (?:up |down )?(?:from|compared (?:to|with)|versus|vs\.?) (?:\w+ ){0,2}(?:prior|previous)\w* [^;/]*"
)
_ENDS = re.compile(
    r" ?(?:$|[.;,)/]|and |or |for |with |on an? (?:(?:non-)?gaap|adjusted|reported) basis"
    r"|per (?:diluted )?share|respectively|(?:non-)?gaap|adjusted)"
)
_STATED_BASIS = re.compile(r"(?: per (?:diluted )?share)? on an? ((?:non-)?gaap|adjusted|reported) basis")
_DATED = re.compile(rf",? end(?:ing|ed) (?:on )?{MONTH}\.? \d\d?, 20\d\d")
_COLUMN = re.compile(r"\b(?:(?P<earlier>prior|previous|original)|current|updated|revised|new)\b")
_WITHDRAWN = re.compile(r"\b(?:withdr[ae]w\w*|suspend\w*)\b[^.]{0,80}\b(?:guidance|outlook)\b", re.IGNORECASE)


class Guided(NamedTuple):
    metric: str
    period: str
    basis: Basis
    low: float
    high: float


class _Range(NamedTuple):
    low: float
    high: float
    basis: Basis | None
    """If it is named beside the range itself."""


class _Table(NamedTuple):
    """What the head of a table says of its rows."""

    is_headed: bool = False
    scale: str | None = None
    are_current: tuple[bool, ...] = ()
    """For each column, where some hold the last guidance."""
    has_ends: bool = False
    """The low and the high have a column each."""

    def under(self, row: str) -> "_Table":
        scale, columns = re.search(r"\bin ([bm]illion)s", row), [not each["earlier"] for each in _COLUMN.finditer(row)]
        return _Table(
            is_headed=True,
            scale=scale[1] if scale else self.scale,
            are_current=self.are_current if all(columns) else tuple(columns),
            has_ends=self.has_ends or bool(re.search(r"\blow\b.*\bhigh\b", row)),
        )

    def current(self, ranges: list[_Range]) -> list[_Range]:
        if self.has_ends:
            pairs = zip(ranges[::2], ranges[1::2], strict=True) if len(ranges) % 2 == 0 else ()
            ranges = [low._replace(high=high.high) for low, high in pairs if low.low <= high.high]
        if not self.are_current:
            return ranges
        columns = zip(ranges, self.are_current, strict=True) if len(ranges) == len(self.are_current) else ()
        return [each for each, is_current in columns if is_current]


def guided_in(passages: Sequence[str], reported: str) -> list[Guided]:
    """`reported` is the label of the release's own quarter. A passage that names no period is about the last named."""
    if not (label := re.fullmatch(r"FY(\d{4}) Q([1-4])", reported)):
        return []
    found: dict[tuple[str, str, Basis], set[Guided]] = defaultdict(set)
    periods: list[str | None] = []
    is_headed = False
    for passage in passages:
        table = _Table()
        for row in _DATED.sub("", passage.lower().replace("‑", "-")).split(" / "):
            row = _RESTATED.sub("", row)
            named, has_amounts = _periods(row, int(label[1]), int(label[2])), re.search(r"\$ ?\(?\d|\d ?%", row)
            if not has_amounts and " / " in passage:
                table = table.under(row)
            figures = list(_figures(re.sub(" +", " ", _PERIOD.sub(" ", row)), named or periods, table))
            for each in figures:
                found[each[:3]].add(each)
            if named and not (is_headed and (has_amounts or _METRIC.search(row)) and not row.endswith(":")):
                periods, is_headed = named, not has_amounts
            elif named and named != periods and (figures or not has_amounts):
                # What follows may be about the heading's period or this sentence's. A vague aside changes nothing.
                periods, is_headed = [None], False
    return [each for alike in found.values() if len(alike) == 1 for each in alike]


def targets_of(
    guided: Sequence[Guided], filing: Filing, passages: Sequence[str], earlier: Sequence[Target] | None
) -> tuple[Target, ...]:
    """`earlier` is the last guidance for periods that are still to come, or None if it could not be read."""
    source = {"filed": filing.filed, "accession": filing.accession}
    last = {(each.metric, each.period, each.basis): each for each in earlier or ()}
    found = []
    for each in guided:
        target, before = Target(**each._asdict(), **source), last.pop(each[:3], None)
        if before:
            target = target.model_copy(update={"change": _change(target, before), "was": (before.low, before.high)})
        elif earlier is not None and not any(other[:2] == each[:2] for other in last):
            target = target.model_copy(update={"change": "new"})
        found.append(target)
    if withdrawal := withdrawal_in(passages):
        named = {match.lastgroup for match in _METRIC.finditer(withdrawal.lower())}
        found += [
            each.model_copy(update={"change": "withdrawn", "was": None, **source})
            for each in last.values()
            if not named or each.metric in named
        ]
    return tuple(found)


def withdrawal_in(passages: Sequence[str]) -> str | None:
    return next((each for each in passages if _WITHDRAWN.search(each)), None)


def _change(now: Target, before: Target) -> Change:
    if abs(now.middle - before.middle) <= 1e-6 * abs(before.middle):
        return "kept"
    return "raised" if now.middle > before.middle else "cut"


def _periods(text: str, year: int, quarter: int) -> list[str | None]:
    """None stands for a period that is over, or that has no label."""
    found: list[str | None] = []
    current = year + (quarter == 4)
    for match in _PERIOD.finditer(re.split(r"\b(?:compared|versus|over|growth of|representing)\b", text)[0]):
        digits = match["lead"] or match["of"] or match["year"] or match["bare"]
        named = int(digits) % 2000 + 2000 if digits else None
        if match["ordinal"] or match["number"] or match["next"]:
            number = quarter % 4 + 1 if match["next"] else ORDINALS.get(match["ordinal"]) or int(match["number"])
            is_ahead = (number > quarter or quarter == 4) and named in (None, current)
            found.append(f"FY{current} Q{number}" if is_ahead else None)
        elif match["other"]:
            found += [] if match["other"] == "quarter" else [None]
        else:
            found.append(f"FY{named or current}" if named in (None, current, current + 1) else None)
    return list(dict.fromkeys(found))


def _figures(row: str, periods: Sequence[str | None], table: _Table) -> Iterator[Guided]:
    mentions = list(_METRIC.finditer(row))
    for at, match in enumerate(mentions):
        start = mentions[at - 1].end() if at else 0
        before = re.split(
            r"[,;:•]|[\d%]|[bm]illion\b|\bshare\b|\b(?:expects|anticipates)\b", row[start : match.start()]
        )[-1]
        after = row[match.end() : mentions[at + 1].start() if at + 1 < len(mentions) else None]
        # In "revenue and EPS of", the amounts are not each beside its metric.
        is_listed = at > 0 and not re.search(r"\d", row[start : match.start()])
        if _HARMLESS.sub("", before) or is_listed or not match.lastgroup:
            continue
        bases = _bases(before) or ["unstated"]
        ranges = table.current(_ranges(after, match.lastgroup, table.scale, is_paired=len(bases) == 2))
        if len(periods) > 1:
            is_lined_up = table.is_headed and len(ranges) == len(periods) and len(bases) == 1
            placed = [(period, bases[0], each) for period, each in zip(periods, ranges, strict=False) if is_lined_up]
        elif len(ranges) == 1:
            placed = [(period, basis, ranges[0]) for period in periods for basis in bases]
        else:
            bases = bases if len(bases) == len(ranges) else [each.basis for each in ranges if each.basis]
            pairs = zip(bases, ranges, strict=True) if len(bases) == len(ranges) else ()
            placed = [(period, basis, each) for basis, each in pairs for period in periods]
        for period, basis, each in placed:
            if period:
                yield Guided(match.lastgroup, period, each.basis or basis, each.low, each.high)


def _bases(words: str) -> list[Basis]:
    return ["adjusted" if match["adjusted"] else "GAAP" for match in _BASIS.finditer(words)]


def _ranges(text: str, metric: str, scale: str | None, *, is_paired: bool) -> list[_Range]:
    """Each range that follows the metric. `scale` is that of a table whose amounts name none."""
    found: list[_Range] = []
    done = 0
    if is_paired and "between" not in text:
        text = re.sub(r"(?<=[%\dn]) and (?=[$\d])", "; ", text)
    shared = _SPREAD.search(text) if is_paired else None
    while match := _RANGE.search(text, done):
        gap = text[done : match.start()]
        # A number that was passed over is a negative one, or a part of some other figure.
        if _HARMLESS.sub("", gap) or re.search(r"\d", gap):
            break
        spread = _SPREAD.match(text, match.end())
        done = spread.end() if spread else match.end()
        ends = _ends(match, spread or shared, metric, scale)
        if ends is None or not (_ENDS.match(text, done) or _RANGE.match(text, done + 1)):
            return found if found and gap.strip() else []
        stated = _STATED_BASIS.match(text, done)
        done = stated.end() if stated else done
        found.append(_Range(*ends, next(iter(_bases(stated[1] if stated else gap)), None)))
    return found


def _ends(
    match: re.Match[str], spread: re.Match[str] | None, metric: str, scale: str | None
) -> tuple[float, float] | None:
    dollar, first, first_scale, _, second, second_scale = match.groups()
    scale = None if metric == "eps_diluted" else scale
    scales = [first_scale or second_scale or scale, second_scale or first_scale or scale]
    if len({each in ("%", "percent") for each in scales}) > 1:
        return None
    is_rate = scales[0] in ("%", "percent")
    if metric in RATES:
        is_sound = is_rate and not dollar
    else:
        is_sound = bool(dollar) and not is_rate and (scales[0] is None) == (metric == "eps_diluted")
    if not is_sound or (spread and second):
        return None
    low, high = (
        float(digits.replace(",", "")) * _SCALES.get(scale, 1)
        for digits, scale in zip((first, second or first), scales, strict=True)
    )
    if spread:
        size, unit = float(spread[1]), spread[2]
        if (unit is None) != (metric == "eps_diluted") and unit not in ("%", "percent"):
            return None
        size *= 1e-4 if unit in ("basis points", "bps") else _SCALES.get(unit, 1)
        size *= low if unit in ("%", "percent") and not is_rate else 1
        low, high = low - size, high + size
    is_range = low <= high and (is_rate or high < 2 * low + 0.3)
    places = 6 if high < 1000 else 0
    return (round(low, places), round(high, places)) if is_range else None
