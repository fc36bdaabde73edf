"""A vector bucket's operations, within the service's limits on batches, pages and rates."""

import json
import time
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from perdure.core import waiting
from perdure.core.errors import OutageError
from perdure.memory.aws import AwsError, AwsService
from perdure.memory.backend import batches

Vector = dict[str, Any]

MAX_TOP_K = 10_000
_WRITE_COUNT = 500
_GET_COUNT = 100
_LIST_COUNT = 1000
_WRITE_BYTES = 20 * 2**20 - 4096  # Leaves room for the rest of the request.


class Bucket:
    def __init__(self, name: str, region: str | None) -> None:
        self.name = name
        self._aws = AwsService("s3vectors", region, "s3vectors")

    def call(self, operation: str, index: str | None = None, **parameters: Any) -> dict[str, Any]:
        return self.call_unless((), operation, index, **parameters) or {}

    def call_unless(
        self, expected: Collection[int], operation: str, index: str | None = None, **parameters: Any
    ) -> dict[str, Any] | None:
        """Retry what may pass, and return None if the reply has one of the `expected` error statuses."""
        target = f"the S3 Vectors index {self.name}/{index}" if index else f"the S3 Vectors bucket {self.name}"
        names = {"vectorBucketName": self.name} | ({"indexName": index} if index else {})

        def attempt() -> dict[str, Any] | None:
            try:
                return self._aws.call(operation, target, **names, **parameters)
            except AwsError as failure:
                if failure.status in expected:
                    return None
                raise failure.error from None

        return waiting.retried(attempt, when=lambda error: isinstance(error, OutageError))

    def put(self, index: str, vectors: Sequence[Vector]) -> None:
        """Write in order, so that a crash leaves a prefix."""
        sizes = [len(json.dumps(vector)) + 2 for vector in vectors]
        start, most = 0, _WRITE_COUNT
        while start < len(vectors):
            end = min(start + most, len(vectors))
            while sum(sizes[start:end]) > _WRITE_BYTES:
                end -= 1
            # A 503 can mean that the batch is more than the index can take at once.
            shrinkable = (503,) if end - start > 1 else ()
            if self.call_unless(shrinkable, "PutVectors", index, vectors=list(vectors[start:end])) is None:
                most = (end - start) // 2
                time.sleep(waiting.backoff(1, first=waiting.FIRST_WAIT / 2, longest=waiting.FIRST_WAIT))
            else:
                start = end

    def get(self, index: str, keys: Collection[str], *, data: bool = False) -> Iterator[Vector]:
        for batch in batches(keys, _GET_COUNT):
            yield from self.call("GetVectors", index, keys=batch, returnMetadata=True, returnData=data)["vectors"]

    def delete(self, index: str, keys: Collection[str]) -> None:
        for batch in batches(keys, _WRITE_COUNT):
            self.call("DeleteVectors", index, keys=batch)

    def query(self, index: str, **parameters: Any) -> list[Vector]:
        return list(self._pages("QueryVectors", index, "vectors", returnMetadata=True, **parameters))

    def scan(self, index: str) -> Iterator[Vector]:
        return self._pages("ListVectors", index, "vectors", returnMetadata=True, maxResults=_LIST_COUNT)

    def page(self, index: str, token: str | None, size: int) -> tuple[list[Vector], str | None]:
        position = {"nextToken": token} if token else {}
        reply = self.call("ListVectors", index, returnMetadata=True, maxResults=min(size, _LIST_COUNT), **position)
        return reply["vectors"], reply.get("nextToken")

    def index_names(self, prefix: str) -> list[str]:
        return sorted(index["indexName"] for index in self._pages("ListIndexes", None, "indexes", prefix=prefix))

    def _pages(self, operation: str, index: str | None, field: str, **parameters: Any) -> Iterator[dict[str, Any]]:
        while True:
            reply = self.call(operation, index, **parameters)
            if field not in reply:
                raise OutageError(f"The reply to {operation} is not from S3 Vectors. Check the endpoint and proxy.")
            yield from reply[field]
            if not reply.get("nextToken"):
                return
            parameters["nextToken"] = reply["nextToken"]
