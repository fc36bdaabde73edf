"""Real servers on the official SDK, in both eras of the protocol."""

import json
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import ValidationError

from perdure.core.errors import DeniedError, NotSentError, SettingsError, UnavailableError
from perdure.core.mcp_settings import McpServer
from perdure.tools.mcp.results import ToolError
from perdure.tools.mcp.server import Server
from tests.support.command import wait_for
from tests.support.mcp_shop import is_gone


@pytest.fixture
def serve():
    servers = []

    def served(entry):
        servers.append(Server("shop", McpServer(**entry)))
        return servers[-1]

    yield served
    for each in servers:
        each.close()


def call(server, name, **given):
    tool = server.offers()[f"shop__{name}"].tool
    return tool.invoke(tool.arguments.model_validate(given), None)


def lost(server, name, said):
    with pytest.raises(UnavailableError, match=said) as raised:
        call(server, name)
    assert not isinstance(raised.value, NotSentError)


@pytest.mark.parametrize("transport", ["stdio", "http"])
@pytest.mark.parametrize("era", ["--modern", "--legacy"])
def test_lists_results_and_changes(mcp_shop, serve, transport, era):
    server = serve(getattr(mcp_shop, transport)(era, disabled_tools=["fork"]))
    with ThreadPoolExecutor(8) as pool:
        paid = list(pool.map(lambda order: call(server, "pay", order=order), "abcdefgh"))
    assert paid == [f'pay {{"order": "{order}"}}' for order in "abcdefgh"]
    assert len(server.offers()) == 15, "four pages, less the tool that is left out"

    assert call(server, "look", _id=1, model_config=None) == 'look {"_id": 1, "model_config": null}'
    assert call(server, "total", total=3) == '{"total": 3}'
    assert call(server, "total", total="3").endswith("""does not fit the tool's output schema:\n{"total": "3"}""")
    assert call(server, "mixed").splitlines() == [
        "[Resource file:///note]",
        "Noted.",
        "[Resource report: file:///report]",
        "[image/png, 5 bytes: not shown]",
    ]
    assert len(call(server, "big")) == 2_000_000
    call(server, "change")
    wait_for(lambda: "shop__refund" in server.offers(), "the new list", 10)
    assert "shop__pay" not in server.offers()

    before = len(mcp_shop.calls)
    with pytest.raises(ValidationError, match="`cents`: '1' is not of type 'integer'; 'order' is a required"):
        call(server, "refund", cents="1")
    failures = {"fail": "No such order", "refuse": "Not today", "mismatch": "Header mismatch"}
    failures |= {"ask": "further input"} if era == "--modern" else {}
    for name, said in failures.items():
        with pytest.raises(ToolError, match=said):
            call(server, name)
    assert mcp_shop.calls[before:] == list(failures), "each is sent once"
    assert len(mcp_shop.pids) == 1


def test_a_server_gets_only_its_environment_and_ends_with_its_children(mcp_shop, serve, monkeypatch, capfd):
    monkeypatch.setenv("WORKERS_OWN", "private")
    monkeypatch.setenv("GIVEN", "open-sesame")
    server = serve(mcp_shop.stdio(env={"SHOP_TOKEN": "${GIVEN}", "ZONE": "Europe/Paris"}))
    seen = json.loads(call(server, "env"))
    # The server's own Python sets LC_CTYPE.
    extra = {
        name: seen[name] for name in seen.keys() - {"HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER", "LC_CTYPE"}
    }
    assert extra == {"SHOP_TOKEN": "[redacted]", "ZONE": "Europe/Paris"}

    child = int(call(server, "fork"))
    server.close()
    wait_for(lambda: is_gone(child) and is_gone(mcp_shop.pids[0]), "the processes to end", 5)
    with pytest.raises(NotSentError, match="stopping"):
        call(server, "look")
    assert capfd.readouterr().err == ""


def test_a_server_that_dies_is_started_again(mcp_shop, serve):
    server = serve(mcp_shop.stdio())
    mcp_shop.set("die")
    lost(server, "put", r"(?s)gave no result.*out of memory.*exit status 7")
    assert call(server, "look") == "look {}"

    os.kill(mcp_shop.pids[-1], signal.SIGKILL)
    wait_for(lambda: not server._current(), "the death to be noticed", 10)
    assert call(server, "look") == "look {}"
    assert (mcp_shop.calls, len(mcp_shop.pids)) == (["put", "look", "look"], 3)


def test_a_slow_call_is_cancelled_and_only_a_stuck_server_is_replaced(mcp_shop, serve):
    server = serve(mcp_shop.stdio(timeout=1, trust_hints=True))
    mcp_shop.set("hang")
    with pytest.raises(ToolError, match="did not answer in 1 s"):
        call(server, "look")
    wait_for(lambda: "cancelled" in mcp_shop.log, "the cancellation", 10)
    mcp_shop.set("freeze")
    lost(server, "env", r"raise `mcp_servers\.shop\.timeout`")
    assert len(mcp_shop.pids) == 1

    assert call(server, "look") == "look {}"
    assert [is_gone(pid) for pid in mcp_shop.pids] == [True, False]


def test_a_failure_to_start_shows_the_last_lines_without_secrets(mcp_shop, serve):
    mcp_shop.set("broken")
    server = serve(mcp_shop.stdio("--token", "open-sesame", env={"SHOP_LOGIN": "ali-baba"}))
    with pytest.raises(NotSentError, match=r"did not start(?s:.*)log in with \[redacted\] --token \[redacted\]"):
        server.offers()


def test_an_old_server_that_exits_at_a_new_method_is_greeted_the_old_way(mcp_shop, serve):
    assert call(serve(mcp_shop.stdio("--legacy", "--strict")), "look") == "look {}"
    assert len(mcp_shop.pids) == 2


@pytest.mark.parametrize(
    ("entry", "kind", "said"),
    [
        ({"command": "no-such-program"}, SettingsError, "`no-such-program` is not a program"),
        ({"command": "python server.py"}, SettingsError, "Put its arguments in `args`"),
        ({"command": sys.executable, "cwd": "no-such-folder"}, SettingsError, "not a folder"),
        (
            {"command": sys.executable, "args": ["-c", "import sys; sys.stdin.read()"], "startup_timeout": 0.3},
            NotSentError,
            "not ready in 0.3 s",
        ),
    ],
)
def test_what_is_not_a_server(serve, entry, kind, said):
    with pytest.raises(kind, match=said):
        serve(entry).offers()


def test_http_failures_are_sorted_by_whether_the_call_can_have_run(mcp_shop, serve):
    mcp_shop.set("token", "open-sesame")
    entry = mcp_shop.http(headers={"Authorization": "Bearer open-sesame"})
    with pytest.raises(DeniedError, match=r"HTTP 401.*`mcp_servers\.shop\.headers`"):
        serve({"url": entry["url"]}).offers()
    with pytest.raises(SettingsError, match=r"HTTP 404.*`mcp_servers\.shop\.url`"):
        serve(entry | {"url": entry["url"] + "x"}).offers()
    mcp_shop.set("endless")
    with pytest.raises(SettingsError, match="100 pages"):
        serve(entry).offers()
    mcp_shop.unset("endless")

    server = serve(entry)
    call(server, "look")
    for status in ("401", "429"):
        mcp_shop.set("status", status)
        with pytest.raises(NotSentError, match=status):
            call(server, "put")
    mcp_shop.set("status", "502")
    lost(server, "put", "HTTP 502")
    mcp_shop.unset("status")
    mcp_shop.set("die")
    lost(server, "put", "gave no result")

    mcp_shop.stop()
    for _ in range(2):  # On the session that it had, then on a new one. Its tools stay known.
        with pytest.raises(NotSentError, match="cannot be reached"):
            call(server, "put")
    assert mcp_shop.calls == ["look", "put"]


@pytest.mark.parametrize("status", ["--404", "--400"])
def test_a_session_that_a_restart_lost_is_opened_again(mcp_shop, serve, status):
    server = serve(mcp_shop.http("--legacy", status))
    call(server, "look")
    mcp_shop.stop()
    mcp_shop.http("--legacy", status)
    with pytest.raises(NotSentError, match="no longer has this session"):
        call(server, "put")
    call(server, "put")
    assert mcp_shop.calls == ["look", "put"]


def test_a_refusal_that_comes_after_the_call_was_received_does_not_make_it_unsent(mcp_shop, serve):
    server = serve(mcp_shop.http("--legacy"))
    mcp_shop.set("ping")
    with ThreadPoolExecutor(1) as pool:
        losing = pool.submit(lost, server, "put", "gave no result")
        wait_for(lambda: "refused 404" in mcp_shop.log, "the answer to the ping", 20)
        mcp_shop.stop()
        losing.result()
