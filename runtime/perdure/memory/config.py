"""Opens the memory that the settings describe, without loading a model or a cloud client before it is needed."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from perdure.core.errors import InputError, SettingsError
from perdure.core.metering import Meter
from perdure.memory.embedding import Embedder, Provider
from perdure.memory.local.embedders import BY_NAME, Local, succession
from perdure.memory.local.reader import Reader
from perdure.memory.record import M, checked
from perdure.memory.s3.backend import S3VectorsBackend
from perdure.memory.service import Memory
from perdure.memory.settings import (
    LOCAL,
    TITAN,
    EmbeddedSettings,
    EndpointSettings,
    PgvectorSettings,
    S3VectorsSettings,
    TitanSettings,
)

if TYPE_CHECKING:
    from perdure.memory.embedded import EmbeddedBackend
    from perdure.memory.routing import Place
    from perdure.store.database import Database

Section = Mapping[str, Any]

EMBEDDED_TYPE = "perdure_memory"
PGVECTOR_TYPE = "pgvector_memory"
S3_TYPES = ("s3vectors_memory", "s3_vectors")
TITAN_TYPES = ("bedrock_titan", "aws_bedrock")
_PUBLIC_FIELDS = ("_type", "model_name", "model", "dimensions", "base_url", "region", "region_name")


def open_memory(
    config: Section | None,
    *,
    database: "Database | None",
    cache_dir: Path,
    embedders: Mapping[str, Section] = {},
    local_model: Path | None = None,
    meter: Meter | None = None,
) -> Memory:
    """`config` is an entry under `memory`, or None for the embedded store. Only S3 Vectors needs no `database`."""
    opened = _open(config, embedders, database, cache_dir, local_model, meter)
    if database is None:
        return opened

    from perdure.memory.routing import Places, Routed

    def open_place(place: "Place") -> Memory:
        name, stored = place.config["embedder"], place.embedder
        own = embedders.get(name, {})
        # The settings' entry has the key, but may have been pointed at another model since.
        same = stored is None or all(own.get(field) == value for field, value in stored.items())
        return _open(place.config, embedders if same else {name: stored or {}}, database, cache_dir, local_model, meter)

    return Routed(Places(place_of(config, embedders), opened, open_place), database)


def place_of(config: Section | None, embedders: Mapping[str, Section]) -> "Place":
    from perdure.memory.routing import Place

    settings = _settings(config)
    if isinstance(settings, S3VectorsSettings):
        index = f"{settings.index}.team-*" if settings.index_per_team else settings.index
        kind, name = S3_TYPES[0], f"index {settings.bucket}/{index}"
    elif isinstance(settings, PgvectorSettings):
        kind, name = PGVECTOR_TYPE, f"pgvector collection {settings.collection}"
    else:
        kind, name = EMBEDDED_TYPE, f"collection {settings.collection}"
    entry = embedders.get(settings.embedder)
    embedder = None if entry is None else {field: entry[field] for field in _PUBLIC_FIELDS if field in entry}
    return Place(name=name, config={"_type": kind, **settings.model_dump()}, embedder=embedder)


def _settings(config: Section | None) -> S3VectorsSettings | EmbeddedSettings:
    kind = config.get("_type") if config else EMBEDDED_TYPE
    if kind in S3_TYPES:
        return _parsed(S3VectorsSettings, config, "The `memory` setting")
    if kind == PGVECTOR_TYPE:
        return _parsed(PgvectorSettings, config, "The `memory` setting")
    if kind != EMBEDDED_TYPE:
        raise SettingsError(
            f"The `memory` setting has `_type: {kind}`. Use {EMBEDDED_TYPE}, {PGVECTOR_TYPE} or {S3_TYPES[0]}."
        )
    return _parsed(EmbeddedSettings, config, "The `memory` setting")


def _open(
    config: Section | None,
    embedders: Mapping[str, Section],
    database: "Database | None",
    cache_dir: Path,
    local_model: Path | None,
    meter: Meter | None,
) -> Memory:
    settings = _settings(config)
    region = settings.region if isinstance(settings, S3VectorsSettings) else None
    # Machines that share a store keep no vectors, since an erasure on one could not reach the others' disks.
    cache = cache_dir if database is None or database.is_sqlite else None
    provider, *former = _providers(settings.embedder, embedders, local_model, region)
    # Only the embedded store changes its model by itself. Elsewhere, `local` goes on meaning the model that is there.
    if settings.embedder != LOCAL and type(settings) is not EmbeddedSettings:
        former = []
    embedder, reader = Embedder(provider, cache, meter, former), Reader(local_model) if settings.rerank else None
    if isinstance(settings, S3VectorsSettings):
        return Memory(S3VectorsBackend(settings, embedder.models), embedder, reader)
    if database is None and not isinstance(settings, PgvectorSettings):
        raise SettingsError(f"{EMBEDDED_TYPE} needs a database. Give one, or use {S3_TYPES[0]}.")

    from perdure.memory import upgrade
    from perdure.memory.embedded import EmbeddedBackend

    if database is None or isinstance(settings, PgvectorSettings):
        backend = _pgvector(database, embedder.models, settings.collection)
    else:
        backend = EmbeddedBackend(database, embedder.models, settings.collection)
    upgrade.derive(backend)
    memory = Memory(backend, embedder, reader)
    upgrade.advance(memory, upgrade.SECONDS_AT_A_TIME)
    return memory


def _pgvector(database: "Database | None", models: Sequence[str], collection: str) -> "EmbeddedBackend":
    if database is None or database.is_sqlite:
        raise SettingsError(f"{PGVECTOR_TYPE} needs the store on PostgreSQL. Set database_url, or use {EMBEDDED_TYPE}.")
    from perdure.memory.pgvector import PgvectorBackend

    return PgvectorBackend(database, models, collection)


def _providers(
    name: str, embedders: Mapping[str, Section], local_model: Path | None, region: str | None
) -> list[Provider]:
    entry = {**{each: {"_type": each} for each in BY_NAME}, TITAN: {"_type": TITAN_TYPES[0]}, **embedders}.get(name)
    if entry is None:
        raise SettingsError(
            f"No embedder is named {name}. Use {', '.join(BY_NAME)}, {TITAN}, or an entry under `embedders`."
        )
    kind, what = entry.get("_type"), f"The embedder {name}"
    if kind in BY_NAME:
        return [Local(model, local_model) for model in succession(str(kind), local_model)]

    from perdure.memory.hosted import Endpoint, Titan

    if kind in TITAN_TYPES:
        return [Titan(_parsed(TitanSettings, entry, what), region)]
    if kind in ("openai", "nim"):
        return [Endpoint("nim" if kind == "nim" else "openai", _parsed(EndpointSettings, entry, what))]
    raise SettingsError(f"{what} has `_type: {kind}`. Use openai, nim or {TITAN_TYPES[0]}.")


def _parsed(model: type[M], section: Section | None, what: str) -> M:
    fields = {key: value for key, value in (section or {}).items() if key != "_type"}
    try:
        return checked(model, fields, what)
    except InputError as error:
        raise SettingsError(str(error)) from None
