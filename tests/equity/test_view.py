import pytest

from perdure.core.errors import InputError
from perdure.equity.commentary import objection, schema_for
from perdure.equity.fiction import FIRST_DAY, NEW_FILING_DAY
from perdure.equity.view import editing
from perdure.equity.view.model import View
from tests.support.shared import needs_shared


@needs_shared
def test_results_are_set_against_the_view_and_doubtful_comparisons_are_not_made(desk, real):
    view = View(
        ticker="NVDA",
        thesis=[
            "<b>Moat",
            {"point": "Margins hold", "test": "gross margin >= 75%"},
            {"point": "It grows", "test": "revenue growth > 50%"},
            {"point": "A bank", "test": "deposits > 1bn"},
        ],
        estimates={"Q4 FY25": {"revenue": "$38bn", "eps": 8.5}, 2025: {"revenue": 130000}, "1Q26": {"eps": 7.77}},
        alerts=["revenue_yoy < 80%", "net_income < 0"],
    )
    note = desk.cover(real, "NVDA", "2025-03-01", view=view)
    assert list(note.state["thesis"].values()) == ["weakened", "supported", "untested"]
    assert r"**Untested**: “\<b\>Moat”" in note.markdown and "7.77" not in note.markdown
    assert "revenue of $39,331m was $1,331m (3.5%) above your estimate of $38,000m" in note.markdown
    assert "from before the split" in note.markdown and "seems to lack its scale" in note.markdown
    assert "80% is triggered" in note.headline and len(desk.analysis.alerts) == 1
    assert (note.state["shortfalls"], note.state["alerts"]) == ([], 1)


def test_a_models_verdict_needs_a_true_claim_and_changes_only_on_new_evidence(desk, open_at, folder):
    def saying(verdict, text):
        entry = {"point": 1, "verdict": verdict, "text": text, "evidence": ["E1"]}
        return {"synthesis": {"claims": [], "thesis": [entry]}}

    def cover(day, inputs, answers):
        return desk.cover(open_at(folder), "QUILL", day, inputs=inputs, view=view, answers=answers)

    view = View(ticker="QUILL", thesis=["Demand is strong"])
    assert "**Untested**" in cover(FIRST_DAY, "1", saying("weakened", "Revenue fell.")).markdown
    assert "thesis" in schema_for("synthesis", desk.research, None)["properties"]
    for text in ("Revenue beat.", "Results were ahead of Wall Street expectations."):
        assert "needs an expectation" in objection(saying("supported", text)["synthesis"], desk.research, None)
    assert "**Supported**, in a model's opinion" in cover(FIRST_DAY, "2", saying("supported", "Revenue rose.")).markdown
    assert "**Supported**" in cover(FIRST_DAY, "3", saying("weakened", "Revenue rose.")).markdown
    assert "was supported" in cover(NEW_FILING_DAY, "3", saying("weakened", "Revenue rose.")).markdown


def test_a_verdict_that_was_stored_with_a_citation_is_carried_on_without_it(desk, open_at, folder):
    view = View(ticker="QUILL", thesis=["It is cheap"])
    state = desk.cover(open_at(folder), "QUILL", FIRST_DAY, view=view).state
    stored = {"point": "It is cheap", "verdict": "supported", "text": "The stock is at its low.", "by_model": True}
    ((subject, note),) = desk.notes.items()
    state["verdicts"] = [stored | {"accessions": state["accessions"][-1:]}]
    desk.notes[subject] = note.model_copy(update={"state": state})

    note = desk.cover(open_at(folder), "QUILL", FIRST_DAY, inputs="changed", view=view).markdown

    assert "opinion: “It is cheap”\n  - The model's view, not checked: The stock is at its low.\n" in note


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("alerts: [gross_margin < 45]", "write it with %"),
        ("alerts: [revenu < 4bn]", "Did you mean"),
        ("estimates: {soon: {eps: 1}}", "not a fiscal period"),
        ("estimates: {FY2025: {eps: '1,5'}}", "not a number"),
        ("format: 2", "Upgrade"),
    ],
)
def test_a_file_with_a_mistake_stores_nothing(database, open_at, folder, tmp_path, line, why):
    edgar, path = open_at(folder), tmp_path / "views.yaml"
    path.write_text(f"ticker: QUILL\nthesis: Robots\n---\nticker: MARLO\n{line}\n")
    with pytest.raises(InputError, match=why):
        editing.import_file(database, edgar, "team", path)
    assert not editing.view_of(database, "team", edgar.resolve("QUILL")).content


def test_a_view_that_is_shown_can_be_imported_again(database, open_at, folder, tmp_path):
    edgar, path = open_at(folder), tmp_path / "view.yaml"
    company = edgar.resolve("QUILL")
    view = editing.change(database, "ours", company, lambda fields: editing.set_estimate(fields, "q3 2025", "EPS=1.10"))
    path.write_text(editing.as_yaml(view))
    assert editing.import_file(database, edgar, "theirs", path) == [view]
    assert not editing.change(
        database, "ours", company, lambda fields: editing.set_estimate(fields, "3Q25", "eps=")
    ).content
    assert editing.view_of(database, "theirs", company).estimates == {"FY2025 Q3": {"eps_diluted": "1.10"}}
