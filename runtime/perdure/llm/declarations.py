"""An entry of `llms`, in the NeMo Agent Toolkit's syntax. It is read without NAT, which takes seconds to import."""

from collections.abc import Mapping
from typing import Any, Literal, get_args

from pydantic import AliasChoices, ConfigDict, Field, HttpUrl, SecretStr, ValidationError, field_validator

from perdure.core.errors import SettingsError
from perdure.core.model import Frozen
from perdure.core.settings import expand
from perdure.core.text import suggest
from perdure.core.yamlfile import explain_all

# Without `max_tokens` a reply gets the first, which leaves a reasoning model room to think. A cap may bring it down.
USUAL_OUTPUT_TOKENS = 16_000
LEAST_OUTPUT_TOKENS = 1024

# NAT's keys that have no effect here. One attempt is one request, so its retries are among them.
IGNORED = frozenset(
    {"do_auto_retry", "num_retries", "max_retries", "retry_on_status_codes", "retry_on_errors"}
    | {"optimizable_params", "search_space", "context_size", "type"}
)


Kind = Literal["openai", "nim", "azure_openai", "aws_bedrock", "anthropic", "gemini"]
_ALSO_WRITTEN = {"azure": "azure_openai", "bedrock": "aws_bedrock", "google": "gemini"}


class Declaration(Frozen):
    model_config = ConfigDict(protected_namespaces=(), coerce_numbers_to_str=True)

    kind: Kind
    model_name: str = Field(validation_alias=AliasChoices("model_name", "model"))
    base_url: str | None = Field(default=None, validation_alias=AliasChoices("base_url", "azure_endpoint"))
    api_key: SecretStr | None = None
    api_type: Literal["chat_completion", "responses"] | None = None
    verify_ssl: bool = True
    azure_deployment: str | None = None
    api_version: str = "2025-04-01-preview"
    region_name: str | None = None
    credentials_profile_name: str | None = None
    temperature: float | None = Field(default=None, ge=0)
    top_p: float | None = Field(default=None, ge=0, le=1)
    seed: int | None = None
    reasoning_effort: str | None = None
    thinking: bool | None = None
    max_tokens: int | None = Field(default=None, gt=0)
    context_window: int | None = Field(default=None, ge=1000)
    request_timeout: float = Field(default=300, gt=0)
    native_tools: bool = True
    json_schema: bool = True
    stream: bool = True

    @field_validator("base_url")
    @classmethod
    def _address(cls, url: str | None) -> str | None:
        try:
            return url if url and HttpUrl(url) else None
        except ValueError:
            raise ValueError("this is not an http(s) URL") from None

    @field_validator("region_name")
    @classmethod
    def _region(cls, region: str | None) -> str | None:
        return None if region == "None" else region  # NAT's default is the word itself.


def declared(name: str, llms: Mapping[str, dict[str, Any]]) -> Declaration:
    if name not in llms:
        raise SettingsError(
            f"No model is declared as `{name}`. Add it under `llms` in perdure.yaml (`perdure init` writes an "
            f"example, and prints that file's path). {suggest(name, llms) if llms else ''}".rstrip()
        )
    values = expand(llms[name], f"llms.{name}")
    kind = str(values.pop("_type", "")).removeprefix("nat.llm/")
    if (kind := _ALSO_WRITTEN.get(kind, kind)) not in get_args(Kind):
        raise SettingsError(
            f"`llms.{name}._type` is {kind or 'missing'}, which Perdure cannot call. {suggest(kind, get_args(Kind))}"
        )
    given = {key: value for key, value in values.items() if key not in IGNORED and value is not None}
    if "azure_deployment" in given and "model" not in given:
        given.setdefault("model_name", given["azure_deployment"])
    try:
        return Declaration.model_validate({**given, "kind": kind})
    except ValidationError as error:
        raise SettingsError(f"In `llms.{name}`, {explain_all(error, Declaration)}") from None
