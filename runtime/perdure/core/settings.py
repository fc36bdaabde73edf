"""Settings: `perdure.yaml`, overridden by `PERDURE_*` variables."""

import json
import os
import re
from collections.abc import Mapping
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Literal

import platformdirs
import yaml
from pydantic import BaseModel, ConfigDict, Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, InitSettingsSource, PydanticBaseSettingsSource, SettingsConfigDict
from pydantic_settings import SettingsError as UnreadableVariable

from perdure.core import applications, extras, tracing
from perdure.core.errors import NewerFormatError, SettingsError
from perdure.core.files import read_text, write_atomically
from perdure.core.mcp_settings import McpServer, ServerName
from perdure.core.money import Price
from perdure.core.names import Name
from perdure.core.yamlfile import MAX_BYTES, Document, explain, read_documents

FORMAT = 1
FILE_NAME = "perdure.yaml"
"""The name of the settings file in the home."""
PREFIX = "PERDURE_"

Components = dict[str, dict[str, Any]]

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_PATHS = ("cache_dir", "temporal_binary", "embedding_model", "temporal_ca", "temporal_cert", "temporal_key")
# These are expanded when they are used, so that a command which calls no model needs no key.
_LATE = ("llms", "embedders", "functions", "memory", "mcp_servers")
_TEMPLATE = """\
# Perdure's settings. Each can be overridden by a variable: log_level by PERDURE_LOG_LEVEL, and so on.
# To use an example below, delete the `#` and one space from each of its lines.
format: 1

# Personas use the model `main`. `_type` is openai (or any compatible endpoint, with `base_url`), anthropic, gemini,
# azure_openai, aws_bedrock or nim.
# llms:
#   main: {_type: openai, model_name: gpt-5.4-mini, api_key: "${OPENAI_API_KEY}"}
# prices:  # dollars for a million tokens; optional where the model's price is published
#   main: {input_per_mtok: 0.75, output_per_mtok: 4.50}

# Memory is in the home's database, unless this names another.
# memory:
#   main: {_type: s3vectors_memory, bucket: agent-memory, index: research, region: us-east-1, embedder: local}
"""


class Settings(BaseSettings):
    """The keys of `perdure.yaml`, with `PERDURE_*` variables applied."""

    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_nested_delimiter="__", env_ignore_empty=True, extra="forbid", frozen=True
    )

    format: int = Field(default=FORMAT, description="The version of this file's format.")
    home: Path = Field(
        description="Where state lives. Set only by `PERDURE_HOME`; default: the platform's data folder."
    )
    cache_dir: Path = Field(
        default_factory=lambda: platformdirs.user_cache_path("perdure"),
        description="Where the Temporal server is downloaded to. Default: the platform's cache folder.",
    )
    database_url: SecretStr | None = Field(default=None, description="`postgresql://…`. Default: SQLite in the home.")
    database_connections: int = Field(default=8, ge=1, description="The most that one process opens to PostgreSQL.")
    keep_journal_days: int | None = Field(
        default=None, ge=1, le=36_500, description="How long a finished run keeps its steps. Default: for ever."
    )
    keep_event_days: int | None = Field(
        default=None, ge=1, le=36_500, description="How long a handled event keeps its body. Default: for ever."
    )
    keep_expired_days: int | None = Field(
        default=None, ge=0, le=36_500, description="How long a memory is kept after it expires. Default: for ever."
    )
    keep_finished_days: int = Field(
        default=14, ge=1, le=36_500, description="How long handled wake-ups, sent messages and unchanged runs are kept."
    )
    keep_unchanged_runs: int = Field(
        default=10,
        ge=1,
        le=1_000_000,
        description="How many unchanged runs an agent keeps for each subject.",
    )
    keep_cache_days: int = Field(default=30, ge=1, le=36_500, description="How long a file stays in the home's cache.")
    disk_alert_mb: int = Field(default=1000, ge=0, description="Agents alert when less than this is free. 0 is never.")

    temporal_address: str | None = Field(default=None, description="`host:port` of a cluster. Default: embedded.")
    temporal_namespace: str = Field(default="default", description="The cluster's namespace.")
    temporal_binary: Path | None = Field(default=None, description="The `temporal` program to run as the server.")
    temporal_tls: bool = Field(default=False, description="Use TLS. Implied by a key or a certificate.")
    temporal_api_key: SecretStr | None = Field(default=None, description="An API key, as Temporal Cloud issues.")
    temporal_ca: Path | None = Field(default=None, description="The PEM file that the cluster's certificate chains to.")
    temporal_cert: Path | None = Field(default=None, description="This client's PEM certificate, for mutual TLS.")
    temporal_key: Path | None = Field(default=None, description="The private key of `temporal_cert`.")

    embedding_model: Path | None = Field(default=None, description="A folder of local models, for offline machines.")

    llms: Components = Field(default={}, repr=False, description="Models, in NAT's syntax. Personas use `main`.")
    prices: dict[str, Price] = Field(default={}, description="Prices, by the names in `llms` and `embedders`.")
    embedders: Components = Field(default={}, repr=False, description="Embedding models, in NAT's syntax.")
    memory: Components = Field(default={}, repr=False, description="`main` is the memory. Default: in the store.")
    functions: Components = Field(default={}, repr=False, description="NAT functions that personas may use as tools.")
    mcp_servers: dict[ServerName, McpServer] = Field(
        default={}, repr=False, description="MCP servers whose tools personas may use, as desktop clients write them."
    )

    api_token: SecretStr | None = Field(default=None, description="A bearer token for the default team.")
    allowed_hosts: list[str] = Field(default=[], description="Host names that the server answers to, beside localhost.")
    event_secrets: dict[Name, SecretStr] = Field(default={}, description="Keys for signed events, by team.")
    events_per_minute: int = Field(default=6000, ge=1, description="How many events a team may post to one server.")
    runs_per_minute: int = Field(default=600, ge=1, description="How many runs a team may start through one server.")
    user_runs_per_minute: int = Field(default=60, ge=1, description="How many of those one user's tokens may start.")
    streams_at_once: int = Field(default=1000, ge=1, description="How many readers of runs one server takes.")

    attempts: int = Field(default=5, ge=1, le=20, description="Tries at a model or a source that keeps failing.")
    outage_seconds: float = Field(default=600, ge=0, description="How long a run waits for the store or for memory.")
    steps_at_once: int = Field(default=200, ge=1, le=2000, description="How many stages one worker works on at a time.")
    drain_seconds: float = Field(default=30, ge=0, description="How long a stopping worker lets calls finish.")
    log_level: Literal["debug", "info", "warning", "error"] = Field(default="warning", description="What is logged.")
    log_format: Literal["text", "json"] = Field(default="text", description="How it is logged, on standard error.")

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        # The home was settled before the file could be found, so the environment has no second say in it.
        variables = env_settings()
        variables.pop("home", None)
        return InitSettingsSource(settings_cls, variables), init_settings

    @field_validator(*_PATHS)
    @classmethod
    def _absolute(cls, path: Path | None) -> Path | None:
        return path and path.expanduser().absolute()

    @field_validator("log_level", "log_format", mode="before")
    @classmethod
    def _any_case(cls, value: object) -> object:
        return value.lower() if isinstance(value, str) else value

    @field_validator("memory")
    @classmethod
    def _has_main(cls, memory: Components) -> Components:
        if memory and "main" not in memory:
            raise ValueError("Perdure uses the entry named `main`, and there is none. Rename yours")
        return memory


class ApplicationSettings(BaseModel):
    """An application's own keys of `perdure.yaml`, which `PERDURE_*` variables override like any other."""

    model_config = ConfigDict(frozen=True)

    paths: ClassVar[tuple[str, ...]] = ()
    """The keys whose values, unless they are URLs, are relative to the file."""

    def run_options(self) -> dict[str, Any]:
        """What each new run keeps in `request.options`, so that it goes on the same way under other settings."""
        return {}


@cache
def settings_type() -> type[Settings]:
    """`Settings`, with the keys of every installed application."""
    return type("Settings", (Settings, *applications.provided("settings")), {"__module__": __name__})


def default_home() -> Path:
    return Path(os.environ.get(f"{PREFIX}HOME") or platformdirs.user_data_path("perdure")).expanduser().absolute()


def load_settings(config: Path | None = None, *, home: Path | None = None) -> Settings:
    home = home.expanduser().absolute() if home else default_home()
    path = config or home / FILE_NAME
    documents = read_documents(path) if config or path.exists() else []
    if len(documents) > 1:
        raise SettingsError(f"{documents[1].where()}: settings are one YAML document. Remove the `---`.")
    document = documents[0] if documents else None
    _refuse_misspelt_variables()
    try:
        settings = settings_type()(**{**(_file_values(document) if document else {}), "home": home})
    except UnreadableVariable as error:
        raise SettingsError(f"A {PREFIX}* variable cannot be read: {error}. Give it as JSON.") from None
    except ValidationError as error:
        problems = [f"{_origin(each['loc'], document)}: {explain(each, settings_type())}" for each in error.errors()]
        raise SettingsError("\n".join(problems)) from None
    _require_extras(settings)
    return settings


def write_settings(path: Path, values: Mapping[str, str]) -> None:
    """Begin the file if there is none, and set these top-level keys in it. Its other lines stay as they are."""
    if path.exists() and not values:
        return
    text = read_text(path, max_bytes=MAX_BYTES) if path.exists() else _TEMPLATE
    kept = [line for line in text.splitlines() if line.partition(":")[0] not in values]
    added = [f"{key}: {json.dumps(value)}" for key, value in values.items()]
    edited = "\n".join([*kept, *added, ""])
    try:
        yaml.safe_load(edited)
    except yaml.YAMLError:  # As when the whole file is in braces, or is indented.
        raise SettingsError(f"{path} has no place for a new line. Add `{', '.join(added)}` to it yourself.") from None
    write_atomically(path, edited.encode())


def expand(value: Any, where: str) -> Any:
    """Replace each `${NAME}` or `${NAME:-default}` in `value` from the environment."""

    def substitute(match: re.Match[str]) -> str:
        found = os.environ.get(match[1]) or match[2]
        if found is None:
            raise SettingsError(f"`{where}` uses ${{{match[1]}}}, which is not set. Export {match[1]} and try again.")
        return found

    if isinstance(value, Mapping):
        return {key: expand(item, f"{where}.{key}") for key, item in value.items()}
    if isinstance(value, list):
        return [expand(item, where) for item in value]
    return _VARIABLE.sub(substitute, value) if isinstance(value, str) else value


def _file_values(document: Document) -> dict[str, Any]:
    given = {str(key): value for key, value in document.data.items() if value is not None}
    if isinstance(given.get("format"), int) and given["format"] > FORMAT:
        raise NewerFormatError(str(document.path), given["format"], FORMAT)
    if "home" in given:
        raise SettingsError(f"{document.where(['home'])}: the home cannot be set in a file. Set {PREFIX}HOME instead.")
    if "mcpServers" in given:
        if "mcp_servers" in given:
            raise SettingsError(f"{document.where(['mcpServers'])}: this is `mcp_servers` again. Join the two.")
        given["mcp_servers"] = given.pop("mcpServers")
    values = {key: value if key in _LATE else expand(value, key) for key, value in given.items()}
    for key in (*_PATHS, *(key for each in applications.provided("settings") for key in each.paths)):
        if isinstance(values.get(key), str) and "://" not in values[key]:
            values[key] = str(document.path.absolute().parent / Path(values[key]).expanduser())
    if isinstance(servers := values.get("mcp_servers"), dict):
        values["mcp_servers"] = {name: _beside(document.path, entry) for name, entry in servers.items()}
    return values


def _beside(file: Path, server: Any) -> Any:
    """A server runs in the same folder, wherever the command that starts or resumes a run is typed."""
    if (
        not isinstance(server, dict)
        or not isinstance(cwd := server.get("cwd") or "", str)
        or cwd.startswith(("$", "~"))
    ):
        return server
    return server | {"cwd": str(file.absolute().parent / cwd)}


def _origin(location: tuple[int | str, ...], document: Document | None) -> str:
    variable = f"{PREFIX}{str(location[0]).upper()}"
    if document and location[0] == "mcp_servers" and "mcpServers" in document.data:
        location = ("mcpServers", *location[1:])
    return document.where(location) if document and variable not in os.environ else variable


def _require_extras(settings: Settings) -> None:
    """So that a missing package stops the first command, and not a run that comes to need it weeks later."""
    for section in ("llms", "embedders", "memory"):
        for name, entry in getattr(settings, section).items():
            extras.require_for_type(entry.get("_type"), f"`{section}.{name}`")
    for name, entry in settings.memory.items():
        if str(entry.get("embedder")) not in settings.embedders:
            extras.require_for_type(entry.get("embedder"), f"`memory.{name}.embedder`")
    if settings.functions:
        extras.require("nat", "`functions`")
    if variable := tracing.endpoint_variable():
        extras.require("tracing", f"Sending traces to {variable}")


def _refuse_misspelt_variables() -> None:
    """Only near misses are refused: users keep their own secrets, and Kubernetes its addresses, under our prefix."""
    known = [name.upper() for name in settings_type().model_fields]
    for variable in os.environ:
        name = variable.removeprefix(PREFIX).split("__")[0]
        if variable.startswith(PREFIX) and name not in known and (near := get_close_matches(name, known, 1, 0.85)):
            raise SettingsError(f"{variable} is not a setting. Did you mean {PREFIX}{near[0]}?")
