"""Follows a page of the manual as a reader would: saves its files, and types its commands."""

import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import tomllib
from importlib.metadata import distribution
from pathlib import Path

import yaml

from perdure.core.settings import load_settings
from perdure.llm.declarations import declared
from tests.docs.markdown import ROOT, commands_of
from tests.support.command import Perdure, QuickPerdure, wait_for

# These need Docker, a cluster, AWS or a download, or would start the tests again.
ELSEWHERE = re.compile(r"^(docker|aws|eksctl|kubectl|helm|hf|make|python3 -m venv) ", re.MULTILINE)
LASTING = ("perdure up", "perdure worker", "perdure serve")
NEWEST = {
    "RUN": "SELECT id FROM runs ORDER BY created_at DESC",
    "APPROVAL": "SELECT id FROM approvals ORDER BY created_at DESC",
    "TIMER": "SELECT id FROM timers",
}
ONE_CENT = {"input_per_mtok": 0, "output_per_mtok": 10}


class Reader(QuickPerdure):
    """`addresses` maps each address in the manual to the one on loopback that stands for it."""

    def __init__(self, folder, model, addresses, **environment):
        super().__init__(folder, PATH=f"{Path(sys.executable).parent}:{os.environ['PATH']}", **environment)
        self._port = _free_port()
        self._addresses = {"8787": self._port, "9464": _free_port(), **addresses}
        self._settings = {}
        self._model = {"llms": {"main": model.llm()}, "prices": {"main": ONE_CENT}} if model else {}
        if model:
            self.configure(**self._model)

    def follow(self, block, before=lambda command: None):
        if block.file == "perdure.yaml":
            self._add_settings(block.text)
        elif block.file:
            (self.folder / block.file).parent.mkdir(exist_ok=True)
            (self.folder / block.file).write_text(self._rebound(block.text))
        elif ELSEWHERE.search(block.text):
            check_unrun(block.text)
        else:
            assert block.language in ("sh", "console"), f"Nothing runs this example. Give it a file name:\n{block.text}"
            for command, shown in commands_of(block):
                before(command)
                self._try(command, shown)

    def _add_settings(self, text):
        (written := self.folder / "as-written.yaml").write_text(text)
        llms = load_settings(written, home=self.home).llms
        for name in llms:
            declared(name, llms)
        self._settings |= yaml.safe_load(self._rebound(text))
        self.configure(**self._settings | self._model)

    def _try(self, command, shown):
        typed = self._rebound(re.sub(rf"\b({'|'.join(NEWEST)})\b", lambda at: self.sql(NEWEST[at[0]])[0][0], command))
        if typed.startswith("curl") and " -d " not in typed:  # A reader tries again until the agent has done its work.
            wait_for(lambda: shows(self._type(typed), shown), f"`{command}` to show {shown}", 30)
        else:
            printed = self._type(typed)
            assert shows(printed, shown), f"`{command}` printed:\n{printed}"

    def _type(self, command):
        """What the terminal then shows."""
        words = shlex.split(command, comments=True)
        if words[0] == "export":
            self.environment |= dict(word.split("=", 1) for word in words[1:])
        elif words[:2] == ["pip", "install"]:
            self._install(words[2])
        elif command.startswith(LASTING):
            self.stand(*words[1:], *(["--port", self._port] if words[1] != "worker" else []))
        else:
            return self._run(command, words)
        return ""

    def _run(self, command, words):
        variables = dict([words.pop(0).split("=")]) if "=" in words[0] else {}
        if words[0] == "perdure" and ">" not in words:
            process = self.spawn(*words[1:], **variables)
        else:
            line = f"exec {shlex.join(words)}" if variables else command
            process = Perdure._launch(self, ["bash", "-c", line], os.environ | self.environment | variables)
        printed = "".join(process.communicate())
        if "PERDURE_CRASH_AT" in variables and process.returncode == -signal.SIGKILL:
            return f"{printed}Killed\n"
        has_paused = process.returncode == 1 and " paused: " in printed
        assert (process.returncode == 0 or has_paused) and "Traceback" not in printed, f"`{command}`:\n{printed}"
        return printed

    def _install(self, package):
        if package.startswith("./"):
            self.environment["PYTHONPATH"] = site = str(self.folder / "site")
            options = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index", "--target", site]
            subprocess.run([sys.executable, "-m", "pip", "install", *options, package], cwd=self.folder, check=True)
        else:
            distribution(package)  # The tests' own environment has it.

    def _launch(self, args, environment):
        """A forked command cannot see what was added to the path after its libraries were loaded."""
        kind = Perdure if "PYTHONPATH" in self.environment else QuickPerdure
        return kind._launch(self, args, environment)

    def _rebound(self, text):
        for written, actual in self._addresses.items():
            text = text.replace(written, str(actual))
        return text


def shows(printed, shown):
    """Whether the output has each of those lines, in which `...` stands for anything."""
    return all(re.search(".*".join(map(re.escape, line.split("..."))), printed) for line in shown)


def check_unrun(script):
    """What can be known of commands without running them."""
    subprocess.run(["bash", "-n"], input=script, text=True, check=True)
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert {name for named in re.findall(r"\[([\w,-]+)\]['\"]", script) for name in named.split(",")} <= set(extras)
    assert [path for path in re.findall(r"\bdeploy/(?!perdure-)[\w./]+", script) if not (ROOT / path).exists()] == []
    for target in re.findall(r"^make ([\w-]+)", script, re.MULTILINE):
        assert re.search(rf"^{target}:", (ROOT / "Makefile").read_text(), re.MULTILINE), target


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
