"""Whatever a run causes spends under its caps, and an operator's caps hold."""

import pytest

from perdure.api import Budget, InputError, MemoryPolicy, Persona
from tests.safety.shop import FORGETFUL, agent, persona, results_in
from tests.support.command import wait_for
from tests.support.scripted_model import Refuse, call


def test_apply_does_not_undo_an_operators_caps(shop, perdure):
    def deploy(cap):
        return perdure.apply(persona(memory=FORGETFUL, budget={"usd_per_day": cap}), agent(budget={"usd_per_day": cap}))

    def limits():
        caps = perdure.json("budget", "show")["caps"]
        daily = {each["name"]: float(each["limit"]) for each in caps if each["cap"] == "usd_per_day"}
        return [daily["clerk"], daily["accounts"]]

    deploy(5)
    for holder in (("--persona", "clerk"), ("--agent", "accounts")):
        perdure.run("budget", "set", *holder, "--usd-per-day", 0.2)
    changes = deploy(9)
    (perdure.folder / "inputs.txt").write_text("job\n" * 6)
    perdure.run("run", "clerk", "--inputs", "inputs.txt", status=1)
    assert len(shop.model.requests) == 2
    assert ([each["operator_caps"] for each in changes], limits()) == ([{"usd_per_day": 0.2}] * 2, [0.2, 0.2])

    deploy(0.1)  # A deployment may still cut a cap.
    assert limits() == [0.1, 0.1]
    deploy(9)
    perdure.run("budget", "unset", "--persona", "clerk")
    assert limits() == [9, 0.2]


async def test_starting_a_run_from_python_does_not_undo_them(open_client, model, perdure, tmp_path):
    clerk = Persona(name="clerk", instructions="Work.", memory=MemoryPolicy(**FORGETFUL), budget=Budget(usd_per_day=5))
    async with open_client() as client:
        await (await client.start(clerk, "First.")).result()
        perdure.run("budget", "set", "--persona", "clerk", "--usd-per-day", 0.2, PERDURE_HOME=str(tmp_path))
        statuses = [(await (await client.start(clerk, "Again.")).result()).status for _ in range(3)]
    assert (statuses, len(model.requests)) == (["completed", "paused", "paused"], 2)


def test_a_fork_spends_under_its_agents_caps_and_delivers_nothing(shop, perdure):
    perdure.apply(persona(memory=FORGETFUL), agent(budget={"usd_per_day": 0.2}, deliver=[{"folder": "inbox"}]))
    with shop.up():
        shop.send("north", "Hello.")
        shop.wait_for_runs("completed")
        fork = ("runs", "fork", perdure.json("runs", "list")[0]["run_id"], "--from", "clerk")
        perdure.run(*fork)
        assert "agent accounts" in perdure.json(*fork, status=1)[0]["reason"]
    assert len(shop.model.requests) == 2
    assert perdure.sql("SELECT kind FROM outbox") == [("result",)]


@pytest.mark.parametrize("start", ["run(*job)", "ThreadPoolExecutor().submit(run, *job).result()"])
def test_a_tool_cannot_start_a_run_outside_its_callers_caps(shop, perdure, start):
    shop.tools(f"""
    from concurrent.futures import ThreadPoolExecutor

    def delegate() -> str:
        job = "helper", "Help."
        return {start}.output
    """)
    perdure.apply(persona(tools=["shop:delegate"], memory=FORGETFUL), persona("helper", memory=FORGETFUL))
    shop.plan("Go.", call("delegate"))
    result = shop.run("Go.")
    assert result["model_calls"] == len(shop.model.requests)
    assert "`delegate` starts a run of its own" in results_in(shop.model.requests[-1])[0]


async def test_a_nat_function_that_calls_a_model_is_held_to_the_runs_cap(ask, model):
    pytest.importorskip("nat.plugins.langchain")
    clerk = Persona(
        name="clerk", instructions="Work.", memory=FORGETFUL, tools=["researcher"], budget={"usd_per_run": 0.1}
    )
    model.script = lambda asked: call("researcher", input_message="Why?")
    report = await ask(clerk, settings={"functions": {"researcher": {"_type": "chat_completion", "llm_name": "main"}}})
    assert (report.status, report.cause, len(model.requests)) == ("paused", "budget", 1)


async def test_a_nat_function_that_names_any_other_component_is_refused_by_name(open_client):
    pytest.importorskip("nat.plugins.langchain")
    async with open_client(functions={"recall": {"_type": "get_memory", "memory": "other"}}) as client:
        with pytest.raises(InputError, match=r"`functions\.recall` cannot be a tool: its `memory`"):
            await client.start(Persona(name="clerk", instructions="Work.", tools=["recall"]), "Go.")


def test_an_agent_tries_a_run_again_that_was_refused_for_lack_of_credit(shop, perdure):
    perdure.apply(persona(memory=FORGETFUL), agent())
    shop.plan("north", Refuse(429, "insufficient_quota"))
    with shop.up():
        shop.send("north", "Hello.")
        shop.wait_for_runs("failed")
        shop.plan("north", "Done.")
        perdure.sql("UPDATE runs SET wake_at = datetime(wake_at, '-1 hour') || '.000000'")  # As if that had passed.
        wait_for(lambda: shop.statuses() == ["completed"], "the second try", 20)
    assert len(shop.model.requests) == 2
