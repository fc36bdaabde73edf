"""A streamed reply is the plain one, sooner. Each provider is a double, reached through its real SDK."""

import json
import threading
from itertools import takewhile

import pytest

from perdure.core.errors import OutOfCreditError, PerdureError, RunError, UnavailableError
from perdure.llm.failures import AdaptedError, FailedReply, ThrottledError
from perdure.llm.messages import Message
from tests.llm.doubles import PROMPT, connect, only, send
from tests.support.providers import KEY, Anthropic, Azure, Bedrock, Chat, Gemini, OpenRouter, Responses
from tests.support.scripted_model import Refuse, Say, ScriptedModel, Stream, server_sent

ERROR_EVENTS = {
    Responses: {"type": "error", "code": "rate_limit_exceeded", "message": f"No, {KEY}.", "sequence_number": 9},
    Anthropic: {"type": "error", "error": {"type": "rate_limit_error", "message": f"No, {KEY}."}},
    Bedrock: {"throttlingException": {"message": "No."}},
}


def error_event(provider):
    return ERROR_EVENTS.get(type(provider), {"error": {"code": 429, "message": f"No, {KEY}."}})


def rewrite(provider, change):
    """Pass the list of each stream's events through `change`."""
    events = type(provider).events
    provider.events = lambda *given: change(list(events(provider, *given)))


def until(word, events):
    return list(takewhile(lambda event: word not in json.dumps(event), events))


def failure(model, on_text=None):
    with pytest.raises(PerdureError) as raised:
        send(model, on_text)
    return raised.value


def comparable(reply, provider):
    """Gemini gives a call no id, so Pydantic AI draws one at random."""
    written = json.dumps(reply.model_dump(mode="json"))
    for call in reply.tool_calls if isinstance(provider, Gemini) else ():
        written = written.replace(call.id, "")
    return json.loads(written)


def test_a_streamed_reply_equals_the_plain_one(provider):
    model = connect(provider)
    for said in [
        Say("\n Margins rose by a tenth. \U0001f4c8\n"),
        Say("Looking them up.", calls=[("look", {"n": "é"}), ("look", {})], thinking="Which first?"),
        Say(calls=[("look", {"n": "1"})]),
        Say("<think>Buy?</think>\n\nSell, since a < b."),
        Say("The three steps are", stop="length"),
        Say(stop="length", thinking="Let me see"),
        Say("I will not.", stop="refusal"),
    ]:
        provider.script, pieces, replies = lambda asked, said=said: said, [], []
        for on_text in (None, pieces.append):
            provider.requests.clear()
            replies.append(comparable(send(model, on_text), provider))
            assert [asked.streamed for asked in provider.requests] == [on_text is not None]
        assert replies[1] == replies[0]
        assert replies[1]["usage"]["cache_read_tokens"] > 0
        assert "".join(pieces).strip() == replies[1]["text"].strip()


def test_the_first_piece_arrives_before_the_second_is_written(provider):
    pieces = []

    def written():
        yield "First"
        assert provider.release.wait(20)
        yield " and second."

    def on_text(piece):
        pieces.append(piece)
        provider.release.set()

    provider.script = lambda asked: Say(pieces=written(), thinking="Hidden.")
    assert send(connect(provider), on_text).text == "First and second."
    assert pieces == ["First", " and second."]


@pytest.mark.slow
def test_streamed_reasoning_is_accepted_back(provider):
    model = connect(provider)
    provider.script = lambda asked: "Done." if asked.results else Say(calls=[("look", {"n": "1"})], thinking="Look.")
    reply = send(model, [].append)
    turn = Message(role="assistant", tool_calls=reply.tool_calls, reasoning=reply.reasoning)
    result = Message(role="tool", text="One.", tool_call_id=reply.tool_calls[0].id)
    prompt = PROMPT.model_copy(update={"messages": (*PROMPT.messages, turn, result)})
    assert send(model, [].append, prompt).text == "Done."


def test_split_tags_and_characters_never_reach_the_listener(provider):
    written, pieces = ["<th", "ink>Buy?</thi", "nk>Up \ud83d", "\udcc8 and\0", " on \ud83d"], []
    provider.script = lambda asked: Say(pieces=written)
    assert send(connect(provider), pieces.append).text == "Up \U0001f4c8 and on ?"
    assert pieces == ["Up ", "\U0001f4c8 and", " on ", "?"]


def test_a_stream_that_does_not_finish_is_a_failure_that_may_be_billed(provider):
    def dropped():
        yield "Half"
        raise ConnectionError

    model, pieces = connect(provider), []
    provider.script = lambda asked: Say(pieces=dropped())
    failures = [failure(model, pieces.append)]
    provider.script = lambda asked: Say(pieces=["Half", "UNSENT"])
    for ending in ([], [error_event(provider)]):
        rewrite(provider, lambda events, ending=ending: until("UNSENT", events) + ending)
        failures.append(failure(model, pieces.append))
    rewrite(provider, lambda events: [])
    failures.append(failure(model, pieces.append))

    assert [(type(each), each.unbilled) for each in failures] == [(UnavailableError, False)] * 4
    assert (pieces, len(provider.requests)) == (["Half"] * 3, 4)
    assert KEY not in str(failures[2])


def test_an_error_before_any_output_counts_as_its_status(provider):
    rewrite(provider, lambda events: [error_event(provider)])
    error = failure(connect(provider), [].append)
    assert (type(error), error.unbilled, len(provider.requests)) == (ThrottledError, True, 1)


@pytest.mark.slow
def test_a_refused_request_has_the_same_verdict_streamed_or_not(provider):
    model = connect(provider)
    for status, kind in {400: RunError, 402: OutOfCreditError, 429: ThrottledError, 500: UnavailableError}.items():
        provider.script = lambda asked, status=status: Refuse(status, "An upstream fault.")
        plain, streamed = failure(model), failure(model, [].append)
        assert (type(streamed), streamed.unbilled, str(streamed)) == (kind, plain.unbilled, str(plain))
    assert len(provider.requests) == 8


@pytest.mark.slow
def test_a_stream_with_no_usage_is_unmeasured(provider):
    def without_usage(value):
        if isinstance(value, dict):
            return {key: without_usage(each) for key, each in value.items() if key not in ("usage", "usageMetadata")}
        return value

    model = connect(provider)
    for kept in (0, 1):  # Some count the prompt in their first event.
        rewrite(provider, lambda events, kept=kept: [*events[:kept], *map(without_usage, events[kept:])])
        reply = send(model, [].append)
        assert (reply.text, reply.usage) == ("Done.", None)


@pytest.mark.slow
def test_the_timeout_bounds_the_whole_stream(provider):
    def endless():
        while not provider.release.wait(0.02):
            yield "and on "

    provider.script, pieces = lambda asked: Say(pieces=endless()), []
    error = failure(connect(provider, request_timeout=0.5), pieces.append)
    assert ("request_timeout" in str(error), error.unbilled, len(pieces) > 1) == (True, False, True)


@only(Chat, Azure, OpenRouter, Responses, Anthropic, Gemini)
def test_a_server_that_ignores_the_request_to_stream_is_read_and_asked_once(provider):
    provider.streams, pieces = False, []
    provider.script = lambda asked: Say("Looking.", calls=[("look", {"n": "1"})])
    reply = send(connect(provider), pieces.append)
    assert (pieces, reply.tool_calls[0].name, reply.usage.output_tokens) == (["Looking."], "look", 1000)
    assert [asked.streamed for asked in provider.requests] == [True]


@pytest.mark.parametrize(
    ("provider", "refusal"),
    [
        (Chat, Refuse(400, "Unrecognized request argument supplied: stream_options")),
        (Responses, Refuse(400, "Your organization must be verified to stream this model.")),
        (Bedrock, Refuse(400, "This model doesn't support tool use in streaming mode.")),
        (Bedrock, Refuse(403, "You are not authorized to perform: bedrock:InvokeModelWithResponseStream")),
    ],
    indirect=["provider"],
)
def test_a_refusal_to_stream_is_free_and_remembered(provider, refusal):
    provider.script = lambda asked: refusal if asked.streamed else "All at once."
    model, pieces = connect(provider), []
    error = failure(model, pieces.append)
    assert (type(error), error.unbilled, len(provider.requests)) == (AdaptedError, True, 1)
    assert (send(model, pieces.append).text, pieces) == ("All at once.", ["All at once."])
    assert not model.prepare(PROMPT).json_tools


@only(Chat)
def test_a_refusal_that_only_quotes_the_request_does_not_end_streaming(provider):
    provider.script = lambda asked: Refuse(422, f"Bad input: {asked.text}")
    assert type(failure(connect(provider), [].append)) is RunError


@only(Chat)
@pytest.mark.parametrize(
    ("keys", "written"), [({"stream": False}, "All at once."), ({"native_tools": False}, '{"answer": "All at once."}')]
)
def test_what_cannot_be_streamed_is_given_whole(provider, keys, written):
    provider.script, pieces = lambda asked: written, []
    send(connect(provider, **keys), pieces.append)
    assert (pieces, [asked.streamed for asked in provider.requests]) == (["All at once."], [False])


@only(Chat)
def test_once_a_template_is_seen_to_open_the_tag_text_waits_for_its_end(provider):
    provider.script = lambda asked: Say(pieces=["Buy?", "</th", "ink>\n\n", "Sell", " now."])
    model, first, second = connect(provider), [], []
    assert [send(model, pieces.append).text for pieces in (first, second)] == ["Sell now."] * 2
    assert (first, second) == (["Buy?", "Sell", " now."], ["Sell", " now."])


@only(Chat)
def test_a_listener_that_raises_does_not_lose_the_reply(provider):
    assert send(connect(provider), lambda piece: 1 / 0).text == "Done."


@only(Chat)
def test_a_stream_that_finishes_in_error_costs_what_it_used(provider):
    provider.script = lambda asked: Say("Half", stop="error", output_tokens=10)
    error = failure(connect(provider), [].append)
    assert (type(error), error.usage.output_tokens) == (FailedReply, 10)


@only(OpenRouter)
def test_a_finish_in_error_that_the_provider_waives_is_free(provider):
    provider.script = lambda asked: Say("Half", stop="error")
    errors = [failure(connect(provider), on_text) for on_text in (None, [].append)]
    assert [(type(error), error.unbilled) for error in errors] == [(UnavailableError, True)] * 2


@only(Gemini)
def test_a_streamed_continuation_is_not_followed_by_the_sdk(provider):
    provider.script = lambda asked: Say("The first part", stop="CONTINUATION")
    assert (send(connect(provider), [].append).stop, len(provider.requests)) == ("length", 1)


@only(Responses)
def test_a_prompt_that_is_refused_inside_the_stream_is_said_to_be_too_long(provider):
    error = {"code": "context_length_exceeded", "message": "Your input exceeds the context window of this model."}

    def failed(events):
        response = events[0]["response"] | {"status": "failed", "error": error}
        return [events[0], {"type": "response.failed", "sequence_number": 1, "response": response}]

    rewrite(provider, failed)
    refusal = failure(connect(provider), [].append)
    assert ("Shorten the input" in str(refusal), refusal.unbilled) == (True, True)


@only(Chat)
@pytest.mark.parametrize("content_type", ["text/event-stream", "application/json"])
@pytest.mark.parametrize("numbered", [{}, {"index": 0}])
def test_a_stream_with_only_the_fields_that_matter_is_read(provider, content_type, numbered):
    def calling(call_id, arguments):
        return {"tool_calls": [{"id": call_id, "function": {"name": "look", "arguments": arguments}, **numbered}]}

    thought = {"type": "reasoning.text", "index": 0}
    deltas = [
        {"reasoning_details": [thought | {"text": "Look "}]},
        {"reasoning_details": [thought | {"text": "twice.", "signature": "SIGNED"}]},
        calling("a", {"n": "1"}),
        calling("b", '{"n": '),
        calling("b", '"2"}'),
    ]
    so_far = {"prompt_tokens": 5, "completion_tokens": 1}
    chunks = [{"choices": [{"delta": delta}], "usage": so_far} for delta in deltas]
    chunks.append({"choices": [{"finish_reason": "length"}], "usage": so_far | {"total_tokens": 55}})
    provider.script = lambda asked: Stream(map(server_sent, chunks), content_type)

    reply = send(connect(provider), [].append)

    calls = [(call.id, call.name, call.arguments) for call in reply.tool_calls]
    assert calls == [("a", "look", '{"n": "1"}'), ("b", "look", '{"n": "2"}')]
    assert (reply.stop, reply.usage.input_tokens, reply.usage.output_tokens) == ("length", 5, 50)
    signed = thought | {"text": "Look twice.", "signature": "SIGNED"}
    assert reply.reasoning.response["provider_details"]["reasoning_details"] == [signed]


@pytest.mark.slow
def test_streams_that_run_at_once_keep_their_own_pieces():
    count = 20
    everyone, heard = threading.Barrier(count), [[] for _ in range(count)]

    def written(task):
        yield task
        everyone.wait(20)
        yield f" and {task}"

    def ask(number):
        messages = (PROMPT.messages[0], Message(role="user", text=str(number)))
        send(model, heard[number].append, PROMPT.model_copy(update={"messages": messages}))

    with ScriptedModel(lambda asked: Say(pieces=written(asked.messages[1]["content"]))) as scripted:
        model = connect(scripted)
        threads = [threading.Thread(target=ask, args=(number,)) for number in range(count)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert heard == [[str(number), f" and {number}"] for number in range(count)]
