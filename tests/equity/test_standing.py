from datetime import date, timedelta

import pytest

from perdure.core import clock
from perdure.equity.fiction import FIRST_DAY, NEW_FILING_DAY, RELEASE_DAY, recent_release_day, write_fictional_edgar
from perdure.equity.note.comparison import compare
from perdure.equity.standing import standings
from perdure.store import notes, runs
from perdure.store.runs import Request, Run
from tests.support.stores import on_both


@pytest.fixture
def run_on(services):
    def stored(subject, status):
        run = Run(pipeline="coverage", stages=(), request=Request(), queue="q", subject=subject, status=status)
        with services.database.write() as connection:
            runs.create(connection, run)
        return run

    return stored


@pytest.fixture
def cover(services, desk, open_at, folder, run_on):
    """Stores the note that the stages write. `state` replaces fields of its state, and drops those given as None."""

    def stored(ticker, day, edgar=folder, **state):
        draft = desk.cover(open_at(edgar), ticker, day, keep=False)
        kept = {name: value for name, value in (draft.state | state).items() if value is not None}
        note = notes.Note(
            **draft.model_dump(include={"title", "headline", "markdown"}),
            id=f"{ticker}-{day}",
            team="default",
            subject=desk.research.subject,
            label=ticker,
            run_id=run_on(ticker, "completed").id,
            known_at=day,
            fingerprint="",
            weight=0,
            data={"state": kept},
        )
        with services.database.write() as connection:
            notes.save(connection, note)
        return note

    return stored


def concerns(services):
    return {each.ticker: [one.text for one in each.summary.concerns] for each in standings(services, "default")}


def test_figures_are_stale_only_if_they_were_when_the_note_was_written(services, cover):
    cover("QUILL", FIRST_DAY)
    assert concerns(services) == {"QUILL": []}
    cover("QUILL", date(2026, 12, 1), breakdowns=None, grave_flags=None, shortfalls=None, alerts=None)
    assert concerns(services) == {"QUILL": ["Stale figures: FY2025 Q3 ended 2025-09-30"]}


def test_a_note_that_is_written_again_is_read_again(services, cover):
    cover("QUILL", FIRST_DAY)
    assert concerns(services) == {"QUILL": []}
    cover("QUILL", FIRST_DAY, missing=["1"], flags=["Dilution:1", "Restatement:2"], grave_flags=["Restatement"])
    assert concerns(services) == {
        "QUILL": ["Red flag: restatement", "Red flag: dilution", "A filing could not be read"]
    }


def test_results_are_new_for_a_week(services, cover, tmp_path, monkeypatch):
    write_fictional_edgar(tmp_path / "recent", through=clock.today(), recent=True)
    released = recent_release_day(clock.today())
    cover("QUILL", released, tmp_path / "recent")
    for days, is_new in ((7, True), (8, False)):
        monkeypatch.setattr(clock, "today", lambda days=days: released + timedelta(days))
        (standing,) = standings(services, "default")
        assert (standing.has_new_results, standing.summary.is_preliminary) == (is_new, True)


@on_both
def test_stopped_coverage_comes_first_until_a_later_run_succeeds(services, cover, run_on):
    cover("QUILL", FIRST_DAY)
    cover("VESPR", NEW_FILING_DAY)
    paused = run_on("9900000001", "paused")
    run_on("VESPR", "failed")
    run_on("VESPR", "unchanged")
    found = [(each.ticker, each.setback and each.setback.run_id) for each in standings(services, "default")]
    assert found == [("QUILL", paused.id), ("VESPR", None)]


def test_a_comparison_of_one_period_marks_only_what_differs(cover):
    preliminary, filed = cover("QUILL", RELEASE_DAY), cover("QUILL", NEW_FILING_DAY)
    comparison = compare(filed, preliminary)
    figures = {each.name: (each.old, each.new, each.is_changed) for each in comparison.figures}
    assert figures["Revenue"] == ("$618.0m", "$618.0m", False)
    assert figures["Operating cash flow"][::2] == (None, True)
    assert [each.text for each in comparison.sections["Opening"][0].old if each.is_changed] == ["(preliminary)"]
    assert compare(filed, filed).sections == {}


def test_a_new_row_of_a_table_does_not_take_anothers_place(cover):
    note, table = cover("QUILL", FIRST_DAY), "| Line of business | Revenue in millions |\n|--|--|\n"
    old = note.model_copy(update={"markdown": f"{table}| Arms | 1 |"})
    new = note.model_copy(update={"markdown": f"{table}| Legs | 5 |\n| Arms | 2 |", "known_at": NEW_FILING_DAY})
    legs, arms = compare(old, new).sections["Opening"]
    assert (legs.old, [each.text for each in (*arms.old, *arms.new) if each.is_changed]) == ([], ["1", "2"])
