from datetime import date

import pytest

from perdure.equity.fiction import FIRST_DAY, NEW_FILING_DAY, recent_release_day, write_fictional_edgar


def test_one_company_files_between_the_two_days_and_no_note_passes_for_real(desk, open_at, tmp_path):
    tickers = write_fictional_edgar(tmp_path / "demo", through=FIRST_DAY)
    edgar = open_at(tmp_path / "demo")
    for ticker in tickers:
        note = desk.cover(edgar, ticker, FIRST_DAY)
        assert "This company is fictional" in note.markdown and "\n3. " in note.markdown
        assert "http" not in note.model_dump_json() and not desk.analysis.warnings
    write_fictional_edgar(tmp_path / "demo", through=NEW_FILING_DAY)
    assert [ticker for ticker in tickers if desk.cover(edgar, ticker, NEW_FILING_DAY)] == ["QUILL"]


@pytest.mark.parametrize("today", [date(2027, 3, 1), date(2028, 2, 29), date(2031, 7, 28), date(2064, 12, 31)], ids=str)
def test_the_demos_figures_are_never_stale(desk, open_at, tmp_path, today):
    tickers = write_fictional_edgar(tmp_path / "demo", through=today, recent=True)
    edgar = open_at(tmp_path / "demo")
    assert "(preliminary)" in desk.cover(edgar, "QUILL", recent_release_day(today)).markdown
    for ticker in tickers:
        assert "stale" not in desk.cover(edgar, ticker, today).markdown and not desk.analysis.warnings
