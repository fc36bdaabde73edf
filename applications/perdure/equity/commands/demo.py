"""The demo: real commands in real processes, on fictional companies, in a home of its own."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from perdure.equity.fiction import FIRST_DAY, NEW_FILING_DAY, RELEASE_DAY, write_fictional_edgar
from perdure.plugin import RunError
from perdure.plugin.commands import emit, invocation, markdown, say, tell
from perdure.plugin.settings import Settings
from perdure.plugin.text import wait_until

PATIENCE_SECONDS = 120
PREFIX = "PERDURE_"

_AGENT = """\
kind: agent
name: desk
pipeline: coverage
subjects: [QUILL, MARLO, VESPR]
edgar: edgar-live
triggers:
  - {cron: "* * * * * */3"}  # every three seconds, standing in for "0 7 * * 1-5"
  - {earnings: true, poll_seconds: 1}
deliver:
  - {folder: inbox}
"""


class _Home:
    def __init__(self, folder: Path, settings: Settings) -> None:
        self.folder = folder
        self.results: list[dict[str, Any]] = []
        # None of the user's settings, and so none of their models or money, except where programs are kept.
        kept = {name: getattr(settings, name) for name in ("cache_dir", "temporal_binary", "embedding_model")}
        self._environment = {name: value for name, value in os.environ.items() if not name.startswith(PREFIX)}
        self._environment |= {f"{PREFIX}{name.upper()}": str(value) for name, value in kept.items() if value}
        self._environment[f"{PREFIX}HOME"] = str(folder)

    def start(self, *words: object, quietly: bool = False, **variables: str) -> "subprocess.Popen[str]":
        if not quietly:
            _narrate(f"$ perdure {shlex.join(map(str, words))}")
        command = [sys.executable, "-m", "perdure.cli", *map(str, words), "--json"]
        return subprocess.Popen(
            command, cwd=self.folder, env=self._environment | variables, stdout=subprocess.PIPE, text=True
        )

    def command(self, *words: object, quietly: bool = False) -> Any:
        process = self.start(*words, quietly=quietly)
        printed = process.communicate()[0]
        if process.returncode:
            raise RunError("The demo stopped, for the reason above. `perdure doctor` checks what it depends on.")
        return json.loads(printed)

    def report(self, *words: object) -> str:
        """Run a command that covers companies, and return the first one's note."""
        results = self.command(*words)
        self.results += results
        for each in results:
            _narrate(f"{each['ticker']} {each['status']}" + f": {each['headline']}" * (each["status"] == "completed"))
        return Path(results[0]["note"]).read_text(encoding="utf-8")

    def cover(self, day: date, *tickers: str) -> str:
        write_fictional_edgar(self.folder / "edgar", through=day)
        return self.report("cover", *tickers, "--edgar", "edgar", "--as-of", day)

    def delivered(self, kind: str, worker: "subprocess.Popen[str]") -> str:
        _await(lambda: any(self.folder.glob(f"inbox/*-{kind}-*.md")), worker)
        return min(self.folder.glob(f"inbox/*-{kind}-*.md")).read_text(encoding="utf-8")


def perform(settings: Settings) -> None:
    home = _Home(Path(tempfile.mkdtemp(prefix="perdure-demo-")), settings)
    _narrate("Every company and figure here is fictional. No model is used, and nothing is spent.")

    _heading("1. A first note")
    _show(home.cover(FIRST_DAY, "QUILL"))

    _heading("2. A worker is killed with SIGKILL after Research, and its run is resumed")
    home.start(
        "cover", "MARLO", "--edgar", "edgar", "--as-of", FIRST_DAY, PERDURE_CRASH_AT="analysis:begun"
    ).communicate()
    _narrate("(killed)")
    home.report("resume")

    _heading("3. A new filing")
    _show(home.cover(NEW_FILING_DAY, "QUILL").partition("## Figures")[0])

    _heading("4. A quiet day")
    home.cover(NEW_FILING_DAY + timedelta(days=1), "QUILL", "MARLO")

    _heading("5. An agent wakes on its schedule")
    _wake(home)
    onwards = "For a real company, run:\n  perdure init --contact you@example.com\n  perdure cover AAPL"
    emit(home.results, f"\nThe notes are in {home.folder}. {onwards}")


def _wake(home: _Home) -> None:
    tickers = write_fictional_edgar(home.folder / "edgar-live", through=FIRST_DAY)
    (home.folder / "desk.yaml").write_text(_AGENT)
    home.command("apply", "desk.yaml", "--team", "desk")
    worker = home.start("up", "--port", 0)
    try:
        _show(home.delivered("digest", worker))
        _heading("6. An earnings release wakes it")
        # Without the schedule, so that it is the release that wakes it and not the next tick.
        (home.folder / "desk.yaml").write_text("".join(line for line in _AGENT.splitlines(True) if "cron" not in line))
        home.command("apply", "desk.yaml", "--team", "desk")
        _await(
            lambda: home.command("agents", "show", "desk", "--team", "desk", quietly=True)["polled"] == len(tickers),
            worker,
        )
        write_fictional_edgar(home.folder / "edgar-live", through=RELEASE_DAY)
        _narrate("(QUILL files an 8-K with its results)")
        _show(home.delivered("result", worker).partition("## Figures")[0])
    finally:
        worker.terminate()
        worker.communicate()


def _await(condition: Callable[[], bool], worker: "subprocess.Popen[str]") -> None:
    if not wait_until(lambda: worker.poll() is not None or condition(), PATIENCE_SECONDS) or worker.poll() is not None:
        raise RunError("The demo's agent did not wake. `perdure doctor` checks what it depends on.")


def _heading(text: str) -> None:
    _narrate(f"\n{text}\n{'=' * len(text)}")


def _narrate(text: str) -> None:
    (tell if invocation.json else say)(text)
    sys.stdout.flush()


def _show(text: str) -> None:
    if not invocation.json:
        markdown(f"\n{text}")
