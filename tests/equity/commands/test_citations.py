"""What the verifier did not check carries no citation, wherever a model's words are shown."""

import json
import re
from pathlib import Path

from perdure.equity.fiction import NEW_FILING_DAY

OPINIONS = ("the stock is at its low", "a rival has folded", "Buyers will return")
CLAIMS = [
    {"text": text, "evidence": ["E1"]}
    for text in (
        "Clearly the stock is at its low.",
        "Revenue rose because a rival has folded.",
        "Revenue rose. Buyers will return.",
    )
]
MARK = re.compile(r"\[\d+\]|href")


def lines_with(text, words):
    found = [line for line in text.splitlines() if words in line]
    assert found, f"{words!r} is not in:\n{text}"
    return found


def assert_set_apart(text):
    for opinion in OPINIONS:
        assert not any(map(MARK.search, lines_with(text, opinion)))
        assert text.index("view, not checked") < text.index(opinion)
    assert all(map(MARK.search, lines_with(text, "Revenue rose.") + lines_with(text, "revenue: $")))


def test_a_note_and_its_page_cite_only_what_was_checked(perdure, fiction, model):
    model.script = lambda asked: json.dumps({"claims": CLAIMS})
    perdure.configure(edgar=str(fiction), **model.settings())

    (result,) = perdure.json("cover", "QUILL", "--as-of", NEW_FILING_DAY)

    assert_set_apart(Path(result["note"]).read_text())
    assert_set_apart(perdure.run("notes", "show", "QUILL", "--html").stdout)
    assert len(model.requests) == 3


def test_no_citation_stands_beside_a_verdict_or_its_unchecked_reason(perdure, fiction, model):
    reason = "Revenue rose. Clearly the stock is at its low."
    thesis = [{"point": 1, "verdict": "supported", "text": reason, "evidence": ["E1"]}]
    model.script = lambda asked: json.dumps(
        {"claims": []} | ({"thesis": thesis} if "It is cheap" in asked.text else {})
    )
    perdure.configure(edgar=str(fiction), **model.settings())

    for change in (("thesis", "QUILL", "It is cheap"), ("question", "QUILL", "Who buys")):
        perdure.run("view", *change)
        (result,) = perdure.json("cover", "QUILL", "--as-of", NEW_FILING_DAY)
        note = Path(result["note"]).read_text()
        assert not any(map(MARK.search, lines_with(note, "**Supported**") + lines_with(note, OPINIONS[0])))
        assert all(map(MARK.search, lines_with(note, "Revenue rose.")))
    assert sum("It is cheap" in asked.text for asked in model.requests) == 1


def test_an_answer_cites_only_what_was_checked(perdure, fiction, model):
    model.script = lambda asked: json.dumps({"claims": CLAIMS})
    perdure.configure(edgar=str(fiction), **model.settings())
    asking = ("ask", "QUILL", "How is revenue doing?", "--as-of", NEW_FILING_DAY)

    assert_set_apart(perdure.run(*asking).stdout)
    answer = perdure.json(*asking)
    assert [each["text"] for each in answer["claims"]] == [answer["evidence"][0]["text"], "Revenue rose."]
    assert answer["views"] == [CLAIMS[0]["text"], CLAIMS[1]["text"], "Buyers will return."]


def test_an_answer_is_verified_whichever_command_finishes_or_shows_it(perdure, fiction, model):
    false = {"text": "Revenue was $987,654m.", "evidence": ["E1"]}
    model.script = lambda asked: json.dumps({"claims": [CLAIMS[2], false]})
    perdure.configure(edgar=str(fiction), **model.settings())
    perdure.run("budget", "set", "--usd-per-day", "0")
    paused = perdure.json("ask", "QUILL", "How is revenue doing?", "--as-of", NEW_FILING_DAY, status=1)
    perdure.run("budget", "set", "--usd-per-day", "5")

    (resumed,) = perdure.json("resume")

    output = resumed["output"]
    assert [each["text"] for each in output["claims"]] == ["Revenue rose."]
    assert (output["views"], output["dropped"]) == (["Buyers will return."], 1)
    assert perdure.json("runs", "show", paused["run_id"])["output"] == output
    assert perdure.json("runs", "fork", paused["run_id"], "--from", "ask")[0]["output"] == output
