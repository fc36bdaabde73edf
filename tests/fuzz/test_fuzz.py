import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from perdure.core.errors import InputError
from tests.fuzz.__main__ import fuzz, mutated
from tests.fuzz.mutations import text
from tests.fuzz.sandbox import attempt
from tests.fuzz.targets import Target


def refuse(message):
    raise InputError(message)


def hog_quietly():
    kept = []
    with suppress(MemoryError):
        for _ in range(200):
            kept.append(b"x" * 2**20)


@pytest.mark.parametrize(
    ("work", "kind"),
    [
        (lambda: None, "read"),
        (lambda: refuse("The file is empty. Export it again."), "refused"),
        (lambda: refuse("Bad."), "unclear"),
        (lambda: 1 / 0, "crash"),
        (lambda: os._exit(9), "crash"),
        (lambda: re.fullmatch("(a+)+b", "a" * 60), "hang"),
        (lambda: bytes(2**30), "memory"),
        (hog_quietly, "memory"),
    ],
)
def test_the_harness_tells_outcomes_apart(work, kind):
    assert attempt(work, cpu_seconds=0.3 if kind == "hang" else 10, memory_bytes=2**26).kind == kind


def test_a_seed_repeats_and_a_failing_input_is_saved(tmp_path):
    target = Target(int, text, [b"12"])
    inputs = list(mutated("number", target, 1, 10))
    assert inputs == list(mutated("number", target, 1, 10)) != list(mutated("number", target, 2, 10))
    assert fuzz("number", target, inputs, tmp_path)
    with pytest.raises(ValueError):
        int(next(tmp_path.iterdir()).read_bytes())


@pytest.mark.slow
def test_no_parser_fails_on_a_quick_pass():
    command = [sys.executable, "-m", "tests.fuzz", "--quick", "--cases", "10"]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert run.returncode == 0 and "view:" in run.stdout, run.stdout + run.stderr
