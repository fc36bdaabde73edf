"""`perdure up` as a real process, with its own server, through SIGKILLs."""

import os
import re
import shutil
import signal
import subprocess
import sys
from collections import Counter
from datetime import date

import httpx

from tests.support.command import wait_for
from tests.support.edgar_server import EdgarServer, Fault
from tests.support.scripted_model import Refuse, ScriptedModel
from tests.support.shared import EDGAR, needs_shared

SCOUT = {"kind": "persona", "name": "scout", "instructions": "Look.", "memory": {"recall": 0, "capture": False}}


def inbox(perdure, kind):
    return [
        each.read_text()
        for each in sorted(perdure.folder.glob(f"inbox/*-{kind}-*.md"), key=lambda each: each.stat().st_mtime)
    ]


def stop(perdure, process):
    process.send_signal(signal.SIGTERM)
    perdure.finish(process)
    assert perdure.servers() == []


@needs_shared
def test_apples_results_bring_a_preliminary_note_a_reconciled_one_and_quiet_digests(standalone):
    def digest():
        before = len(inbox(standalone, "digest"))
        standalone.run("agents", "trigger", "desk")
        return wait_for(lambda: inbox(standalone, "digest")[before:], "a digest")[0]

    with EdgarServer(EDGAR, today=date(2025, 1, 29)) as edgar:
        watching = {"triggers": [{"earnings": True, "poll_seconds": 0.5}], "deliver": [{"folder": "inbox"}]}
        standalone.apply(
            {
                "kind": "agent",
                "name": "desk",
                "pipeline": "coverage",
                "subjects": ["AAPL"],
                "edgar": edgar.url,
                **watching,
            }
        )
        up, _ = standalone.up(PERDURE_CRASH_AT="analysis:worked")
        wait_for(lambda: standalone.sql("SELECT * FROM watches"), "the first poll")
        assert standalone.sql("SELECT * FROM events") == []

        edgar.today = date(2025, 1, 30)
        standalone.finish(up, -signal.SIGKILL)
        up, _ = standalone.up()
        (preliminary,) = wait_for(lambda: inbox(standalone, "result"), "the preliminary note")
        assert all(part in preliminary for part in ("reliminary", "124,300m", "2.40"))

        up.kill()
        standalone.kill_servers()
        shutil.rmtree(standalone.home / "temporal")
        edgar.today = date(2025, 1, 31)
        up, _ = standalone.up()
        (reconciled,) = wait_for(lambda: inbox(standalone, "result")[1:], "the reconciled note")
        assert "econciled" in reconciled

        assert "**AAPL** (reconciled)" in digest()
        assert "Nothing new from AAPL." in digest()
        assert standalone.sql("SELECT status FROM runs WHERE pipeline = 'coverage'") == [("completed",)] * 2
        stop(standalone, up)


def test_a_schedule_brings_digests_in_which_a_failure_is_not_a_quiet_day(standalone, fiction):
    with EdgarServer(fiction) as edgar, ScriptedModel() as receiver:
        receiver.script = lambda asked: Refuse(500) if len(receiver.requests) == 1 else "ok"
        edgar.fail("CIK9900000003", Fault(status=502), 10_000)
        deliver = [{"folder": "inbox"}, {"webhook": receiver.url, "secret": "${HOOK}", "only": ["digest"]}]
        agent = {
            "kind": "agent",
            "name": "desk",
            "pipeline": "coverage",
            "subjects": ["QUILL", "MARLO", "VESPR"],
            "edgar": edgar.url,
        }
        up, _ = standalone.up(PERDURE_ATTEMPTS="1", HOOK="s3cret")
        standalone.apply(agent | {"triggers": [{"cron": "* * * * * */2"}], "deliver": deliver})

        quiet = wait_for(
            lambda: [each for each in inbox(standalone, "digest") if "Nothing new from MARLO, QUILL." in each]
        )[0]
        wait_for(
            lambda: (
                receiver.requests
                and Counter(each.body["id"] for each in receiver.requests)[receiver.requests[0].body["id"]] == 2
            )
        )
        stop(standalone, up)

    assert "## Could not check\n\n- **VESPR**" in quiet
    assert any(re.search(r"1\. \*\*\w+\*\*.*\n2\. ", each) for each in inbox(standalone, "digest"))
    assert "run failed" in "".join(inbox(standalone, "alert"))
    assert standalone.sql("SELECT count(*) FROM notes") == [(2,)]


def test_a_thousand_events_sent_three_times_across_a_kill_are_each_handled_once(standalone, model):
    standalone.configure(**model.settings() | {"prices": {"main": {"input_per_mtok": 0}}})
    standalone.apply(
        SCOUT,
        {
            "kind": "agent",
            "name": "lookout",
            "pipeline": ["scout"],
            "triggers": [{"event": "com.example.*", "debounce_seconds": 1}],
        },
    )
    standalone.environment["PERDURE_API_TOKEN"] = "token"

    def send(address, numbers):
        with httpx.Client(base_url=address, headers={"Authorization": "Bearer token"}, timeout=60) as client:
            for number in numbers:
                event = {"specversion": "1.0", "id": f"event-{number}", "source": "test", "type": "com.example.alert"}
                assert client.post("/v1/events", json=event | {"subject": f"s{number % 5}"}).status_code == 202

    up, address = standalone.up()
    send(address, [*range(600), *range(600)])
    up.kill()
    up, address = standalone.up()
    send(address, [*range(1000), *range(600, 1000), *range(600, 1000)])
    wait_for(
        lambda: (
            not standalone.sql(
                "SELECT 1 FROM wakeups WHERE state = 'pending' UNION SELECT 1 FROM runs WHERE status = 'running'"
            )
        )
    )
    stop(standalone, up)

    # Only a call that was in flight at the kill is sent again, and then with the very same prompt.
    handled = Counter(
        found for prompt in {asked.text for asked in model.requests} for found in re.findall(r"event-\d+", prompt)
    )
    assert handled == {f"event-{number}": 1 for number in range(1000)}
    assert standalone.sql("SELECT DISTINCT status FROM runs") == [("completed",)]


def test_up_adopts_a_dead_commands_run_wakes_it_for_a_raised_cap_and_drains(standalone, model):
    standalone.configure(**model.settings())
    standalone.apply(SCOUT | {"budget": {"usd_per_day": 0}})
    standalone.run("run", "scout", "go", status=-signal.SIGKILL, PERDURE_CRASH_AT="scout/brief:saved")
    model.script = lambda asked: model.release.wait(120) and "Done."

    up, address = standalone.up()
    assert httpx.get(f"{address}/readyz").status_code == 200
    wait_for(lambda: standalone.sql("SELECT status FROM runs") == [("paused",)])
    standalone.run("budget", "set", "--persona", "scout", "--usd-per-day", "1")
    wait_for(lambda: model.requests)
    up.send_signal(signal.SIGTERM)
    assert "Stopping" in up.stderr.readline()
    model.release.set()
    standalone.finish(up)

    assert standalone.sql("SELECT count(*) FROM steps") == [(1,)]


OLDER_CODE = """
from temporalio import workflow
from perdure.cli.main import main

execute = workflow.execute_activity
async def execute_after_a_timer(*arguments, **options):
    await workflow.sleep(0.01)
    return await execute(*arguments, **options)
workflow.execute_activity = execute_after_a_timer
main()
"""


def test_a_run_whose_history_newer_code_cannot_replay_still_finishes(standalone, model):
    standalone.configure(**model.settings())
    standalone.apply(SCOUT, {"kind": "agent", "name": "lookout", "pipeline": ["scout"]})
    standalone.run("agents", "trigger", "lookout")
    variables = os.environ | standalone.environment | {"PERDURE_CRASH_AT": "model:journaled"}
    older = subprocess.run(
        [sys.executable, "-c", OLDER_CODE, "up", "--port", "0"], env=variables, stderr=subprocess.DEVNULL
    )
    assert older.returncode == -signal.SIGKILL

    up, _ = standalone.up()
    wait_for(lambda: standalone.sql("SELECT status FROM runs") == [("completed",)])
    stop(standalone, up)
    assert len(model.requests) == 1
