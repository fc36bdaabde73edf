import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest

from perdure.core import clock
from perdure.core.errors import NewerFormatError
from perdure.equity.fiction import FIRST_DAY, NEW_FILING_DAY
from perdure.memory.record import Filter, Scope
from tests.equity.conftest import Desk
from tests.support.shared import needs_shared

TEAM = Scope(team_id="team")


def remembered(memory):
    return memory.list(TEAM, Filter(history=True))


def row(note, title):
    line = next(line for line in note.markdown.splitlines() if line.startswith(f"| {title}"))
    return [re.sub(r"\]\[\d+\]|[\[†≈ ]", "", cell) for cell in line.split("|")[2:-1]]


@needs_shared
def test_a_note_knows_nothing_later_then_is_unchanged_then_says_what_changed(desk, real):
    first = desk.cover(real, "AAPL", "2024-11-15")
    assert first.title == "Apple Inc. (AAPL): FY2024 Q4"
    assert "2025" not in first.markdown and "-25-" not in first.markdown
    assert "Net income fell 35.8%, mainly on tax" in first.markdown
    assert "diluted EPS $0.97" in first.headline
    before = remembered(desk.memory)
    assert max(record.known_at for record in before) <= clock.end_of(date(2024, 11, 15))

    assert desk.cover(real, "AAPL", "2024-11-16") is None
    assert desk.research.latest_figures == first.figures and remembered(desk.memory) == before

    second = desk.cover(real, "AAPL", "2025-02-15")
    assert "revenue $94,930m → $124,300m" in second.markdown
    assert "Then “Revenue growth accelerated”; now “Revenue growth slowed”" in second.markdown
    assert row(second, "Revenue")[-2:] == ["124,300", "395,760"] and len(row(second, "Revenue")) == 9


@needs_shared
def test_every_amount_in_the_table_has_a_link_or_its_working(desk, real):
    note = desk.cover(real, "WMT", "2026-05-01").markdown
    rows = [line.split(" | ") for line in note.splitlines() if line.startswith("| ")]
    for title, *cells, _ in (cells for cells in rows[3:] if "*" not in cells[0]):
        name = title.removeprefix("| ").removesuffix(" (USD)")
        for label, cell in zip(rows[0][1:], cells, strict=False):
            worked = re.search(rf"^- {name}: .*{label} = ", note, re.MULTILINE) or name == "Free cash flow"
            assert worked if cell.endswith("†") else re.fullmatch(r"\[.+\]\[\d+\]", cell)
    assert set(re.findall(r"\[(\d+)\]", note)) >= set(re.findall(r"^\[(\d+)\]: https://www.sec.gov/", note, re.M))
    assert set(re.findall(r"\]\[(\d+)\]", note)) <= set(re.findall(r"^\[(\d+)\]: ", note, re.M))


@needs_shared
def test_a_split_is_a_split_and_the_table_has_one_share_basis(desk, real):
    note = desk.cover(real, "NVDA", "2024-09-01")
    assert "10-for-1 stock split" in note.markdown and "revised" not in note.markdown
    assert row(note, "Diluted EPS")[2:8] == ["0.08", "0.25", "0.37", "0.49", "0.60", "0.67"]


@needs_shared
def test_a_restatement_is_reported_and_a_loss_has_no_growth_rate(desk, real):
    note = desk.cover(real, "KHC", "2019-06-10")
    assert "FY2018 Q3 net income from $630m to $619m" in note.markdown and "split" not in note.markdown
    assert "net income −$12,568m, diluted EPS" in note.headline
    assert "net_income_yoy" not in {measure.name for measure in desk.analysis.measures}


@needs_shared
def test_nothing_is_compared_across_a_recast(desk, real):
    note = desk.cover(real, "AMD", "2018-05-10")
    assert "has recast revenue" in note.markdown
    assert {"revenue_qoq", "revenue_ttm"}.isdisjoint(measure.name for measure in desk.analysis.measures)
    assert "+39.8% y/y" in note.headline


@needs_shared
@pytest.mark.parametrize(
    ("symbol", "as_of", "said", "unsaid"),
    [
        ("JPM", "2026-05-15", "| *Efficiency ratio*", "| Operating cash flow"),
        ("TSM", "2025-06-01", "| TWD billions | FY2020 |", "$"),
        ("DLR", "2026-03-01", "Net income fell 48.0%, mainly on non-operating items", "| Free cash flow"),
        ("72333", "2024-03-25", "14 weeks against 13", "stale"),
        ("72333", "2026-05-15", "These figures are stale", "Item 2.02"),
        ("UAA", "2022-08-15", "| Transition 2022 | FY2023 Q1 |", "FY2022"),
        ("AAPL", "2024-08-01", "(Item 2.02) was filed on 2024-08-01", "85,777"),
        ("SNOW", "2020-12-10", "only 2 of the last eight quarters", "TTM |"),
    ],
)
def test_a_note_suits_its_company_and_its_date(desk, real, symbol, as_of, said, unsaid):
    note = desk.cover(real, symbol, as_of).markdown
    assert said in note and unsaid not in note


def test_a_report_counts_as_seen_only_once_its_facts_arrive(desk, open_at, server):
    edgar = open_at(server.url)
    server.facts_through = FIRST_DAY
    early = desk.cover(edgar, "QUILL", NEW_FILING_DAY)
    assert "A 10-Q was filed on 2025-10-30" in early.markdown and early.basis == "preliminary"
    server.facts_through = None
    late = desk.cover(edgar, "QUILL", NEW_FILING_DAY)
    assert late.basis == "reconciled" and "was filed on" not in late.markdown


def test_repeated_and_simultaneous_runs_give_one_note_and_one_set_of_memories(desk, open_at, folder):
    edgar = open_at(folder)
    desk.cover(edgar, "QUILL", FIRST_DAY)

    def again(_):
        other = Desk(desk.memory)
        other.notes = desk.notes
        return other.cover(edgar, "QUILL", NEW_FILING_DAY, keep=False)

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(again, range(2))
    assert first == second == again(None)
    assert len(remembered(desk.memory)) == 12


def test_follow_ups_come_from_memory(desk, open_at, folder):
    edgar = open_at(folder)
    desk.cover(edgar, "QUILL", FIRST_DAY)
    assert desk.cover(edgar, "QUILL", NEW_FILING_DAY, keep=False).markdown.count("- Then “") == 3
    desk.memory.remove(TEAM, Filter(agent_id="analysis", tags=("margin",)))
    assert desk.cover(edgar, "QUILL", NEW_FILING_DAY).markdown.count("- Then “") == 2


def test_new_inputs_give_a_new_note_that_ranks_as_no_news(desk, open_at, folder):
    assert desk.cover(open_at(folder), "MARLO", FIRST_DAY).materiality > 0
    note = desk.cover(open_at(folder), "MARLO", FIRST_DAY, inputs="new persona")
    assert "No new filing" in note.markdown and note.materiality == 0


def test_a_companys_name_cannot_become_markup(desk, open_at, folder):
    row = {"cik_str": 9900000001, "ticker": "QUILL", "title": "<b>[Q](x)\n# *Co*"}
    (folder / "company_tickers.json").write_text(json.dumps({"0": row}))
    assert desk.cover(open_at(folder), "QUILL", FIRST_DAY).markdown.startswith(r"# \<b\>\[Q\](x) \# \*Co\* (QUILL)")


def test_state_from_a_newer_release_is_refused(desk, open_at, folder):
    desk.cover(open_at(folder), "QUILL", FIRST_DAY)
    desk.notes["9900000001"].state.update(format=3, novelty=True)
    with pytest.raises(NewerFormatError):
        desk.cover(open_at(folder), "QUILL", FIRST_DAY)
