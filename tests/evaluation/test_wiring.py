"""Real `nat eval` on a scripted model, which proves the wiring and says nothing about quality."""

from importlib.util import find_spec

import pytest

from benchmarks.evaluation.arms import Endpoint, evaluate
from benchmarks.evaluation.dataset import replay
from benchmarks.evaluation.hard_cases import hard_cases
from perdure.core.errors import RunError
from tests.support.scripted_model import Refuse, ScriptedModel
from tests.support.shared import EDGAR, needs_shared

pytestmark = [
    pytest.mark.slow,
    needs_shared,
    pytest.mark.skipif(not find_spec("mem0"), reason="the eval extra is not installed"),
]


def test_nat_scores_a_replay_and_keeps_the_key_out_of_its_files(tmp_path, monkeypatch):
    monkeypatch.setenv("EVAL_API_KEY", "sk-of-the-user")
    questions = replay(EDGAR, quarters=1)
    with ScriptedModel(lambda asked: f"It was ${questions[0][2].figure} million.") as model:
        scores = evaluate("mem0", questions + hard_cases()[:3], Endpoint("scripted", f"{model.url}/v1"), tmp_path / "a")

    assert scores["correct_figures"] == pytest.approx(1 / len(questions))
    assert (scores["figure_in_prompt"], scores["trajectory"], scores["repeated_reads"]) == (1, 1, 0)
    assert scores["input_tokens"] > scores["follow_up_tokens"] > 0
    assert [case["prompt"] for case in scores["hard"].values()] == [False, False, True]
    assert model.requests[0].headers["authorization"] == "Bearer sk-of-the-user"
    assert not any(b"sk-of-the-user" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_a_model_that_refuses_gives_an_error_and_no_scores(tmp_path):
    with ScriptedModel(lambda asked: Refuse(401)) as model, pytest.raises(RunError, match=r"did not finish.*401"):
        evaluate("perdure", replay(EDGAR, quarters=1), Endpoint("scripted", f"{model.url}/v1"), tmp_path / "a")
