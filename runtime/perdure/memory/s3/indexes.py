"""Which index holds a team's memories, and whether it is fit to."""

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

from cachetools import TTLCache

from perdure.core.errors import SettingsError
from perdure.core.keys import digest
from perdure.memory.backend import MissingIndexError, require_model
from perdure.memory.s3 import layout
from perdure.memory.s3.bucket import Bucket
from perdure.memory.settings import S3VectorsSettings

_TEXT_SEARCH = {"textSearchConfigurations": [{"metadataKey": layout.CONTENT, "language": "en"}]}
_REMAKE = "That is fixed when an index is made: name a new `index`, and run `perdure memory init`."
_RECHECK_SECONDS = 300  # An index's mode can change, and its keyword search takes time to build.


class Index(NamedTuple):
    name: str
    dimension: int
    is_enhanced: bool
    has_keywords: bool
    model: str | None
    """None if it was empty when it was last checked."""

    def require_dimension(self, dimension: int) -> None:
        if dimension != self.dimension:
            raise SettingsError(
                f"The index {self.name} has dimension {self.dimension}, and the embedder gives {dimension}. {_REMAKE}"
            )


class Indexes:
    def __init__(self, bucket: Bucket, settings: S3VectorsSettings, models: Sequence[str]) -> None:
        self._bucket = bucket
        self._settings = settings
        self._models = models
        self._checked: TTLCache[str, Index] = TTLCache(10_000, _RECHECK_SECONDS)
        self._lock = threading.Lock()

    def names(self) -> list[str]:
        if self._settings.index_per_team:
            return self._bucket.index_names(f"{self._settings.index}.team-")
        return [self._settings.index] if self.to_read("") else []

    def to_read(self, team_id: str) -> Index | None:
        """None only where the first write would create the index. Elsewhere a wrong name would look like no memory."""
        name = self._name(team_id)
        with self._lock:
            index = self._checked.get(name)
        if index:
            return index
        if description := self._describe(name):
            return self._check(name, description)
        if self._settings.create_if_missing or (self._settings.index_per_team and self._describe_bucket()):
            return None
        raise MissingIndexError(
            f"There is no S3 Vectors index {self._bucket.name}/{name}. Check the names and the region, then run "
            "`perdure memory init` or set `create_if_missing: true`."
        )

    def to_write(self, team_id: str, dimension: int) -> Index:
        index = self.to_read(team_id) or self.create(team_id, dimension)[0]
        index.require_dimension(dimension)
        return index

    def create(self, team_id: str, dimension: int) -> tuple[Index, list[str]]:
        name, created = self._name(team_id), []
        description = self._describe(name)
        if description is None:
            # A conflict means that another process got there first, which is as good.
            if self._describe_bucket() is None and self._bucket.call_unless((409,), "CreateVectorBucket") is not None:
                created.append(f"bucket {self._bucket.name}")
            enhanced = (self._describe_bucket() or {}).get("defaultIndexMode") == "ENHANCED"
            keys = {"nonFilterableMetadataKeys": list(layout.NON_FILTERABLE)} | (_TEXT_SEARCH if enhanced else {})
            shape = {"dataType": "float32", "dimension": dimension, "distanceMetric": "cosine"}
            if self._bucket.call_unless((409,), "CreateIndex", name, **shape, metadataConfiguration=keys) is not None:
                created.append(f"index {name}")
            description = self._bucket.call("GetIndex", name)["index"]
        index = self._check(name, description)
        index.require_dimension(dimension)
        if index.is_enhanced and _keyword_status(description) is None:
            self._bucket.call("UpdateMetadataConfiguration", name, add=_TEXT_SEARCH)
            created.append(f"keyword search on {name}")
            index = self._check(name, self._bucket.call("GetIndex", name)["index"])
        return index, created

    def _name(self, team_id: str) -> str:
        # A digest, because team names can differ in ways that index names cannot.
        suffix = f".team-{digest(team_id)[:20]}" if self._settings.index_per_team else ""
        return self._settings.index + suffix

    def _describe_bucket(self) -> dict[str, Any] | None:
        reply = self._bucket.call_unless((404,), "GetVectorBucket")
        return None if reply is None else dict(reply["vectorBucket"])

    def _describe(self, name: str) -> dict[str, Any] | None:
        reply = self._bucket.call_unless((404,), "GetIndex", name)
        return None if reply is None else dict(reply["index"])

    def _check(self, name: str, description: dict[str, Any]) -> Index:
        if description["distanceMetric"] != "cosine":
            raise SettingsError(
                f"The index {name} has the metric {description['distanceMetric']}, not cosine. {_REMAKE}"
            )
        declared = set(description.get("metadataConfiguration", {}).get("nonFilterableMetadataKeys", ()))
        # Emulators such as moto report neither a mode nor keys, and enforce no limit that the keys are for.
        reported = "indexMode" in description or "metadataConfiguration" in description
        if reported and (not declared >= set(layout.NON_FILTERABLE) or declared & layout.FILTERED):
            raise SettingsError(
                f"The index {name} has the non-filterable keys {sorted(declared)}, and needs "
                f"{list(layout.NON_FILTERABLE)}. {_REMAKE}"
            )
        model = None
        for piece in filter(None, map(layout.to_piece, self._bucket.page(name, None, 10)[0])):
            require_model(model := piece.record.model, *self._models)
        enhanced = description.get("indexMode") == "ENHANCED"
        has_keywords = enhanced and _keyword_status(description) == "ACTIVE"
        index = Index(name, description["dimension"], enhanced, has_keywords, model)
        with self._lock:
            self._checked[name] = index
        return index


def _keyword_status(description: dict[str, Any]) -> str | None:
    searchable = description.get("metadataConfiguration", {}).get("textSearchConfigurations", ())
    return next((each.get("status", "ACTIVE") for each in searchable if each["metadataKey"] == layout.CONTENT), None)
