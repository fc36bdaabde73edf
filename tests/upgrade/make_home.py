"""`python -m tests.upgrade.make_home COMMIT`: saves a home made by that commit's commands, beside those already kept.

A scripted model plays every persona, and the companies are fictional. Run it once for each release, and never again
for one that is saved: the point of a saved home is that newer code did not write it.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from perdure.core.settings import load_settings
from perdure.worker.embedded import EmbeddedServer
from tests.support.command import Perdure, wait_for
from tests.support.scripted_model import Refuse, ScriptedModel, Trickle
from tests.upgrade.saved_home import HERE, furnish, save, tool_starts
from tests.upgrade.script import ANN, BOB, CASES, EVENTS, SHARED_MEMORY, SIGNAL, case_of, script

LAYERS = ("app", "workflows", "activities", "runtime")
# What the scripted model does in place of these turns, while the home is being made.
TROUBLE = {
    ("provider-down", 2): Refuse(503, "down for maintenance"),
    ("event-east", 2): Refuse(503, "down for maintenance"),
    ("refused", 2): Refuse(400, "this request is not allowed"),
    ("killed-in-model", 2): Trickle(),
}


def persona(name, **keys):
    return {"kind": "persona", "name": name, "instructions": f"You are the {name}.", **keys}


def agent(name, **keys):
    return {"kind": "agent", "name": name, "deliver": [{"folder": "inbox"}], **keys}


# These recall nothing, so that erasing a user's memories does not reach their runs.
APART = {"memory": {"recall": 0}}
SHOP = {"tools": [f"shop_tools:{name}" for name in ("look_up", "send_letter", "refund")], **APART}
FILES = {"desk": "read-write", "handbook": "read-only"}
DEFINITIONS = (
    persona("assistant", tools=["memory_write"], memory={"files": FILES}),
    persona("watcher", tools=["memory_write"], memory={"files": FILES, "recall": 10}),
    persona("drafter", **APART),
    persona("editor", **APART),
    persona("clerk", **SHOP, autonomy={"approve_tools": ["refund"]}),
    persona("publisher", **SHOP, autonomy={"approve_publishing": True}),
    persona("saver", **SHOP, budget={"usd_per_run": 1, "usd_per_day": 10}),
    # Or what `up` does with the home would depend on how old its memories have become.
    persona("archivist", memory={"consolidate_every_days": 0}),
    agent("accounts", pipeline="watcher", triggers=[{"event": "com.example.account"}], budget={"usd_per_day": 30}),
    agent("morning", pipeline="drafter", input=CASES["morning"].task, triggers=[{"cron": "0 7 * * 1"}]),
    agent("desk", pipeline="coverage", subjects=["QUILL", "MARLO"]),
)
MEMORIES = (
    {"id": "hours", "text": "The warehouse opens at 6 and closes at 18.", "time": "2024-01-02"},
    {"id": "carrier-old", "text": "Our carrier is Slowpost.", "subject": "carrier", "time": "2024-01-05"},
    {"id": "carrier-new", "text": "Our carrier is now Swiftvan.", "subject": "carrier", "time": "2024-06-01"},
    {"id": "returns", "text": "Returns are accepted for 14 days.", "time": "2024-02-01"},
    {"id": "ann-private", "text": f"Ann's sister runs a {ANN} bakery in Ghent.", "user": "ann", "time": "2024-03-01"},
    {"id": "bob-private", "text": f"Bob's {BOB} licence number is 88213.", "user": "bob", "time": "2024-03-02"},
)


def import_memories(perdure, *memories):
    (perdure.folder / "memories.jsonl").write_text("".join(json.dumps(each) + "\n" for each in memories))
    perdure.run("memory", "import", "memories.jsonl")


def set_up(perdure, model):
    furnish(perdure.folder)
    perdure.configure(**model.settings(), edgar=str(perdure.folder / "edgar"), attempts=2)
    perdure.apply(*DEFINITIONS)
    perdure.run("budget", "set", "--persona", "saver", "--usd-per-run", "0.15", "--usd-per-day", "5")
    perdure.run("budget", "set", "--agent", "accounts", "--usd-per-day", "7")
    perdure.run("tokens", "create", "dashboard", "--role", "read")
    import_memories(perdure, *MEMORIES)
    perdure.run("memory", "correct", "returns", "Returns are accepted for 30 days.")
    (perdure.folder / "handbook").mkdir()
    (perdure.folder / "handbook/tone.md").write_text("Letters to customers are short and polite.\n")
    perdure.run("memory", "files", "import", "handbook", "handbook")


def serve_users(perdure):
    perdure.run("run", "assistant", CASES["carol"].task, "--user", "carol")
    for case in ("ann-first", "ann-second"):
        perdure.run("run", "assistant", CASES[case].task, "--user", "ann", "--thread", "hampers")
    for case in ("bob-first", "bob-rota"):
        perdure.run("run", "assistant", CASES[case].task, "--user", "bob")
    perdure.run("memory", "forget", "--user", "carol", "--yes")
    [leaflet] = perdure.json("run", "drafter,editor", CASES["leaflet"].task)
    perdure.run("runs", "fork", leaflet["run_id"], "--from", "editor")


def send(perdure, name):
    event = EVENTS[name]
    about = ("--id", name, "--subject", event.subject, "--data", json.dumps({"about": event.word}))
    perdure.run("events", "send", "com.example.account", *about)


def wake_agents(perdure):
    def wait_for_run(agent, subject, status):
        query = "SELECT 1 FROM runs WHERE agent = ? AND subject IS ? AND status = ?"
        wait_for(lambda: perdure.sql(query, agent, subject, status), f"a {status} run of {agent}")

    up, _ = perdure.up()
    perdure.run("agents", "trigger", "desk")
    wait_for(lambda: perdure.sql("SELECT 1 FROM rounds WHERE closed_at IS NOT NULL"), "the digest")
    perdure.run("agents", "trigger", "morning")
    wait_for_run("morning", None, "completed")
    for name, status in (("event-north", "completed"), ("event-south", "completed"), ("event-east", "failed")):
        send(perdure, name)
        wait_for_run("accounts", EVENTS[name].subject, status)
    wait_for(lambda: not perdure.sql("SELECT 1 FROM outbox WHERE state != 'sent'"), "the deliveries")
    up.send_signal(signal.SIGTERM)
    perdure.finish(up)
    send(perdure, "event-waiting")


def share_a_memory(perdure, model):
    """Late, so that this is the only run that recalls it."""
    import_memories(perdure, {"id": "ann-shared", "text": SHARED_MEMORY, "user": "ann", "is_shared": True})
    perdure.run("run", "assistant", CASES["bob-recalls"].task, "--user", "bob")
    assert SHARED_MEMORY in model.requests[-1].text, "Bob's run did not recall what Ann shared"


def leave_unfinished(perdure, model):
    def stop(name, case, status, cause):
        [result] = perdure.json("run", name, CASES[case].task, status=2 if cause == "input" else 1)
        assert (result["status"], result["cause"]) == (status, cause), result
        return result["run_id"]

    def kill(case, has_begun, **environment):
        process = perdure.spawn("run", "clerk", CASES[case].task, **environment)
        wait_for(has_begun, f"the call of {case}")
        process.kill()
        perdure.finish(process, -signal.SIGKILL)

    stop("clerk", "provider-down", "failed", "unavailable")
    stop("clerk", "refused", "failed", "error")
    stop("clerk", "tool-approval", "paused", "approval")
    stop("publisher", "publishing-approval", "paused", "approval")
    perdure.run("runs", "signal", stop("saver", "money", "paused", "budget"), SIGNAL)
    kill("killed-in-model", lambda: ("killed-in-model", 2) in map(turn_of, model.requests))
    for case, tool in (("killed-in-writer", "send_letter"), ("killed-in-reader", "look_up")):
        line = f"{tool} {case}-2"
        kill(case, lambda line=line: tool_starts(perdure.folder)[line], SHOP_HANG_IN=line)


def turn_of(asked):
    return case_of(asked), asked.turn


def unpack(commit, folder):
    """Return the environment in which the `perdure` command is that commit's."""
    folder.mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=git("archive", commit, *LAYERS), check=True)
    environment = {"PYTHONPATH": os.pathsep.join(str(folder / layer) for layer in LAYERS)}
    where = [sys.executable, "-c", "import perdure.cli; print(perdure.cli.__file__)"]
    found = subprocess.check_output(where, env=os.environ | environment, text=True)
    assert found.startswith(str(folder)), f"the command would run {found}"
    return environment


def git(*words):
    return subprocess.check_output(["git", *words], cwd=HERE.parents[1])


def main(commit):
    for name in list(os.environ):
        if name.startswith(("PERDURE_", "OPENAI_", "NVIDIA_")) and name != "PERDURE_TEMPORAL_BINARY":
            del os.environ[name]
    name, day = git("rev-parse", "--short=7", f"{commit}^{{commit}}").decode().strip(), datetime.now(UTC).date()
    with (
        tempfile.TemporaryDirectory() as temporary,
        ScriptedModel(lambda asked: TROUBLE.get(turn_of(asked)) or script(asked)) as model,
    ):
        folder = Path(temporary).resolve()
        released = unpack(name, folder / "release")
        server = EmbeddedServer(load_settings(home=folder / "server"))
        try:
            with closing(Perdure(folder / "shop", PERDURE_TEMPORAL_ADDRESS=server.join(), **released)) as perdure:
                set_up(perdure, model)
                serve_users(perdure)
                wake_agents(perdure)
                share_a_memory(perdure, model)
                leave_unfinished(perdure, model)
                assert datetime.now(UTC).date() == day, "the spend must fall on one day (UTC): run this again"
                save(perdure, model, name)
        finally:
            server.leave()
    print(*sorted(path.name for path in HERE.glob(f"{name}.*")))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    main(parser.parse_args().commit)
