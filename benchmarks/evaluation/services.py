"""What an arm uses on loopback besides the model: the real embedder, a stand-in for S3 Vectors, and their faults."""

import json
from typing import Any

from perdure.core.settings import load_settings
from perdure.memory.local.embedders import MINILM, Local
from tests.support.json_server import JsonServer
from tests.support.s3vectors_server import S3VectorsServer

_THROTTLED_REQUESTS = 2


class Services(JsonServer):
    def __init__(self, store: S3VectorsServer) -> None:
        self._store = store
        self._embedder = Local(MINILM, load_settings().embedding_model)
        self._embedder.send(["Loaded now, so that a failure is reported and no search is timed with it."], "query")
        self._is_down = self._is_down_unseen = False
        self._refusals = 0

    def answer(self, path: str, headers: Any, raw: bytes) -> tuple[int, dict[str, str], Any]:
        body = json.loads(raw)
        if path == "/faults":
            unmet = self._is_down_unseen or _THROTTLED_REQUESTS in (
                self._refusals,
                len(self._store.faults["QueryVectors"]),
            )
            self._begin(body["fault"])
            return 200, {}, {"unmet": unmet}
        if self._is_down:
            self._is_down_unseen = False
            return 503, {}, {"error": {"message": "down"}}
        if self._refusals:
            self._refusals -= 1
            return 429, {}, {"error": {"message": "throttled"}}
        vectors, _ = self._embedder.send(body["input"], "query")
        return 200, {}, {"data": [{"index": row, "embedding": each.tolist()} for row, each in enumerate(vectors)]}

    def _begin(self, fault: str | None) -> None:
        self._is_down = self._is_down_unseen = fault == "embedder down"
        self._refusals = _THROTTLED_REQUESTS * (fault == "embedder throttled")
        self._store.faults["QueryVectors"].clear()
        self._store.faults["QueryVectors"] += [429] * _THROTTLED_REQUESTS * (fault == "store throttled")
