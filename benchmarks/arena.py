"""One Temporal server and one scripted model, shared by the contestants, each of which is a process."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from benchmarks.rig import FREE, fresh_home
from perdure.core.settings import load_settings
from perdure.worker.embedded import EmbeddedServer
from tests.support.scripted_model import Asked, Say, ScriptedModel, call

TURNS = 10
PEERS_PYTHON = Path(os.environ.get("PEERS_PYTHON", ".venv-peers/bin/python")).absolute()


def reply(asked: Asked) -> Say:
    """Nine calls of `lookup`, and then an answer."""
    if asked.turn < TURNS:
        return call("lookup", number=asked.turn)
    return Say("Done.", output_tokens=2)


class Contestant:
    def __init__(self, name: str, folder: Path, environment: dict[str, str]) -> None:
        python = sys.executable if name == "perdure" else PEERS_PYTHON
        script = Path(__file__).with_name("contestants") / f"with_{name}.py"
        self.process = subprocess.Popen(
            [python, script],
            cwd=folder,
            env=os.environ | environment | {"BENCH_QUEUE": f"{name}-{folder.name}", "LANGSMITH_TRACING": "false"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def send(self, job: str, count: int = 1) -> None:
        print(job, count, file=self.process.stdin, flush=True)

    def answer(self) -> Any:
        """The first says that it is ready."""
        for line in self.process.stdout:
            if line.startswith("answer "):
                return json.loads(line.removeprefix("answer "))
            print(line, end="", file=sys.stderr)  # Temporal's SDK logs its warnings to standard output.
        raise RuntimeError(f"{self.process.args[1].name} ended with status {self.process.wait()}.")

    def do(self, job: str, count: int = 1) -> Any:
        self.send(job, count)
        return self.answer()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Arena(ExitStack):
    def open(self) -> None:
        self.model, self.perdure = self.enter_context(ScriptedModel(self._timed)), self.enter_context(fresh_home())
        self.perdure.configure(**self.model.settings() | FREE)
        self.server = EmbeddedServer(load_settings(home=self.perdure.folder / "server"))
        self.address = self.server.join()
        self.callback(self.server.leave)
        self.arrivals: list[float] = []

    def enter(self, name: str, **environment: str) -> Contestant:
        shared = {"BENCH_MODEL": f"{self.model.url}/v1", "BENCH_TEMPORAL": self.address}
        own = self.perdure.environment | {"PERDURE_TEMPORAL_ADDRESS": self.address}
        contestant = Contestant(name, self.perdure.folder, shared | own | environment)
        self.callback(contestant.kill)
        contestant.answer()
        return contestant

    def _timed(self, asked: Asked) -> Say:
        self.arrivals.append(time.monotonic())
        return reply(asked)


@contextmanager
def arena() -> Iterator[Arena]:
    with Arena() as opened:
        opened.open()
        yield opened
