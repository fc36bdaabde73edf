"""`perdure cover` as an analyst uses it."""

import json
import shutil
from pathlib import Path

import pytest

from perdure.equity.fiction import NEW_FILING_DAY
from tests.support.edgar_server import EdgarServer, Fault
from tests.support.scripted_model import Refuse
from tests.support.shared import EDGAR, needs_shared


def revenue(result):
    return next(figure["value"] for figure in result["figures"] if figure["metric"] == "revenue")


@needs_shared
def test_a_note_knows_nothing_later_and_says_what_changed(perdure):
    def cover(day):
        (result,) = perdure.json("cover", "AAPL", "--edgar", EDGAR, "--as-of", day)
        return result, Path(result["note"]).read_text()

    first, note = cover("2024-11-15")
    assert (first["status"], revenue(first)) == ("completed", 94_930_000_000)
    assert "FY2025" not in note
    assert "124,300" not in note
    memories = perdure.sql("SELECT count(*) FROM memories")

    again, _ = cover("2024-11-15")
    assert (again["status"], again["note"]) == ("unchanged", first["note"])
    assert perdure.sql("SELECT count(*) FROM memories") == memories

    later, note = cover("2025-02-15")
    assert (later["status"], revenue(later), later["model_calls"]) == ("completed", 124_300_000_000, 0)
    assert "Since the last note (2024-11-15" in note
    assert perdure.run("notes", "show", "aapl").stdout == perdure.run("notes", "show", "320193").stdout == note
    assert [each["as_of"] for each in perdure.json("notes", "list")] == ["2025-02-15", "2024-11-15"]


def test_bad_companies_fail_by_name_and_the_rest_finish(perdure, fiction, tmp_path):
    folder = shutil.copytree(fiction, tmp_path / "edgar")
    _, truncated, html = sorted((folder / "companyfacts").iterdir())
    truncated.write_bytes(truncated.read_bytes()[:500])
    html.write_text("<html>Request Rate Threshold Exceeded</html>")

    results = perdure.json("cover", "QUILL", "MARLO", "VESPR", "QUIL", "--edgar", folder, status=1)

    assert [each["status"] for each in results] == ["completed", "failed", "failed", "failed"]
    assert "truncated" in results[1]["reason"]
    assert "HTML" in results[2]["reason"]
    assert "Near matches: QUILL" in results[3]["reason"]


def test_a_source_that_is_down_is_could_not_check_and_the_run_resumes(perdure, fiction):
    with EdgarServer(fiction) as edgar:
        edgar.fail("companyfacts", Fault(status=502), 99)
        (failed,) = perdure.json("cover", "QUILL", "--edgar", edgar.url, status=1, PERDURE_ATTEMPTS="2")
        assert "Could not check" in failed["reason"]
        assert edgar.count("companyfacts") == 2
        edgar.mend()
        (resumed,) = perdure.json("resume")
    assert (resumed["run_id"], resumed["status"], resumed["reason"]) == (failed["run_id"], "completed", None)


@pytest.mark.parametrize(
    ("words", "environment", "said"),
    [
        (["--edgar", "nowhere"], {}, "nowhere"),
        (["--edgar", ".", "--as-of", "15/11/2024"], {}, "year-month-day"),
        ([], {}, "perdure init --contact"),
        (["--edgar", "."], {"PERDURE_TEMPORAL_ADRESS": "x"}, "Did you mean PERDURE_TEMPORAL_ADDRESS"),
    ],
)
def test_bad_input_is_refused_before_anything_starts(standalone, words, environment, said):
    refused = standalone.run("cover", "QUILL", *words, "--json", status=2, **environment)
    assert said in refused.stderr
    assert said in json.loads(refused.stdout)["error"]
    assert not (standalone.home / "temporal").exists()


def test_commands_that_only_read_need_no_server(standalone, fiction):
    standalone.environment["PERDURE_TEMPORAL_BINARY"] = "/no/such/program"
    assert standalone.json("runs", "list") == []
    assert standalone.json("resume") == []
    assert {"metric", "fiscal_label", "value", "source"} <= set(
        standalone.json("facts", "QUILL", "--edgar", fiction)[0]
    )


def test_doctor_says_how_to_mend_what_is_wrong(standalone):
    standalone.run("init", "--contact", "someone@example.com")
    checks = {each["name"]: each for each in standalone.json("doctor", status=1, PERDURE_TEMPORAL_BINARY="/no/such")}
    assert [checks[name]["state"] for name in ("store", "memory", "edgar", "temporal")] == ["ok", "ok", "ok", "failed"]
    assert "Correct the setting" in checks["temporal"]["detail"]


def test_a_wrong_number_is_sent_back_once_then_dropped_and_counted(perdure, fiction, model):
    claims = [{"text": "Revenue was $987,654m.", "evidence": ["E1"]}]
    model.script = lambda asked: json.dumps({"claims": claims})
    perdure.configure(**model.settings())

    (result,) = perdure.json("cover", "QUILL", "--edgar", fiction, "--as-of", NEW_FILING_DAY)

    assert [asked.turn for asked in model.requests] == [1, 2] * 3
    note = Path(result["note"]).read_text()
    assert "987,654" not in note
    assert "dropped" in note

    (fork,) = perdure.json("runs", "fork", result["run_id"], "--from", "synthesis")
    assert (fork["model_calls"], fork["status"]) == (2, "completed")
    assert fork["note"] != result["note"]
    assert [each["note"] for each in perdure.json("notes", "list")] == [result["note"]]


def test_the_computed_note_goes_out_when_the_model_or_the_money_fails(perdure, fiction, model):
    perdure.configure(**model.settings())
    model.script = lambda asked: Refuse(401)
    (down,) = perdure.json("cover", "QUILL", "--edgar", fiction)
    assert (down["status"], len(model.requests)) == ("completed", 1)
    assert "401" in down["reason"]
    assert "could not be used" in Path(down["note"]).read_text()

    model.script = lambda asked: '{"claims": []}'
    perdure.run("budget", "set", "--usd-per-day", "0")
    (paused,) = perdure.json("cover", "MARLO", "--edgar", fiction, status=1)
    assert (paused["status"], len(model.requests)) == ("paused", 1)
    assert "The run is paused" in Path(paused["note"]).read_text()

    perdure.run("budget", "set", "--usd-per-day", "5")
    (done,) = perdure.json("resume")
    assert (done["status"], done["note"]) == ("completed", paused["note"])
    assert "paused" not in Path(done["note"]).read_text()


def test_a_missing_embedding_model_is_named_and_never_faked(perdure, fiction):
    nowhere = {"HF_HOME": str(perdure.folder / "empty"), "HF_HUB_OFFLINE": "1"}
    (result,) = perdure.json("cover", "QUILL", "--edgar", fiction, status=1, PERDURE_ATTEMPTS="1", **nowhere)
    assert "PERDURE_EMBEDDING_MODEL" in result["reason"]
    assert perdure.sql("SELECT * FROM memories") == []
