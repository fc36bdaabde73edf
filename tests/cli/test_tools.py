import sys
from pathlib import Path

import pytest

DESK = '''
from perdure.api import ToolContext, tool

@tool(read_only=True)
def label(zip: str, sizes: list[int], context: ToolContext, rush: bool = False) -> dict:
    """Print a label."""
    return {"zip": zip, "sizes": sizes, "rush": rush, "user": context.user}

def crash() -> str:
    raise KeyError("shelf")

def think(context: ToolContext) -> str:
    return context.ask("Well?")

@tool(timeout=0.1)
def stall() -> str:
    __import__("threading").Event().wait()
'''


@pytest.fixture
def command(standalone):
    (standalone.folder / "desk.py").write_text(DESK)
    return standalone


def test_a_function_is_shown_and_called(command):
    shown = command.run("tools", "list", "desk:label").stdout
    assert "Print a label." in shown
    assert ["sizes", "array", "yes"] in [line.split() for line in shown.splitlines()]
    called = command.json("tools", "call", "desk:label", "zip=10001", "sizes=[1, 2]", "rush=true", "--user", "u1")
    assert called == {"tool": "desk:label", "result": {"zip": "10001", "sizes": [1, 2], "rush": True, "user": "u1"}}
    assert '"zip": "1"' in command.run("tools", "call", "desk:label", '{"zip": "1", "sizes": []}').stdout


def test_bad_input_exits_with_2_and_a_failure_with_1(command):
    for words, status, said in [
        (["memory_serch"], 2, "Did you mean `memory_search`"),
        (["desk:label", "zip=1"], 2, "`sizes` is missing"),
        (["desk:label", "{zip"], 2, "not JSON"),
        (["desk:label", "10001"], 2, "key=value"),
        (["file_list", "store=notes"], 2, "--persona"),
        (["desk:crash"], 1, "KeyError: 'shelf'"),
        (["desk:think"], 1, "this command has none"),
        (["desk:stall"], 1, "may or may not have happened"),
    ]:
        assert said in command.json("tools", "call", *words, status=status)["error"]


def test_a_built_in_tool_acts_as_a_persona_for_one_user(command):
    command.apply(
        {"kind": "persona", "name": "clerk", "instructions": "Go.", "memory": {"files": {"notes": "read-write"}}}
    )
    clerk = ("--persona", "clerk", "--user")
    command.run("tools", "call", "memory_write", "text=The depot closes on Fridays.", *clerk, "u1")
    assert "Fridays" in command.run("tools", "call", "memory_search", "query=depot", *clerk, "u1").stdout
    assert "Fridays" not in command.run("tools", "call", "memory_search", "query=depot", *clerk, "u2").stdout
    command.run("tools", "call", "file_list", "store=notes", *clerk, "u1")
    assert command.json("resume") == []


def test_one_dead_server_does_not_hide_the_other_tools(command, mcp_shop):
    dead = {"command": "no-such-program"}
    command.configure(mcp_servers={"shop": mcp_shop.http(), "dead": dead, "off": dead | {"disabled": True}})
    listed = command.run("tools", "list", status=1)
    assert ("shop.files.read" in listed.stdout, "memory_search" in listed.stdout) == (True, True)
    assert ("`dead`" in listed.stderr, "`off`" in listed.stderr) == (True, False)
    [pay] = command.json("tools", "list", "shop/pay")
    assert [pay[key] for key in ("name", "model_name", "source", "effect")] == ["shop.pay", "shop__pay", "mcp", "once"]

    assert command.run("tools", "call", "shop.pay", "order=7", "cents=7").stdout == 'pay {"order": "7", "cents": 7}\n'
    assert "not of type 'integer'" in command.run("tools", "call", "shop.pay", "order=7", "cents=x", status=2).stderr
    assert "Name one of its tools" in command.run("tools", "call", "shop", status=2).stderr
    assert "No such order." in command.run("tools", "call", "shop.fail", status=1).stderr
    assert mcp_shop.calls == ["pay", "fail"]


def test_doctor_finds_a_misspelt_tool_of_a_server_before_any_run_does(command):
    command.configure(mcp_servers={"time": {"command": str(Path(sys.executable).with_name("mcp-server-time"))}})
    (command.folder / "agent.yaml").write_text("{kind: agent, name: desk, pipeline: [clerk]}")
    (command.folder / "clerk.yaml").write_text(
        "{kind: persona, name: clerk, instructions: Hi, tools: [time.get_curent_time]}"
    )
    command.run("apply", "agent.yaml", "clerk.yaml")

    (failed,) = (each for each in command.json("doctor", status=1) if each["state"] == "failed")

    assert "`clerk` cannot run" in failed["detail"] and "time.get_current_time" in failed["detail"]
