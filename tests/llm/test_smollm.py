"""A real model, SmolLM2 under llama.cpp. It is too small to write a good note, which tests the verifier hard."""

import re
from pathlib import Path

import pytest

from perdure.llm.declarations import declared
from perdure.llm.messages import Message, Prompt
from perdure.llm.model import Model
from tests.support.shared import EDGAR, needs_shared
from tests.support.smollm import serving

pytestmark = [pytest.mark.llm, needs_shared, pytest.mark.timeout(1500)]


@pytest.fixture(scope="module")
def smollm():
    with serving() as url:
        entry = {"_type": "openai", "model_name": "smollm2", "base_url": url, "context_window": 8192}
        tuning = {"max_tokens": 1500, "temperature": 0, "native_tools": False, "request_timeout": 600}
        yield {"llms": {"main": entry | tuning}, "prices": {"main": {"input_per_mtok": 1, "output_per_mtok": 2}}}


def test_a_persona_answers_and_pays_for_the_tokens_that_were_reported(perdure, smollm):
    perdure.configure(**smollm)
    perdure.apply({"kind": "persona", "name": "scout", "instructions": "Answer in one sentence."})
    (result,) = perdure.json("run", "scout", "What is the capital of France?")
    (step,) = perdure.json("runs", "show", result["run_id"])["steps"]
    assert "Paris" in result["output"]
    assert round(result["usd"] * 1e6) == step["input_tokens"] + 2 * step["output_tokens"] > 0


def test_an_answer_is_streamed_in_pieces_and_measured(smollm):
    model, pieces = Model("main", declared("main", smollm["llms"])), []
    system = Message(role="system", text="Answer in one sentence.")
    call = model.prepare(Prompt(messages=(system, Message(role="user", text="What is the capital of France?"))))
    streamed, plain = model.send(call, on_text=pieces.append), model.send(call)
    assert len(pieces) > 1 and "Paris" in streamed.text
    assert "".join(pieces).strip() == streamed.text.strip()
    assert streamed.usage.input_tokens == plain.usage.input_tokens


def test_no_unverified_number_reaches_the_note(perdure, smollm):
    def numbers(result):
        return set(re.findall(r"\d[\d,]*(?:\.\d+)?", Path(result["note"]).read_text()))

    perdure.configure(**smollm)
    cover = ("cover", "AAPL", "--edgar", EDGAR, "--as-of", "2025-02-15")
    (computed,) = perdure.json(*cover, "--no-model", "--team", "computed")
    (written,) = perdure.json(*cover)
    steps = perdure.json("runs", "show", written["run_id"])["steps"]

    assert (written["reason"], {step["stage"] for step in steps}) == (None, {"research", "analysis", "synthesis"})
    offered = {
        number for step in steps for number in re.findall(r"\d[\d,]*(?:\.\d+)?", step["prompt"]["messages"][1]["text"])
    }
    counts = {str(count) for count in range(30)}  # Of dropped claims, and of links.
    assert numbers(written) - numbers(computed) <= offered | counts
    print(Path(written["note"]).read_text())
