"""The analyst's desk, from the command line."""

import json

from perdure.equity.fiction import NEW_FILING_DAY


def test_a_watchlist_is_covered_and_only_a_changed_view_makes_a_new_note(perdure, fiction):
    perdure.configure(edgar=str(fiction))
    (perdure.folder / "held.csv").write_text("Symbol;Shares\nquill;10\n$QUILL;5\nTotal;15\n")
    ran = perdure.run("cover", "--watchlist", "held.csv", "--as-of", NEW_FILING_DAY, "--json")
    assert [each["ticker"] for each in json.loads(ran.stdout)] == ["QUILL"]
    assert "Row 3: $QUILL -> skipped: the same company as quill" in ran.stderr and "a total" in ran.stderr

    perdure.run("watchlist", "import", "held.csv")
    perdure.run("view", "thesis", "9900000001", "It grows", "--test", "revenue_yoy > 5%")
    assert [each["status"] for each in perdure.json("cover", "--as-of", NEW_FILING_DAY)] == ["completed"]
    page = perdure.run("notes", "show", "QUILL", "--html").stdout
    assert "<strong>Supported</strong>" in page and "your view changed" in page and "<svg" in page


def test_a_question_gets_evidence_and_only_the_claims_that_it_bears_out(perdure, fiction, model):
    claims = [{"text": text, "evidence": ["E1"]} for text in ("Revenue rose.", "Revenue was $1 million.")]
    model.script = lambda asked: json.dumps({"claims": claims})
    perdure.configure(edgar=str(fiction), **model.settings())
    asking = ("ask", "QUILL", "How is revenue doing?", "--as-of", NEW_FILING_DAY)

    shown = perdure.run(*asking, "--no-model").stdout
    assert "- revenue: $" in shown and "[1] fictional filing" in shown and not model.requests

    answer = perdure.json(*asking)
    assert ([each["text"] for each in answer["claims"]], answer["dropped"]) == (["Revenue rose."], 1)
    assert answer["claims"][0]["sources"] == answer["evidence"][0]["sources"] and answer["memories"]
    assert perdure.sql("SELECT id, status FROM runs") == [(answer["run_id"], "completed")]
