"""One table of scenarios for every provider, each through its real SDK. The model is scripted."""

import signal
from decimal import Decimal

import pytest
from pydantic import BaseModel, field_validator

from perdure.api import Attachment, tool
from tests.engine.test_loop import persona
from tests.support.pictures import pdf, png
from tests.support.providers import (
    CACHE_READ,
    CACHE_WRITTEN,
    INPUT_TOKENS,
    KEY,
    PROVIDERS,
    Anthropic,
    Azure,
    Bedrock,
    Gemini,
)
from tests.support.scripted_model import Refuse, Say

pytestmark = pytest.mark.slow


def only(*kinds):
    return pytest.mark.parametrize("model", kinds, indirect=True)


@pytest.fixture(params=PROVIDERS)
def model(request, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "testing")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "testing")
    with request.param() as provider:
        yield provider
    assert provider.refused == []


@tool(read_only=True)
def look(number: int) -> str:
    """Look an entry up."""
    return f"entry {number} " + "filler " * 60


@tool(read_only=True)
def chart() -> list:
    """Draw a chart."""
    return ["The chart:", Attachment(png(1))]


class Rating(BaseModel):
    rating: str

    @field_validator("rating")
    @classmethod
    def _known(cls, rating):
        if rating not in ("buy", "sell"):
            raise ValueError("say buy or sell")
        return rating


def looking(asked):
    done = len(asked.results)
    if done == 4:
        return Say("Done.", thinking="That is all.")
    return Say("Looking.", calls=[("look", {"number": done}), ("look", {"number": done + 1})], thinking=f"At {done}.")


def in_turn(model, *replies):
    model.script = lambda asked: replies[len(model.requests) - 1]


async def test_a_tool_loop_with_reasoning(ask, model):
    model.script = looking
    report = await ask(persona(tools=[look]))
    assert (report.output, len(model.requests), report.reason) == ("Done.", 3, None)
    assert "entry 3" in model.requests[-1].results[3]


async def test_shortening_a_long_run_leaves_its_reasoning_valid(ask, model):
    turns = iter(range(7))

    def script(asked):
        if "You keep the notes" in asked.text:
            return "Notes."
        turn = next(turns)
        return Say(calls=[("look", {"number": turn})], thinking=f"At {turn}.") if turn < 6 else "Done."

    model.script = script
    report = await ask(persona(tools=[look], context_tokens=1100))
    assert (report.output, "are shortened" in model.requests[-1].text) == ("Done.", True)
    assert all(len(step.attempts) == 1 for step in report.steps)


async def test_a_typed_answer_is_repaired_by_its_validator(ask, model):
    in_turn(model, Say('{"rating": "hold"}', thinking='{"rating": "buy"}'), Say('{"rating": "sell"}'))
    report = await ask(persona(output=Rating))
    assert (report.output["rating"], report.output_as(Rating)) == ("sell", Rating(rating="sell"))
    assert "say buy or sell" in model.requests[1].text


async def test_images_and_pdfs_go_in_and_come_from_tools(ask, model):
    in_turn(model, Say(calls=[("chart", {})]), "Done.")
    given = [png()] if isinstance(model, Azure) else [png(), pdf()]
    report = await ask(persona(tools=[chart]), attachments=given)
    assert report.output == "Done.", report.reason
    assert [sorted(asked.files) for asked in model.requests] == [sorted(given), sorted([*given, png(1)])]
    assert "iVBOR" not in report.model_dump_json()


async def test_the_calls_of_a_cut_reply_are_not_made(ask, model):
    in_turn(model, Say(calls=[("look", {"number": 1})], stop="length", thinking="Hm"), "Done.")
    report = await ask(persona(tools=[look]))
    assert (report.output, [step.kind for step in report.steps]) == ("Done.", ["model", "model"])


async def test_a_refusal_ends_the_run_and_is_paid_once(ask, model):
    in_turn(model, Say("I will not.", stop="refusal"))
    report = await ask(persona())
    assert (report.status, len(model.requests), float(report.usd)) == ("failed", 1, 0.1)
    assert "refused" in report.reason and "max_tokens" not in report.reason


async def test_a_429_is_one_request_and_costs_nothing(ask, model):
    in_turn(model, Refuse(429, f"Slow down, {KEY}.", {"Retry-After": "0"}), "Done.")
    report = await ask(persona())
    assert [attempt.state for attempt in report.steps[0].attempts] == ["released", "settled"]
    assert (len(model.requests), float(report.usd)) == (2, 0.1)
    assert KEY not in report.model_dump_json() or isinstance(model, Bedrock)  # Which is sent no key.


async def test_a_500_is_one_request_and_is_released_only_where_it_is_not_billed(ask, model):
    in_turn(model, Refuse(500), "Done.")
    report = await ask(persona())
    unconfirmed = 0 if isinstance(model, Anthropic | Gemini) else Decimal("0.1")
    assert (len(model.requests), report.unconfirmed_usd, report.usd) == (2, unconfirmed, unconfirmed + Decimal("0.1"))


async def test_cached_tokens_have_their_own_prices(ask, model):
    price = {"input_per_mtok": 10, "cache_read_per_mtok": 1, "cache_write_per_mtok": 20}
    report = await ask(persona(), settings={"prices": {"main": price}})
    written = 0 if isinstance(model, Gemini) else CACHE_WRITTEN
    assert report.usd * 1_000_000 == 10 * (INPUT_TOKENS - CACHE_READ - written) + CACHE_READ + 20 * written
    assert report.steps[0].output_tokens == 1000


@only(Anthropic, Bedrock)
async def test_the_stable_prefix_is_marked_for_caching(ask, model):
    await ask(persona(tools=[look]))
    assert "cache" in str(model.requests[0].body["system"])


@only(Azure)
async def test_a_pdf_for_azures_chat_completions_is_refused_unsent(ask, model):
    report = await ask(persona(), attachments=[pdf()])
    assert ("api_type: responses" in report.reason, model.requests, report.usd) == (True, [], 0)


@only(Gemini)
async def test_a_continuation_is_not_followed_by_the_sdk(ask, model):
    model.script = lambda asked: Say("The first part", stop="CONTINUATION")
    report = await ask(persona())
    assert (len(model.requests), "cut short" in report.reason) == (1, True)


def test_a_crash_mid_loop_keeps_the_reasoning(perdure, model):
    model.script = looking
    perdure.configure(**model.settings())
    scout = {"kind": "persona", "name": "scout", "instructions": "Look.", "memory": {"recall": 0, "capture": False}}
    (perdure.folder / "kit.py").write_text('def look(number: int) -> str:\n    return f"entry {number}"\n')
    perdure.apply(scout | {"tools": ["kit:look"]})
    perdure.run("run", "scout", "Go.", status=-signal.SIGKILL, PERDURE_CRASH_AT="model:journaled")
    assert ([each["output"] for each in perdure.json("resume")], len(model.requests)) == (["Done."], 3)


def test_doctor_tries_a_tool_round(perdure, model):
    model.script = lambda asked: asked.results[0] if asked.results else Say(calls=[("read_code", {})], thinking="Read.")
    perdure.configure(**model.settings())
    checks = {each["name"]: each for each in perdure.json("doctor")}
    assert (checks["model main"]["state"], len(model.requests)) == ("ok", 2)
