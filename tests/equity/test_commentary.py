from datetime import date

import jsonschema
import pytest

from perdure.equity.checkpoints import Remark
from perdure.equity.commentary import objection, schema_for, task_for
from perdure.equity.commentary.claims import judge
from perdure.equity.fiction import FIRST_DAY
from perdure.equity.stages import Assignment, synthesise
from tests.support.shared import needs_shared

GUIDANCE = "Revenue is expected to be $43.0 billion, plus or minus 2%."
HONEST = [
    "Revenue rose 4.0% to $124,300m.",
    "Apple's revenue grew 4% year over year to $124.3 billion, driven by strong demand.",
    "In the first quarter of fiscal 2025, net sales were $124.3bn, up from $119.6bn a year earlier.",
    "Revenue was $124,300m in FY2025 Q1 versus $119,575m in FY2024 Q1.",
    "Revenue rose four percent, and net income climbed 7.1% to $36.3 billion.",
    "Revenue jumped 30.9% sequentially, from $94,930m last quarter.",
    "Revenue increased by $4.7 billion compared with the prior year.",
    "Diluted EPS was $2.40, compared with $2.18 a year ago.",
    "The company earned net income of $2.40 per share.",
    "Gross margin widened 1.0 points to 46.9% from 45.9%.",
    "Gross margin expanded by 100 basis points. That suggests a richer mix.",
    "Apple had a good quarter, with a 4% increase in revenue.",
    "Revenue of more than $120 billion (+4.0% y/y) shows resilience.",
    "Net income more than doubled on the quarter.",
    "Revenue was one hundred and twenty-four billion dollars.",
    "Net income rose 7.1%, faster than revenue growth of 4.0%.",
    "Revenue was $124,300m in FY2025 Q1, up 4.0% on the year and 30.9% on the quarter.",
    "Revenue was up 4% for the quarter ended December 28, 2024.",
    "Lower costs helped net income.",
    "Earnings grew faster than sales, and margins may fall if demand fades.",
    "revenue: $124,300m in FY2025 Q1; revenue was $119,575m in FY2024 Q1",
]
FALSE = [
    "Revenue fell 4.0% to $124,300m.",
    "Revenue declined.",
    "Revenue did not grow.",
    "Revenue rose 7.1%.",
    "Revenue rose 4.1%.",
    "Revenue rose five percent.",
    "Revenue rose ５%.",
    "Revenue rose ٥%.",
    "Revenue rose fi\u200bve percent.",
    "Revenue rose 4% sequentially.",
    "Revenue rose 4%, sequentially.",
    "Revenue rose 30.9%.",
    "Sequentially, revenue rose 4%.",
    "Compared with last quarter, revenue rose 4%.",
    "Revenue rose, and the shares rose 4%.",
    "Revenue rose, and AAPL rose 4%.",
    "Revenue rose 4 points.",
    "Revenue rose $124.3 billion.",
    "Revenue rose to $4.7 billion.",
    "Revenue rose from $124,300m to $119,575m.",
    "Revenue was $124.3 million.",
    "Revenue was $124,300.",
    "Revenue was €124.3 billion.",
    "Revenue was $0.1 trillion.",
    "Revenue was -$124.3 billion.",
    "Revenue was $119,575m.",
    "Revenue was $124,300m a year earlier.",
    "A year earlier, revenue was $124,300m.",
    "Revenue was $124,300m in FY2024 Q1.",
    "Revenue was $124,300m in 2025.",
    "Revenue was $124,300m for the full year.",
    "Revenue was more than $125 billion.",
    "Revenue doubled.",
    "Revenue rose by a third.",
    "Revenue grew at a double-digit rate.",
    "Revenue hit a record.",
    "Revenue is expected to be $124.3 billion.",
    "iPhone revenue rose 4%.",
    "Revenue rose 4% in China.",
    "In China, revenue rose 4%.",
    "Revenue rose, and headcount rose 4%.",
    "The iPhone was strong, with revenue up 4%.",
    "Revenue was $124,300m per share.",
    "Revenue rose 4% for the quarter ended December 30, 2023.",
    "Revenue rose 4% and 7.1%.",
    "Sales rose by one.",
    "Revenue collapsed.",
    "Adjusted EPS was $2.40.",
    "Net income was $124,300m.",
    "The net loss was $36,330m.",
    "Apple made a loss.",
    "Revenue and net income rose 7.1%.",
    "Revenue and net income were $36,330m.",
    "Gross margin rose 46.9%.",
    "Gross margin was 45.9%.",
    "Debt was $96,799m.",
    "The shares trade at 30x earnings.",
    "It is the best quarter since 2019.",
    'The chief executive said "demand is strong".',
    "Revenue rose, see https://example.com or ![x](y).",
]
CITED = [
    "Revenue rose.",
    "Revenue rose 4.0% to $124,300m.",
    "In the first quarter of fiscal 2025, net sales were $124.3bn, up from $119.6bn a year earlier.",
    "Apple's revenue rose four percent, and net income climbed 7.1% to $36.3 billion.",
    "Compared with last quarter, revenue rose 30.9%.",
    "Revenue growth was 4.0%.",
    "Net income more than doubled on the quarter.",
    "Diluted EPS was $2.40, compared with $2.18 a year ago.",
]
UNCITED = [
    "The stock is at its low.",
    "The shares fell.",
    "The company is up.",
    "Revenue was weak.",
    "Revenue soared.",
    "Revenue rose again.",
    "Revenue rose sharply.",
    "Revenue rose by a quarter.",
    "Revenue rose for the full year.",
    "Revenue may rise.",
    "Revenue rose?",
    "Services revenue rose.",
    "One-time revenue rose.",
    "Revenue growth increased.",
    "Revenue growth was 4.0%, up from a year ago.",
    "Revenue rose more than net income.",
    "Revenue and debt rose.",
    "Net income rose from a loss.",
    "Net income rose because revenue rose.",
    "Revenue rose 4.0%, faster than net income rose.",
    "Revenue rose 4.0%, driven by strong demand.",
    "Revenue rose 4.0%, and the stock is at its low.",
    "Revenue rose 4.0%; the stock is at its low.",
    "Revenue rose 4.0%, and the shares fell.",
    "Revenue was a healthy $124,300m.",
]


def answer(text, ids=("E1", "E2", "E3", "E4")):
    return {"claims": [{"text": text, "evidence": list(ids)}]}


def covered(desk, edgar, symbol, day):
    desk.cover(edgar, symbol, day)
    return desk.research, desk.analysis


@needs_shared
def test_honest_claims_pass_and_false_ones_do_not(desk, real):
    stages = covered(desk, real, "AAPL", "2025-02-15")
    assert {text: fault for text in HONEST if (fault := objection(answer(text), *stages))} == {}
    assert [text for text in FALSE if not objection(answer(text), *stages)] == []


@needs_shared
def test_a_sentence_is_cited_only_if_every_word_of_it_was_checked(desk, real):
    research, _ = covered(desk, real, "AAPL", "2025-02-15")
    claims = {text: judge(answer(text), research).passed[0] for text in CITED + UNCITED}
    assert [text for text, claim in claims.items() if text in [each.text for each in claim.checked]] == CITED
    assert [claim.view for claim in claims.values() if claim.view] == UNCITED
    (figure,) = claims["Revenue rose 4.0%, driven by strong demand."].checked
    assert figure.text.startswith("revenue: $124,300m in FY2025 Q1") and not claims[UNCITED[0]].checked
    last_quarter = next(f for f in research.accounts.figures if f.key == "revenue:FY2024 Q4")
    assert last_quarter.terms[0].accession in claims[CITED[4]].checked[0].accessions


def test_a_citation_is_of_the_evidence_that_was_used_and_a_part_of_a_passage_is_shown_whole(desk, open_at, folder):
    research, _ = covered(desk, open_at(folder), "QUILL", FIRST_DAY)
    passage = Remark(text="We cannot say that demand is firm. Orders vary.", accessions=("release",))
    research = research.model_copy(update={"guidance": (passage,)})

    def parts(text):
        (claim,) = judge(answer(text, ["E1", "G1"]), research).passed
        return [(each.text, "release" in each.accessions) for each in claim.checked], claim.view

    whole, part = f"Management says “{passage.text}”", 'Management says "demand is firm".'
    assert parts(f"{whole} Revenue rose.") == ([(whole, True), ("Revenue rose.", False)], "")
    assert parts(part) == ([(f"“{passage.text}”", True)], part)
    assert parts("Revenue rose. That is rare.") == ([("Revenue rose.", False)], "Revenue rose. That is rare.")


@needs_shared
def test_a_loss_must_be_called_one(desk, real):
    stages = covered(desk, real, "SNOW", "2024-12-15")
    for text in ("The net loss widened to $324.3 million from $214.3 million.", "Net income was -$324m."):
        assert objection(answer(text), *stages) is None
    for text in ("Net income was $324.3 million.", "The net loss narrowed.", "Net income rose 51%."):
        assert "does not agree with E2" in objection(answer(text), *stages)


def test_a_quotation_must_be_exact_and_a_forecast_whole(desk, open_at, folder):
    research, analysis = covered(desk, open_at(folder), "QUILL", FIRST_DAY)
    research = research.model_copy(update={"guidance": (Remark(text=GUIDANCE),)})
    assert objection(answer(f"Management says “{GUIDANCE}”", ["G1"]), research, analysis) is None
    for text in (f'It says "{GUIDANCE.replace("43", "44")}"', 'Revenue was "$43.0 billion".', GUIDANCE):
        assert objection(answer(text, ["G1"]), research, analysis)


@pytest.mark.parametrize("given", [None, "text", {"claims": [7]}, {"claims": [{"text": "It rose.", "evidence": []}]}])
def test_a_malformed_answer_is_objected_to(desk, open_at, folder, given):
    assert objection(given, *covered(desk, open_at(folder), "QUILL", FIRST_DAY))


def test_only_verified_claims_are_passed_on_and_printed(desk, open_at, folder):
    stages = covered(desk, open_at(folder), "QUILL", FIRST_DAY)
    claims = [*answer("Revenue rose *nicely*.")["claims"], *answer("Revenue rose 987%.")["claims"]]
    given = {"claims": claims + answer("Demand is firm.", ["E99"])["claims"]}
    jsonschema.validate(given, schema_for("research", stages[0], None))
    assert "no evidence 'E99'" in objection(given, *stages)
    task = task_for("synthesis", *stages, {"research": given})
    assert "nicely" in task and "987" not in task and len(task) < 3500

    assignment = Assignment(run_id="r", team="team", symbol="QUILL", as_of=date(2025, 10, 20), inputs_digest="")
    note = synthesise(assignment, *stages, {"synthesis": given}).markdown
    assert "- Revenue rose \\*nicely\\*.\n" in note and "987" not in note
    assert "Written by a language model" in note and "2 claims failed the check" in note
    note = synthesise(assignment, *stages, {"synthesis": given}, "The budget is spent.").markdown
    assert "without commentary.** The budget is spent." in note and "nicely" not in note
