"""One attempt is one request, on each kind of endpoint."""

import json
import socket

import botocore.session
import pytest
from botocore.validate import ParamValidator

from perdure.api import InputError, MemoryPolicy
from tests.engine.test_loop import echo, persona
from tests.support.scripted_model import TEN_CENTS, Raw, Refuse, Say, Trickle, call, converse_reply

pytestmark = pytest.mark.slow


def states(report):
    return [attempt.state for step in report.steps if step.kind == "model" for attempt in step.attempts]


async def test_retry_after_is_honoured_and_only_unknown_outcomes_are_charged(ask, model):
    replies = iter([Refuse(429, headers={"Retry-After": "1"}), Refuse(502), Raw(b'{"choi', 99), "Done."])
    model.script = lambda asked: next(replies)
    report = await ask(persona())
    first, second = report.steps[0].attempts[:2]
    assert (second.created_at - first.created_at).total_seconds() >= 1
    assert states(report) == ["released", "unknown", "unknown", "settled"]
    assert (len(model.requests), float(report.usd)) == (4, 0.3)


async def test_a_placeholder_for_a_key_does_not_garble_the_providers_error(ask, model):
    model.script = lambda asked: Refuse(401, "The key x has expired.")
    assert "The key [key] has expired." in (await ask(persona(), settings=model.settings(api_key="x"))).reason


async def test_a_refusal_is_not_retried_and_never_shows_the_key(ask, model, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-very-secret")
    model.script = lambda asked: Refuse(401, f"bad key {asked.headers['authorization']}")
    report = await ask(persona(), settings=model.settings(api_key="${MY_KEY}"))
    assert model.requests[0].headers["authorization"] == "Bearer sk-very-secret"
    assert (report.status, states(report), report.usd) == ("failed", ["refused"], 0)
    assert "sk-very-secret" not in report.model_dump_json()


async def test_an_endpoint_that_cannot_be_reached_costs_nothing(ask, model):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        settings = model.settings(base_url=f"http://127.0.0.1:{closed.getsockname()[1]}/v1") | {"attempts": 2}
        report = await ask(persona(), settings=settings)
    assert (report.status, states(report), report.usd) == ("failed", ["released"] * 2, 0)


async def test_a_reply_that_trickles_in_is_timed_out_as_a_whole(ask, model):
    model.script = lambda asked: Trickle()
    report = await ask(persona(), settings=model.settings(request_timeout=0.5) | {"attempts": 1})
    assert (report.status, states(report)) == ("failed", ["unknown"])


async def test_an_answer_cut_in_the_middle_of_an_emoji_is_kept_and_said_to_be_cut(ask, model):
    model.script = lambda asked: Say("The three steps are to stop, to look and \ud83d", stop="length")
    report = await ask(persona(memory=MemoryPolicy()))
    assert (report.status, report.output[-5:]) == ("completed", "and ?")
    assert "cut short" in report.reason


@pytest.mark.parametrize(
    ("status", "tried"),
    [(402, ["scripted", "spare"]), (403, ["scripted", "spare"]), (503, ["scripted", "scripted", "spare"])],
)
async def test_the_fallback_takes_over(ask, model, status, tried):
    model.script = lambda asked: Refuse(status) if asked.body["model"] == "scripted" else "Done."
    llms = {"main": model.llm(), "spare": model.llm(_type="nim", model_name="spare")}
    report = await ask(persona(fallback="spare"), settings={"llms": llms, "prices": dict.fromkeys(llms, TEN_CENTS)})
    assert (report.output, [asked.body["model"] for asked in model.requests]) == ("Done.", tried)


async def test_an_endpoint_without_tools_gets_constrained_json(ask, model):
    def script(asked):
        if "tools" in asked.body:
            return Refuse(400, "this model does not support tools")
        return json.dumps({"tool": "echo", "arguments": {"text": "hi"}} if asked.turn == 1 else {"answer": "Done."})

    model.script = script
    report = await ask(persona(tools=[echo]))
    assert (report.output, report.steps[1].reply["text"]) == ("Done.", "hi")
    assert "anyOf" in model.requests[-1].body["response_format"]["json_schema"]["schema"]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"prices": {}}, "No price is known"),
        ({"llms": {"main": {"_type": "openai", "model": "m", "base_url": "http://127.0.0.1:80:x"}}}, "not an http"),
        ({"llms": {}}, "No model is declared"),
        ({"llms": {"main": {"_type": "opnai"}}}, "Did you mean `openai`"),
    ],
)
async def test_a_model_that_cannot_be_budgeted_is_refused(ask, model, change, said):
    with pytest.raises(InputError, match=said):
        await ask(persona(), settings=change)
    assert model.requests == []


async def test_bedrock_is_spoken_as_its_service_model_says(ask, model, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "testing")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "testing")
    converse = botocore.session.get_session().get_service_model("bedrock-runtime").operation_model("Converse")
    throttled = Refuse(429, headers={"x-amzn-ErrorType": "ThrottlingException"})
    both = Say(calls=[("echo", {"text": "a"}), ("echo", {"text": ""})])
    replies = [throttled, Say(stop="malformed_tool_use"), both, call("echo", text="c"), Say("Done.")]
    model.script = lambda asked: replies[len(model.requests) - 1]
    bedrock = model.llm(
        _type="aws_bedrock", model_name="amazon.nova-lite-v1:0", base_url=model.url, region_name="us-east-1"
    )

    report = await ask(persona(tools=[echo]), settings={"llms": {"main": bedrock}, "prices": {}})

    assert (report.output, len(model.requests), states(report)[0]) == ("Done.", 5, "released")
    assert report.usd > 0
    for said in replies[1:]:
        assert not ParamValidator().validate(converse_reply(said, 1, 1), converse.output_shape).has_errors()
    last = model.requests[-1]
    assert last.headers["authorization"].startswith("AWS4-HMAC-SHA256")
    assert not ParamValidator().validate({"modelId": "m", **last.body}, converse.input_shape).has_errors()
    assert [message["role"] for message in last.messages] == ["user", "assistant"] * 3 + ["user"]
