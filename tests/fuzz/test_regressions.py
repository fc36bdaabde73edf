"""Inputs that once crashed a parser, hung it, or were misread."""

import gzip
import json
import zipfile
from functools import partial

import pytest

from perdure.core.errors import InputError
from perdure.core.yamlfile import read_documents
from perdure.equity.edgar.company import clean_symbol
from perdure.equity.edgar.transport import gunzipped
from perdure.equity.market.feeds import articles_in
from perdure.equity.market.prices import closes_in
from perdure.equity.release.targets import guided_in
from tests.fuzz.extremes import EXTREMES
from tests.fuzz.sandbox import attempt
from tests.fuzz.targets import FEEDS, targets_in


@pytest.fixture(scope="module")
def targets(tmp_path_factory):
    return targets_in(tmp_path_factory.mktemp("fuzz"))


# The others take longer, and are left to the long run.
@pytest.mark.parametrize(
    "label",
    [
        "release that unpacks to 2 GB",
        "release of many wrappers",
        "release of spans",
        "release of many amounts",
        "facts of empty lists",
        "facts of 2,000 years",
        "watchlist of one long row",
        "watchlist with a wide header",
        "watchlist with one wide row",
        "workbook of entities",
        "workbook with a far row",
        "workbook of one long row",
        "workbook of many sheets",
        "workbook of many styles",
        "feed of entities",
        "feed with a long title",
        "view nested deep",
        "view of aliases",
        "view of many documents",
        "view of many unknown keys",
    ],
)
def test_a_costly_input_stays_within_the_caps(targets, label):
    name, build, refusal = EXTREMES[label]
    outcome = attempt(partial(targets[name].parse, build(targets[name].samples[0])))
    assert not outcome.is_fault and (refusal or "") in outcome.detail


def test_a_workbook_cannot_understate_its_size(targets, tmp_path):
    with zipfile.ZipFile(tmp_path / "book.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open("[Content_Types].xml", "w") as part:
            for _ in range(100):
                part.write(b" " * 2**20)
        archive.infolist()[0].file_size = 10
    work = partial(targets["watchlist-xlsx"].parse, (tmp_path / "book.xlsx").read_bytes())
    assert attempt(work, memory_bytes=2**26).kind == "refused"


@pytest.mark.parametrize(("key", "value"), [("val", 1e308), ("val", 5e-324), ("val", True), ("filed", "9999-12-31")])
def test_an_absurd_fact_is_left_out(targets, key, value):
    document = json.loads(targets["facts"].samples[0])
    facts = document["facts"]["us-gaap"]["GrossProfit"]["units"]["USD"]
    facts.append(facts[-1] | {key: value})
    assert targets["facts"].parse(json.dumps(document).encode()) == targets["facts"].parse(targets["facts"].samples[0])


def test_a_filing_on_an_absurd_day_is_refused(targets):
    with pytest.raises(InputError, match="not in EDGAR's format"):
        targets["filings"].parse(targets["filings"].samples[0].replace(b"2025-10-30", b"9999-12-31"))


def test_a_name_is_fit_to_store(targets):
    targets["tickers"].parse(targets["tickers"].samples[0].replace(b"Quillon", rb"\ud800"))


def test_a_ticker_may_be_typed_in_full_width():
    assert clean_symbol("ＡＡＰＬ") == "AAPL"


def test_guidance_of_endless_digits_is_not_a_number():
    assert guided_in([f"For the first quarter, revenue of ${'9' * 400} million."], "FY2024 Q4") == []


@pytest.mark.parametrize("title", [b"&#xD800;", b"&amp;#" + b"9" * 5000 + b";"], ids=["surrogate", "long reference"])
def test_one_bad_headline_spoils_no_other(title):
    bad = b"<item><title>%s</title><date>2025-01-01</date></item></channel>" % title
    assert articles_in(FEEDS[0].replace(b"</channel>", bad), "x")[0].title == "Plant opens"


@pytest.mark.parametrize("day", ["0001-01-01", "202411", "250131"])
def test_a_price_on_a_doubtful_day_is_refused(day):
    with pytest.raises(InputError, match="not a date"):
        closes_in(f"Date,Close\n{day},1".encode(), "x")


def test_gzip_may_have_padding_and_a_few_members():
    assert gunzipped(gzip.compress(b"a") + gzip.compress(b"b") + bytes(9), 10) == b"ab"
    with pytest.raises(ValueError):
        gunzipped(gzip.compress(b"") * 1000, 10)


@pytest.mark.parametrize(
    ("text", "why"),
    [
        *((f"a: 1\nb: {value}", ":2: this is not a valid") for value in ("!!int ''", "!!bool x", "!!timestamp x")),
        ('a: "\\ud800"', "not a valid str"),
        ("a: 1" + ":1" * 100, "not a valid int"),
        ('a: "\\UFFFFFFFF"', "not valid YAML"),
        ("```yaml\na: 1\n```", "backticks"),
        ("a:\n\tb: 1", "not tabs"),
        ("a:\xa01\nb: 2", "non-breaking"),
    ],
)
def test_bad_yaml_is_refused_by_its_cause(tmp_path, text, why):
    (tmp_path / "x.yaml").write_bytes(text.encode())
    with pytest.raises(InputError, match=why):
        read_documents(tmp_path / "x.yaml")
