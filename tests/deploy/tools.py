"""The programs that check and render what is under deploy/."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from tests.support.missing import missing

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy" / "helm" / "perdure"
REQUIRED = ("--set", "image.repository=registry.example.com/perdure,settings.temporal_address=temporal:7233")


def tool(name, *words, ok=True, **options):
    """What the program printed: on standard output, or if it is expected to fail, on either."""
    folders = [Path(sys.executable).parent, *os.get_exec_path(), ROOT / ".venv" / "tools" / "bin"]
    program = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    if program is None:
        missing(f"{name} is not on PATH or in .venv/tools/bin.")
    ran = subprocess.run([program, *map(str, words)], cwd=ROOT, capture_output=True, text=True, **options)
    assert (ran.returncode == 0) == ok, ran.stdout + ran.stderr
    return ran.stdout if ok else ran.stdout + ran.stderr


def render(*words):
    """The chart's objects, by kind and name."""
    text = tool("helm", "template", "perdure", CHART, "--namespace", "perdure", *REQUIRED, *words)
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(text) if each}
