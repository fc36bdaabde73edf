"""Notes that draw on reports, 8-Ks, Form 4s and 6-Ks."""

import csv
import json
import re
from datetime import UTC, date, datetime, timedelta

import pytest

from perdure.core import clock
from perdure.equity.checkpoints import Research
from perdure.equity.edgar.filings import parse_columns
from perdure.equity.fiction import FIRST_DAY, NEW_FILING_DAY, RELEASE_DAY
from perdure.equity.figures import concepts
from perdure.equity.figures.history import company_figures
from perdure.equity.filing_evidence import filing_evidence
from perdure.equity.stages import Assignment, analyse, is_unchanged
from perdure.equity.watch import EARNINGS, FLAG, news_of
from tests.equity.report.inline import Page
from tests.equity.test_events import TITLE, form4
from tests.support.edgar_server import EdgarServer, Fault
from tests.support.shared import EDGAR, SHARED, needs_shared

pytestmark = pytest.mark.slow

CIK = 9900000001
REFUSAL = b"<html><title>SEC.gov | Your Request Originates from an Undeclared Automated Tool</title></html>"
LATER = NEW_FILING_DAY + timedelta(10)
REASON = "Arms revenue increased due to &lt;b&gt;demand&lt;/b&gt; from [car makers](http://x.example)."


def edit_list(folder, change):
    path = folder / "submissions" / f"CIK{CIK}.json"
    document = json.loads(path.read_text())
    change(document["filings"]["recent"])
    path.write_text(json.dumps(document))


def file(server, form, day, data, items="", name="main.htm"):
    """List a filing, and serve its document."""
    accession = f"{form}-{day}-{len(server.documents)}"
    row = {"accessionNumber": accession, "filingDate": str(day), "form": form, "items": items, "primaryDocument": name}

    def add(columns):
        columns.setdefault("primaryDocument", [""] * len(columns["form"]))
        for column, values in columns.items():
            values.insert(0, row.get(column, ""))

    edit_list(server.folder, add)
    server.documents[f"/Archives/edgar/data/{CIK}/{accession.replace('-', '')}/{name.rpartition('/')[2]}"] = data
    index = f"<table><tr><th>Type</th></tr><tr><td>{form}</td><td><a href='{name}'>x</a></td></tr></table>"
    server.documents[f"/Archives/edgar/data/{CIK}/{accession}-index.html"] = index.encode()


def quiet(desk, edgar, day):
    assignment = Assignment(run_id="run", team="team", symbol="QUILL", as_of=day, inputs_digest="")
    return is_unchanged(edgar, assignment, desk.notes.get)


@pytest.fixture
def report(open_at, folder, server):
    """QUILL's latest 10-Q with two segments, on the server. Gives its path there."""
    figures = {each.key: each for each in company_figures(open_at(folder), "QUILL", None)}
    quarters = [figures[f"revenue:FY{year} Q3"] for year in (2025, 2024)]
    now, then = (round(each.value / 1e6, 1) for each in quarters)
    page = Page(periods=[(each.period_start, each.period_end) for each in quarters])
    page.table(
        page.row("Revenue", now, then),
        page.row(
            "Net income", *(figures[f"net_income:FY{year} Q3"].value / 1e6 for year in (2025, 2024)), "NetIncomeLoss"
        ),
        page.row("Arms", round(now - 100, 1), round(then - 100, 1), seg="Arms"),
        page.row("Care", 100, 100, seg="Care"),
    )
    page.text(
        "Item 2. Management's Discussion and Analysis", *["Overview"] * 15, REASON, "Item 4. Controls and Procedures"
    )
    page.text("Management identified a material weakness in the accounting for inventory.")
    accession = quarters[0].terms[0].accession
    edit_list(
        folder,
        lambda columns: columns.update(
            primaryDocument=["q.htm" * (each == accession) for each in columns["accessionNumber"]]
        ),
    )
    path = f"/Archives/edgar/data/{CIK}/{accession.replace('-', '')}/q.htm"
    server.documents[path] = page.html().encode()
    return path


def test_a_report_gives_its_figures_before_the_tagged_data_does_and_is_no_news_then(desk, open_at, server, report):
    edgar = open_at(server.url)
    server.facts_through = FIRST_DAY
    assert desk.cover(edgar, "QUILL", RELEASE_DAY).basis == "preliminary"
    note = desk.cover(edgar, "QUILL", NEW_FILING_DAY)
    assert (
        note.basis == "reconciled" and not note.state["awaiting_facts"] and "| Care | 100.0 | 100.0 |" in note.markdown
    )
    assert note.headline.startswith("Red flag: material weakness.") and "Arms made all of the increase" in note.headline
    assert r"“Arms revenue increased due to \<b\>demand\</b\> from \[car makers\](http://x.example).”" in note.markdown
    assert quiet(desk, edgar, NEW_FILING_DAY)
    server.facts_through = None
    assert quiet(desk, edgar, LATER) and desk.cover(edgar, "QUILL", LATER) is None


@pytest.mark.parametrize(
    ("spoil", "why"),
    [
        (lambda data: Fault(body=data[:-200]), "is cut short"),
        (lambda _: Fault(body=REFUSAL), "is the SEC's refusal page"),
        (lambda _: Fault(503), "could not be fetched"),
    ],
)
def test_a_report_that_does_not_arrive_whole_is_named_and_sought_again(desk, open_at, server, report, spoil, why):
    edgar = open_at(server.url)
    server.fail("q.htm", spoil(server.documents[report]), times=9)
    note = desk.cover(edgar, "QUILL", NEW_FILING_DAY)
    assert f"Could not check the 10-Q of {NEW_FILING_DAY}: it {why}." in note.markdown
    assert note.figures and "## Segments" not in note.markdown and quiet(desk, edgar, LATER)
    server.mend()
    assert not quiet(desk, edgar, LATER) and "## Segments" in desk.cover(edgar, "QUILL", LATER).markdown


def test_a_release_that_is_a_refusal_page_is_not_kept(desk, open_at, server):
    edgar = open_at(server.url)
    desk.cover(edgar, "QUILL", FIRST_DAY)
    server.fail("words.htm", Fault(body=REFUSAL))
    note = desk.cover(edgar, "QUILL", RELEASE_DAY)
    assert "could not check" in note.headline and "refusal page" in note.markdown
    assert desk.cover(edgar, "QUILL", RELEASE_DAY).basis == "preliminary"


def test_a_departure_wakes_coverage_and_a_pay_plan_does_not(desk, open_at, server):
    edgar = open_at(server.url)
    desk.cover(edgar, "QUILL", NEW_FILING_DAY)
    file(
        server, "8-K", LATER, f"<p>{TITLE}</p><p>The committee adopted a bonus plan for the year.</p>".encode(), "5.02"
    )
    assert quiet(desk, edgar, LATER) and news_of(edgar, "QUILL", LATER)[1][-1].type != FLAG
    server.requests.clear()
    assert quiet(desk, edgar, LATER + timedelta(300)) and len(server.requests) == 1

    said = "Ann Lee resigned as Chief Financial Officer with effect from today."
    file(server, "8-K", LATER, f"<p>{TITLE}</p><p>{said}</p>".encode(), "5.02")
    file(server, "4", LATER, form4(("S", 1000, 20), ("A", 70, 0), issuer=CIK), name="xslF345X05/f.xml")
    note = desk.cover(edgar, "QUILL", LATER)
    assert note.headline.startswith("Red flag: CFO departure.") and f"“{said}”" in note.markdown
    assert "bought none; sold 1,000 shares for $20,000" in note.markdown and "70 awarded" in note.markdown
    assert "their pay" not in note.markdown and news_of(edgar, "QUILL", LATER)[1][-1].type == FLAG


def test_results_in_a_6k_wake_coverage_and_other_6ks_do_not(desk, open_at, server):
    edgar = open_at(server.url)
    desk.cover(edgar, "QUILL", NEW_FILING_DAY)
    file(server, "6-K", LATER, b"<p>Quillon October Revenue Report</p><p>Sales were EUR 1.5 million.</p>")
    assert quiet(desk, edgar, LATER)
    title = "Quillon Reports Fourth Quarter Results"
    file(server, "6-K", LATER, f"<p>{title}</p><p>Net income was EUR 7.5 million.</p>".encode())
    assert not quiet(desk, edgar, LATER) and news_of(edgar, "QUILL", LATER)[1][-1].type == EARNINGS
    assert desk.cover(edgar, "QUILL", LATER).headline == f"The 6-K of {LATER} announces results: “{title}”."
    assert quiet(desk, edgar, LATER)


@pytest.mark.parametrize(
    ("stamp", "known"),
    [
        ("2024-08-01T18:03:34.000Z", "2024-08-01"),
        ("2024-08-02T00:30:00.000Z", "2024-08-01"),
        ("2024-08-02T06:01:00.000Z", "2024-08-02"),
        ("2024-08-02T00:00:00.000Z", "2024-08-02"),
        ("2019-01-01T12:00:00.000Z", "2024-08-02"),
        (None, "2024-08-02"),
    ],
)
def test_a_filing_is_known_on_the_evening_that_it_is_accepted(stamp, known):
    columns = {"accessionNumber": ["a"], "form": ["10-Q"], "filingDate": ["2024-08-02"], "acceptanceDateTime": [stamp]}
    assert str(parse_columns(columns)[0].known) == known


def test_a_report_accepted_in_the_evening_is_read_that_day_and_not_before(desk, open_at, server, report):
    eve = NEW_FILING_DAY - timedelta(1)
    stamps = {str(NEW_FILING_DAY): f"{eve}T18:03:00.000Z"}
    edit_list(
        server.folder, lambda columns: columns.update(acceptanceDateTime=list(map(stamps.get, columns["filingDate"])))
    )
    edgar = open_at(server.url)
    assert "## Segments" not in desk.cover(edgar, "QUILL", eve - timedelta(1)).markdown
    assert "## Segments" in desk.cover(edgar, "QUILL", eve).markdown and quiet(desk, edgar, NEW_FILING_DAY)


def test_polls_ask_for_late_facts_less_and_less_often(open_at, server, monkeypatch):
    edgar, start, asked = open_at(server.url), datetime(2025, 11, 1, tzinfo=UTC), []
    company = edgar.resolve("QUILL")
    for minute in range(600):
        monkeypatch.setattr(clock, "now", lambda minute=minute: start + timedelta(minutes=minute))
        asked += [minute] * edgar.is_time_to_ask(company, "note")
    assert asked[:6] == [0, 1, 2, 3, 5, 8] and asked[-1] - asked[-2] == 60
    assert edgar.is_time_to_ask(company, "a later note")


@pytest.mark.parametrize("is_same_company", [True, False])
def test_a_successor_keeps_the_history_that_its_comparatives_bear_out(desk, open_at, folder, server, is_same_company):
    whole = {each.key: each.value for each in company_figures(open_at(folder), "QUILL", None)}
    path, old = folder / "companyfacts" / f"CIK{CIK}.json", 9900000009

    def part(keep, scale=1):
        document = json.loads(text)
        for concept in document["facts"]["us-gaap"].values():
            for unit, facts in concept["units"].items():
                concept["units"][unit] = [each | {"val": each["val"] * scale} for each in facts if keep(each["filed"])]
        return json.dumps(document)

    text = path.read_text()
    path.write_text(part(lambda filed: filed >= str(NEW_FILING_DAY)))
    path.with_name(f"CIK{old}.json").write_text(
        part(lambda filed: filed < str(NEW_FILING_DAY), 1 if is_same_company else 3)
    )
    found = {each.key: each.value for each in company_figures(open_at(folder), "QUILL", None)}
    assert (found == whole) == is_same_company and all(whole[key] == value for key, value in found.items())
    edgar = open_at(server.url)
    company = edgar.resolve("QUILL")
    assert edgar.succeeds(company, company.model_copy(update={"cik": old}), concepts.ALL) == is_same_company
    assert (f"(CIK {old})" in desk.cover(open_at(folder), "QUILL", NEW_FILING_DAY).markdown) == is_same_company


def test_guidance_in_a_checkpoint_of_format_1_is_still_scored(desk, open_at, folder):
    note = desk.cover(open_at(folder), "QUILL", NEW_FILING_DAY)
    revenue = next(each.value for each in note.figures if each.metric == "revenue")
    guided = {"low": revenue - 9e6, "high": revenue - 1e6, "filed": "2025-07-24", "accession": "a"}
    stored = desk.research.model_dump(mode="json", exclude={"disclosures"}) | {"format": 1, "guided": guided}
    assignment = Assignment(run_id="run", team="team", symbol="QUILL", as_of=NEW_FILING_DAY, inputs_digest="")
    (said,) = analyse(desk.memory, assignment, Research.model_validate_json(json.dumps(stored))).expectations
    assert "was above the company's guidance of 2025-07-24" in said.text


@needs_shared
@pytest.mark.parametrize("day", ["2025-05-28", "2025-08-27"])
def test_nvidia_notes_name_data_center_h20_and_the_buyback_with_sources(desk, real, day):
    note = desk.cover(real, "NVDA", day)
    for word in ("Data Center", "H20", "buyback"):
        assert re.search(rf"^ *(?:-|\d\.) .*{word}.* \(\[\d+\]", note.markdown, re.MULTILINE), word
    assert ("$4.5 billion charge associated with H20" in note.headline) == (day == "2025-05-28")


@needs_shared
def test_a_part_that_moves_against_the_company_is_told_in_a_whole_sentence(desk, real):
    note = desk.cover(real, "NVDA", "2025-08-30")
    assert "against $3,667m a year earlier, while revenue for the whole company rose." in note.markdown


@needs_shared
def test_a_preliminary_note_has_the_quarters_buyback_and_the_last_balance_sheet(desk, open_at):
    with EdgarServer(EDGAR, today=date(2025, 5, 28)) as server:
        server.facts_through = date(2025, 5, 27)
        note = desk.cover(open_at(server.url), "NVDA", server.today)
    assert note.basis == "preliminary" and "$4.5 billion charge" in note.headline
    assert "buybacks of $14,095m in FY2026 Q1" in note.markdown and "$43,210m at 2025-01-26" in note.markdown


@needs_shared
def test_a_persona_gets_the_same_evidence_and_nothing_later(real):
    found = filing_evidence(real, "NVDA", date(2025, 8, 27))
    assert {"label": "Data Center", "value": 41_096e6, "year_ago": 26_272e6} in found["segments"][2]["parts"]
    assert found["guidance"][0].items() >= {"period": "FY2026 Q3", "low": 52_920e6, "high": 55_080e6}.items()
    assert found["sources"][str(found["one_off_items"][0]["sources"][0])].startswith("https://www.sec.gov/")
    assert "46743" not in json.dumps(filing_evidence(real, "NVDA", date(2025, 8, 26)))


@needs_shared
def test_risks_are_set_against_the_last_10k_that_the_source_holds(desk, real):
    note = desk.cover(real, "NVDA", "2025-02-26").markdown
    assert "against those in the 10-K of 2023-02-24" in note and "**Gone:** “The COVID-19 pandemic" in note
    assert "| Segment, FY2025, " in note and "On the whole year: “" in note


@needs_shared
def test_debt_cash_and_inventory_are_the_expected_ones(open_at):
    edgar, found = open_at(EDGAR / "balance"), {}
    with (SHARED / "expected-balance.csv").open() as file:
        rows = list(csv.DictReader(file))
    for cik in {row["cik"] for row in rows}:
        found |= {(cik, each.metric, str(each.period_end)): each.value for each in company_figures(edgar, cik, None)}
    keys = [(row["cik"], row["metric"].removeprefix("total_"), row["period_end"]) for row in rows]
    assert rows and [found.get(key) for key in keys] == [int(row["value"]) for row in rows]


@needs_shared
def test_distress_and_cash_burn_lead_their_notes(desk, open_at):
    edgar = open_at(EDGAR / "balance")
    note = desk.cover(edgar, "57725", "2023-05-20")
    assert note.headline.startswith("Red flags: debt turned current; short runway; negative equity; impairment.")
    assert "All of $628.4m is due within a year" in note.markdown and "Impairments of $72.5m" in note.markdown
    note = desk.cover(edgar, "1372514", "2026-04-01")
    assert "Cash with short-term investments fell 36.2%" in note.headline and "about 20 months" in note.markdown
    note = desk.cover(edgar, "63908", "2026-03-01")
    assert "Red flag" not in note.headline and re.search(r"^\| Diluted EPS.* \| 11.95 \|$", note.markdown, re.MULTILINE)
