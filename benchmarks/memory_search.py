"""How long a search within one ticker takes in the embedded store or pgvector, with no model's time in it.

    python -m benchmarks.memory_search [--sizes 100000 1000000] [--tickers 500] [--pgvector]

Texts and vectors are generated. "First" is a process's first search of a ticker which
reads its rows from the database; "again" is any later one. A million memories take 5 GB of disk.
"""

import argparse
import tempfile
import time
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import numpy as np

from perdure.memory.embedded import EmbeddedBackend
from perdure.memory.embedding import Embedder, Role
from perdure.memory.pool import Floats
from perdure.memory.record import Draft, Filter, Scope
from perdure.memory.service import Memory
from perdure.store.database import Database
from tests.support.postgres import Postgres

SEARCHES = 200
random = np.random.default_rng(0)


class RandomVectors:
    model = "generated"
    billed_as: str | None = None
    dimension: int | None = 384
    batch_size = 1000

    def send(self, texts: Sequence[str], role: Role) -> tuple[Floats, int]:
        return random.standard_normal((len(texts), 384), dtype=np.float32), 0


def sentence(words: int) -> str:
    return " ".join(f"w{rank}" for rank in random.zipf(1.3, words) % 20_000)


def grow(memory: Memory, start: int, end: int, tickers: int) -> None:
    """Tickers take turns, as they would over the years, so that one ticker's rows are spread over the whole file."""
    for first in range(start, end, 1000):
        drafts = [
            Draft(text=sentence(25), id=str(n), ticker=f"T{n % tickers}", subject=f"s{n}" if n % 7 == 0 else None)
            for n in range(first, min(first + 1000, end))
        ]
        memory.add(Scope(), drafts)


def milliseconds(memory: Memory, ticker: str) -> float:
    query, started = sentence(8), time.perf_counter()
    hits = memory.search(Scope(), query, filter=Filter(ticker=ticker))
    elapsed = time.perf_counter() - started
    if len(hits) != 5:
        raise SystemExit(f"The search of {ticker} returned {len(hits)} memories instead of 5.")
    return 1000 * elapsed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--tickers", type=int, default=500)
    parser.add_argument("--pgvector", action="store_true", help="on a PostgreSQL that it starts")
    options = parser.parse_args()
    with Postgres() if options.pgvector else tempfile.TemporaryDirectory() as place:
        database = Database(place.create_database() if options.pgvector else Path(place) / "store.db")
        backend = import_module("perdure.memory.pgvector").PgvectorBackend if options.pgvector else EmbeddedBackend
        embedder, stored = Embedder(RandomVectors(), None), 0
        for size in sorted(options.sizes):
            memory = Memory(backend(database, embedder.models), embedder)
            grow(memory, stored, size, options.tickers)
            stored = size
            tickers = [f"T{n}" for n in random.permutation(options.tickers)[:SEARCHES]]
            times = np.array([[milliseconds(memory, ticker), milliseconds(memory, ticker)] for ticker in tickers])
            (first_50, again_50), (first_95, again_95) = np.percentile(times, [50, 95], axis=0)
            print(
                f"{size:>9,} memories, {size // options.tickers:,} a ticker: first p50 {first_50:.1f} ms, "
                f"p95 {first_95:.1f} ms; again p50 {again_50:.1f} ms, p95 {again_95:.1f} ms"
            )


if __name__ == "__main__":
    main()
