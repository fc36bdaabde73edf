"""The sections of a note that come from the documents themselves. A filer's words stay text."""

from collections.abc import Iterator, Sequence

from perdure.equity.analysis.guidance import range_of, title_of
from perdure.equity.analysis.panel import Panel
from perdure.equity.checkpoints import Analysis, Point, Research
from perdure.equity.disclosures import Disclosures, Insiders, Quote, Trades
from perdure.equity.figures.parts import CUT_NAMES, Breakdown, Part
from perdure.equity.note.links import Links, plain, table_row
from perdure.equity.note.sections import bullets, quoted, remark
from perdure.equity.release.targets import withdrawal_in
from perdure.equity.wording import capital, listed, name_of, number, percent

_MOST_ROWS = 12
_MOST_WITHIN = 3
_MOST_RISKS = 5
_MOST_NAMED = 3
_CAPITAL = {
    "repurchas": "Buyback",
    "buyback": "Buyback",
    "stock split": "Split",
    "share split": "Split",
    "dividend": "Dividend",
}
_APART = {"awarded": "awarded", "exercised": "acquired on exercise or vesting", "withheld": "withheld for tax"}


def quote_of(quote: Quote, links: Links) -> str:
    asides = [plain(quote.heading)] if quote.heading else []
    asides += ["on the whole year"] if quote.is_of_year else []
    lead = f"{capital(', '.join(asides))}: " if asides else ""
    return f"{lead}“{plain(quote.text)}”{links.citing([quote.accession])}"


def one_offs(told: Disclosures, analysis: Analysis, leading: Sequence[Point], links: Links) -> list[str]:
    """Those that the points and the red flags have not told already."""
    shown = _quoted_in(leading)
    flagged = {flag.text for flag in analysis.flags}
    lines = [remark(each, links) for each in analysis.charges if each.text not in flagged]
    for item in told.one_offs:
        if item.quote not in shown:
            lines.append(("A year earlier: " if item.timing == "year_ago" else "") + quote_of(item.quote, links))
    return bullets("One-off items", [*lines, *(quote_of(each, links) for each in told.without_one_offs)])


def segments(panel: Panel, told: Disclosures, leading: Sequence[Point], links: Links) -> list[str]:
    shown = _quoted_in(leading)
    blocks = []
    for breakdown in _chosen(told.breakdowns):
        profits = next((each for each in told.breakdowns if _are_profits_of(each, breakdown)), None)
        blocks.append("\n".join(_table(panel, breakdown, profits, links)))
        labels, is_of_year = {part.label for part in breakdown.parts}, breakdown.start != panel.latest.start
        reasons = (each for each in told.reasons if each.segment in labels and each.metric != "gross_margin")
        own = [each.quote for each in reasons if each.quote.is_of_year == is_of_year]
        quotes = [each for each in dict.fromkeys(own) if each not in shown]
        shown.update(quotes)
        blocks.append(
            "\n".join(f"- {quote_of(each.model_copy(update={'is_of_year': False}), links)}" for each in quotes)
        )
    if told.revenue_base:
        blocks += ["On markets and customers:", "\n".join(f"- {quote_of(each, links)}" for each in told.revenue_base)]
    if highlights := [each for each in told.highlights if each not in shown]:
        said = ["In the words of the release:", "\n".join(f"- {quote_of(each, links)}" for each in highlights)]
        is_tabled = any(each.start == panel.latest.start for each in told.breakdowns)
        blocks = [*blocks, *said] if is_tabled else [*said, *blocks]
    if any("†" in block for block in blocks):
        blocks.append("† Derived from the other lines of its table.")
    if told.refused:
        cuts = listed([CUT_NAMES[cut] for cut in told.refused])
        blocks.append(f"Revenue by {cuts} is left out: the parts that the report tags do not make the total.")
    return ["## Segments", *blocks] if blocks else []


def other_reasons(told: Disclosures, leading: Sequence[Point], links: Links) -> list[str]:
    """Management on the moves of the whole company that are not among the leading points."""
    shown = _quoted_in(leading)
    own = (each for each in told.reasons if not each.segment or each.metric == "gross_margin")
    quotes = dict.fromkeys(each.quote for each in own if each.quote not in shown)
    return bullets("Management on other moves", (quote_of(each, links) for each in quotes))


def liquidity(told: Disclosures, analysis: Analysis, links: Links) -> list[str]:
    lines = [remark(each, links) for each in analysis.liquidity]
    for quote in told.capital:
        about = next((name for word, name in _CAPITAL.items() if word in quote.text.lower()), "Buyback")
        lines.append(f"{about}: {quote_of(quote, links)}")
    return bullets("Liquidity and capital", lines)


def guidance(panel: Panel, research: Research, links: Links) -> list[str]:
    if not research.guidance:
        return []
    cited, rows = links.citing(research.guidance[0].accessions), []
    for each in research.disclosures.targets:
        change: str = each.change or "–"
        if each.was and each.was != (each.low, each.high):
            change += f", was {range_of(panel, each.metric, *each.was)}"
        rows.append([capital(title_of(each)), each.period, range_of(panel, each.metric, each.low, each.high), change])
    head = [[f"Guidance{cited}", "Period", "Range", "Against the last"], [":--", ":--", "--:", ":--"]]
    passages = [passage.text for passage in research.guidance]
    return [
        "## Guidance",
        "**Guidance is withdrawn.**" if withdrawal_in(passages) and not rows else "",
        "\n".join(map(table_row, head + rows)) if rows else "",
        f"In the words of the earnings release{cited}:",
        quoted(passages),
    ]


def risks(told: Disclosures, links: Links) -> list[str]:
    if (changes := told.risks) is None:
        return []
    cited = links.citing([changes.report.accession, changes.earlier.accession])
    is_annual = changes.report.form.startswith("10-K")
    lines = [*_some("New", changes.new), *_some("Gone", changes.gone)]
    said = f"The risks in the {changes.report.name}, against those in the {changes.earlier.name}{cited}"
    if not lines:
        return [
            "## Risk factors",
            f"{said}: none is new{' or gone' * is_annual}. The text under them may have changed.",
        ]
    return ["## Risk factors", f"{said}. One that was wholly reworded can show as new.", "\n".join(lines)]


def other_filings(told: Disclosures, links: Links) -> list[str]:
    """8-Ks that raise no flag, and insiders' trades."""
    lines = [
        f"**{each.title}**, {each.filing.name}: {quote_of(each.quote, links)}"
        for each in told.events
        if not each.weight
    ]
    return bullets("Other filings", [*lines, *(_insiders(told.insiders, links) if told.insiders else ())])


def _quoted_in(points: Sequence[Point]) -> set[Quote]:
    return {quote for point in points for quote in point.quotes}


def tabled(breakdowns: Sequence[Breakdown]) -> Iterator[Breakdown]:
    """Those that the section on segments shows: each of revenue, followed by its profits."""
    for revenue in _chosen(breakdowns):
        yield revenue
        yield from [each for each in breakdowns if _are_profits_of(each, revenue)][:1]


def _chosen(breakdowns: Sequence[Breakdown]) -> Iterator[Breakdown]:
    """For each period the finest of each kind, and those within segments only where the company has none."""
    revenues = [each for each in breakdowns if each.metric == "revenue"]
    for start, cut in dict.fromkeys((each.start, each.cut) for each in revenues):
        alike = [each for each in revenues if (each.start, each.cut) == (start, cut)]
        whole = [each for each in alike if each.total and not each.total.label]
        if cut == "line":
            yield from alike
        elif whole and (len(whole[0].parts) > 2 or len(alike) == len(whole) or cut != "product"):
            yield whole[0]
        elif cut == "product":
            yield from [each for each in alike if each not in whole][:_MOST_WITHIN]


def _are_profits_of(other: Breakdown, revenue: Breakdown) -> bool:
    return other.metric != "revenue" and (other.cut, other.start) == (revenue.cut, revenue.start)


def _table(panel: Panel, revenue: Breakdown, profits: Breakdown | None, links: Links) -> Iterator[str]:
    period = panel.latest.label_from(revenue.start)
    within = f" in {plain(revenue.total.label)}" if revenue.total and revenue.total.label else ""
    title = (
        f"{capital(CUT_NAMES[revenue.cut])}{within}, {period}, {panel.units.caption}{links.citing([revenue.accession])}"
    )
    head = [title, "Revenue", "A year earlier", "Change"]
    head += [capital(name_of(profits.metric)), "A year earlier"] if profits else []
    yield table_row(head)
    yield table_row([":--", *["--:"] * (len(head) - 1)])

    def cells(part: Part | None) -> list[str]:
        values = (part.value, part.year_ago) if part else (None, None)
        return ["–" if value is None else panel.units.cell("", value) for value in values]

    def line(label: str, part: Part | None, profit: Part | None, *, is_rated: bool = True) -> str:
        growth = part.growth if part and is_rated else None
        change = "–" if growth is None or growth > 10 else percent(growth, signed=True)
        return table_row([label, *cells(part), change, *(cells(profit) if profits else ())])

    earned = {part.label: part for part in profits.parts} if profits else {}
    largest = sorted(revenue.parts, key=lambda part: (part.is_nested, -abs(part.value)))[:_MOST_ROWS]
    for part in (each for each in revenue.parts if each in largest):
        label = f"*{plain(part.label)} (within another line)*" if part.is_nested else plain(part.label)
        yield line(label, part, earned.pop(part.label, None))
    if smaller := [part for part in revenue.parts if part not in largest and not part.is_nested]:
        yield line(f"{len(smaller)} smaller lines†", Part(label="", value=sum(part.value for part in smaller)), None)
    yield from (line(plain(part.label), None, part) for part in earned.values())
    rest, unearned = revenue.unallocated, profits.unallocated if profits else None
    if rest and any(cell.strip("0.–") for cell in (*cells(rest), *cells(unearned))):
        yield line(f"{rest.label}†", rest, unearned, is_rated=False)
    is_whole = within or revenue.total is None or revenue.total.value in _revenues(panel)
    yield line(
        "**Total**" if is_whole else "**Total of these kinds**", revenue.total, profits.total if profits else None
    )


def _revenues(panel: Panel) -> list[float]:
    return [each.value for each in (panel.figure("revenue", panel.latest), panel.to_date("revenue")) if each]


def _some(kind: str, headings: Sequence[str]) -> Iterator[str]:
    yield from (f"- **{kind}:** “{plain(each)}”" for each in headings[:_MOST_RISKS])
    if len(headings) > _MOST_RISKS:
        yield f"- **{kind}:** {len(headings) - _MOST_RISKS} more."


def _insiders(insiders: Insiders, links: Links) -> Iterator[str]:
    def of_kind(kind: str) -> list[Trades]:
        own = (each for each in insiders.trades if each.kind == kind)
        return sorted(own, key=lambda each: (-(each.value or 0), -each.shares))

    forms = f"{insiders.forms} Form 4{'s' * (insiders.forms > 1)} read, filed since {insiders.since}"
    forms += f"; {insiders.unread} more were not" if insiders.unread else ""
    totals = [f"{kind} {_traded(of_kind(kind))}" if of_kind(kind) else f"{kind} none" for kind in ("bought", "sold")]
    lines = [f"**Insiders** ({forms}), on the open market or privately: {'; '.join(totals)}."]
    for each in (*of_kind("bought")[:_MOST_NAMED], *of_kind("sold")[:_MOST_NAMED]):
        plan = ", under a 10b5-1 plan" if each.is_planned else ""
        who = plain(f"{each.owner} ({each.role})")
        lines.append(f"{who} {each.kind} {_traded([each])}{plan}.{links.citing(each.accessions[-_MOST_NAMED:])}")
    apart = [(name, of_kind(kind)) for kind, name in _APART.items() if of_kind(kind)]
    if apart:
        counts = listed([f"{number(sum(each.shares for each in own))} {name}" for name, own in apart])
        accessions = [each.accessions[-1] for _, own in apart for each in own[:1]]
        lines.append(f"Not counted, being pay, in shares, units or options: {counts}.{links.citing(accessions)}")
    yield "\n  - ".join(lines)


def _traded(trades: Sequence[Trades]) -> str:
    text = f"{number(sum(each.shares for each in trades))} shares"
    values = [each.value for each in trades if each.value is not None]
    if len(values) < len(trades):
        return text
    total = sum(values)
    return f"{text} for ${number(total / 1e6, 1)}m" if total >= 1e6 else f"{text} for ${number(total)}"
