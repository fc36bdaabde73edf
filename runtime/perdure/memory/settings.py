"""The `memory` and `embedders` settings, in NAT's syntax."""

from typing import Annotated, Literal

from pydantic import AliasChoices, ConfigDict, Field, SecretStr, model_validator

from perdure.core.model import Frozen
from perdure.memory.record import ShortName

LOCAL = "local"
TITAN = "titan"
PGVECTOR_PREFIX = "pgvector:"  # Begins the stored name of each collection whose vectors pgvector holds.


class EmbeddedSettings(Frozen):
    embedder: str = LOCAL
    rerank: bool = True
    collection: ShortName = "main"

    @model_validator(mode="after")
    def _is_not_reserved(self) -> "EmbeddedSettings":
        if self.collection.startswith(PGVECTOR_PREFIX):
            raise ValueError(f"collection must not begin with {PGVECTOR_PREFIX}")
        return self


class PgvectorSettings(EmbeddedSettings):
    pass


class S3VectorsSettings(Frozen):
    bucket: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9-]{1,61}[a-z0-9]$")]
    index: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$")]
    region: str | None = None
    embedder: str = LOCAL
    rerank: bool = True
    index_per_team: bool = False
    create_if_missing: bool = False

    @model_validator(mode="after")
    def _leaves_room_for_the_team(self) -> "S3VectorsSettings":
        if self.index_per_team and len(self.index) > 37:
            raise ValueError("with index_per_team, index must be at most 37 characters")
        return self


class TitanSettings(Frozen):
    model_name: str = "amazon.titan-embed-text-v2:0"
    dimensions: Literal[256, 512, 1024] = 1024
    region: str | None = Field(default=None, validation_alias=AliasChoices("region", "region_name"))


class EndpointSettings(Frozen):
    # NAT's entries for these services carry retry and TLS options that are for its own clients.
    model_config = ConfigDict(extra="ignore")

    model_name: str = Field(validation_alias=AliasChoices("model_name", "model"))
    base_url: Annotated[str, Field(pattern=r"^https?://\S+$")] | None = None
    api_key: SecretStr | None = None
    dimensions: Annotated[int, Field(ge=1, le=4096)] | None = None
