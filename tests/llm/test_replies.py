"""Replies that are not what they seem, and limits that an endpoint teaches. The model is scripted."""

import json
import sys
from datetime import date
from decimal import Decimal

import pytest

from perdure.api import Budget, InputError
from perdure.core.clock import now
from perdure.llm.declarations import declared
from perdure.llm.providers import endpoint_for
from perdure.llm.thinking import without_thinking
from tests.engine.test_loop import echo, persona
from tests.llm.test_providers import states
from tests.support.scripted_model import Raw, Refuse, Say, call, completion

RATING = {"type": "object", "properties": {"rating": {"type": "string"}}, "required": ["rating"]}


def without_limit(model, price=0):
    llm = {key: value for key, value in model.llm().items() if key != "max_tokens"}
    return {"llms": {"main": llm}, "prices": {"main": {"input_per_mtok": 0, "output_per_mtok": price}}}


def raw(body):
    return Raw(json.dumps(body).encode())


@pytest.mark.parametrize("form", ["<think>{}</think>", "<thinking>{}</thinking>\n", "{}</think>"])
async def test_a_draft_in_the_thinking_is_not_the_answer(ask, model, form):
    model.script = lambda asked: form.format('```json\n{"rating": "buy"}\n```') + '{"rating": "sell"}'
    assert (await ask(persona(output=RATING))).output == {"rating": "sell"}


@pytest.mark.parametrize(
    "text",
    [
        "Wrap it in `<thinking>` and `</thinking>`.",
        '{"tag": "<thinking>a</thinking>"}',
        "a < b",
        "It ends with </think> and answers.",
    ],
)
async def test_a_tag_that_is_talked_about_stays(ask, model, text):
    model.script = lambda asked: text.replace("thinking>", "think>")
    assert (await ask(persona())).output == text.replace("thinking>", "think>")
    assert without_thinking(text) == text


async def test_thinking_that_was_cut_short_is_no_answer(ask, model):
    model.script = lambda asked: Say("<think>Buy, unless", stop="length") if asked.turn == 1 else "Sell."
    assert (await ask(persona())).output == "Sell."


async def test_a_reply_with_only_the_fields_that_matter_is_read(ask, model):
    signatures = [{"type": "reasoning.encrypted", "data": "SIGNED"}]
    calling = {
        "tool_calls": [{"function": {"name": "echo", "arguments": {"text": "hi"}}}],
        "reasoning_details": signatures,
    }
    replies = [
        {"choices": [{"message": calling}], "usage": {"prompt_tokens": 5, "completion_tokens": 10}},
        {"choices": [{"message": {"content": "Done."}}], "usage": {}},
    ]
    model.script = lambda asked: raw(replies[asked.turn - 1])
    report = await ask(persona(tools=[echo]))
    assert (report.output, report.steps[1].reply["text"], states(report)) == ("Done.", "hi", ["settled", "unmeasured"])
    assert model.requests[1].messages[2]["reasoning_details"] == signatures


async def test_a_reply_that_finished_in_error_is_tried_again_and_costs_what_it_used(ask, model):
    model.script = lambda asked: Say("Half", stop="error", output_tokens=10) if len(model.requests) == 1 else "Done."
    report = await ask(persona())
    assert (report.output, states(report), report.usd) == ("Done.", ["failed", "settled"], Decimal("0.101"))


@pytest.mark.parametrize(("code", "said"), [(402, "Add credit"), (401, "api_key"), (429, "rate limit")])
async def test_an_error_inside_a_200_gets_its_own_remedy(ask, model, code, said, monkeypatch):
    monkeypatch.setattr("perdure.llm.failures.ThrottledError.extra_attempts", 0)
    model.script = lambda asked: raw({"error": {"code": code, "message": "No."}})
    report = await ask(persona(), settings={"attempts": 1})
    assert (report.status, said in report.reason, report.usd) == ("failed", True, 0)


@pytest.mark.parametrize("usage", [None, {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}])
async def test_a_reply_with_no_usage_counts_at_its_worst_case(ask, model, usage):
    model.script = lambda asked: raw(completion(Say("Done."), 1, 1) | {"usage": usage})
    report = await ask(persona())
    assert (report.output, float(report.usd), float(report.unconfirmed_usd)) == ("Done.", 0.1, 0.1)


async def test_reasoning_that_only_the_total_counts_is_paid_for(ask, model):
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 510, "completion_tokens_details": {}}
    model.script = lambda asked: raw(completion(Say("Done."), 1, 1) | {"usage": usage})
    assert float((await ask(persona())).usd) == 0.05


async def test_once_a_server_bills_beyond_its_limit_later_calls_reserve_for_it(ask, model):
    model.script = lambda asked: Say("Done.", output_tokens=3500)
    reports = [await ask(persona(budget=Budget(usd_per_day=1))) for _ in range(3)]
    assert [each.status for each in reports] == ["completed", "completed", "paused"]
    assert len(model.requests) * 0.35 <= 1


async def test_a_lower_limit_does_not_hide_a_server_that_ignores_limits(ask, model):
    model.script = lambda asked: Say("Done.", output_tokens=20_000)
    frugal, settings = persona(budget=Budget(usd_per_day=0.35)), without_limit(model, price=10)
    assert [(await ask(frugal, settings=settings)).status for _ in range(2)] == ["completed", "paused"]


async def test_the_default_limit_leaves_room_to_reason_and_doubles_if_it_did_not(ask, model):
    model.script = lambda asked: "Done." if asked.body["max_tokens"] > 20_000 else Say(stop="length")
    report = await ask(persona(), settings=without_limit(model))
    assert (report.output, [asked.body["max_tokens"] for asked in model.requests]) == ("Done.", [16_000, 32_000])


async def test_the_default_limit_gives_way_to_a_cap(ask, model):
    report = await ask(persona(budget=Budget(usd_per_run=0.25)), settings=without_limit(model, price=100))
    assert (report.output, model.requests[0].body["max_tokens"]) == ("Done.", 2000)


@pytest.mark.parametrize("refusal", ["max_tokens is too large", "This model's maximum context length is 8192 tokens."])
async def test_the_default_limit_gives_way_to_the_endpoints(ask, model, refusal):
    model.script = lambda asked: "Done." if asked.body["max_tokens"] <= 4096 else Refuse(400, refusal)
    assert (await ask(persona(), settings=without_limit(model))).output == "Done."


async def test_an_input_that_cannot_fit_says_so_at_once(ask, model):
    model.script = lambda asked: Refuse(400, "This model's maximum context length is 8192 tokens.")
    report = await ask(persona(), "word " * 20_000)
    assert (len(model.requests), "Shorten the input" in report.reason) == (1, True)


async def test_a_long_prompt_is_reserved_by_what_it_was_counted_at(ask, model):
    model.script = lambda asked: call("echo", text=str(asked.turn)) if asked.turn < 3 else "Done."
    # Each call costs $0.10, and at a token a byte would reserve $0.42, which only the first has room for.
    prices = {"main": {"input_per_mtok": 10, "cache_write_per_mtok": 10}}
    report = await ask(
        persona(tools=[echo], budget=Budget(usd_per_run=0.45)), "word " * 8000, settings={"prices": prices}
    )
    assert report.output == "Done."


async def test_a_prompt_has_the_date_and_the_time_zone(ask, model):
    before = now().astimezone()
    await ask(persona())
    system = model.requests[0].messages[0]["content"]
    assert before.tzname() in system
    assert before.date() <= date.fromisoformat(system.partition("day, ")[2][:10]) <= now().astimezone().date()


@pytest.mark.parametrize(
    ("keys", "protocol"),
    [
        ({}, "OpenAIResponsesModel"),
        ({"api_type": "chat_completion"}, "OpenAIChatModel"),
        ({"_type": "azure_openai", "azure_endpoint": "https://ours.openai.azure.com"}, "OpenAIResponsesModel"),
        ({"base_url": "https://openrouter.ai/api/v1", "model": "google/gemini-3-flash"}, "OpenRouterModel"),
        ({"base_url": "https://api.deepseek.com", "model": "deepseek-chat"}, "CompatibleModel"),
    ],
)
def test_the_protocol_follows_the_address(keys, protocol):
    entry = {"_type": "openai", "model": "gpt-5.6"} | keys
    assert type(endpoint_for("main", declared("main", {"main": entry})).model).__name__ == protocol


@pytest.mark.parametrize("kind", ["openai", "azure_openai", "anthropic", "gemini"])
def test_a_vendors_key_goes_to_no_other_address(kind, monkeypatch):
    for name in ("OPENAI", "AZURE_OPENAI", "ANTHROPIC", "GEMINI", "GOOGLE"):
        monkeypatch.setenv(f"{name}_API_KEY", "secret")
    entry = {"_type": kind, "model": "m", "base_url": "http://127.0.0.1:1"}
    client = endpoint_for("main", declared("main", {"main": entry})).model.client
    assert getattr(client, "_api_client", client).api_key == "none"


async def test_a_missing_sdk_is_named_with_its_install_command(ask, monkeypatch):
    monkeypatch.setitem(sys.modules, "anthropic", None)
    with pytest.raises(InputError, match=r"pip install 'perdure\[anthropic\]'"):
        await ask(persona(), settings={"llms": {"main": {"_type": "anthropic", "model": "claude-opus-5-5"}}})


def test_unconfirmed_spend_is_shown_apart_and_can_be_released(perdure, model):
    model.script = lambda asked: Refuse(502, headers={"Retry-After": "0"})
    perdure.configure(**model.settings())
    perdure.apply({"kind": "persona", "name": "scout", "instructions": "Look.", "budget": {"usd_per_day": 0.3}})
    (paused,) = perdure.json("run", "scout", "Go.", status=1)
    assert (paused["status"], paused["unconfirmed_usd"]) == ("paused", 0.3)
    assert perdure.json("budget", "show")["spend"]["scout"]["unconfirmed_usd"] == 0.3
    assert perdure.json("budget", "release") == {"released_usd": 0.3}
    model.script = lambda asked: "Done."
    assert [(each["usd"], each["unconfirmed_usd"]) for each in perdure.json("resume")] == [(0.1, 0)]
