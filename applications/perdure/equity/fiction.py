"""Three invented companies in EDGAR's own formats, so that the demo needs no network and no one else's data."""

import json
from collections import defaultdict
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from perdure.equity.edgar.company import FICTIONAL_MARK
from perdure.plugin.text import write_atomically

FIRST_DAY = date(2025, 10, 20)
RELEASE_DAY = date(2025, 10, 23)
NEW_FILING_DAY = date(2025, 10, 30)
_FIRST_YEAR = 2023
_QUARTERS = 12
_RECENT_QUARTER = 10
_DAY = timedelta(days=1)
_RELEASE_LEADS = NEW_FILING_DAY - RELEASE_DAY
_EPS, _SHARES = "EarningsPerShareDiluted", "WeightedAverageNumberOfDilutedSharesOutstanding"
_PRETAX = "IncomeLossFromContinuingOperationsBeforeIncomeTaxesExtraordinaryItemsNoncontrollingInterest"
_RELEASED = {
    "Revenues": "Revenue",
    "GrossProfit": "Gross profit",
    "OperatingIncomeLoss": "Operating income (loss)",
    _PRETAX: "Income (loss) before income taxes",
    "IncomeTaxExpenseBenefit": "Provision for income taxes",
    "NetIncomeLoss": "Net income (loss)",
    _SHARES: "Diluted weighted-average shares",
}


class _Company(NamedTuple):
    ticker: str
    cik: int
    name: str
    first_month: int
    """Counted from January of `_FIRST_YEAR`."""
    days_to_file: int
    revenue: float
    growth: tuple[float, float]
    """From quarter to quarter. This and the other pairs drift from their first value to their second."""
    seasons: tuple[float, float, float, float]
    gross_margin: tuple[float, float]
    overheads: tuple[float, float]
    stock_days: tuple[float, float]
    shares: tuple[float, float]


_COMPANIES = (
    _Company(
        *("QUILL", 9_900_000_001, "Quillon Robotics", 0, 30, 410e6, (0.02, 0.075), (0.98, 1, 1, 1.02)),
        *((0.51, 0.57), (0.39, 0.35), (48, 46), (212e6, 216e6)),
    ),
    _Company(
        *("MARLO", 9_900_000_002, "Marlowe Pantry Stores", 1, 38, 2_300e6, (0.016, -0.008), (0.94, 0.98, 0.97, 1.11)),
        *((0.305, 0.283), (0.243, 0.248), (37, 58), (148e6, 139e6)),
    ),
    _Company(
        *("VESPR", 9_900_000_003, "Vesperline Software", -6, 36, 96e6, (0.085, 0.035), (1, 1, 0.99, 1.01)),
        *((0.69, 0.76), (0.93, 0.73), (0, 0), (81e6, 93e6)),
    ),
)


def write_fictional_edgar(folder: Path, *, through: date, recent: bool = False) -> list[str]:
    """Write, or bring up to date, a folder with the filings made by `through`, and return the tickers.

    With `recent`, the same figures are given to later quarters, so that each company has just reported.
    """
    tickers = {}
    companies = [_brought_up_to(through, each) for each in _COMPANIES] if recent else _COMPANIES
    for row, company in enumerate(companies):
        name = f"{company.name} {FICTIONAL_MARK}"
        tickers[str(row)] = {"cik_str": company.cik, "ticker": company.ticker, "title": name}
        facts: dict[str, Any] = defaultdict(lambda: {"units": defaultdict(list)})
        listing: dict[str, list[Any]] = {
            key: [] for key in ("accessionNumber", "filingDate", "reportDate", "form", "items")
        }
        for index in range(_QUARTERS):
            filing = _filing(company, index)
            end, released = _start(company, index + 1) - _DAY, filing["filed"] - _RELEASE_LEADS
            rows = []
            if index >= 4 and released <= through:
                write_atomically(
                    folder / "releases" / f"{company.ticker}-{released}.htm", _release(company, index).encode()
                )
                rows.append((f"{company.cik}-{released:%y}-{index + 101:06d}", released, released, "8-K", "2.02,9.01"))
            if filing["filed"] <= through:
                for concept, unit, fact in _facts(company, index):
                    facts[concept]["units"][unit].append(fact | filing)
                rows.append((filing["accn"], filing["filed"], end, filing["form"], ""))
            for values in rows:
                for column, value in zip(listing.values(), values, strict=True):
                    column.insert(0, value)
        file = f"CIK{company.cik:010d}.json"
        _write(folder / "companyfacts" / file, {"cik": company.cik, "entityName": name, "facts": {"us-gaap": facts}})
        _write(folder / "submissions" / file, {"cik": str(company.cik), "name": name, "filings": {"recent": listing}})
    _write(folder / "company_tickers.json", tickers)
    return [company.ticker for company in _COMPANIES]


def recent_release_day(day: date) -> date:
    """The day of the first company's last earnings release, in a folder that is `recent` and written `through` that."""
    filed: date = _filing(_brought_up_to(day, _COMPANIES[0]), _RECENT_QUARTER)["filed"]
    return filed - _RELEASE_LEADS


def _brought_up_to(day: date, company: _Company) -> _Company:
    """With its history moved by whole months, so that it filed a report in the weeks up to that day."""
    first_month = 12 * (day.year - _FIRST_YEAR) + day.month - 3 * _RECENT_QUARTER
    while _filing(company._replace(first_month=first_month), _RECENT_QUARTER)["filed"] > day:
        first_month -= 1
    return company._replace(first_month=first_month)


def _write(path: Path, document: dict[str, Any]) -> None:
    write_atomically(path, json.dumps(document, default=str).encode())


def _start(company: _Company, index: int) -> date:
    years, month = divmod(company.first_month + 3 * index, 12)
    return date(_FIRST_YEAR + years, month + 1, 1)


def _filing(company: _Company, index: int) -> dict[str, Any]:
    year, quarter = divmod(index, 4)
    annual = quarter == 3
    filed = _start(company, index + 1) + (company.days_to_file - 1 + 20 * annual) * _DAY
    while filed.weekday() > 4:
        filed += _DAY
    return {
        "accn": f"{company.cik}-{filed:%y}-{index + 1:06d}",
        "fy": _start(company, 4 * year + 2).year,
        "fp": "FY" if annual else f"Q{quarter + 1}",
        "form": "10-K" if annual else "10-Q",
        "filed": filed,
    }


def _facts(company: _Company, index: int) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """As in real filings: last year's comparatives, cash flow only for the year to date, and no fourth quarter."""
    for last in (each for each in (index - 4, index) if each >= 0):
        end, first = _start(company, last + 1) - _DAY, last - last % 4
        for begin in sorted({first, first if last % 4 == 3 else last}):
            quarters = [_flows(company, each) for each in range(begin, last + 1)]
            totals: dict[str, float] = {concept: sum(each[concept] for each in quarters) for concept in quarters[0]}
            totals[_SHARES] //= len(quarters)
            totals[_EPS] = round(totals["NetIncomeLoss"] / totals[_SHARES], 2)
            for concept, value in totals.items():
                if begin == first or not concept.startswith(("NetCash", "Payments")):
                    unit = {_EPS: "USD/shares", _SHARES: "shares"}.get(concept, "USD")
                    yield concept, unit, {"start": _start(company, begin), "end": end, "val": value}
        for concept, value in _balances(company, last).items():
            yield concept, "USD", {"end": end, "val": value}


def _release(company: _Company, index: int) -> str:
    quarters = [_flows(company, each) for each in (index, index - 4)]
    ends = [_start(company, each + 1) - _DAY for each in (index, index - 4)]

    def row(label: str, values: list[float], places: int = 1) -> str:
        cells = (f"{value:,.{places}f}" if value >= 0 else f"({-value:,.{places}f})" for value in values)
        return f"<tr><td>{label}</td>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"

    rows = [row(label, [each[concept] / 1e6 for each in quarters]) for concept, label in _RELEASED.items()]
    rows.append(
        row("Diluted earnings (loss) per share", [each["NetIncomeLoss"] / each[_SHARES] for each in quarters], 2)
    )
    ordinal, outlook = ("First", "Second", "Third", "Fourth")[index % 4], _flows(company, index + 1)["Revenues"] / 1e6
    return f"""<html><body>
<h1>{company.name} {FICTIONAL_MARK} Reports {ordinal} Quarter Fiscal {_FIRST_YEAR + index // 4} Results</h1>
<p>Revenue for the quarter was ${quarters[0]["Revenues"] / 1e6:,.1f} million.</p>
<h2>Outlook</h2>
<p>Next quarter, we expect revenue of ${0.98 * outlook:,.0f} million to ${1.01 * outlook:,.0f} million.</p>
<h2>Consolidated Statements of Operations</h2>
<p>(In millions, except per share amounts)</p>
<table><tr><td></td><td colspan="2">Three Months Ended</td></tr>
<tr><td></td>{"".join(f"<td>{end:%B %d, %Y}</td>" for end in ends)}</tr>
{"".join(rows)}</table>
</body></html>"""


def _drift(pair: tuple[float, float], index: int) -> float:
    return pair[0] + (pair[1] - pair[0]) * index / (_QUARTERS - 1)


def _rounded(value: float) -> int:
    return round(value / 1e5) * 100_000


def _flows(company: _Company, index: int) -> dict[str, int]:
    trend = company.revenue
    for step in range(index):
        trend *= 1 + _drift(company.growth, step)
    wobble = (index * 7 % 5 - 2) / 400
    revenue = _rounded(trend * company.seasons[index % 4] * (1 + wobble))
    gross = _rounded(revenue * (_drift(company.gross_margin, index) + wobble / 2))
    operating = gross - _rounded(trend * _drift(company.overheads, index))
    pretax = operating - _rounded(company.revenue * 0.004)
    tax = _rounded(max(pretax, 0) * 0.22)
    return {
        "Revenues": revenue,
        "GrossProfit": gross,
        "OperatingIncomeLoss": operating,
        _PRETAX: pretax,
        "IncomeTaxExpenseBenefit": tax,
        "NetIncomeLoss": pretax - tax,
        _SHARES: _rounded(_drift(company.shares, index)),
        "NetCashProvidedByUsedInOperatingActivities": pretax - tax + _rounded(revenue * (0.04 + 2 * wobble)),
        "PaymentsToAcquirePropertyPlantAndEquipment": _rounded(trend * 0.03),
    }


def _balances(company: _Company, index: int) -> dict[str, int]:
    revenue = _flows(company, index)["Revenues"]
    balances = {
        "CashAndCashEquivalentsAtCarryingValue": _rounded(company.revenue * 0.5 + revenue * 0.3),
        "AccountsReceivableNetCurrent": _rounded(revenue * company.gross_margin[0] ** 2),
        "InventoryNet": _rounded(revenue * _drift(company.stock_days, index) / 91),
        "LongTermDebtNoncurrent": _rounded(company.revenue * 0.6),
    }
    return {concept: value for concept, value in balances.items() if value}
