"""The public names, and the examples that use them."""

import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import perdure.api
from tests.support.missing import missing
from tests.support.scripted_model import call

EXAMPLES = Path(__file__).parents[2] / "examples"


def example(perdure, name, **environment):
    variables = os.environ | perdure.environment | environment
    return subprocess.run([sys.executable, EXAMPLES / name], env=variables, capture_output=True, text=True)


def test_the_public_names_are_these():
    public = """Agent Article Attachment Autonomy Budget Client Close Event InputError MemoryPolicy PerdureError Persona
    Result RunEvent RunHandle RunReport StageContext StepError ToolContext UnavailableError Unchanged connect run
    tool"""
    assert perdure.api.__all__ == public.split()


def test_a_killed_script_of_fifteen_lines_is_finished_by_the_command(perdure, model):
    assert len((EXAMPLES / "one_tool.py").read_text().splitlines()) <= 15
    perdure.configure(**model.settings())
    counting = call("count_letter", word="strawberry", letter="r")
    model.script = lambda asked: counting if asked.turn == 1 else f"It is {asked.messages[-1]['content']}."

    assert example(perdure, "one_tool.py", PERDURE_CRASH_AT="model:journaled").returncode == -signal.SIGKILL

    assert [each["output"] for each in perdure.json("resume")] == ["It is 3."]
    assert len(model.requests) == 2


def test_the_support_desk_triages_waits_for_approval_and_replies(perdure, model):
    perdure.configure(**model.settings())
    triage = json.dumps({"topic": "delivery", "order": "A-1001"})
    replies = iter([triage, call("look_up", order="A-1001"), call("refund", order="A-1001"), "Sorry. It is refunded."])
    model.script = lambda asked: next(replies)

    ran = example(perdure, "support_desk.py")

    assert (ran.stdout, ran.stderr) == ('Approving refund {"order":"A-1001"}\nSorry. It is refunded.\n', "")
    assert "Refunded $40" in model.requests[-1].text


@pytest.mark.slow
@pytest.mark.parametrize("name", ["assistant", "hosted_agent"])
def test_an_examples_own_tests_pass_with_only_the_installed_plug_in(name, tmp_path):
    if name == "hosted_agent" and not importlib.util.find_spec("langchain_openai"):
        missing("The extra `nat-agents`, which brings LangGraph, is not installed.")
    folder = shutil.copytree(EXAMPLES / name, tmp_path / name)
    ran = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=folder, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout
