"""Companies and their notes in Chromium, against `perdure up` on real filings."""

import csv
import io
from contextlib import closing
from typing import NamedTuple

import httpx
import pytest
from playwright.sync_api import expect

from perdure.store import notes
from perdure.store.database import Database
from tests.support.browser import check_page
from tests.support.command import QuickPerdure, wait_for
from tests.support.shared import EDGAR, needs_shared

pytestmark = [needs_shared, pytest.mark.slow]

HOSTILE = '=HYPERLINK("x") <b>|[a](b)'
VIEW = """\
ticker: NVDA
thesis: [{point: Margins hold, test: gross margin >= 90%}]
estimates: {FY2026 Q2: {revenue: 50bn, net_income: 20bn, capital_spending: 9bn}}
"""
# The texts of a table's cells: those that show in full, and those of which a part is hidden.
CELLS = """box => {
    const frame = box.getBoundingClientRect(), found = {whole: [], cut: []};
    for (const cell of box.querySelectorAll("th, td")) {
        const range = document.createRange(), label = cell.parentElement.firstElementChild;
        range.selectNodeContents(cell);
        const text = range.getBoundingClientRect();
        const isCovered = cell !== label && getComputedStyle(label).position === "sticky";
        const left = isCovered ? label.getBoundingClientRect().right : frame.left;
        const shown = Math.min(text.right, frame.right) - Math.max(text.left, left);
        if (shown > 1) found[shown > text.width - 1 ? "whole" : "cut"].push(cell.textContent);
    }
    return found;
}"""


class Site(NamedTuple):
    address: str
    tokens: dict[str, str]
    ids: dict[tuple[str, str], str]
    """Of the default team's notes, by ticker and date."""

    def open(self, tab, path, team="default"):
        tab.goto(self.address)
        tab.locator("input[name=token]").fill(self.tokens[team])
        tab.keyboard.press("Enter")
        expect(tab.get_by_role("link", name="Companies", exact=True)).to_be_visible()
        return tab.goto(self.address + path)

    def get(self, path, team="default"):
        return httpx.get(f"{self.address}/v1{path}", headers={"Authorization": f"Bearer {self.tokens[team]}"})


@pytest.fixture(scope="module")
def site(tmp_path_factory, cluster):
    """The default team has real notes, `many` has 60 copies of one, `daily` has a digest, and `empty` has nothing.

    `split` has notes from before and after a stock split, and one that keeps too little to show its share basis.
    """
    with closing(QuickPerdure(tmp_path_factory.mktemp("pages"), PERDURE_TEMPORAL_ADDRESS=cluster)) as perdure:
        perdure.configure(edgar=str(EDGAR))
        desk = {"kind": "agent", "name": "desk", "pipeline": "coverage", "subjects": ["AAPL"]}
        perdure.apply(desk | {"triggers": [{"cron": "0 7 1 1 *"}]}, team="daily")
        teams = ("default", "many", "daily", "split", "empty")
        tokens = {team: perdure.json("tokens", "create", "browser", "--team", team)["token"] for team in teams}
        _, address = perdure.up()
        perdure.run("agents", "trigger", "desk", "--team", "daily")
        (perdure.folder / "view.yaml").write_text(VIEW)
        perdure.run("view", "import", "view.yaml")
        perdure.run("cover", "AAPL", "WMT", "--as-of", "2025-03-20")
        perdure.run("cover", "AAPL", "NVDA", "ZZZZ", "--as-of", "2025-09-01", status=1)
        for day in ("2024-06-01", "2024-11-05"):
            perdure.run("cover", "NVDA", "--as-of", day, "--team", "split")
        with closing(Database(perdure.home / "perdure.db")) as database, database.write() as connection:
            before, after = sorted(notes.listing(connection, "split"), key=lambda note: note.known_at)
            figures = [each | {"fiscal_label": "FY2020 Q1"} for each in before.data["state"]["figures"]]
            bare = before.model_copy(update={"known_at": after.known_at, "data": {"state": {"figures": figures}}})
            copies = {"unknown": bare, "presplit": before, "postsplit": after}
            for name, note in copies.items():
                notes.save(connection, note.model_copy(update={"id": name}))
            written = notes.listing(connection, "default")
            for number in range(60):
                copy = {"id": f"copy{number:02}", "team": "many", "subject": str(number), "label": f"T{number:02}"}
                notes.save(connection, written[0].model_copy(update=copy | {"headline": HOSTILE}))
        wait_for(lambda: perdure.sql("SELECT 1 FROM rounds WHERE digest IS NOT NULL"), "the digest")
        yield Site(address, tokens, {(note.label, str(note.known_at)): note.id for note in written})


def downloaded(tab, name):
    with tab.expect_download() as download:
        tab.get_by_role("link", name=name, exact=True).click()
    return download.value.path().read_text(encoding="utf-8-sig")


def test_a_digest_leads_to_a_note_and_a_figure_to_its_filing(tab, site):
    site.open(tab, "/", "daily")
    tab.get_by_role("listitem").filter(has_text="AAPL: FY").get_by_role("link", name="note").click()
    # The filing is answered here, so that the browser follows the link without leaving the machine.
    tab.route("https://www.sec.gov/**", lambda route: route.fulfill(body="The filing"))
    tab.get_by_role("link", name="143,756").first.click()
    expect(tab).to_have_url("https://www.sec.gov/Archives/edgar/data/320193/0000320193-26-000006-index.html")


def test_companies_puts_what_needs_attention_first(tab, site):
    site.open(tab, "/companies")
    rows = tab.get_by_role("row").filter(has=tab.get_by_role("cell"))
    expect(rows).to_contain_text(["NVDA", "ZZZZ", "AAPL", "WMT"])
    expect(rows.first).to_contain_text("Your thesis is weakened")
    expect(rows.first.get_by_text("Below your estimate")).to_have_text("Below your estimate: FY2026 Q2 revenue")
    expect(rows.nth(2)).to_contain_text("Red flag: change in officers")
    check_page(tab)

    tab.get_by_role("link", name="Coverage failed").click()
    expect(tab.get_by_role("heading", level=1)).to_contain_text("failed")


def test_companies_has_search_pages_and_exports_in_which_text_stays_text(tab, site):
    site.open(tab, "/companies", "many")
    expect(tab.get_by_text(HOSTILE)).to_have_count(50)
    tab.get_by_role("link", name="Next").click()
    expect(tab.get_by_text(HOSTILE)).to_have_count(10)
    assert len(list(csv.DictReader(io.StringIO(downloaded(tab, "CSV"))))) == 60

    tab.get_by_role("searchbox").fill("t07")
    tab.keyboard.press("Enter")
    expect(tab.get_by_text(HOSTILE)).to_have_count(1)
    (row,) = csv.DictReader(io.StringIO(downloaded(tab, "CSV")))
    assert (row["ticker"], row["headline"]) == ("T07", f"'{HOSTILE}")
    assert r"\<b\>\|\[a\](b)" in downloaded(tab, "Markdown")


def test_an_empty_home_says_what_to_do_first(tab, site):
    site.open(tab, "/companies", "empty")
    expect(tab.get_by_text("perdure cover AAPL")).to_be_visible()
    check_page(tab)


def test_two_notes_are_compared_from_older_to_newer_whichever_is_picked_first(tab, site):
    older, newer = site.ids["AAPL", "2025-03-20"], site.ids["AAPL", "2025-09-01"]
    site.open(tab, f"/notes/{older}")
    tab.get_by_role("link", name="Compare with the note of 2025-09-01").click()

    expect(tab.get_by_text("From the note of 2025-03-20 to the note of 2025-09-01.")).to_be_visible()
    revenue = tab.get_by_role("row").filter(has=tab.get_by_role("cell", name="Revenue", exact=True))
    expect(revenue.get_by_role("cell")).to_have_text(["Revenue", "$124,300m", "$94,036m"])
    was, now = tab.locator("dl").filter(has_text="Revenue rose 9.6%").locator("dd").all()
    expect(was.locator("mark")).to_contain_text(["slowed.", "4.0%", "$124,300m"])
    expect(now.locator("mark")).to_contain_text(["accelerated.", "9.6%", "$94,036m"])
    shown = tab.locator("main").inner_text()
    assert not [markup for markup in ("**", "##", "| ", "([1]", "\\") if markup in shown]
    check_page(tab)

    tab.goto(f"{site.address}/notes/{newer}?since={older}")
    assert tab.locator("main").inner_text() == shown


def test_notes_that_cannot_be_compared_say_why(tab, site):
    assert site.open(tab, "/notes/AAPL?since=NVDA").status == 400
    expect(tab.get_by_text("Choose two notes on the same company.")).to_be_visible()
    assert tab.goto(f"{site.address}/notes/AAPL?since=0123456789").status == 404
    expect(tab.get_by_text("There is no note for '0123456789'.")).to_be_visible()


@pytest.mark.parametrize(
    ("ticker", "report", "period"),
    [
        ("AAPL", "AAPL-2025-08-01", "FY2025 Q3"),
        ("NVDA", "NVDA-2025-08-27", "FY2026 Q2"),
        ("WMT", "WMT-2025-03-14", "FY2025"),
    ],
)
def test_segment_charts_show_the_reports_own_numbers(tab, site, ticker, report, period):
    with (EDGAR.parent / "expected-reports.csv").open(encoding="utf-8") as file:
        expected = [row for row in csv.DictReader(file) if report in row["file"] and row["segment"]]
    site.open(tab, f"/notes/{ticker}")
    captions, bars = tab.locator("figcaption").all_inner_texts(), {}
    for caption, figure in zip(captions, tab.locator("figure").all(), strict=True):
        bars[caption] = figure.locator("rect title").all_text_contents()

    assert expected
    for row in expected:
        metric = row["metric"].replace("_", " ").capitalize()
        scale = f"(USD millions, {row['period_start']} to {row['period_end']})"
        drawn = [bar for title in bars if title.startswith(metric) and title.endswith(scale) for bar in bars[title]]
        assert f"{period}, {row['segment']}: {int(row['value']) // 10**6:,}" in drawn
    if ticker == "AAPL":
        products = next(drawn for title, drawn in bars.items() if "product line" in title)
        assert len(products) == 10 and "A year earlier, iPhone: 39,296" in products
        check_page(tab)


def test_a_note_and_its_figures_are_exported(tab, site):
    site.open(tab, "/notes/AAPL")
    assert downloaded(tab, "Note as Markdown") == site.get("/notes/AAPL").json()["markdown"]
    figures = downloaded(tab, "Figures as CSV")
    values = {row["metric"]: row["value"] for row in csv.DictReader(io.StringIO(figures))}
    assert (values["revenue"], values["eps_diluted"]) == ("94036000000", "1.57")
    assert site.get("/notes/AAPL/figures").content.decode("utf-8-sig").splitlines() == figures.splitlines()
    assert "| iPhone | 44582000000 | 39296000000 | USD |" in downloaded(tab, "Segments as Markdown")
    assert site.get("/notes/AAPL/figures", "empty").status_code == 404


def test_the_segments_that_are_not_nested_add_up(site):
    rows = csv.DictReader(io.StringIO(site.get("/notes/NVDA/segments").content.decode("utf-8-sig")))
    products = [row for row in rows if (row["metric"], row["cut"]) == ("revenue", "product")]
    assert {row["segment"] for row in products if row["is_nested"] == "True"} == {"Compute", "Networking"}
    assert sum(int(row["value"]) for row in products if row["is_nested"] == "False") == 46_743_000_000


def test_a_note_opens_at_its_latest_period_and_cuts_no_figure(tab, site):
    site.open(tab, "/notes/NVDA")
    tab.locator("figure summary").last.click()
    figures = tab.get_by_role("group", name="Figures", exact=True)
    assert {"Revenue", "FY2026 Q2", "46,743"} <= set(figures.evaluate(CELLS)["whole"])
    for box in tab.locator("article .scroll:visible").all():
        assert box.evaluate(CELLS)["cut"] == []
        box.evaluate("box => box.scrollBy(box.matches('.periods') ? -130 : 130, 0)")
        assert box.evaluate(CELLS)["cut"] == []
    figures.evaluate("box => box.scrollBy(-2000, 0)")
    assert {"Revenue", "FY2024 Q3", "18,120"} <= set(figures.evaluate(CELLS)["whole"])
    segments = tab.locator(".folding").filter(has_text="Compute & Networking").evaluate(CELLS)["whole"]
    assert "41,331" in segments and "USD millions" in segments[0]

    sizes = tab.locator(".charts > svg text").evaluate_all(
        "texts => texts.map(text => text.getAttribute('font-size') * text.getScreenCTM().a)"
    )
    assert min(sizes) >= 11


def test_a_comparison_marks_a_split_and_tells_versions_apart(tab, site):
    site.open(tab, "/notes/postsplit?since=presplit", "split")
    for name, old, new in (("Diluted EPS", "$0.60", "$0.67"), ("Diluted shares", "24,890m", "24,848m")):
        cells = tab.get_by_role("row").filter(has_text=name).get_by_role("cell")
        expect(cells).to_have_text([f"{name} Adjusted for the split", old, new])
    expect(tab.get_by_text("A 10-for-1 stock split lies between the notes.")).to_be_visible()
    check_page(tab)

    tab.goto(f"{site.address}/notes/postsplit?since=unknown")
    cells = tab.get_by_role("row").filter(has_text="Diluted EPS").get_by_role("cell")
    expect(cells).to_have_text(["Diluted EPS Not comparable", "$5.98", "$0.67"])
    expect(tab.locator("main")).to_contain_text(
        "2024-11-05 (earlier version) to the note of 2024-11-05 (later version)"
    )
    expect(tab.locator("th")).to_contain_text(["Figure", "(earlier version)", "(later version)"])


def test_a_companys_page_leads_to_a_preview_of_forgetting_it(tab, site):
    site.open(tab, "/notes/WMT")
    tab.get_by_role("button", name="Forget WMT").click()
    expect(tab).to_have_url(f"{site.address}/memory/forget/preview")
    expect(tab.locator("main")).to_contain_text("WMT")
    assert site.get("/notes/WMT").status_code == 200
