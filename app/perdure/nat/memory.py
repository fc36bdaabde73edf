"""Registers the memory providers. NAT imports this at every start, so the rest of Perdure is imported late."""

# NAT ships no type information.
# mypy: disable-error-code="misc, call-arg, untyped-decorator"

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import ConfigDict, Field

from nat.plugin_api import (
    Builder,
    EmbedderBaseConfig,
    EmbedderProviderInfo,
    EmbedderRef,
    MemoryBaseConfig,
    MemoryEditor,
    register_embedder_provider,
    register_memory,
)

if TYPE_CHECKING:
    from perdure.core.metering import Meter
    from perdure.core.settings import Settings
    from perdure.store.database import Database


class _MemoryConfig(MemoryBaseConfig):
    model_config = ConfigDict(extra="forbid")

    embedder: EmbedderRef = Field(
        default="local", description="`local`, `multilingual`, `minilm`, `titan`, or an entry under `embedders`."
    )
    rerank: bool = Field(default=True, description="Have two small local models read the best results again.")
    team_id: str = Field(default="default", description="The tenant that this workflow reads and writes as.")
    agent_id: str | None = Field(default=None, description="Recorded on what this workflow writes.")
    trust_metadata: bool = Field(default=False, description="Let an item's metadata set `team_id` and `is_shared`.")


class S3VectorsMemoryConfig(_MemoryConfig, name="s3vectors_memory"):
    """Long-term memory in an Amazon S3 Vectors index."""

    bucket: str = Field(description="The vector bucket.")
    index: str = Field(description="The index, or with `index_per_team` the start of each index's name.")
    region: str | None = Field(default=None, description="Default: boto3's.")
    index_per_team: bool = Field(default=False, description="Keep each team in an index of its own.")
    create_if_missing: bool = Field(default=False, description="Create the bucket and index on the first write.")


class S3VectorsAliasConfig(S3VectorsMemoryConfig, name="s3_vectors"):
    """Another name for `s3vectors_memory`."""


class EmbeddedMemoryConfig(_MemoryConfig, name="perdure_memory"):
    """Long-term memory in a local database, searched exactly."""

    path: Path | None = Field(default=None, description="A SQLite file. Default: the store that `perdure` uses.")
    collection: str = Field(default="main", description="Memories of one embedding model within the database.")


class TitanEmbedderConfig(EmbedderBaseConfig, name="bedrock_titan"):
    """Titan Text Embeddings V2 on Amazon Bedrock, for Perdure's memory providers."""

    model_name: str = "amazon.titan-embed-text-v2:0"
    dimensions: Literal[256, 512, 1024] = 1024
    region: str | None = Field(default=None, description="Default: the memory's region.")


@register_embedder_provider(config_type=TitanEmbedderConfig)
async def titan_embedder(config: TitanEmbedderConfig, builder: Builder) -> AsyncIterator[EmbedderProviderInfo]:
    yield EmbedderProviderInfo(config=config, description="Titan Text Embeddings V2 on Amazon Bedrock.")


@register_memory(config_type=S3VectorsMemoryConfig)
async def s3vectors_memory(config: S3VectorsMemoryConfig, builder: Builder) -> AsyncIterator[MemoryEditor]:
    async with _opened(config, builder, None) as editor:
        yield editor


@register_memory(config_type=S3VectorsAliasConfig)
async def s3_vectors(config: S3VectorsAliasConfig, builder: Builder) -> AsyncIterator[MemoryEditor]:
    async with _opened(config, builder, None) as editor:
        yield editor


@register_memory(config_type=EmbeddedMemoryConfig)
async def perdure_memory(config: EmbeddedMemoryConfig, builder: Builder) -> AsyncIterator[MemoryEditor]:
    database = await asyncio.to_thread(_database, config.path)
    try:
        async with _opened(config, builder, database) as editor:
            yield editor
    finally:
        database.close()


@asynccontextmanager
async def _opened(config: _MemoryConfig, builder: Builder, database: "Database | None") -> AsyncIterator[MemoryEditor]:
    from perdure.core.settings import load_settings
    from perdure.nat.metering import TeamMeter

    settings, embedders = await asyncio.to_thread(load_settings), _embedders(config, builder)
    with closing(TeamMeter(settings, config.team_id, embedders)) as meter:
        yield await asyncio.to_thread(_editor, config, settings, embedders, database, meter)


def _embedders(config: _MemoryConfig, builder: Builder) -> dict[str, dict[str, Any]]:
    try:
        entry = builder.get_embedder_config(config.embedder)
    except ValueError:
        return {}  # `open_memory` knows the built-in names, and refuses any other.
    return {str(config.embedder): {"_type": entry.type, **{name: value for name, value in entry if name != "type"}}}


def _database(path: Path | None) -> "Database":
    from perdure.core.settings import load_settings
    from perdure.store.database import Database

    settings = load_settings()
    if path is None and settings.database_url:
        return Database(settings.database_url.get_secret_value())
    file = path.expanduser() if path else settings.home / "perdure.db"
    file.parent.mkdir(parents=True, exist_ok=True)
    return Database(file)


def _editor(
    config: _MemoryConfig,
    settings: "Settings",
    embedders: dict[str, dict[str, Any]],
    database: "Database | None",
    meter: "Meter",
) -> MemoryEditor:
    from perdure.memory.config import open_memory
    from perdure.nat.editor import Editor

    caller = {"team_id", "agent_id", "trust_metadata"}
    memory = open_memory(
        {"_type": config.type, **config.model_dump(exclude={"type", "path", *caller})},
        database=database,
        cache_dir=settings.home / "cache",
        embedders=embedders,
        local_model=settings.embedding_model,
        meter=meter,
    )
    memory.check(config.team_id)
    return Editor(memory, **config.model_dump(include=caller))
