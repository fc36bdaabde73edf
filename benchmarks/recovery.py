"""Ten runs lose their process to SIGKILL during their sixth model call. They are moving when each has sent it anew."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from subprocess import Popen

from benchmarks.arena import TURNS, arena, reply
from benchmarks.rig import FREE, LOOKOUT, SCOUT, fresh_home, post_event
from tests.support.command import wait_for
from tests.support.postgres import Postgres, find_binaries
from tests.support.scripted_model import Asked, Say, ScriptedModel, call

RUNS, INTERRUPTED, ROUNDS = 10, 6, 5
# Longer than any contestant's own timeout for noticing a dead worker.
PATIENCE_SECONDS = 60


def _holding(model: ScriptedModel, script: Callable[[Asked], Say]) -> None:
    def held(asked: Asked) -> Say:
        if asked.turn == INTERRUPTED:
            model.release.wait()
        return script(asked)

    model.script = held


def _interrupt(model: ScriptedModel, victim: Popen, restart: Callable[[], object]) -> float | None:
    """Seconds from the kill until all are moving, or None if they never are."""
    wait_for(lambda: len(model.requests) >= INTERRUPTED * RUNS)
    victim.kill()
    killed = time.monotonic()
    restart()
    while len(model.requests) < (INTERRUPTED + 1) * RUNS:
        if time.monotonic() - killed > PATIENCE_SECONDS:
            return None
        time.sleep(0.01)
    return time.monotonic() - killed


def _paid_twice(model: ScriptedModel) -> int:
    """The ten that were in flight are the fewest possible."""
    model.release.set()
    wait_for(lambda: sum(asked.turn == TURNS for asked in model.requests) >= RUNS)
    return len(model.requests) - RUNS * TURNS


def _peer(name: str) -> dict[str, float]:
    with arena() as ring:
        _holding(ring.model, reply)
        # Ten runs at once on a cold Pydantic AI worker trip the SDK's deadlock detector, so that is turned off.
        enter = partial(ring.enter, name, TEMPORAL_DEBUG="1")
        first, second = enter(), []
        first.send("turns", RUNS)
        seconds = _interrupt(ring.model, first.process, lambda: second.append(enter()))
        if seconds is None:
            second[0].send("resume")
        found = {f"{name}_resumes_unasked": int(seconds is not None), f"{name}_paid_twice": _paid_twice(ring.model)}
        return found | ({} if seconds is None else {f"{name}_resume_seconds": seconds})


def _perdure(**cluster: str) -> tuple[float, int]:
    """Alone, `perdure up` is started again. In a cluster, a second worker is already running."""
    with fresh_home() as perdure, ScriptedModel() as model:
        perdure.environment |= cluster
        perdure.configure(**model.settings() | FREE)
        perdure.apply(SCOUT | {"tools": ["pin_fact"]}, LOOKOUT | {"concurrency": RUNS})
        _holding(model, lambda asked: call("pin_fact", fact=str(asked.turn)) if asked.turn < TURNS else Say("Done."))
        up, address = perdure.up()
        for number in range(RUNS):
            post_event(address, number)
        if cluster:
            wait_for(lambda: len(model.requests) == INTERRUPTED * RUNS)
            perdure.stand("worker")
        seconds = _interrupt(model, up, lambda: cluster or perdure.spawn("up", "--port", 0))
        assert seconds is not None
        return seconds, _paid_twice(model)


def measure() -> dict[str, float]:
    """Perdure and DBOS are close, so they alternate, and each has its median."""
    ours = ("resume_seconds", "perdure_paid_twice")
    rounds = [dict(zip(ours, _perdure(), strict=True)) | _peer("dbos") for _ in range(ROUNDS)]
    found = {key: statistics.median(each[key] for each in rounds) for key in rounds[0]}
    if find_binaries():
        with arena() as ring, Postgres(fsync="on") as postgres:
            cluster = {"PERDURE_DATABASE_URL": postgres.create_database(), "PERDURE_TEMPORAL_ADDRESS": ring.address}
            found["failover_seconds"], found["failover_paid_twice"] = _perdure(**cluster)
    else:
        print("No PostgreSQL was found, so failover_seconds is left out.")
    for name in ("langgraph", "pydantic_ai"):
        found |= _peer(name)
    return found | {"resume_vs_dbos": found["resume_seconds"] / found["dbos_resume_seconds"]}
