"""The ways of finding five memories. Each takes the lines of an import, and gives a function from a query to ids."""

import json
import math
import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from perdure.memory import text
from perdure.memory.config import open_memory
from perdure.memory.embedding import Embedder
from perdure.memory.local.embedders import E5, MINILM, Local, LocalModel
from perdure.memory.record import Scope
from perdure.memory.transfer import import_file
from perdure.store.database import Database
from tests.support.postgres import Postgres
from tests.support.s3vectors_server import S3VectorsServer

TOP_K = 5
Lines = list[dict[str, str]]
Search = Callable[[str], list[str]]


@contextmanager
def perdure(lines: Lines, cache: Path, store: str = "embedded", **settings: Any) -> Iterator[Search]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        location: str | Path = folder / "store.db"
        config = {"_type": "perdure_memory"}
        if store == "pgvector":
            location, config = stack.enter_context(Postgres()).create_database(), {"_type": "pgvector_memory"}
        elif store != "embedded":
            os.environ.update(stack.enter_context(S3VectorsServer(store.upper())).environment)
            config = {"_type": "s3vectors_memory", "bucket": "benchmark", "index": "recall"}
        memory = open_memory(
            config | settings, database=stack.enter_context(closing(Database(location))), cache_dir=cache
        )
        memory.initialise()
        (folder / "lines.jsonl").write_text("\n".join(map(json.dumps, lines)))
        import_file(memory, folder / "lines.jsonl")
        yield lambda query: [hit.record.id for hit in memory.search(Scope(), query, top_k=TOP_K)]


@contextmanager
def nearest(model: LocalModel, lines: Lines, cache: Path) -> Iterator[Search]:
    """One vector for each memory, of as much of it as the model reads."""
    embedder = Embedder(Local(model), cache)
    vectors = embedder.embed([line["text"] for line in lines])
    yield lambda query: _best(lines, vectors @ embedder.embed_query(query))


@contextmanager
def bm25(lines: Lines, _cache: Path) -> Iterator[Search]:
    """On stems and without stop words, with the usual k1 of 1.2 and b of 0.75."""
    counts = [Counter(text.terms(line["text"])) for line in lines]
    lengths = np.array([each.total() for each in counts])
    damping = 1.2 * (0.25 + 0.75 * lengths / lengths.mean())

    def weight(term: int) -> Any:
        found = np.array([each[term] for each in counts])
        holders = np.count_nonzero(found)
        return math.log(1 + (len(lines) - holders + 0.5) / (holders + 0.5)) * found / (found + damping)

    yield lambda query: _best(lines, sum(map(weight, set(text.terms(query))), np.zeros(len(lines))))


@contextmanager
def mem0(lines: Lines, cache: Path) -> Iterator[Search]:
    """The release that NAT pins, on e5's vectors and with `infer=False`, since its extraction needs a model."""
    embedder = Embedder(Local(E5), cache)

    def embed(said: str, memory_action: str) -> Any:
        return embedder.embed([said], "query" if memory_action == "search" else "passage")[0].tolist()

    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(MEM0_TELEMETRY="false", MEM0_DIR=folder)  # Mem0 reads both as it is imported.
        from mem0 import Memory
        from mem0.memory import main

        main.capture_event = lambda *_: None  # Even with telemetry off, it starts a thread for each memory.

        unused = {"provider": "openai", "config": {"api_key": "unused"}}
        store = {"provider": "qdrant", "config": {"path": f"{folder}/qdrant", "embedding_model_dims": 384}}
        settings = {"llm": unused, "embedder": unused, "vector_store": store, "history_db_path": ":memory:"}
        engine = Memory.from_config(settings)
        engine.embedding_model.embed = embed
        for line in lines:
            engine.add(line["text"], user_id="reader", metadata={"line": line["id"]}, infer=False)
        with closing(engine.vector_store.client):
            yield lambda query: [
                each["metadata"]["line"] for each in engine.search(query, user_id="reader", limit=TOP_K)["results"]
            ]


def _best(lines: Lines, scores: Any) -> list[str]:
    return [lines[row]["id"] for row in np.argsort(-scores)[:TOP_K]]


METHODS = {
    "minilm": partial(nearest, MINILM),
    "e5": partial(nearest, E5),
    "bm25": bm25,
    "mem0": mem0,
    "perdure": perdure,
    "unreranked": partial(perdure, rerank=False),
    "on-minilm": partial(perdure, embedder="minilm"),
    **{store: partial(perdure, store=store) for store in ("pgvector", "classic", "enhanced")},
}
