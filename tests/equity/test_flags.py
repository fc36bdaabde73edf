import json
from datetime import date, timedelta

import pytest

from perdure.equity.fiction import NEW_FILING_DAY
from perdure.equity.release.adjusted import adjusted_in
from perdure.equity.release.document import parse_document
from perdure.equity.watch import news_of
from tests.support.shared import needs_shared


def list_filing(folder, form, day, items=""):
    path = folder / "submissions" / "CIK9900000001.json"
    document = json.loads(path.read_text())
    row = {"accessionNumber": f"flag-{day}", "filingDate": str(day), "reportDate": "", "form": form, "items": items}
    for name, column in document["filings"]["recent"].items():
        column.insert(0, row[name])
    path.write_text(json.dumps(document))


@needs_shared
def test_a_restatement_is_a_red_flag_and_a_split_is_not(desk, real):
    note = desk.cover(real, "KHC", "2019-06-10")
    assert "**Restatement.** The company restated FY2018 Q3 net income from $630m to $619m" in note.markdown
    assert note.headline.endswith("Red flags: restatement; impairment.") and "split" not in note.markdown

    note = desk.cover(real, "NVDA", "2024-09-01")
    assert "10-for-1 stock split" in note.markdown and "diluted EPS $0.67 GAAP, $0.68 adjusted" in note.markdown
    assert not {"Restatement", "Dilution"} & {flag.title for flag in desk.analysis.flags}
    assert "above the company's guidance of 2024-05-22, $27,440m to $28,560m (+7.3% on the midpoint)" in note.markdown


@needs_shared
@pytest.mark.parametrize(
    ("symbol", "day", "title"),
    [("AMD", "2023-06-10", "Dilution"), ("1336917", "2023-03-01", "Cash flow is behind earnings")],
)
def test_figures_raise_flags(desk, real, symbol, day, title):
    desk.cover(real, symbol, day)
    assert {title, "Inventory outran sales"} <= {flag.title for flag in desk.analysis.flags}


@pytest.mark.parametrize(
    ("form", "items", "title"), [("8-K", "4.02,9.01", "non-reliance"), ("NT 10-K", "", "late filing")]
)
def test_an_alarming_filing_is_news_once_and_not_before_its_day(desk, open_at, folder, form, items, title):
    day = NEW_FILING_DAY + timedelta(10)
    list_filing(folder, form, day, items)
    list_filing(folder, "8-K", day + timedelta(1), "7.01")
    edgar = open_at(folder)
    assert "flag-" not in desk.cover(edgar, "QUILL", day - timedelta(1)).markdown

    note = desk.cover(edgar, "QUILL", day)
    assert note.headline.startswith(f"Red flag: {title}.") and note.materiality > 5
    assert f"flag-{day}" in note.markdown and f"New: {form} of {day}" in note.markdown
    assert news_of(edgar, "QUILL", date.max)[1][-1].type == "dev.perdure.edgar.flag"
    assert desk.cover(edgar, "QUILL", day + timedelta(400)) is None


def test_a_flag_says_all_that_its_item_covers_and_is_no_news_under_another_title(desk, open_at, folder):
    list_filing(folder, "8-K", NEW_FILING_DAY, "5.02,3.01")
    note = desk.cover(open_at(folder), "QUILL", NEW_FILING_DAY)
    assert "**Change in officers, directors or their pay.**" in note.markdown and "move of listing" in note.headline
    ((subject, kept),) = desk.notes.items()
    keys = [f"Old title:{key.partition(':')[2]}" if "flag-" in key else key for key in kept.state["flags"]]
    desk.notes[subject] = kept.model_copy(update={"state": kept.state | {"flags": keys}})
    assert "Red flag" not in desk.cover(open_at(folder), "QUILL", NEW_FILING_DAY, inputs="changed").headline


def test_an_adjusted_figure_comes_from_the_column_of_its_gaap_figure_or_not_at_all():
    rows = [
        ("Diluted EPS", "0.90", "(0.25)"),
        ("Charges", "0.10", "0.65"),
        ("Adjusted diluted EPS (1)", "1.00", "0.40"),
    ]
    table = "".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in rows)
    blocks = parse_document(f"<table>{table}</table>".encode(), "release")
    assert [each.adjusted for each in adjusted_in(blocks, {"eps_diluted": -0.25})] == [0.4]
    assert adjusted_in(blocks, {"eps_diluted": 0.25}) == ()
