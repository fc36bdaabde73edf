"""What a newcomer does first, on an install with no extra."""

import json
import os
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import httpx
import pytest

from perdure.core.errors import InputError
from perdure.plugin.project import write_project
from tests.support.base_install import base_install
from tests.support.command import Perdure, wait_for
from tests.support.scripted_model import ScriptedModel, call

ROOT = Path(__file__).parents[2]


@pytest.fixture
def command(tmp_path):
    with closing(Perdure(tmp_path, **base_install(tmp_path / "base", "pytest"))) as installed:
        yield installed


def test_the_demo_shows_the_runtime_and_then_coverage(command):
    shown = command.run("demo", TMPDIR=str(command.home)).stdout

    parts = [
        "a script on loopback stands in",
        "completed: Order 17 is refunded.",
        "call 1: answered\n  call 2: in flight at the kill\n  call 2: answered\n",
        "refunds.log: 1\n",
        "paused: usd_per_run",
        'ada\nMy notes say: "Wants refunds as store credit."',
        "bob\nI have no note of that.",
        "Refunds so far: 1.",
        "(preliminary)",
        "**QUILL** (reconciled)",
    ]
    assert [part for part in parts if part not in shown] == []
    assert sorted(parts, key=shown.index) == parts
    calls, spent, received = re.search(r"ledger has (\d+) calls for \$([\d.]+\d)\. .* received (\d+)", shown).groups()
    assert calls == received and 0.025 < float(spent) <= 0.05
    notes = [path.read_text() for path in command.home.glob("*/notes/**/*.md")]
    assert len(notes) == 4 and "stale" not in shown + "".join(notes)
    assert command.servers() == []


def test_an_agent_with_an_mcp_tool_a_webhook_and_the_console_needs_no_extra(command, cluster, model, mcp_shop, fiction):
    servers = {"shop": mcp_shop.stdio()}
    command.configure(temporal_address=cluster, edgar=str(fiction), mcp_servers=servers, **model.settings())
    model.script = lambda asked: call("shop__look") if asked.turn == 1 else "Looked."
    (command.folder / "positions.csv").write_text("ticker\nQUILL\n")
    with ScriptedModel() as receiver:
        receiver.script = lambda asked: "ok"
        clerk = {"kind": "persona", "name": "clerk", "instructions": "Look.", "tools": ["shop"]}
        agent = {"kind": "agent", "name": "watch", "pipeline": ["clerk"], "triggers": [{"event": "a.b"}]}
        command.apply(clerk, agent | {"deliver": [{"webhook": receiver.url, "secret": "${HOOK}"}]})
        _, address = command.up(HOOK="s3cret")
        event = {"specversion": "1.0", "id": "1", "source": "test", "type": "a.b"}
        headers = {"Content-Type": "application/cloudevents+json"}
        httpx.post(f"{address}/v1/events", content=json.dumps(event), headers=headers).raise_for_status()
        wait_for(lambda: receiver.requests, "the delivery")

    assert (
        "Looked." in receiver.requests[0].body["data"]["markdown"]
        and "call look" in (mcp_shop.folder / "log").read_text()
    )
    assert "clerk" in httpx.get(f"{address}/runs").text
    assert command.json("cover", "--watchlist", "positions.csv", "--no-model")[0]["status"] == "completed"
    assert command.json("apply", ROOT / "examples" / "desk.yaml", "--dry-run")[0]["action"] == "created"


def test_the_template_passes_its_own_tests_and_can_be_applied(command):
    folder = command.folder / "my agent: l'été"
    command.run("init", "--template", folder, "--contact", "ada@example.com")

    variables = os.environ | command.environment | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    words = [sys.executable, "-m", "pytest", "-q", "-p", "perdure"]
    tested = subprocess.run(words, cwd=folder, env=variables, capture_output=True, text=True)

    assert "3 passed" in tested.stdout, tested.stdout + tested.stderr
    assert [each["name"] for each in command.json("apply", folder)] == ["planner", "morning-plan"]
    assert "ada@example.com" in (command.home / "perdure.yaml").read_text()


def test_the_template_needs_no_application_and_defaults_to_the_current_folder(tmp_path):
    script = "from perdure.core import applications; applications.GROUP = 'none'"
    variables = os.environ | {"PERDURE_HOME": str(tmp_path / "home")}
    words = [sys.executable, "-c", f"{script}; from perdure.cli.main import main; main()", "init", "--template"]

    assert subprocess.run([*words, "--contact", "a@b.c"], cwd=tmp_path, env=variables, capture_output=True).returncode
    subprocess.run(words, cwd=tmp_path, env=variables, capture_output=True, check=True)
    assert (tmp_path / "agent.yaml").exists()


def test_the_template_is_written_whole_or_not_at_all(tmp_path):
    (tmp_path / "tasks.md").write_text("mine")
    (tmp_path / "README.md").symlink_to("elsewhere")

    with pytest.raises(InputError, match=r"already has README\.md, tasks\.md, so nothing was written\. Name a new"):
        write_project(tmp_path)
    with pytest.raises(InputError, match=r"Cannot write a project in .*tasks\.md"):
        write_project(tmp_path / "tasks.md")

    assert sorted(path.name for path in tmp_path.iterdir()) == ["README.md", "tasks.md"]
    assert (tmp_path / "tasks.md").read_text() == "mine"
