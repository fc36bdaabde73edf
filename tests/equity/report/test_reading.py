import csv
import gzip
from collections import defaultdict

import pytest

from perdure.core.errors import InputError
from perdure.equity.release.reading import read_release_file
from perdure.equity.report import inline
from perdure.equity.report.reading import read_report_file
from tests.equity.report.inline import Page
from tests.support.shared import EDGAR, SHARED, needs_shared

OWN = {"view": "OperatingSegments"}
CONTRACTS = "RevenueFromContractWithCustomerExcludingAssessedTax"


@pytest.fixture
def page():
    page = Page()
    return page.table(page.row("Revenue", 1000, 900), page.row("Net income", 100, 90, "NetIncomeLoss"))


@pytest.fixture
def read(tmp_path):
    def read(page, metric="revenue"):
        (path := tmp_path / "report.htm").write_bytes(page if isinstance(page, bytes) else page.html().encode())
        return {each.segment: each.value / 1e6 for each in read_report_file(path) if each.metric == metric}

    return read


@needs_shared
@pytest.mark.parametrize(("name", "reader"), [("reports", read_report_file), ("banks", read_release_file)])
def test_real_files_give_every_expected_figure(name, reader):
    expected = defaultdict(dict)
    with (SHARED / f"expected-{name}.csv").open() as rows:
        for row in csv.DictReader(rows):
            key = row["metric"], row.get("segment") or None, row["period_start"], row["period_end"]
            expected[row["file"]][key] = float(row["value"])
    assert len(expected) == len(list((EDGAR / name).iterdir()))
    for file, wanted in expected.items():
        found = {(f.metric, f.segment, str(f.period_start), str(f.period_end)): f.value for f in reader(SHARED / file)}
        assert {key: found.get(key) for key in wanted} == wanted, file


@needs_shared
def test_two_tables_of_one_total_are_not_both_counted_towards_it():
    figures = [each for each in read_report_file(EDGAR / "reports" / "AAPL-2025-08-01.htm.gz") if each.segment]
    lines = {each.segment: each for each in figures if each.cut == "product"}
    assert lines["Products"].is_nested
    assert sum(each.value for each in lines.values() if not each.is_nested) == 94_036_000_000


def test_segments_are_named_by_the_heading_of_their_rows_and_include_sales_between_them(page, read):
    page.table(
        ["Pumps &amp; Valves segment<sup>(1)</sup>"],
        page.row("External sales", 600, 550, seg="Flow"),
        page.row("Total revenues", 900, 800, seg="Flow", **OWN),
        ["Motors"],
        page.row("External sales", 400, 350, seg="Motors"),
        page.row("Total revenues", 450, 400, seg="Motors", **OWN),
        page.row("Eliminations", -350, -300, view="IntersegmentElimination"),
    )
    assert read(page) == {None: 1000, "Pumps & Valves": 900, "Motors": 450}


def test_a_second_block_of_columns_has_its_own_names(page, read):
    def block(names):
        facts = [page.fact(value, seg=member, **OWN) for member, (_, value) in names.items()]
        return [["(in millions)", *(label for label, _ in names.values())], ["Total net revenue", *facts]]

    first, second = {"Ccb": ("Consumer Bank", 500), "Cib": ("Markets", 300)}, {"Awm": ("Wealth", 200)}
    assert read(page.table(*block(first), *block(second))) == {
        None: 1000,
        "Consumer Bank": 500,
        "Markets": 300,
        "Wealth": 200,
    }


@pytest.mark.parametrize("second", [100, 900], ids=["short", "over"])
def test_parts_that_do_not_make_the_whole_are_left_out(page, read, second):
    page.table(page.row("East", 500, 400, seg="East"), page.row("West", second, 90, seg="West"))
    page.table(
        page.row("East", 50, 40, "OperatingIncomeLoss", seg="East"),
        page.row("West", 9, 8, "OperatingIncomeLoss", seg="West"),
    )
    assert read(page) == {None: 1000} and read(page, "operating_income") == {}


def test_the_concept_of_the_total_beats_one_with_more_members(page, read):
    page.table(
        *(page.row(name, value, 1, CONTRACTS, seg=name) for name, value in (("East", 560), ("West", 380), ("Hub", 5))),
        *(page.row(name, value, 1, seg=name) for name, value in (("East", 600), ("West", 400))),
    )
    assert read(page) == {None: 1000, "East": 600, "West": 400}


def test_a_subtotal_and_its_lines_are_both_given_and_counted_once(page, tmp_path):
    lines = [("Car sales", 600, 500), ("Car leasing", 100, 150), ("Total cars", 700, 650), ("Energy", 300, 250)]
    page.table(*(page.row(label, now, then, prod=label.title().replace(" ", "")) for label, now, then in lines))
    (path := tmp_path / "report.htm").write_text(page.html())
    parts = {each.segment: (each.is_nested, each.year_ago) for each in read_report_file(path) if each.segment}
    assert parts == {label: (label.startswith("Car "), then * 10**6) for label, _, then in lines}


def test_products_within_subsegments_are_named_by_the_row_above(page, read):
    page.table(
        ["ALDERA"],
        page.row("Worldwide", 300, 250, seg="Drugs", sub="Oncology", prod="Aldera"),
        ["BIRCHEX"],
        page.row("Worldwide", 100, 90, seg="Drugs", sub="Oncology", prod="Birchex"),
        ["Total Oncology"],
        page.row("Worldwide", 400, 340, seg="Drugs", sub="Oncology"),
        ["Vaccines"],
        page.row("Worldwide", 200, 190, seg="Drugs", sub="Vaccines"),
        ["TOTAL DRUGS"],
        page.row("Worldwide", 600, 530, seg="Drugs"),
        ["TOTAL DEVICES"],
        page.row("Worldwide", 400, 370, seg="Devices"),
    )
    assert read(page) == {None: 1000, "DRUGS": 600, "DEVICES": 400} | {
        "Total Oncology": 400,
        "Vaccines": 200,
        "ALDERA": 300,
        "BIRCHEX": 100,
    }


def test_regions_of_the_only_product_and_products_of_the_only_segment_are_the_companys(page, read):
    page.table(
        page.row("Americas", 700, 600, geo="Am", prod="Streams"), page.row("Europe", 290, 280, geo="Eu", prod="Streams")
    )
    assert read(page) == {None: 1000, "Americas": 700, "Europe": 290}
    other = Page()
    other.table(
        other.row("Plans", 800, 700, seg="Reportable", prod="Plans"),
        other.row("Set-up", 200, 200, seg="Reportable", prod="Setup"),
        other.row("Revenue", 1000, 900),
    )
    assert read(other) == {None: 1000, "Plans": 800, "Set-up": 200}


def test_segments_that_are_tagged_only_by_region_are_given_so(page, read):
    values = {("Upstream", "US"): 100, ("Upstream", "NonUs"): 200, ("Fuels", "US"): 300, ("Fuels", "NonUs"): 400}
    page.table(["Revenues", *(page.fact(value, seg=seg, geo=geo) for (seg, geo), value in values.items())])
    assert read(page)["Fuels: United States"] == 300 and len(read(page)) == 5


def test_one_label_never_has_two_values_and_other_axes_are_ignored(page, read):
    page.table(page.row("Europe", 600, 500, seg="Europe"), page.row("Asia", 400, 400, seg="Asia"))
    page.table(page.row("Europe", 550, 500, geo="Europe"), page.row("Japan", 450, 400, geo="Japan"))
    page.table(page.row("Big buyer", 300, 200, seg="Europe", who="A"), page.row("Others", 700, 700, who="B"))
    assert read(page) == {None: 1000, "Europe": 600, "Asia": 400, "Europe (market)": 550, "Japan": 450}


@pytest.mark.parametrize(
    "save",
    [
        lambda html: gzip.compress(html.encode()),
        lambda html: html.encode("utf-16"),
        lambda html: html.encode("cp1252"),
        lambda html: html.replace("><", ">\r\n<").encode("utf-8-sig"),
        lambda html: html.replace("nonFraction", "nonfraction").replace("contextRef", "contextref").encode(),
        lambda html: f"<DOCUMENT>\n<TYPE>10-Q\n<TEXT>\n<XBRL>\n{html}\n</XBRL>\n</TEXT>\n</DOCUMENT>".encode(),
    ],
    ids=["gzip", "utf-16", "windows", "crlf and a mark", "saved by a browser", "wrapped"],
)
def test_a_report_as_people_save_it_reads_the_same(page, read, save):
    page.table(page.row("Café’s", 600, 500, seg="Cafes"), page.row("Shops", 400, 400, seg="Shops"))
    page.text("The company’s café sales rose in the quarter, and so did those of its shops. " * 5)
    assert read(save(page.html())) == {None: 1000, "Café's": 600, "Shops": 400}


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda html: html[:-300], "Could not check .* cut short"),
        (
            lambda _: "<html><title>SEC.gov | Request Rate Threshold Exceeded</title></html>",
            "Could not check .* refusal",
        ),
        (lambda _: "", "is empty"),
        (lambda _: "<html><body>Results</body></html>", "not a 10-Q or 10-K.*perdure release"),
        (lambda html: html.replace("us-gaap:", "x:"), "tags no income statement"),
        (lambda html: html.replace("<table>", "<div>" * 3000 + "<table>"), "nested over"),
        (lambda _: "%PDF-1.7", "is a PDF"),
    ],
)
def test_what_is_no_whole_report_is_refused_by_name(page, read, spoil, said):
    with pytest.raises(InputError, match=said):
        read(spoil(page.html()).encode())


def test_a_report_over_the_limit_is_refused_unread(page, read, monkeypatch):
    monkeypatch.setattr(inline, "MAX_TAGS", 10)
    with pytest.raises(InputError, match="over the limit"):
        read(page)
