"""Finds the symbols in a watchlist, and says why each other row was passed over."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from perdure.equity.edgar.company import Company
from perdure.equity.rows import MAX_BYTES, Row, heading, rows_in
from perdure.plugin import InputError
from perdure.plugin.settings import Frozen
from perdure.plugin.text import one_line, read_bytes

MAX_ENTRIES = 10_000
# The likeliest first: a file with both `Symbol` and `Security` has names in the second.
_HEADINGS = (
    re.compile(r"(?:(?:stock|security|trading|company|ticker|bloomberg|bbg|yahoo) )?(?:symbol|ticker)s?(?: \w+)?"),
    re.compile(
        r"sym|symbole|simbolo|símbolo|cik|ric|(?:financial )?instrument|(?:stock )?code|stocks?|security(?: id)?"
    ),
)
_NAMES = re.compile(r"(?:(?:company|security|investment|stock) )?(?:name|description)|company|security|holding")
_VENUES = re.compile(r"(?:(?:listing|primary) )?exchange|market|venue")
_AT_HOME = re.compile(
    r"(?:(?:the|us) )?(?:nasdaq|nyse|new york|cboe|bats|otc|pink|amex|arca|iex)"
    r"(?: ?(?:gs|gm|cm|ngs|nms|global|select|capital|markets?|mkt|stock|exchange|american|amex|arca|bzx|us|inc|llc"
    r"|qx|qb|bb|otc|pink|sheets|current|limited|composite|all))*"
    r"|nas|nsdq?|nsq|nmq|nms|ngs|ngm|ncm|nyq|nys|nye|ase|pcx|bts|bzx|pnk|oq[xb]|xn(?:ys|as|gs|ms|cm)|xase|arcx|iexg"
    r"|smart|island|u[nwqrapv]|us|usa|u s|u s a|united states|[anoq]|n a|"
)
_ABROAD = re.compile(
    r"lse|lon(?:don)?|xlon|tsxv?|tse|toronto|asx|xetra|xetr|fra|fwb|ibis|euronext.*|epa|ams|six|hkex|sehk|nse|bse|tyo"
)
_BLOOMBERG = r"US|U[NWQ]|LN|GY|GR|FP|NA|SW|JP|JT|HK|CN|CT|AU|IM|SM|SS|DC|KS|IN"
_SYMBOL = re.compile(
    rf"(?:[A-Z ]{{2,13}} ?: ?)?\$?[A-Z]{{1,5}}(?:[./_-][A-Z]{{1,3}}| [AB])?(?:[ .](?:{_BLOOMBERG}))?(?: EQUITY)?"
    r"(?::[A-Z]{2,8})?|CIK[ :-]?\d{1,10}|[A-Z\d]{1,10}\.[A-Z]{1,2}",
    re.IGNORECASE,
)
_TOTAL = re.compile(r"(?:\w+ )?(?:sub ?)?totals?(?: .*)?|sum|summe|gesamt", re.IGNORECASE)
_CASH = re.compile(r"\b(?:cash|money market|sweep|pending activity|dollars?|currency|balance)\b|^usd$", re.IGNORECASE)
_TITLE = re.compile(r"\b(?:my|watch|list|stocks?|picks|ideas)\b", re.IGNORECASE)
_FILLER = re.compile(r"n/a|#n/a|[\W_]*", re.IGNORECASE)


class Entry(Frozen):
    """What became of a row, or of one symbol in a row of several."""

    row: int | None = None
    text: str
    company: Company | None = None
    skipped: str | None = None


def entries_in(path: Path) -> list[Entry]:
    rows = rows_in(read_bytes(path, max_bytes=MAX_BYTES), str(path), lambda row: _symbol_column(row) is not None)
    headers = [row for row in rows if _symbol_column(row) is not None]
    # A title such as "Ticker list" has one cell, and the header under it has more.
    header = max(headers[:2], key=lambda row: sum(map(bool, row.cells)) > 1, default=None)
    entries = list(islice(_headed(rows, header) if header else _bare(rows), MAX_ENTRIES + 1))
    if len(entries) > MAX_ENTRIES:
        raise InputError(f"{path} is over the limit of {MAX_ENTRIES:,} entries. Split it.")
    if all(entry.skipped for entry in entries):
        raise InputError(f"{path} holds no tickers. Put one on each line, or head their column `Symbol`.")
    return entries


def _symbol_column(row: Row) -> int | None:
    names = [heading(cell) if not re.fullmatch(r"SYM|RIC|CODE|CIK \d+", cell) else "" for cell in row.cells]
    return next((at for pattern in _HEADINGS for at, name in enumerate(names) if pattern.fullmatch(name)), None)


def _column(header: Row, pattern: re.Pattern[str]) -> int | None:
    return next((at for at, cell in enumerate(header.cells) if pattern.fullmatch(heading(cell))), None)


def _skipped(row: Row, why: str) -> Entry:
    return Entry(row=row.number, text=one_line(", ".join(filter(None, row.cells)), 60), skipped=why)


def _headed(rows: Sequence[Row], header: Row) -> Iterator[Entry]:
    yield from (_skipped(row, "above the header") for row in rows if row.number < header.number)
    body = [row for row in rows if row.number > header.number]
    if sum(map(bool, header.cells)) == 1 and heading("".join(header.cells)) != "cik":
        yield from _bare(body)
        return
    column, title, venues, names = _layout(header)
    for row in body:
        symbol = row.cell(column)
        # A statement of several accounts gives each a header of its own.
        if title in map(heading, row.cells) and _symbol_column(row) is not None:
            header = row
            column, title, venues, names = _layout(row)
        elif _is_abroad(venue := row.cell(venues), header.cell(venues)):
            yield _skipped(row, f"listed on {venue[:40]}, where a ticker may name another company than in the US")
        elif title == "cik" and symbol.isdecimal():
            yield Entry(row=row.number, text=symbol)
        else:
            yield _judged(row, symbol, row.cell(names))


def _is_abroad(venue: str, title: str) -> bool:
    """A column headed `Market` may hold other things than exchanges, so there only a known foreign one counts."""
    if heading(title) == "market":
        return bool(_ABROAD.fullmatch(heading(venue)))
    return not _AT_HOME.fullmatch(heading(venue))


def _layout(header: Row) -> tuple[int, str, int | None, int | None]:
    """The column of symbols, its heading, and the columns of exchanges and of names."""
    column = _symbol_column(header) or 0
    return column, heading(header.cell(column)), _column(header, _VENUES), _column(header, _NAMES)


def _judged(row: Row, symbol: str, name: str) -> Entry:
    """CASH is a bank's ticker too, so it counts as one only beside a name that does not speak of cash."""
    if any(map(_TOTAL.fullmatch, [symbol] if _SYMBOL.fullmatch(symbol) else row.cells)):
        return _skipped(row, "a total")
    if symbol.upper().lstrip("$") in ("CASH", "USD") and (_FILLER.fullmatch(name) or _CASH.search(name)):
        if symbol == "CASH" and not name:
            return _skipped(row, "cash; for the company, write NASDAQ:CASH")
        return _skipped(row, "cash")
    if _FILLER.fullmatch(symbol) or not _SYMBOL.fullmatch(symbol):
        if symbol.endswith("**") or any(map(_CASH.search, (symbol, name))):
            return _skipped(row, "cash")
        return _skipped(row, "no symbol" if _FILLER.fullmatch(symbol) else "not a ticker")
    return Entry(row=row.number, text=symbol)


def _bare(rows: Sequence[Row]) -> Iterator[Entry]:
    """With no header, either every cell is a symbol, or one column holds them."""
    rows = [Row(row.number, cells) for row in rows if any(cells := _uncommented(row.cells))]
    wide = [cells for row in rows if len(cells := list(filter(None, row.cells))) > 1]
    if sum(not all(map(_symbols_of, cells)) for cells in wide) > len(wide) / 2 and not _is_one_list(wide):
        column = _likeliest_column(rows)
        for row in rows:
            name = next((cell for cell in row.cells[column + 1 :] if re.search("[a-z]{3}", cell, re.IGNORECASE)), "")
            yield _judged(row, row.cell(column), name)
        return
    pieces = ((row.number, part) for row in rows for cell in row.cells for part in re.split(" ?[,;] ?", cell) if part)
    parts = [Row(number, [part]) for number, part in islice(pieces, MAX_ENTRIES + 1)]
    has_total = any(_TOTAL.fullmatch(row.cell(0)) for row in parts)
    is_upper = sum(row.cell(0).isupper() for row in parts) >= len(parts) / 2
    is_named = sum(bool(_named(row.cell(0))) for row in parts) > len(parts) / 2
    for row in parts:
        text = row.cell(0)
        words = _symbols_of(text) if text.isupper() or not is_upper else []
        if text.isdecimal() or (text.upper() == "CASH" and words and not has_total):
            yield Entry(row=row.number, text=text)
        elif len(words) > 1 and not (_TOTAL.fullmatch(text) or _TITLE.search(text) or _CASH.match(text)):
            yield from (Entry(row=row.number, text=word) for word in words)
        else:
            yield _judged(row, (is_named and _named(text)) or text, "")


def _likeliest_column(rows: Sequence[Row]) -> int:
    symbols: dict[int, set[str]] = defaultdict(set)
    for row in rows:
        for at, cell in enumerate(row.cells):
            if _is_symbol(cell):
                symbols[at].add(cell)
    return max(sorted(symbols), key=lambda at: len(symbols[at]), default=0)


def _is_one_list(wide: Sequence[list[str]]) -> bool:
    """One odd cell does not make a table of a line of tickers."""
    cells = [cell for each in wide for cell in each]
    return sum(map(_is_symbol, cells)) > 0.7 * len(cells)


def _uncommented(cells: list[str]) -> list[str]:
    # TradingView saves a list on one line, with `###` before each section's name.
    cells = [cell for cell in cells if not cell.startswith("###")]
    end = next((at for at, cell in enumerate(cells) if "#" in cell), None)
    kept = cells if end is None else [*cells[:end], cells[end].partition("#")[0].strip()]
    return [re.sub(r"^(?:[-*•]|\d{1,3}[.)]) ", "", cell) for cell in kept]


def _is_symbol(text: str) -> bool:
    return bool(_SYMBOL.fullmatch(text)) and not (text.istitle() and len(text) > 2 and text.isalpha())


def _symbols_of(text: str) -> list[str]:
    words = [text] if _SYMBOL.fullmatch(text) else text.split()
    return words if all(map(_is_symbol, words)) else []


def _named(text: str) -> str | None:
    """The ticker of a line such as `AAPL Apple Inc.`"""
    first, _, rest = text.partition(" ")
    return first if rest and first.isupper() and _SYMBOL.fullmatch(first) and not _symbols_of(text) else None
