"""Prompts that have a thread's earlier messages or another framework's options, on each provider's double."""

import json
import subprocess
import sys

import pytest

from perdure.core.errors import RunError
from perdure.core.keys import digest
from perdure.llm.failures import AdaptedError
from perdure.llm.messages import Message, Options, Prompt, ToolCall
from tests.llm.doubles import LOOK, PROMPT, connect, only, send
from tests.support.providers import Anthropic, Azure, Bedrock, Chat, Gemini, Nim, OpenRouter, Responses
from tests.support.scripted_model import Refuse, Say

# Pydantic AI warns of each setting that it leaves out, and of the older models that still take a temperature.
pytestmark = pytest.mark.filterwarnings("ignore:Sampling parameters", "ignore:Model .* is deprecated")

SYSTEM, TASK = PROMPT.messages
LOOKING = Say(calls=[("look", {"n": "1"})], thinking="An old thought.")
OTHER = LOOK.model_copy(update={"name": "other"})
EVERY_OPTION = Options(
    temperature=1.5,
    top_p=0.5,
    seed=7,
    presence_penalty=0.25,
    frequency_penalty=0.75,
    stop=("END", "\n", "a", "b", "c", "d"),
    parallel_tool_calls=False,
    tool_choice="required",
)


def turn(calls, reasoning=None):
    results = [Message(role="tool", text="One.", tool_call_id=call.id) for call in calls]
    return [Message(role="assistant", tool_calls=calls, reasoning=reasoning), *results]


def thread(*earlier, tools=(LOOK,), first="Earlier."):
    messages = (SYSTEM, Message(role="user", text=first), *earlier, Message(role="assistant", text="Seen."), TASK)
    return Prompt(messages=messages, tools=tools, opening=len(messages))


def extended(prompt, *messages):
    return prompt.model_copy(update={"messages": (*prompt.messages, *messages)})


def asking(**options):
    return Prompt(messages=PROMPT.messages, tools=(LOOK, OTHER), options=Options(**options))


def test_the_defaults_are_left_out_of_the_journal():
    assert Prompt(messages=(TASK,), opening=2, options=Options()).journaled().keys() == {"messages"}
    prompt = Prompt(messages=(TASK,), opening=4, options=Options(stop=("END",)))
    assert prompt.journaled()["options"] == {"stop": ["END"]}
    assert Prompt.model_validate(prompt.journaled()) == prompt


@pytest.mark.slow
def test_the_worst_case_needs_no_sdk():
    code = "import sys, perdure.llm.calls; print([m for m in ('pydantic_ai', 'openai') if m in sys.modules])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


@pytest.mark.parametrize("tools", [(LOOK,), ()])
@pytest.mark.slow
def test_earlier_calls_are_accepted_with_no_reasoning_and_with_ids_that_repeat(provider, tools):
    calls = (ToolCall(id="call_1", name="look", arguments='{"n": "1"}'),)
    lost = Message(role="tool", text="Its call is gone.", tool_call_id="call_0")
    assert send(connect(provider), prompt=thread(lost, *turn(calls), *turn(calls), tools=tools)).text == "Done."
    assert [provider.requests[0].text.count(text) for text in ("One.", "Its call is gone.")] == [2, 1]


@pytest.mark.slow
def test_reasoning_from_an_earlier_run_is_not_sent_back(provider):
    provider.script = lambda asked: LOOKING if len(provider.requests) == 1 else "Done."
    model = connect(provider)
    reply = send(model)
    sent = []
    for reasoning in (reply.reasoning and reply.reasoning.model_copy(update={"opening": ""}), None):
        assert send(model, prompt=thread(*turn(reply.tool_calls, reasoning))).text == "Done."
        sent.append(provider.requests[-1].body)
    assert sent[0] == sent[1]


@only(Bedrock)
def test_reasoning_is_bound_to_every_message_up_to_the_task(provider):
    provider.script = lambda asked: LOOKING
    model = connect(provider)
    assert send(model).reasoning.opening == digest(["Answer.", "Go."], ["look"])[:16]
    reply = send(model, prompt=thread())
    provider.thoughts.clear()  # The double binds thinking to the first message alone.
    for opening, is_kept in [(thread(), True), (thread(Message(role="user", text="More.")), False)]:
        send(model, prompt=extended(opening, *turn(reply.tool_calls, reply.reasoning)))
        assert (LOOKING.thinking in provider.requests[-1].text) == is_kept


@only(Anthropic, Bedrock)
def test_a_thread_is_marked_for_caching_even_with_no_tools(provider):
    model = connect(provider)
    for prompt in (Prompt(messages=PROMPT.messages), thread(tools=())):
        send(model, prompt=prompt)
    assert ["cache" in json.dumps(asked.body | {"system": ""}) for asked in provider.requests] == [False, True]


@only(Chat)
def test_a_thread_that_does_not_fit_gets_one_chance_to_be_shorter(provider):
    provider.script = lambda asked: Refuse(400, "This model's maximum context length is 8192 tokens.")
    model, prompt = connect(provider), thread(first="word " * 20_000)
    with pytest.raises(AdaptedError):
        send(model, prompt=prompt)
    assert model.context_tokens < 8192
    with pytest.raises(RunError, match="Shorten the input"):
        send(model, prompt=prompt)


@only(Chat)
def test_tools_as_json_keep_the_thread_and_the_options(provider):
    model, calls = connect(provider, native_tools=False), (ToolCall(id="a", name="look", arguments="{}"),)
    prompt = thread(*turn(calls), tools=(LOOK, OTHER))

    def choices(**options):
        prepared = model.prepare(prompt.model_copy(update={"options": Options(seed=7, **options)})).prompt
        assert (prepared.messages[prepared.opening - 1], prepared.options.seed) == (TASK, 7)
        assert "tool" not in [message.role for message in prepared.messages]
        return [each["properties"].get("tool", {}).get("const") for each in prepared.output_schema["anyOf"]]

    assert choices() == ["look", "other", None]
    assert choices(tool_choice="required") == ["look", "other"]
    assert (choices(tool_choice="none"), choices(tool="other")) == ([None], ["other"])
    without_system = model.prepare(Prompt(messages=(TASK,), tools=(LOOK,), opening=1)).prompt
    assert without_system.messages[without_system.opening - 1] == TASK


@pytest.mark.parametrize("tools", [(LOOK,), ()])
@pytest.mark.slow
def test_no_provider_is_sent_an_option_that_it_refuses(provider, tools):
    prompt = Prompt(messages=PROMPT.messages, tools=tools, options=EVERY_OPTION)
    assert (send(connect(provider), [].append, prompt).text, len(provider.requests)) == ("Done.", 1)


@only(Chat, Nim, OpenRouter)
def test_options_override_the_declaration(provider):
    send(connect(provider, temperature=0, seed=1), prompt=PROMPT.model_copy(update={"options": EVERY_OPTION}))
    wanted = EVERY_OPTION.model_dump(mode="json", exclude_none=True)
    assert {name: provider.requests[0].body.get(name) for name in wanted} == wanted


@pytest.mark.parametrize(
    ("provider", "name", "wanted"),
    [
        (
            Anthropic,
            "claude-haiku-4-5",
            ['"stop_sequences": ["END"]', '"name": "other", "type": "tool"'],
        ),
        (
            Bedrock,
            "amazon.nova-lite-v1:0",
            ['"temperature": 1.0', '"stopSequences": ["END"]', '"tool": {"name": "other"}'],
        ),
        (Gemini, "gemini-2.5-flash", ['"temperature": 1.5', '"stopSequences": ["END", "\\n"]', 'Names": ["other"]']),
        (Responses, "gpt-4.1", ['"temperature": 1.5', '"name": "other", "type": "function"}']),
        (Azure, "gpt-4.1", ['"temperature": 1.5', '"stop": ["END", "\\n"]', '"function": {"name": "other"}']),
    ],
    indirect=["provider"],
)
def test_options_reach_a_provider_in_its_own_words(provider, name, wanted):
    send(connect(provider, model_name=name), prompt=asking(temperature=1.5, stop=("END", "\n"), tool="other"))
    sent = json.dumps(provider.requests[0].body, sort_keys=True)
    assert [each for each in wanted if each not in sent] == []


@only(Chat)
@pytest.mark.parametrize(
    ("name", "refusal"),
    [("stop", "Unsupported parameter: 'stop'."), ("tool_choice", "This model does not support tool_choice.")],
)
def test_an_option_that_an_endpoint_lacks_is_left_out_from_then_on(provider, name, refusal):
    provider.script = lambda asked: Refuse(400, refusal) if asked.body.get(name, "auto") != "auto" else "Done."
    model, prompt = connect(provider), asking(stop=("END",), tool_choice="required", seed=7)
    with pytest.raises(AdaptedError):
        send(model, prompt=prompt)
    assert send(model, prompt=prompt).text == "Done."
    assert {"seed", "tools"} <= provider.requests[1].body.keys()


@only(Chat)
@pytest.mark.parametrize(
    "refusal", ["temperature must be at most 2", 'Unknown field `x` in {"temperature": 9.0, "stream": true}']
)
def test_any_other_refusal_leaves_the_option_for_later_requests(provider, refusal):
    provider.script = lambda asked: Refuse(400, refusal) if asked.body["temperature"] > 2 else "Done."
    model = connect(provider)
    with pytest.raises(RunError, match="temperature"):
        send(model, prompt=asking(temperature=9))
    send(model, prompt=asking(temperature=1))
    assert provider.requests[1].body["temperature"] == 1


@only(Chat)
def test_a_required_tool_that_is_not_offered_is_refused_unsent(provider):
    with pytest.raises(RunError, match="`missing` and does not offer it"):
        send(connect(provider), prompt=asking(tool="missing"))
    assert provider.requests == []
