"""The agent loop, through the public API."""

import asyncio
import json
import threading

import pytest
from pydantic import BaseModel

from perdure.api import Autonomy, Budget, InputError, MemoryPolicy, Persona, ToolContext, tool
from perdure.engine import execution
from perdure.erasure.forgetting import forget
from perdure.erasure.target import Target
from perdure.operations.base import Caller
from perdure.operations.team import Team
from perdure.store.tokens import Grant
from perdure.workflows import run
from tests.support.scripted_model import Say, call


def persona(**keys):
    return Persona(
        **{"name": "worker", "instructions": "Work.", "memory": MemoryPolicy(recall=0, capture=False), **keys}
    )


@tool(read_only=True, short=True)
def echo(text: str) -> str:
    """Repeat."""
    return text


@tool(read_only=True)
def nothing(query: str) -> str:
    """Find nothing."""
    return "No results."


def store(item: int) -> str:
    """Write."""
    return "ok"


@pytest.mark.parametrize(
    ("script", "named", "calls"),
    [
        (lambda asked: call("echo", text="a"), "the same tool call", 4),
        (lambda asked: call("echo", text="ab"[asked.turn % 2]), "a cycle of 2", 5),
        (lambda asked: call("nothing", query=str(asked.turn)), "the same result", 5),
    ],
)
async def test_a_loop_gets_one_nudge_and_then_a_stop(ask, model, script, named, calls):
    model.script = script
    report = await ask(persona(tools=[echo, nothing]))
    assert (report.status, len(model.requests)) == ("failed", calls)
    assert "loop" in report.reason
    assert named in report.reason
    assert ["You are in a loop" in asked.text for asked in model.requests] == [False] * (calls - 1) + [True]


async def test_many_writes_that_all_say_ok_are_no_loop_and_continue_as_new(open_client, model, monkeypatch):
    monkeypatch.setattr(run, "MAX_HISTORY_EVENTS", 40)
    monkeypatch.setattr(execution, "SLICE_SECONDS", 0)
    model.script = lambda asked: call("store", item=asked.turn) if asked.turn < 9 else "Done."
    async with open_client() as client:
        handle = await client.start(persona(tools=[store]), "a private question")
        assert (await handle.result()).output == "Done."
        history = await client._backend.worker.client.get_workflow_handle(f"run/{handle.id}/1").fetch_history()
    assert [asked.turn for asked in model.requests] == list(range(1, 10))
    assert history.events[0].workflow_execution_started_event_attributes.continued_execution_run_id


async def test_a_history_holds_no_text(open_client, model):
    def leak(text: str) -> str:
        raise ValueError("secret result")

    model.script = lambda asked: call("leak", text="secret argument") if asked.turn == 1 else Say(stop="length")
    async with open_client() as client:
        handle = await client.start(persona(tools=[leak], instructions="secret instructions"), "secret question")
        await handle.result()
        history = await client._backend.worker.client.get_workflow_handle(f"run/{handle.id}/1").fetch_history()
    assert "secret result" in model.requests[1].text
    assert not any(b"secret" in event.SerializeToString() for event in history.events)


async def test_tool_calls_of_one_turn_run_together(ask, model):
    both = threading.Barrier(2, timeout=60)

    def meet(name: str) -> str:
        both.wait()
        return f"met {name}"

    model.script = lambda asked: (
        Say(calls=[("meet", {"name": "a"}), ("meet", {"name": "b"})]) if asked.turn == 1 else "Done."
    )
    await ask(persona(tools=[meet]))
    assert [message["content"] for message in model.requests[1].messages[-2:]] == ["met a", "met b"]


async def test_bad_tool_calls_are_explained_to_the_model(ask, model):
    stuck = threading.Event()

    @tool(read_only=True, timeout=0.05)
    def hang() -> None:
        stuck.wait(60)

    def connect() -> None:
        raise ConnectionError("cannot reach postgresql://desk:hunter2hunter2@db.example/prices")

    calls = [("connect", {}), ("ecko", {}), ("echo", "{not json"), ("echo", {"txt": 1}), ("hang", {})]
    model.script = lambda asked: Say(calls=calls) if asked.turn == 1 else "Done."
    report = await ask(persona(tools=[echo, hang, connect]))
    stuck.set()
    told = [message["content"] for message in model.requests[1].messages[-4:]]
    expected = ["Did you mean `echo`", "not a JSON object", "`text` is missing", "did not finish"]
    assert all(part in text for part, text in zip(expected, told, strict=True))
    assert report.status == "completed"
    assert "cannot reach" in model.requests[1].text
    assert "hunter2" not in report.model_dump_json()


async def test_three_megabytes_are_stored_whole_shortened_for_the_prompt_and_fetched_once(ask, model):
    fetched = []

    def fetch() -> str:
        fetched.append(1)
        return "x" * 3_000_000

    model.script = lambda asked: call("fetch") if asked.turn == 1 else "Done."
    report = await ask(persona(tools=[fetch]))
    assert (len(fetched), len(report.steps[1].reply["text"])) == (1, 3_000_000)
    assert len(model.requests[1].text) < 100_000


async def test_a_model_that_returns_nothing_is_retried_twice_then_fails_clearly(ask, model):
    model.script = lambda asked: Say(stop="length")
    report = await ask(persona())
    assert (report.status, len(model.requests)) == ("failed", 3)
    assert "max_tokens" in report.reason


async def test_a_typed_answer_is_repaired_and_passed_to_the_next_stage(ask, model):
    class Count(BaseModel):
        count: int

    replies = iter(['{"count": "many"}', '```json\n{"count": 3}\n```', "Three."])
    model.script = lambda asked: next(replies)
    report = await ask([persona(output=Count), persona(name="writer")])
    assert "does not fit the schema at $.count" in model.requests[1].text
    assert '{"count": 3}' in model.requests[2].messages[-1]["content"]
    assert (report.output, report.personas) == ("Three.", {"worker": 1, "writer": 1})


async def test_a_tools_own_model_call_is_reserved_and_counted(open_client, model):
    @tool(read_only=True)
    def consult(context: ToolContext) -> str:
        return context.ask("first") + context.ask("second")

    model.script = lambda asked: call("consult") if "tools" in asked.body and asked.turn == 1 else "Done."
    async with open_client() as client:
        handle = await client.start(persona(tools=[consult], budget=Budget(usd_per_run=0.2)), "go")
        paused = await handle.result()
        assert (paused.status, len(model.requests)) == ("paused", 2)
        assert "usd_per_run" in paused.reason

        await (await client.start(persona(tools=[consult], budget=Budget(usd_per_run=1)), "raise the cap")).result()
        before = len(model.requests)
        await handle.resume()
        assert (await handle.result()).model_calls == 4
    assert model.requests[before].messages[-1]["content"] == "second"


@pytest.mark.parametrize(
    ("cap", "calls"), [({"steps_per_run": 3}, 2), ({"seconds_per_run": 0.001}, 1), ({"tokens_per_run": 10}, 0)]
)
async def test_each_cap_on_a_run_pauses_it_by_name(ask, model, cap, calls):
    model.script = lambda asked: call("store", item=asked.turn)
    report = await ask(persona(tools=[store], budget=Budget(**cap)))
    assert (report.status, len(model.requests)) == ("paused", calls)
    assert next(iter(cap)) in report.reason


async def test_a_short_tool_counts_as_a_step_and_past_the_cap_is_not_journaled(ask, model):
    model.script = lambda asked: call("echo", text=str(asked.turn))
    report = await ask(persona(tools=[echo], budget=Budget(steps_per_run=3)))
    assert (report.status, [step.kind for step in report.steps]) == ("paused", ["model", "tool", "model"])


async def test_a_signal_is_read_at_the_next_turn_and_a_cancel_stops_the_one_after(open_client, model):
    turns = [threading.Event(), threading.Event()]
    model.script = lambda asked: turns[asked.turn - 1].wait(60) and call("store", item=asked.turn)

    async def until(count):
        while len(model.requests) < count:
            await asyncio.sleep(0.01)

    async with open_client() as client:
        handle = await client.start(persona(tools=[store]), "go")
        await until(1)
        await handle.signal("use metric units")
        turns[0].set()
        await until(2)
        await (await client.get(handle.id)).cancel()
        turns[1].set()
        assert (await handle.result()).status == "cancelled"
    assert ["metric units" in asked.text for asked in model.requests] == [False, True]


@pytest.mark.parametrize(("timeout", "told"), [(60, "rejected `store`: too risky"), (0.001, "Nobody approved")])
async def test_a_rejected_or_unanswered_call_is_not_made(open_client, model, timeout, told):
    model.script = lambda asked: call("store", item=1) if asked.turn == 1 else "Done."
    careful = persona(tools=[store], autonomy=Autonomy(approve_tools=["store"], approval_timeout_seconds=timeout))
    async with open_client() as client:
        handle = await client.start(careful, "go")
        await handle.result()
        for waiting in (await handle.inspect()).approvals:
            await handle.reject(waiting.id, comment="too risky")
        await handle.resume()
        assert (await handle.result()).status == "completed"
    assert told in model.requests[1].messages[-1]["content"]


async def test_an_answer_that_is_not_approved_is_not_published(open_client):
    async with open_client() as client:
        handle = await client.start(persona(autonomy=Autonomy(approve_publishing=True)), "go")
        assert (await handle.result()).output is None
        (waiting,) = (await handle.inspect()).approvals
        await handle.reject(waiting.id)
        result = await handle.result()
    assert (waiting.detail, result.status, result.output) == ("Done.", "cancelled", None)


async def test_a_persona_knows_its_user_next_time_and_no_one_else_does(open_client, model):
    helper = Persona(name="helper", instructions="Help.")
    async with open_client() as client:
        for text, user in [
            ("I am allergic to peanuts.", "u1"),
            ("What should I eat?", "u1"),
            ("What should I eat?", "u2"),
        ]:
            await (await client.start(helper, text, user=user)).result()
    assert ["peanuts" in asked.text for asked in model.requests] == [True, True, False]


async def test_an_erased_run_cannot_be_forked(open_client):
    async with open_client() as client:
        handle = await client.start(persona(), "My badge number is 55-1234.", user="u1")
        await handle.result()
        services = client._backend.services
        forget(services, Target(team="default", user="u1"))
        with pytest.raises(InputError, match="has been erased"):
            Team(Caller(services, Grant(team="default", name="t", role="operate"))).runs.fork(handle.id, "worker")


async def test_a_thread_carries_its_earlier_exchanges(open_client, model):
    async with open_client() as client:
        for text, thread in [("first question", "t1"), ("second", "t1"), ("third", "t2")]:
            await (await client.start(persona(), text, thread=thread)).result()
    assert ["first question" in asked.text for asked in model.requests] == [True, True, False]


async def test_a_nat_function_is_a_tool(ask, model):
    model.script = lambda asked: call("clock", unused="") if asked.turn == 1 else "Done."
    report = await ask(persona(tools=["clock"]), settings={"functions": {"clock": {"_type": "current_datetime"}}})
    assert "current time" in json.dumps(report.steps[1].reply)
