"""Each parser, with valid samples of its input and the mutation that suits them."""

import gzip
import io
import json
from collections.abc import Callable
from datetime import date, datetime
from typing import NamedTuple

import openpyxl

from perdure.core.cloudevents import STRUCTURED, from_http
from perdure.core.files import decode
from perdure.core.yamlfile import read_documents
from perdure.equity.edgar.company import Company
from perdure.equity.edgar.documents import entries_of
from perdure.equity.edgar.replies import Cache
from perdure.equity.edgar.source import Edgar
from perdure.equity.edgar.transport import Folder
from perdure.equity.fiction import NEW_FILING_DAY, write_fictional_edgar
from perdure.equity.figures.history import company_figures
from perdure.equity.market.feeds import articles_in, screened
from perdure.equity.market.prices import closes_in
from perdure.equity.release.adjusted import adjusted_in
from perdure.equity.release.document import parse_document
from perdure.equity.release.guidance import guidance_in
from perdure.equity.release.reading import read_release, read_release_file
from perdure.equity.release.targets import guided_in
from perdure.equity.view.model import View
from perdure.equity.watchlist import entries_in
from tests.equity.release.layouts import GENERATORS, LAYOUTS, html_of
from tests.fuzz import mutations
from tests.support.edgar_server import INDEX
from tests.support.shared import SHARED

QUILL = Company(ticker="QUILL", cik=9_900_000_001, name="Quillon")
FILE = f"CIK{QUILL.subject}.json"
POSITIONS = [["Symbol", "Name", "Exchange", "Quantity"], ["QUILL", "Quillon", "NYSE", 10], ["Total", "", "", 10]]
CLOSES = [["Date", "Close"], *([datetime(2025, 1, day), 99.5 + day] for day in range(9, 16))]  # noqa: DTZ001
LISTS = [b"QUILL\nNASDAQ:MARLO # held\nBRK.B, VESPR\n", b"QUILL;Quillon;10\nCASH;Cash;3\n", b"CIK\n320193\n"]
FEEDS = [
    b"<rss><channel><item><title>Plant &lt;b&gt;opens</title><link>https://example.com/a?utm_source=1</link>"
    b"<pubDate>Tue, 28 Oct 2025 10:00:00 GMT</pubDate></item></channel></rss>",
    b'<?xml version="1.0" encoding="utf-8"?><feed xmlns="http://www.w3.org/2005/Atom"><entry><title>Up 5%</title>'
    b'<link href="https://example.com/b"/><updated>2025-10-28T09:00:00Z</updated></entry></feed>',
]
EVENT = {"specversion": "1.0", "id": "1", "source": "/desk", "type": "a.b", "subject": "QUILL", "perduredepth": 1}
VIEW = b"""format: 1
ticker: QUILL
thesis:
  - {point: Margins hold, test: gross_margin >= 45%}
estimates:
  FY2025 Q1:
    revenue: 124bn
    eps: 2.35
questions: &asked [How much is cyclical]
alerts: [revenue_yoy < 0%]
prices: prices.csv
"""


class Target(NamedTuple):
    parse: Callable
    mutate: Callable
    samples: list[bytes]


def targets_in(scratch, *, real=False):
    """With `real`, other people's files are samples too, where they are present."""
    write_fictional_edgar(fiction := scratch / "fiction", through=NEW_FILING_DAY)

    def samples(own, shared):
        paths = [*sorted(fiction.glob(own)), *(sorted(SHARED.glob(shared)) if real else ())]
        return [gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes() for path in paths]

    def saved(data, name="input"):
        (path := scratch / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return path

    def edgar(data, name):
        root = name.replace("/", "-")
        saved(data, f"{root}/{name}")
        return Edgar(Folder(scratch / root), Cache(None))

    def facts(data):
        figures = company_figures(edgar(data, f"companyfacts/{FILE}"), str(QUILL.cik), None)
        _store([figure.model_dump() for figure in figures])
        return figures

    def filings(data):
        listed = edgar(data, f"submissions/{FILE}").filings(QUILL, date(2015, 1, 1))
        _store([filing.model_dump() for filing in listed])

    def view(data):
        _store([document.validate(View).model_dump() for document in read_documents(saved(data))])

    def watchlist(data):
        _store([entry.model_dump() for entry in entries_in(saved(data))])

    def prices(data):
        closes_in(data, "prices")

    layouts = [html_of(each.text, cell).encode() for each in LAYOUTS.values() for cell in GENERATORS.values()]
    releases = layouts + samples("releases/*-2025-1*", "edgar/releases/*-2025-0*")
    exports = [_csv(CLOSES), b'Date,Close/Last\n02/13/2024,$99.00\n02/01/2024,"$1,234.50"\n']
    events = [json.dumps(EVENT | {"data": {"a": [1, {"b": "2025-01-31"}]}}).encode()]
    return {
        "release": Target(_release, mutations.text, releases),
        "release-gzip": Target(
            lambda data: read_release_file(saved(data)), mutations.damage, [gzip.compress(releases[-1], mtime=0)]
        ),
        "facts": Target(facts, mutations.tree, samples("companyfacts/*", "edgar/companyfacts/*1297996*")),
        "filings": Target(filings, mutations.tree, samples("submissions/*", "edgar/submissions/*320193.json*")),
        "tickers": Target(
            lambda data: _store(edgar(data, "company_tickers.json").resolve("QUILL").model_dump()),
            mutations.tree,
            [(fiction / "company_tickers.json").read_bytes()],
        ),
        "index": Target(
            lambda data: entries_of(decode(data, "index", windows_1252=True)), mutations.text, [INDEX.encode()]
        ),
        "watchlist": Target(watchlist, mutations.text, [_csv(POSITIONS), *LISTS]),
        "watchlist-xlsx": Target(watchlist, mutations.workbook, [_xlsx(POSITIONS)]),
        "prices": Target(prices, mutations.text, exports + samples("none", "prices/*.csv")),
        "prices-xlsx": Target(prices, mutations.workbook, [_xlsx(CLOSES)]),
        "feed": Target(
            lambda data: _store([each.model_dump() for each in screened(articles_in(data, "feed"))]),
            mutations.text,
            FEEDS + samples("none", "edgar/feeds/*.atom"),
        ),
        "event": Target(
            lambda data: _store(from_http({"content-type": STRUCTURED}, data).model_dump()), mutations.tree, events
        ),
        "view": Target(view, mutations.yaml, [VIEW]),
    }


def _release(data):
    blocks = parse_document(data, "release")
    release, guidance = read_release(blocks), guidance_in(blocks)
    gaap = {metric: each.value for metric, each in release.quarter.items()} if release else {}
    adjusted = [each.model_dump() for each in adjusted_in(blocks, gaap)]
    _store([release, guidance, adjusted, [guided_in(guidance, f"FY2020 Q{quarter}") for quarter in (1, 4)]])


def _store(result):
    """What a parser returns must be fit to store: no NaN, no infinity and no half of a surrogate pair."""
    json.dumps(result, default=str, allow_nan=False, ensure_ascii=False).encode()


def _csv(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows).encode()


def _xlsx(rows):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(file)
    # The time of saving would make one seed give different inputs.
    parts = mutations.unzipped(file.getvalue())
    del parts["docProps/core.xml"]
    return mutations.zipped(parts)
