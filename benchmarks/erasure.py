"""`memory forget` of a user with ten runs, in a team of 200 runs and in one of 20,000.

The user's runs and one other are real. The rest are copies of that one, each with its own user, journal and memories.
"""

import json
import re
import shutil
import sqlite3
import statistics
import time
from contextlib import closing
from pathlib import Path

from benchmarks.rig import fresh_home
from perdure.core.keys import digest
from tests.support.command import Perdure
from tests.support.scripted_model import ScriptedModel

SIZES, OWN_RUNS, REPEATS = (200, 20_000), 10, 5
CLERK = {"kind": "persona", "name": "clerk", "instructions": "Answer the customer. " * 100}


def _fill(store: Path, copies: int) -> None:
    with closing(sqlite3.connect(store)) as connection, connection:
        [(run_id,)] = connection.execute("SELECT id FROM runs WHERE user = 'original'")
        for table, column in (
            ("runs", "id"),
            *((name, "run_id") for name in ("steps", "checkpoints", "attempts", "memories")),
        ):
            rows = connection.execute(f"SELECT * FROM {table} WHERE {column} = ?", (run_id,)).fetchall()
            marks = ", ".join("?" * len(rows[0]))
            copied = ([_renamed(value, number) for value in row] for number in range(copies) for row in rows)
            connection.executemany(f"INSERT INTO {table} VALUES ({marks})", copied)


def _renamed(value: object, number: int) -> object:
    """With ids, keys and a user of the copy's own."""
    if not isinstance(value, str):
        return value
    named = value.replace("original", f"user-{number}")
    return re.sub(r"\b(?:[0-9a-f]{32}|[0-9a-f]{12})\b", lambda found: digest(found[0], number)[: len(found[0])], named)


def _seconds(perdure: Perdure, filled: Path) -> float:
    with closing(sqlite3.connect(filled)) as source, closing(sqlite3.connect(perdure.home / "perdure.db")) as store:
        source.backup(store)
    began = time.monotonic()
    receipt = json.loads(perdure.run("memory", "forget", "--user", "ann", "--yes", "--json").stdout)
    seconds = time.monotonic() - began
    assert receipt["runs"] == OWN_RUNS, receipt
    return seconds


def measure() -> dict[str, float]:
    with fresh_home() as perdure, ScriptedModel(lambda asked: f"Order {len(asked.text)} ships on Monday.") as model:
        perdure.configure(**model.settings())
        perdure.apply(CLERK)
        (perdure.folder / "inputs.txt").write_text("".join(f"Where is my parcel {n}?\n" for n in range(OWN_RUNS)))
        perdure.run("run", "clerk", "--inputs", "inputs.txt", "--user", "ann")
        perdure.run("run", "clerk", "Where is my hamper?", "--user", "original")
        filled = [perdure.folder / f"{size}.db" for size in SIZES]
        for size, path in zip(SIZES, filled, strict=True):
            shutil.copy(perdure.home / "perdure.db", path)
            _fill(path, size - OWN_RUNS - 1)
        rounds = [[_seconds(perdure, path) for path in filled] for _ in range(REPEATS)]
    small, large = (statistics.median(times) for times in zip(*rounds, strict=True))
    return {"forget_200_seconds": small, "forget_20000_seconds": large, "forget_20000_vs_200": large / small}
