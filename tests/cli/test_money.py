"""Caps hold under concurrency and crashes. Calls are counted at the provider, never in the ledger."""

import json
import signal

import pytest

from tests.support.command import wait_for
from tests.support.scripted_model import Refuse, call

FORGETFUL = {"recall": 0, "capture": False}


def scout(**keys):
    return {"kind": "persona", "name": "scout", "instructions": "Work.", "memory": FORGETFUL, **keys}


def race(perdure, runs, name="inputs.txt"):
    (perdure.folder / name).write_text("".join(f"job {number}\r\n\r\n" for number in range(runs)), encoding="utf-16")
    return perdure.spawn("run", "scout", "--inputs", name, "--json")


@pytest.mark.parametrize("processes", [1, 2])
def test_fifty_runs_of_ten_cents_under_a_dollar_send_ten_calls(perdure, model, processes):
    perdure.configure(**model.settings())
    perdure.apply(scout(budget={"usd_per_day": 1}))
    model.script = lambda asked: model.release.wait(120) and "Done."

    started = [race(perdure, 50 // processes, f"{number}.txt") for number in range(processes)]
    wait_for(lambda: len(model.requests) >= 10 and perdure.sql("SELECT count(*) FROM checkpoints") == [(50,)])
    model.release.set()
    results = [result for each in started for result in json.loads(perdure.finish(each, 1).stdout)]

    assert len(model.requests) == 10
    assert sorted(each["status"] for each in results) == ["completed"] * 10 + ["paused"] * 40
    assert all("usd_per_day of persona scout" in each["reason"] for each in results if each["status"] == "paused")

    perdure.apply(scout(budget={"usd_per_day": 5}))
    assert [each["status"] for each in perdure.json("resume")] == ["completed"] * 40
    assert len(model.requests) == 50


def test_kills_and_timeouts_never_let_more_through(perdure, model):
    perdure.configure(**model.settings(request_timeout=1))
    perdure.apply(scout(budget={"usd_per_day": 1}))
    model.script = lambda asked: "Done." if len(model.requests) % 3 == 0 else model.release.wait(120) and "Late."

    first = race(perdure, 50)
    wait_for(lambda: len(model.requests) >= 4)
    first.kill()
    perdure.run("resume", status=1)

    assert 4 <= len(model.requests) <= 10
    assert perdure.sql("SELECT count(*) FROM runs WHERE status = 'running'") == [(0,)]


def test_a_kill_during_step_six_repeats_only_step_six_and_keeps_the_persona(perdure, model):
    perdure.configure(**model.settings())
    perdure.apply(scout(tools=["memory_search"]))

    def script(asked):
        if len(model.requests) == 6:
            process.kill()
        return call("memory_search", query=f"topic {asked.turn}") if asked.turn < 10 else "Done."

    model.script = script
    process = perdure.spawn("run", "scout", "go")
    perdure.finish(process, -signal.SIGKILL)
    perdure.apply(scout(tools=["memory_search"], instructions="A newer version."))

    resumed = perdure.run("resume", "--json")

    assert [asked.turn for asked in model.requests] == [1, 2, 3, 4, 5, 6, 6, 7, 8, 9, 10]
    assert not any("A newer version" in asked.text for asked in model.requests)
    assert "version 1 of scout" in resumed.stderr
    (result,) = json.loads(resumed.stdout)
    assert (result["status"], result["model_calls"], result["usd"]) == ("completed", 11, 1.1)
    shown = perdure.run("runs", "show", result["run_id"][:6]).stdout
    assert "scout v1 (kept; the latest is v2)" in shown
    assert "turn 6: model main" in shown
    assert "2 attempt(s)" in shown
    assert perdure.json("budget", "show")["spend"]["scout"]["usd"] == 1.1


def test_a_write_and_an_approval_survive_three_restarts(perdure, model):
    (perdure.folder / "desk.py").write_text(
        "def write(line: str) -> str:\n    with open('written', 'a') as file:\n        return str(file.write(line))\n"
        "def send(line: str) -> str:\n    return write(line)\n"
    )
    perdure.configure(**model.settings())
    perdure.apply(scout(tools=["desk:write", "desk:send"], autonomy={"approve_tools": ["send"]}))
    model.script = lambda asked: [call("write", line="w"), call("send", line="s"), "Done."][asked.turn - 1]

    assert perdure.json("run", "scout", "go", status=1)[0]["cause"] == "approval"
    for _ in range(3):
        perdure.run("resume", status=1)
    (waiting,) = perdure.json("approvals", "list")
    assert (perdure.folder / "written").read_text() == "w"

    assert perdure.json("approvals", "approve", waiting["id"])[0]["status"] == "completed"
    assert (perdure.folder / "written").read_text() == "ws"
    assert len(model.requests) == 3


@pytest.mark.parametrize(
    "refusal",
    [Refuse(429, "insufficient_quota"), Refuse(402), Refuse(400, "Your credit balance is too low")],
    ids=lambda refusal: refusal.status,
)
def test_a_run_refused_for_lack_of_credit_costs_nothing_and_is_resumed(perdure, model, refusal):
    perdure.configure(**model.settings())
    perdure.apply(scout())
    model.script = lambda asked: refusal
    (failed,) = perdure.json("run", "scout", "Go.", status=1)
    assert (failed["status"], float(failed["usd"]), len(model.requests)) == ("failed", 0, 1)
    assert "Add credit" in failed["reason"]

    model.script = lambda asked: "Done."
    assert [(each["run_id"], each["status"]) for each in perdure.json("resume")] == [(failed["run_id"], "completed")]
