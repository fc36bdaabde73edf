"""The cost of a turn, which is a model call and a tool call, alone and among 50 runs. Contestants alternate."""

import statistics
import time
from collections import defaultdict

import psutil

from benchmarks.arena import TURNS, Arena, Contestant, arena
from benchmarks.rig import cpu_seconds

ROUNDS, CROWD_ROUNDS, CROWD = 30, 5, 50
# By the figure's name: who, and which job.
ENTRIES = {
    "langgraph": ("langgraph", "turns"),
    "dbos": ("dbos", "turns"),
    "pydantic_ai": ("pydantic_ai", "turns"),
    "perdure": ("perdure", "turns"),
    "perdure_guarded": ("perdure", "guarded_turns"),
}


def _alone(ring: Arena, contestant: Contestant, job: str) -> dict[str, float]:
    """A turn is timed at the model, from one request to the next. A run is timed from its start to its result."""
    ring.arrivals.clear()
    began = time.monotonic()
    contestant.do(job)
    assert len(ring.arrivals) == TURNS
    turn = (ring.arrivals[-1] - ring.arrivals[0]) / (TURNS - 1)
    return {"turn_ms": 1000 * turn, "run_ms": 1000 * (time.monotonic() - began)}


def _in_a_crowd(ring: Arena, contestant: Contestant, job: str) -> dict[str, float]:
    """The rate, and each process's CPU time for a turn. Starting and ending the runs is included."""
    processes = {"server_cpu_ms": ring.server.find(), "worker_cpu_ms": psutil.Process(contestant.process.pid)}
    ring.arrivals.clear()
    began, before = time.monotonic(), {key: cpu_seconds(each) for key, each in processes.items()}
    contestant.do(job, CROWD)
    assert len(ring.arrivals) == CROWD * TURNS
    return {"turns_per_second": CROWD * TURNS / (time.monotonic() - began)} | {
        key: 1000 * (cpu_seconds(each) - before[key]) / (CROWD * TURNS) for key, each in processes.items()
    }


def measure() -> dict[str, float]:
    samples = defaultdict(list)
    with arena() as ring:
        entered = {name: ring.enter(name) for name in dict(ENTRIES.values())}
        for name, job in ENTRIES.values():
            for _ in range(2):
                entered[name].do(job)  # Warms it.
        for trial in [_alone] * ROUNDS + [_in_a_crowd] * CROWD_ROUNDS:
            for figure, (name, job) in ENTRIES.items():
                for suffix, value in trial(ring, entered[name], job).items():
                    samples[f"{figure}_{suffix}"].append(value)
    found = {key: statistics.median(values) for key, values in samples.items()}
    rate = found["perdure_turns_per_second"]
    return found | {
        "turn_vs_dbos": found["perdure_turn_ms"] / found["dbos_turn_ms"],
        "guarded_turn_vs_dbos": found["perdure_guarded_turn_ms"] / found["dbos_turn_ms"],
        **{
            f"turns_vs_{peer}": rate / found[f"{peer}_turns_per_second"]
            for peer in ("pydantic_ai", "dbos", "langgraph")
        },
    }
