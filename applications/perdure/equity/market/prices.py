"""Daily closes from a file as Yahoo, Investing.com, Nasdaq or Stooq export it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime

from perdure.equity.rows import Row, heading, rows_in
from perdure.plugin import InputError
from perdure.plugin.sources import Close

_DATES = ("date", "trade date", "timestamp", "datum", "data", "fecha", "day", "time")
# An adjusted close takes dividends off too, which would understate a valuation.
_CLOSES = ("close", "close last", "close price", "closing price", "price", "last", "zamkniecie", "adj close")
_NO_PRICE = re.compile(r"|null|n/?a|nan|-+|.*(?:dividend|split).*", re.IGNORECASE)
_TIME = re.compile(r"[T ]\d\d?:\d\d.*")
_CERTAIN = ("%Y %m %d", "%Y%m%d", "%b %d %Y", "%d %b %Y", "%B %d %Y", "%d %B %Y", "%d %b %y")
_ORDERS = (("%m %d %Y", "%m %d %y"), ("%d %m %Y", "%d %m %y"))
_YEARS = range(1800, 2100)
_POINT = re.compile(r"(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?")
_COMMA = re.compile(r"(?:\d{1,3}(?:\.\d{3})+|\d+)(?:,\d+)?")


def closes_in(data: bytes, name: str) -> list[Close]:
    """Oldest first."""
    rows = rows_in(data, name, lambda row: _columns(row) is not None)
    header = next((row for row in rows if _columns(row)), None)
    if header is None or (columns := _columns(header)) is None:
        raise InputError(f"{name} has no header with a date and a closing price. Head them `Date` and `Close`.")
    body = [Row(row.number, [row.cell(at) for at in columns]) for row in rows if row.number > header.number]
    body = [row for row in body if re.search(r"\d", row.cell(0)) and not _NO_PRICE.fullmatch(row.cell(1))]
    if not body:
        raise InputError(f"{name} has no prices under its header. Export it again.")
    found: dict[date, float] = {}
    for row, day, price in zip(body, _days(body, name), _prices(body, name), strict=True):
        if price > 0 and found.setdefault(day, price) != price:
            raise InputError(f"{name}, row {row.number}: {day} has two prices. Give one company's daily closes.")
    if not found:
        raise InputError(f"{name} has no price above zero. Export it again.")
    return [Close(day=day, price=price) for day, price in sorted(found.items())]


def _columns(row: Row) -> tuple[int, int] | None:
    names = [heading(cell) for cell in row.cells]
    day, close = (next((names.index(each) for each in known if each in names), None) for known in (_DATES, _CLOSES))
    return None if day is None or close is None else (day, close)


def _days(rows: Sequence[Row], name: str) -> list[date]:
    """Day-first or month-first is settled once, for the whole file."""
    texts = [" ".join(re.findall(r"[^\W_]+", _TIME.sub("", row.cell(0)))) for row in rows]
    certain = _dated(texts, _CERTAIN, [None] * len(texts))
    readings = [_dated(texts, order, certain) for order in _ORDERS]
    whole = [[day for day in reading if day] for reading in readings if all(reading)]
    if not whole:
        row = rows[min(readings, key=lambda reading: reading.count(None)).index(None)]
        raise InputError(
            f"{name}, row {row.number}: {row.cell(0)[:30]!r} is not a date like the others. Write it as 2025-01-31."
        )
    if row_in_doubt := next((row for row, a, b in zip(rows, whole[0], whole[-1], strict=True) if a != b), None):
        raise InputError(
            f"{name}, row {row_in_doubt.number}: {row_in_doubt.cell(0)!r} could be day-first or month-first, and no "
            "other row settles it. Export a longer range, or write dates as 2025-01-31."
        )
    return whole[0]


def _dated(texts: Sequence[str], formats: Sequence[str], known: list[date | None]) -> list[date | None]:
    """One format at a time, because strptime keeps only five compiled."""
    for form in formats:
        known = [day or _day(text, form) for day, text in zip(known, texts, strict=True)]
    return known


def _day(text: str, form: str) -> date | None:
    # strptime would read the month 202411 as the first of January.
    if len(text) >= 8 or " " in text:
        with suppress(ValueError):
            day = datetime.strptime(text, form).date()  # noqa: DTZ007
            return day if day.year in _YEARS else None
    return None


def _prices(rows: Sequence[Row], name: str) -> list[float]:
    texts = [re.sub(r"US\$|USD|[$\s'’]", "", row.cell(1)) for row in rows]
    is_point, is_comma = (all(len(text) < 30 and form.fullmatch(text) for text in texts) for form in (_POINT, _COMMA))
    if is_point and not (is_comma and any("," in text for text in texts)):
        return [float(text.replace(",", "")) for text in texts]
    if is_comma and not is_point:
        return [float(text.replace(".", "").replace(",", ".")) for text in texts]
    form = max((_POINT, _COMMA), key=lambda form: sum(bool(form.fullmatch(text)) for text in texts))
    row = next((row for row, text in zip(rows, texts, strict=True) if not form.fullmatch(text)), rows[0])
    raise InputError(
        f"{name}, row {row.number}: {row.cell(1)[:30]!r} is not plainly a dollar price. Write it as 1234.50."
    )
