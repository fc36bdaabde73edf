import openpyxl
import pytest

from perdure.core.errors import InputError
from perdure.equity import watchlists
from perdure.equity.watchlist import Entry, entries_in
from perdure.equity.watchlists import symbols_in
from tests.support.shared import needs_shared

BROKER = [
    ["Positions for account 123, as of 01/02/2025"],
    [],
    ["Description", "Ticker Symbol", "Exchange", "Value"],
    ["Allstate, The", "ALL", "NYSE", "1,200.50"],
    ["Cash & Cash Investments", "CASH", "", "10"],
    ["Pathward Financial", "CASH", "NASDAQ", "10"],
    ["BAE Systems", "BA", "LSE", "5"],
    ["Toyota", "7203", "", "5"],
    ["TotalEnergies", "TTE", "NYSE", "5"],
    ["Account Total", "", "", "1,235.50"],
]


@pytest.mark.parametrize(
    ("text", "symbols"),
    [
        ("AAPL, MSFT NVDA # chips, mostly\nON\nCASH\n320193", "AAPL|MSFT|NVDA|ON|CASH|320193"),
        ("My watch list\nbrk.b\n$AAPL\nAAPL US Equity\nBRK B\nVOD LN", "brk.b|$AAPL|AAPL US Equity|BRK B|VOD LN"),
        ("symbol\nAAPL\nCASH\nTOTAL", "AAPL"),
        ("AAPL\nMSFT\nCash", "AAPL|MSFT"),
        ("1;Apple;AAPL;10;USD\n2;Tesla;TSLA;5;USD", "AAPL|TSLA"),
        ("AAPL,10\nMSFT,20\nCASH,300", "AAPL|MSFT"),
        ("AAPL Apple Inc.\nF Ford Motor", "AAPL|F"),
        ("###Tech,NASDAQ:AAPL,###Banks,NYSE:JPM", "NASDAQ:AAPL|NYSE:JPM"),
        ("Ticker list\n#,Symbol\n1,AAPL\n\nSymbol,Shares\nMSFT,3", "AAPL|MSFT"),
        ("AAPL\nSYM\nMSFT", "AAPL|SYM|MSFT"),
    ],
)
def test_lists_are_read_as_people_write_them(tmp_path, text, symbols):
    (tmp_path / "list").write_text(text)
    assert symbols_in(tmp_path / "list") == symbols.split("|")


@pytest.mark.parametrize("saved", [",utf-8-sig", ";cp1252", "\tutf-16", "xlsx"])
def test_a_brokers_file_gives_its_holdings_and_a_reason_for_each_other_row(tmp_path, saved):
    path = tmp_path / "positions"
    if saved == "xlsx":
        workbook = openpyxl.Workbook()
        workbook.active.append(["Read me"])
        sheet = workbook.create_sheet()
        for row in BROKER:
            sheet.append(row)
        workbook.save(path)
    else:
        path.write_text("\r\n".join(saved[0].join(f'"{cell}"' for cell in row) for row in BROKER), saved[1:])
    assert [(each.row, each.skipped.split(",")[0] if each.skipped else each.text) for each in entries_in(path)] == [
        *((1, "above the header"), (4, "ALL"), (5, "cash"), (6, "CASH")),
        *((7, "listed on LSE"), (8, "not a ticker"), (9, "TTE"), (10, "a total")),
    ]


@pytest.mark.parametrize(
    ("data", "why"),
    [(b"", "no tickers"), (b"PK\x03\x04cut", "damaged"), (b"<html>", "web page"), (b'A\n"B\nC\nD\nE', "never closed")],
)
def test_a_file_that_is_no_list_is_refused(tmp_path, data, why):
    (tmp_path / "list").write_bytes(data)
    with pytest.raises(InputError, match=why):
        entries_in(tmp_path / "list")


@needs_shared
def test_share_classes_are_one_company_and_each_team_keeps_its_own_list(real, database):
    rows = [Entry(row=row, text=text) for row, text in enumerate(["GOOG", "GOOGL", "brk.b", "SHOP.TO"], 1)]
    symbols, entries = watchlists.to_cover(real, ["NOSUCH"], rows)
    assert symbols == ["NOSUCH", "GOOG", "brk.b"]
    assert entries[1].skipped == "the same company as GOOG" and "Unknown ticker SHOP.TO" in entries[3].skipped

    watchlists.add(database, "ours", entries)
    with pytest.raises(InputError, match="AAPL is not on the watchlist"):
        watchlists.remove(database, "ours", ["GOOG", "AAPL"])
    watchlists.remove(database, "ours", ["BRK/B"])
    assert watchlists.stored_symbols(database, real, "ours") == ["GOOG"] and not watchlists.stored(database, "theirs")


def test_a_row_counts_only_if_its_exchange_is_in_the_us(tmp_path):
    home = ["", "-", "NYSE", "NasdaqGS", "Nasdaq Global Select Market", "NYSE Arca", "XNAS", "OTCQX", "US"]
    abroad = ["LSE", "BME", "Oslo Børs", "Nasdaq Stockholm", "Cboe Europe", "London Stock Exchange"]
    path = tmp_path / "held.csv"
    path.write_text("\n".join(["Symbol,Exchange", *(f"SAN,{venue}" for venue in home + abroad)]))
    assert [bool(entry.skipped) for entry in entries_in(path)] == [False] * len(home) + [True] * len(abroad)
