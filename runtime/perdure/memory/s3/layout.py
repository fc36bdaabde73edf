"""How a record is laid out as vectors and metadata, and how a scope and filter are put to the service."""

import json
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from perdure.core.errors import InputError
from perdure.memory import text
from perdure.memory.backend import Entry
from perdure.memory.record import EXACT_FILTERS, Filter, Record, Scope
from perdure.memory.s3.bucket import Vector

CONTENT, RECORD = NON_FILTERABLE = ("content", "record")

_MAX_FILTERABLE = 2048
_MAX_METADATA = 40_960
_NEVER = 9_999_999
_COPIED = (
    "team_id",
    "owner",
    "branch",
    *EXACT_FILTERS,
    "is_recallable",
    "subject_key",
    "thread_key",
    "previous",
    "about",
)

FILTERED = frozenset({*_COPIED, "tags", "known_day", "expires_day", "chunk"})

Condition = dict[str, Any]


class Piece(NamedTuple):
    """One stored vector. Each carries the whole record but for the other chunks' text."""

    record: Record
    chunk: int
    chunks: int


def vector_key(key: str, chunk: int) -> str:
    return f"{key}#{chunk}" if chunk else key


def to_vectors(entry: Entry) -> Iterator[Vector]:
    record, chunks = entry.record, text.chunks(entry.record.text)
    fields = record.dump()
    del fields["text"]
    # The service refuses nulls and empty lists, and an equality never matches a missing key.
    filterable = {name: value for name in _COPIED if (value := getattr(record, name)) is not None}
    filterable |= {"tags": list(record.tags)} if record.tags else {}
    filterable |= {
        "known_day": _day(record.known_at),
        "expires_day": _day(record.recalled_until) if record.recalled_until else _NEVER,
        "chunks": len(chunks),
    }
    body = json.dumps(fields, ensure_ascii=False, separators=(",", ":"))
    for number, (chunk, vector) in enumerate(zip(chunks, entry.vectors, strict=True)):
        metadata = filterable | {"chunk": number}
        _check_size(record, metadata, _MAX_FILTERABLE, "names and tags")
        metadata |= {CONTENT: chunk, RECORD: body}
        _check_size(record, metadata, _MAX_METADATA, "data, source and lineage")
        yield {"key": vector_key(record.key, number), "data": {"float32": vector.tolist()}, "metadata": metadata}


def to_piece(vector: Vector) -> Piece | None:
    """None for a vector that something else wrote to the index."""
    metadata = vector.get("metadata") or {}
    if not {CONTENT, RECORD, "owner", "chunk", "chunks"} <= metadata.keys():
        return None
    # The text goes in after validation because one chunk of it may be blank.
    record = Record.load(json.loads(metadata[RECORD]) | {"text": "-"}).model_copy(update={"text": metadata[CONTENT]})
    return Piece(record, int(metadata["chunk"]), int(metadata["chunks"]))


def joined(pieces: Iterable[Piece]) -> Record:
    ordered = sorted(pieces, key=lambda piece: piece.chunk)
    if len(ordered) == 1:
        return ordered[0].record
    return ordered[0].record.model_copy(update={"text": "".join(piece.record.text for piece in ordered)})


def visible(scope: Scope) -> list[Condition]:
    is_own: Condition = {"owner": {"$in": scope.owners}}
    if scope.sees_every_subject:  # Users' memories match too, and are left out when scope is checked again.
        is_own = {"$or": [is_own, {"agent_id": {"$eq": scope.agent_id}}]}
    return [{"team_id": {"$eq": scope.team_id}}, is_own, {"branch": {"$in": scope.branches}}]


def matching(filter: Filter, now: datetime) -> Iterator[Condition]:
    """Times are compared by the day here, and exactly on what comes back."""
    for name in EXACT_FILTERS:
        if (value := getattr(filter, name)) is not None:
            yield {name: {"$eq": value}}
    for tag in filter.tags:
        yield {"tags": {"$eq": tag}}
    if filter.known_from:
        yield {"known_day": {"$gte": _day(filter.known_from)}}
    if filter.known_by:
        yield {"known_day": {"$lte": _day(filter.known_by)}}
    if not filter.history:
        yield {"is_recallable": {"$eq": True}}
        yield {"expires_day": {"$gte": _day(filter.known_by or now)}}


def _day(moment: datetime) -> int:
    """Small enough to be exact as a float32, which a count of seconds is not."""
    return moment.toordinal()


def _check_size(record: Record, metadata: Mapping[str, Any], limit: int, what: str) -> None:
    size = 4 + sum(8 + len(name.encode()) + _size(value) for name, value in metadata.items())
    if size > limit:
        raise InputError(
            f"Memory {record.id} needs {size:,} bytes of metadata where S3 Vectors allows {limit:,}. "
            f"Shorten its {what}."
        )


def _size(value: object) -> int:
    if isinstance(value, list):
        return sum(4 + _size(item) for item in value)
    if isinstance(value, str):
        return len(value.encode())
    return 0 if isinstance(value, bool) else 4
