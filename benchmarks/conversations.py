"""Conversations over HTTP: the delay before the first text, a crowd of streams, and a turn in a long thread."""

import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx

from benchmarks.rig import FREE, fresh_home
from tests.support.events import read_events, text_of
from tests.support.scripted_model import Asked, Say, ScriptedModel

# Its memory is on, as by default.
AIDE = {"kind": "persona", "name": "aide", "instructions": "Help."}
STREAMS = 200
LONG, SHORT = 2000, 20
WORDS = [f"word{number} " for number in range(50)]


def turn(http: httpx.Client, text: str, **whose: str) -> tuple[float, float, str]:
    """The seconds to the first text and to the result, and the text."""
    began, first, events = time.monotonic(), 0.0, []
    run_id = (
        http.post("/v1/runs", json={"pipeline": ["aide"], "text": text, **whose}).raise_for_status().json()["run_id"]
    )
    for event in read_events(http, run_id):
        first = first or (time.monotonic() - began) * (event.type == "text")
        events.append(event)
    return first, time.monotonic() - began, text_of(events) if events[-1].data.get("status") == "completed" else ""


def message(number: int) -> str:
    return f"Order {number * 7919} went to warehouse {number % 17} on day {number}. Please note it for the report."


def first_token(http: httpx.Client) -> dict[str, float]:
    delays = [turn(http, message(number), user=f"user-{number % 10}", thread="t")[0] for number in range(105)][5:]
    return {"first_token_overhead_ms": 1000 * statistics.quantiles(delays, n=20)[-1]}


def crowd(http: httpx.Client, model: ScriptedModel) -> dict[str, float]:
    """No reply goes past its first word until all have begun, so all are really open at once."""
    begun = threading.Barrier(STREAMS, timeout=120)

    def pieces(asked: Asked) -> object:
        yield asked.messages[-1]["content"].split()[0] + " "
        begun.wait()
        for word in WORDS:
            time.sleep(0.05)
            yield word

    model.script = lambda asked: Say(pieces=pieces(asked))
    began = time.monotonic()
    with ThreadPoolExecutor(STREAMS) as pool:
        texts = list(pool.map(lambda number: turn(http, f"n{number}", user=f"crowd-{number}")[2], range(STREAMS)))
    lost = sum(text.split() != [f"n{number}", *"".join(WORDS).split()] for number, text in enumerate(texts))
    return {"streams_lost": lost, "streams_seconds": time.monotonic() - began}


def long_thread(http: httpx.Client) -> dict[str, float]:
    """The long thread's turns span a whole cycle between two summaries, and alternate with the short ones'."""
    for number in range(LONG // 2):
        turn(http, message(number), user="long", thread="t")
    long, short = [], []
    for user in range(12):
        for number in range(SHORT // 2 + 3):
            seconds = turn(http, message(number), user=f"short-{user}", thread="t")[1]
            if number >= SHORT // 2 - 2:
                short.append(seconds)
                long.append(turn(http, message(LONG + len(long)), user="long", thread="t")[1])
    return {
        "thread_20_turn_ms": 1000 * statistics.median(short),
        "thread_2000_turn_ms": 1000 * statistics.median(long),
        "thread_2000_vs_20": statistics.median(long) / statistics.median(short),
    }


def measure() -> dict[str, float]:
    with fresh_home() as perdure, ScriptedModel() as model:
        model.script = lambda asked: f"I have noted that, as number {len(model.requests)} of the report."
        perdure.configure(**model.settings() | FREE, runs_per_minute=100_000)
        perdure.apply(AIDE)
        _, address = perdure.up()
        limits = httpx.Limits(max_connections=None, keepalive_expiry=2)
        with httpx.Client(base_url=address, timeout=180, limits=limits, verify=False) as http:
            return first_token(http) | long_thread(http) | crowd(http, model)
