"""What a part of `perdure demo` works with: real commands in real processes, in a home of the demo's own."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from perdure.core.errors import RunError
from perdure.core.settings import PREFIX
from perdure.core.waiting import wait_until
from perdure.plugin.commands import invocation, markdown, say, tell

PATIENCE_SECONDS = 300

_REMEDY = "`perdure doctor` checks what it depends on."


class Demo:
    """An application's `demo` is given one. The home has no model named `main`, and none of the user's settings."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        """The home, which is also where commands run."""
        self._parts = 0

    def heading(self, text: str) -> None:
        """Begin a numbered part."""
        self._parts += 1
        title = f"{self._parts}. {text}"
        self.say(f"\n{title}\n{'=' * len(title)}")

    def say(self, text: str) -> None:
        (tell if invocation.json else say)(text)
        sys.stdout.flush()

    def show(self, text: str) -> None:
        """Print Markdown."""
        (tell if invocation.json else markdown)(f"\n{text.strip()}")
        self.say("")

    def run(self, *words: object, status: int = 0, shown: bool = True) -> Any:
        """Run `perdure WORDS`, and return its JSON. Raises RunError unless it exits with that status."""
        with self.started(*words, shown=shown) as process:
            printed, said = process.communicate()
        if process.returncode != status:
            raise RunError(f"The demo stopped at `perdure {words[0]}`. {said.strip()} {_REMEDY}")
        return json.loads(printed)

    @contextmanager
    def started(self, *words: object, shown: bool = True) -> Iterator["subprocess.Popen[str]"]:
        """The process of `perdure WORDS`, which is stopped when the block ends."""
        if shown:
            self.say(f"$ perdure {shlex.join(map(str, words))}")
        environment = {name: value for name, value in os.environ.items() if not name.startswith(PREFIX)}
        environment[f"{PREFIX}HOME"] = str(self.folder)
        command = [sys.executable, "-m", "perdure.cli", *map(str, words), "--json"]
        with subprocess.Popen(
            command, cwd=self.folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        ) as process:
            try:
                yield process
            finally:
                process.terminate()

    def wake(self, agent: str, definition: str, kind: str) -> str:
        """Apply an agent that delivers to the folder `inbox`, and run `perdure up` until it sends that kind of message.

        The agent is left paused, so that someone who opens the demo's home later starts nothing by it.
        """
        (self.folder / f"{agent}.yaml").write_text(definition, encoding="utf-8")
        self.run("apply", f"{agent}.yaml")
        pattern = f"inbox/*-{agent}-{kind}-*.md"
        with self.started("up", "--port", 0) as worker:
            wait_until(lambda: worker.poll() is not None or any(self.folder.glob(pattern)), PATIENCE_SECONDS)
            if any(self.folder.glob(pattern)):
                self.run("agents", "pause", agent, shown=False)
            worker.terminate()
            said = worker.communicate()[1]
        # On a slow machine the next tick's message, which has no news, can arrive together with the first.
        delivered = max(self.folder.glob(pattern), key=lambda path: path.stat().st_size, default=None)
        if delivered is None:
            raise RunError(f"The demo's agent {agent} did not wake. {said.strip()} {_REMEDY}")
        self.say(f"It woke by itself, and delivered {delivered.relative_to(self.folder)}:")
        return delivered.read_text(encoding="utf-8")
