"""How much the store's file grows for each run of an agent, with its wake-up and every index."""

from pathlib import Path

from benchmarks.rig import FREE, SCOUT, fresh_home
from tests.support.command import Perdure, wait_for
from tests.support.scripted_model import ScriptedModel
from tests.support.watching import words

RUNS = 400
PAGES = 20
ROOT = str(Path(__file__).resolve().parents[1])


def size_after(perdure: Perdure, agent: str, rounds: int) -> int:
    """Nothing is old enough to prune, so pruning only moves the write-ahead log into the file."""
    busy = "SELECT 1 FROM wakeups WHERE state = 'pending' UNION SELECT 1 FROM runs WHERE status = 'running'"
    for _ in range(rounds):
        perdure.run("agents", "trigger", agent)
        wait_for(lambda: not perdure.sql(busy), "the runs", 600)
    assert not perdure.sql("SELECT reason FROM runs WHERE status NOT IN ('completed', 'unchanged')")
    perdure.run("store", "prune")
    return (perdure.home / "perdure.db").stat().st_size


def measure() -> dict[str, float]:
    with fresh_home() as perdure, ScriptedModel() as model:
        model.script = lambda _asked: words(200, str(len(model.requests)))
        perdure.configure(**model.settings() | FREE)
        agent = {"kind": "agent", "input": "Say what is new."}
        perdure.apply(
            SCOUT | {"instructions": words(2048, "instructions")},
            agent | {"name": "lookout", "pipeline": ["scout"], "subjects": [f"s{each}" for each in range(RUNS // 4)]},
            agent
            | {"name": "watch", "pipeline": ["tests.support.watching:check"], "import_paths": [ROOT]}
            | {"subjects": [f"page-{each}" for each in range(PAGES)]},
        )
        perdure.up()
        warm, called = size_after(perdure, "lookout", 1), size_after(perdure, "lookout", 4)
        first, kept = size_after(perdure, "watch", 1), size_after(perdure, "watch", 10)
        steady = size_after(perdure, "watch", RUNS // PAGES)
    return {
        "bytes_per_run": (called - warm) / RUNS,
        "bytes_per_kept_unchanged_run": (kept - first) / (10 * PAGES),
        "bytes_per_unchanged_run": (steady - kept) / RUNS,
    }
