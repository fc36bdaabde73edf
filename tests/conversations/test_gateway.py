import asyncio
import importlib.util
import threading

import httpx
import openai
import pytest
from pydantic import BaseModel

from perdure.api import Budget, Persona, StageContext, ToolContext, connect, tool
from perdure.engine import execution
from perdure.testing import Outage, call
from tests.support import scripted_model as served
from tests.support.missing import missing
from tests.support.providers import PROVIDERS


def say(gateway, text, **options):
    client = openai.OpenAI(base_url=gateway.url, api_key=gateway.key)
    return client.chat.completions.create(model="gpt-x", messages=[{"role": "user", "content": text}], **options)


@pytest.fixture
def langchain():
    if not importlib.util.find_spec("langchain_openai"):
        missing("The extra `nat-agents`, which brings LangGraph, is not installed.")


async def graph(context: StageContext) -> str:
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    async with context.gateway() as gateway:
        agent = create_agent(ChatOpenAI(model="main", base_url=gateway.url, api_key=gateway.key), [])
        return (await agent.ainvoke({"messages": [("user", context.input)]}))["messages"][-1].text


async def crowd(context: StageContext) -> list[str]:
    return await asyncio.gather(*(context.delegate(graph, f"Task {number}.") for number in range(50)))


@pytest.mark.slow
@pytest.mark.parametrize("runs", [50, 1])
async def test_fifty_langgraph_agents_send_ten_calls_of_ten_cents_under_a_dollar(open_client, model, langchain, runs):
    async with open_client() as client:
        await client.budget.set(Budget(usd_per_day=1))
        handles = [await client.start(graph if runs == 50 else crowd, f"Task {number}.") for number in range(runs)]
        results = await asyncio.gather(*(each.result() for each in handles))
        assert (len(model.requests), sum(each.usd for each in results)) == (10, 1)
        assert sum(each.cause == "budget" for each in results) == min(runs, 40)

        await client.budget.set(Budget(usd_per_day=5, usd_per_run=5))
        results = await asyncio.gather(*(each.result() for each in handles))
    assert ({each.status for each in results}, len(model.requests)) == ({"completed"}, 50)


def test_a_blocking_client_pays_for_no_finished_call_again(perdure_home, scripted_model, crash_at):
    def host(context: StageContext) -> list[str]:
        with context.gateway() as gateway:
            return [say(gateway, text).choices[0].message.content for text in ("a", "b", "a")]

    scripted_model.say("1", Outage(), "2", "3")
    crash_at("model", nth=2)
    assert perdure_home.resume(perdure_home.run(host)).output == ["1", "2", "3"]
    assert len(scripted_model.requests) == 4


def test_an_agent_that_swallows_a_spent_cap_still_pauses_its_run(perdure_home, scripted_model):
    refusals = []

    async def host(context: StageContext) -> str:
        try:
            async with context.gateway() as gateway:
                for number in range(5):
                    try:
                        say(gateway, str(number))
                    except openai.RateLimitError as error:
                        refusals.append(error)
        except Exception:
            return "Made up."
        return "Made up."

    scripted_model.script = lambda asked: "ok"
    result = perdure_home.run(host, budget=Budget(usd_per_run=0.02))
    assert (result.status, result.output, len(scripted_model.requests)) == ("paused", None, 2)
    assert [(each.code, "usd_per_run" in each.message) for each in refusals] == [("insufficient_quota", True)] * 3


def test_a_key_opens_its_own_run_and_dies_with_its_block_or_its_stage(perdure_home, scripted_model):
    opened = []

    def host(context: StageContext) -> None:
        with context.gateway() as closed:
            say(closed, "a")
        opened.extend([closed, context.gateway().__enter__()])

    scripted_model.script = lambda asked: "ok"
    result = perdure_home.run(host)
    for gateway in opened:
        with pytest.raises(openai.AuthenticationError):
            say(gateway, "b")
        assert gateway.key not in perdure_home.inspect(result).model_dump_json() + repr(gateway)
    assert result.model_calls == len(scripted_model.requests) == 1


@pytest.mark.parametrize(
    "body",
    [
        b"{",
        b'{"messages": []}',
        b'{"messages": [{"role": "system", "content": "a"}]}',
        b'{"messages": [{"role": "tool", "tool_call_id": "x", "content": "a"}]}',
        b'{"messages": [{"role": "user", "content": "a"}], "n": 2}',
        b'{"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "http://a/b"}}]}]}',
    ],
)
def test_a_bad_request_is_refused_and_costs_nothing(perdure_home, body):
    def host(context: StageContext) -> list:
        with context.gateway() as gateway:
            headers = {"authorization": f"Bearer {gateway.key}"}
            response = httpx.post(f"{gateway.url}/chat/completions", content=body, headers=headers, verify=False)
        return [response.status_code, response.json()["error"]["type"]]

    assert perdure_home.run(host).output == [400, "invalid_request_error"]


def test_a_hosted_agent_is_not_begun_again_for_a_slice_of_time(perdure_home, scripted_model, monkeypatch):
    monkeypatch.setattr(execution, "SLICE_SECONDS", 0)
    begun = []

    async def host(context: StageContext) -> None:
        begun.append(1)
        async with context.gateway() as gateway:
            pieces = [each.choices[0].delta.content or "" for each in say(gateway, "a", stream=True)]
            assert "".join(pieces) == "one two"
            await context.step(len, "b")
        await context.step(len, "c")

    scripted_model.say("one two")
    assert (perdure_home.run(host).status, begun) == ("completed", [1])


def test_a_tool_can_host_an_agent_under_its_personas_caps(perdure_home, scripted_model):
    @tool(read_only=True)
    def research(context: ToolContext) -> str:
        """Research."""
        with context.gateway() as gateway:
            return "".join(say(gateway, text).choices[0].message.content for text in "abc")

    scripted_model.say(call("research"), "1", "2", "3", "Found.")
    asker = Persona(name="asker", instructions="Ask.", tools=[research], budget=Budget(usd_per_day=0.03))
    assert perdure_home.run(asker, "Go.").cause == "budget"
    assert [each.output for each in perdure_home.clock.advance(86_400)] == ["Found."]
    assert scripted_model.requests[-1].last.text == "123"


class Verdict(BaseModel):
    total: int


async def typed(context: StageContext) -> Verdict:
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    def double(number: int) -> int:
        return 2 * number

    async with context.gateway() as gateway:
        model = OpenAIChatModel("main", provider=OpenAIProvider(base_url=gateway.url, api_key=gateway.key))
        return (await Agent(model, tools=[double], output_type=Verdict, instructions="Count.").run("Go.")).output


@pytest.mark.parametrize(
    "kind", [PROVIDERS[0], *(pytest.param(each, marks=pytest.mark.slow) for each in PROVIDERS[3:])]
)
async def test_a_pydantic_ai_agent_works_on_any_provider_with_its_reasoning_kept(ask, kind, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "testing")
    with kind() as provider:
        provider.script = lambda asked: served.Say(
            calls=[("final_result", {"total": 4}) if asked.results else ("double", {"number": 2})], thinking="Hm."
        )
        report = await ask(typed, settings=provider.settings())
    assert (report.output, report.model_calls, provider.refused) == ({"total": 4}, 2, []), report.reason


async def test_a_call_that_waits_for_money_is_dropped_when_its_block_ends(open_client, model):
    threads = []

    async def host(context: StageContext) -> None:
        async with context.gateway() as gateway:

            def ask(text):
                with pytest.raises(openai.APIError) if text == "b" else threading.Lock():
                    say(gateway, text)

            for text in "ab":
                threads.append(threading.Thread(target=ask, args=[text]))
                threads[-1].start()
                while not model.requests:
                    await asyncio.sleep(0.01)

    model.script = lambda asked: model.release.wait() and served.Say("ok", output_tokens=1)
    async with open_client() as client:
        await (await client.start(host, budget=Budget(usd_per_run=0.15))).result()
        await asyncio.to_thread(threads[1].join)
        model.release.set()
        await asyncio.to_thread(threads[0].join)
    assert len(model.requests) == 1


NAT_AGENT = {
    "clock": {"_type": "current_datetime"},
    "researcher": {"_type": "tool_calling_agent", "llm_name": "main", "tool_names": ["clock"]},
}


@pytest.mark.slow
@pytest.mark.parametrize("perdure_settings", [{"functions": NAT_AGENT}])
async def test_a_nat_agent_named_as_a_function_spends_as_the_runs_steps(perdure_home, scripted_model, langchain):
    asker = Persona(name="asker", instructions="Ask.", tools=["researcher"])
    scripted_model.say(
        call("researcher", input_message="What time is it?"), call("clock", unused=""), "Noon.", "At noon."
    )
    async with connect() as client:
        result = await (await client.start(asker, "When?")).result()
    assert (result.output, result.model_calls) == ("At noon.", 4)
    assert "The current time" in scripted_model.requests[2].last.text
    assert "Noon." in scripted_model.requests[3].last.text
