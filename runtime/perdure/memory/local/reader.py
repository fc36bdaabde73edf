"""The two small English models that read a search's best results, whichever embedder found them."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import structlog
from cachetools import LRUCache

from perdure.core.errors import SettingsError, UnavailableError
from perdure.core.keys import digest
from perdure.memory.local.embedders import MINILM, Local
from perdure.memory.local.networks import Source, network
from perdure.memory.pool import Floats

T = TypeVar("T")

RERANKER = Source("cross-encoder/ms-marco-MiniLM-L6-v2", 256)
_KEPT = 5000
_log = structlog.get_logger()


class Reader:
    """A model that cannot be had is reported once. Its method then gives None, and a search does without it."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        # e5 is the better at finding an answer, and MiniLM at telling whether two sentences are on one matter.
        self._sentences = Local(MINILM, folder)
        self._vectors: LRUCache[str, Floats] = LRUCache(_KEPT)
        self._lock = threading.Lock()
        self._missing: set[Source] = set()

    def relevance(self, query: str, passage: str) -> float | None:
        """From about -11, for a passage that has nothing to do with the query, to about 10."""
        return self._using(RERANKER, lambda: float(network(RERANKER, self._folder).run((query, passage))[0]))

    def likeness(self, first: str, second: str) -> float | None:
        """The cosine of two sentences."""
        return self._using(MINILM.source, lambda: float(self._vector(first) @ self._vector(second)))

    def _vector(self, sentence: str) -> Floats:
        with self._lock:
            vector = self._vectors.get(key := digest(sentence))
        if vector is None:
            [vector], _ = self._sentences.send([sentence], "passage")
            with self._lock:
                self._vectors[key] = vector
        return vector

    def _using(self, source: Source, work: Callable[[], T]) -> T | None:
        if source in self._missing or (self._folder and not source.is_in(self._folder, at_top=source != RERANKER)):
            return None
        try:
            return work()
        except (SettingsError, UnavailableError) as error:
            self._missing.add(source)
            _log.warning("searching without a model", cause=str(error))
            return None
