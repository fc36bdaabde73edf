"""Python stages under the commands: killed, edited, forked, and woken by an agent. The model is scripted."""

import json
import signal

import pytest

from tests.support.command import wait_for

STAGES = """
import asyncio, os, signal
from pathlib import Path
from perdure.api import StageContext, Unchanged, tool

def die_at(place):
    if os.environ.get("DIE_AT") == place:
        os.kill(os.getpid(), signal.SIGKILL)

def effect(name: str) -> str:
    with open(Path(__file__).with_name("effects.txt"), "a") as file:
        print(name, file=file)
    die_at(f"inside {name}")
    return name.upper()

async def first(context: StageContext) -> str:
    a = await context.step(effect, "a")
    die_at("after a")
    b, c = await asyncio.gather(context.step(effect, "b"), context.step(effect, "c"))
    die_at("after gather")
    context.state["runs"] = context.state.get("runs", 0) + 1
    return a + b + c

async def second(context: StageContext) -> str:
    die_at("second begun")
    view = await context.delegate("scout", context.input)
    die_at("after delegate")
    await context.sleep(float(os.environ.get("NAP", 0.1)))
    die_at("after sleep")
    d = await context.step(effect, "d")
    die_at("after d")
    return f"{context.input} {view} {d} {context.state['runs']}"

async def approve(context: StageContext) -> str:
    await context.step(effect, "asked")
    return await context.ask_user("Ship it?")

async def on_order(context: StageContext) -> str | Unchanged:
    if context.events[0].data == context.state.get("last"):
        return Unchanged()
    context.state["last"] = context.events[0].data
    paid = await context.wait_for("com.example.paid")
    return f"{context.subject} paid {paid.data}"
"""
PIPELINE = "flow:first,flow:second"
OUTPUT = "ABC Done. D 1"


@pytest.fixture
def flow(perdure, model):
    perdure.configure(**model.settings())
    perdure.apply(
        {"kind": "persona", "name": "scout", "instructions": "Look.", "memory": {"recall": 0, "capture": False}}
    )
    (perdure.folder / "flow.py").write_text(STAGES)
    return lambda: sorted((perdure.folder / "effects.txt").read_text().split())


def test_a_stage_killed_after_each_of_its_steps_repeats_none(perdure, model, flow):
    perdure.run("run", PIPELINE, status=-signal.SIGKILL, DIE_AT="after a")
    for place in ("after gather", "second begun", "after delegate", "after sleep", "after d"):
        perdure.run("resume", status=-signal.SIGKILL, DIE_AT=place)
    perdure.run("resume", status=-signal.SIGKILL, PERDURE_CRASH_AT="finish:begun")

    assert [each["output"] for each in perdure.json("resume")] == [OUTPUT]
    assert (flow(), len(model.requests)) == (list("abcd"), 1)


def test_a_stage_killed_during_a_sleep_keeps_its_deadline(perdure, model, flow):
    running = perdure.spawn("run", PIPELINE, NAP="3")
    deadline = wait_for(lambda: perdure.sql("SELECT until FROM waits"))
    running.kill()
    running.communicate()

    assert [each["output"] for each in perdure.json("resume", NAP="3600")] == [OUTPUT]
    assert (flow(), len(model.requests)) == (list("abcd"), 1)
    assert perdure.sql("SELECT finished_at FROM steps WHERE name = 'sleep'") >= deadline


def test_a_step_killed_while_it_runs_waits_for_a_person(perdure, flow):
    perdure.run("run", PIPELINE, status=-signal.SIGKILL, DIE_AT="inside a")
    (paused,) = perdure.json("resume", status=1)
    assert (paused["cause"], flow()) == ("approval", ["a"])

    (approval,) = perdure.json("approvals", "list")
    assert [each["output"] for each in perdure.json("approvals", "approve", approval["id"])] == [OUTPUT]
    assert flow() == list("aabcd")


def test_a_stage_that_keeps_killing_its_worker_is_set_aside(perdure, flow):
    perdure.run("run", PIPELINE, status=-signal.SIGKILL, DIE_AT="second begun")
    for _ in range(3):
        perdure.run("resume", status=-signal.SIGKILL, DIE_AT="second begun")
    (result,) = perdure.json("resume", status=1, DIE_AT="second begun")
    assert "died at least 3 times in the stage `second`" in result["reason"]


def test_a_stage_that_is_mended_and_reordered_goes_on_with_its_own_results(perdure, model, flow):
    source = perdure.folder / "flow.py"
    source.write_text(STAGES.replace("return a + b + c", "return a + b + oops"))
    (failed,) = json.loads(perdure.spawn("run", PIPELINE, "--json").communicate()[0])
    assert "return a + b + oops" in failed["reason"] and "NameError" in failed["reason"]

    gathered = 'c, b = await asyncio.gather(context.step(effect, "c"), context.step(effect, "b"))'
    source.write_text(
        STAGES.replace('b, c = await asyncio.gather(context.step(effect, "b"), context.step(effect, "c"))', gathered)
    )
    assert [each["output"] for each in perdure.json("resume", failed["run_id"])] == [OUTPUT]
    assert flow() == list("abcd")


def test_a_fork_reuses_steps_and_leaves_the_state_alone(perdure, model, flow):
    (original,) = perdure.json("run", PIPELINE)
    (fork,) = perdure.json("runs", "fork", original["run_id"], "--from", "first")
    assert (fork["output"], flow(), len(model.requests)) == (OUTPUT, list("abcd"), 2)
    assert [each["output"] for each in perdure.json("run", PIPELINE)] == ["ABC Done. D 2"]
    assert "scout" in perdure.run("runs", "show", original["run_id"]).stdout


def test_a_fork_has_its_originals_own_caps(perdure, flow):
    (original,) = perdure.json("run", PIPELINE)
    perdure.run("budget", "set", "--run", original["run_id"], "--usd-per-run", "0.05")
    (fork,) = perdure.json("runs", "fork", original["run_id"], "--from", "second", status=1)
    assert (fork["status"], fork["model_calls"]) == ("paused", 0)


def test_verbose_logs_each_step(perdure, flow):
    logged = perdure.run("run", PIPELINE, "--verbose").stderr
    assert (logged.count("] model call"), logged.count("] tool call")) == (1, 5)


def test_a_question_is_answered_by_another_process(perdure, flow):
    (paused,) = perdure.json("run", "flow:approve", status=1)
    assert [each["output"] for each in perdure.json("runs", "answer", paused["run_id"], "Yes")] == ["Yes"]
    assert flow() == ["asked"]


def test_an_agent_in_yaml_runs_functions_and_its_run_is_woken_by_an_event(perdure, flow):
    agent = {
        "kind": "agent",
        "name": "orders",
        "pipeline": ["flow:on_order"],
        "triggers": [{"event": "com.example.order"}],
    }
    perdure.apply(agent | {"deliver": [{"folder": "out"}]})
    perdure.up()
    perdure.run("events", "send", "com.example.order", "--subject", "A-1", "--data", "1")
    wait_for(lambda: perdure.sql("SELECT cause FROM runs") == [("event",)])
    perdure.run("events", "send", "com.example.paid", "--subject", "A-1", "--data", "40")
    (delivered,) = wait_for(lambda: list(perdure.folder.glob("out/*.md")))
    assert delivered.read_text() == "A-1 paid 40"

    perdure.run("events", "send", "com.example.order", "--subject", "A-1", "--data", "1")
    wait_for(lambda: sorted(perdure.sql("SELECT status FROM runs")) == [("completed",), ("unchanged",)])
    assert perdure.sql("SELECT count(*) FROM outbox") == [(1,)]


def test_a_function_that_is_missing_is_refused_with_its_line(perdure, flow):
    (perdure.folder / "a.yaml").write_text("kind: agent\nname: orders\npipeline:\n  - flow:first\n  - flow:secnod\n")
    assert "a.yaml:5: Cannot load the stage `flow:secnod`" in perdure.run("apply", "a.yaml", status=2).stderr
