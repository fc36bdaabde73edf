"""Builds Pydantic AI's model for a declaration, with every retry off. An SDK is imported only if it is used."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import urlsplit

import httpx2
from pydantic_ai import models
from pydantic_ai.profiles import ModelProfile, merge_profile

from perdure.core import extras
from perdure.core.errors import SettingsError
from perdure.llm.aws import aws_client
from perdure.llm.declarations import Declaration, Kind
from perdure.llm.streaming import Client
from perdure.llm.vendors import ANTHROPIC, GOOGLE, NVIDIA, OPENAI, Vendor

if TYPE_CHECKING:
    from openai import AsyncOpenAI

CONNECT_SECONDS = 10
CONNECTIONS = 1000
_NO_TOOLS_IN_CHAT = "openai_chat_function_tools_require_reasoning_off"
_AZURE_DOMAINS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")


@dataclass(frozen=True)
class Endpoint:
    model: models.Model
    settings: dict[str, Any]
    key: str | None = field(default=None, repr=False)
    price_list: str | None = None
    """Whose prices apply, in genai-prices' terms. With None, the address decides."""
    waives: Callable[[int], bool] = lambda _status: False
    """Whether the provider says that it does not bill its own error with that status."""
    refuses_stale_thinking: bool = False
    refuses_calls_without_tools: bool = False
    """Whether it refuses a prompt that has earlier tool calls and offers no tools."""


def endpoint_for(name: str, declared: Declaration) -> Endpoint:
    extras.require_for_type(declared.kind, f"`llms.{name}`")
    return _BUILDERS[declared.kind](declared)


def _openai(declared: Declaration) -> Endpoint:
    from openai import AsyncOpenAI

    vendor = NVIDIA if declared.kind == "nim" else OPENAI._replace(url=os.environ.get("OPENAI_BASE_URL") or OPENAI.url)
    url = declared.base_url or vendor.url
    key, host = vendor.key_for(declared.model_name, url, declared.api_key), urlsplit(url).hostname or ""
    client = AsyncOpenAI(base_url=url, api_key=key or "none", max_retries=0, http_client=_http(declared))
    is_openais = f".{host}".endswith((".api.openai.com", *_AZURE_DOMAINS))
    settings = _sampling(declared) | _given(openai_reasoning_effort=declared.reasoning_effort)
    if declared.api_type == "responses" or (declared.api_type is None and f".{host}".endswith(".api.openai.com")):
        from pydantic_ai.providers.openai import OpenAIProvider

        return _responses(declared.model_name, OpenAIProvider(openai_client=client), None, settings, key)
    model = _chat_model(declared.model_name, client, host, is_openais=is_openais)
    return Endpoint(model, settings, key, waives=lambda _status: host == "openrouter.ai")


def _chat_model(name: str, client: "AsyncOpenAI", host: str, *, is_openais: bool) -> models.Model:
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.deepseek import DeepSeekProvider
    from pydantic_ai.providers.openai import OpenAIProvider
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    from perdure.llm.compatible import ANY_SERVER, UNKNOWN_SERVER, CompatibleModel, send_as_given

    send_as_given(client.chat.completions)
    if is_openais:
        return OpenAIChatModel(name, provider=OpenAIProvider(openai_client=client), profile=ANY_SERVER)
    if host == "api.deepseek.com":
        return CompatibleModel(name, provider=DeepSeekProvider(openai_client=client), profile=ANY_SERVER)
    if host == "openrouter.ai":
        from pydantic_ai.models.openrouter import OpenRouterModel
        from pydantic_ai.providers.openrouter import OpenRouterProvider

        return OpenRouterModel(name, provider=OpenRouterProvider(openai_client=client), profile=ANY_SERVER)
    provider = OpenAICompatibleProvider("compatible", openai_client=client)
    return CompatibleModel(name, provider=provider, profile=UNKNOWN_SERVER)


def _responses(
    name: str, provider: Any, profile: ModelProfile | None, settings: dict[str, Any], key: str | None
) -> Endpoint:
    """Nothing is stored at the provider, where erasure could not reach it. Reasoning comes back encrypted instead."""
    from pydantic_ai.models.openai import OpenAIResponsesModel

    model = OpenAIResponsesModel(name, provider=provider, profile=profile)
    if not model.profile.get("context_window") or "openai_reasoning_effort" in settings:  # Pydantic AI cannot tell.
        profile = cast(ModelProfile, {**(profile or {}), "openai_supports_encrypted_reasoning_content": True})
        model = OpenAIResponsesModel(name, provider=provider, profile=profile)
    price_list = "azure" if provider.name == "azure" else None
    return Endpoint(model, settings | {"openai_store": False}, key, price_list)


def _azure(declared: Declaration) -> Endpoint:
    from openai import AsyncAzureOpenAI, AsyncOpenAI
    from pydantic_ai.providers.azure import AzureProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    from perdure.llm.compatible import ANY_SERVER, CompatibleModel

    own = os.environ.get("AZURE_OPENAI_ENDPOINT", "")
    if not (url := declared.base_url or own):
        raise SettingsError(f"{declared.model_name} has no `azure_endpoint`. Give your resource's address.")
    vendor = Vendor(url if (urlsplit(url).hostname or "").endswith(_AZURE_DOMAINS) else own, "AZURE_OPENAI_API_KEY")
    key = vendor.key_for(declared.model_name, url, declared.api_key)
    common: dict[str, Any] = {"api_key": key or "none", "max_retries": 0, "http_client": _http(declared)}
    if url.rstrip("/").endswith("/v1"):
        client: Any = AsyncOpenAI(base_url=url, **common)
    else:
        client = AsyncAzureOpenAI(azure_endpoint=url, api_version=declared.api_version, **common)
    provider, deployment = AzureProvider(openai_client=client), declared.azure_deployment or declared.model_name
    profile = provider.model_profile(declared.model_name)
    settings = _sampling(declared) | _given(openai_reasoning_effort=declared.reasoning_effort)
    # From GPT-5.4, chat completions refuses tools together with reasoning.
    needs_responses = (OpenAIProvider.model_profile(declared.model_name) or {}).get(_NO_TOOLS_IN_CHAT)
    if declared.api_type == "responses" or (declared.api_type is None and needs_responses):
        return _responses(deployment, provider, profile, settings, key)
    model = CompatibleModel(deployment, provider=provider, profile=merge_profile(profile, ANY_SERVER))
    return Endpoint(model, settings, key, "azure")


def _bedrock(declared: Declaration) -> Endpoint:
    from botocore.exceptions import BotoCoreError
    from pydantic_ai.models.bedrock import BedrockConverseModel
    from pydantic_ai.providers.bedrock import BedrockProvider

    try:
        client = aws_client(
            "bedrock-runtime",
            region=declared.region_name,
            profile=declared.credentials_profile_name,
            endpoint_url=declared.base_url,
            connect_timeout=CONNECT_SECONDS,
            read_timeout=declared.request_timeout,
            connections=CONNECTIONS,
        )
    except (BotoCoreError, ValueError) as error:
        raise SettingsError(
            f"Cannot use Bedrock for {declared.model_name}: {error} Check `region_name`, `base_url` and the profile."
        ) from None
    as_written = ModelProfile(ignore_streamed_leading_whitespace=False)
    model = BedrockConverseModel(
        declared.model_name, provider=BedrockProvider(bedrock_client=client), profile=as_written
    )
    settings, is_bound = _sampling(declared) | _thinking(declared), model.profile.get("anthropic_binds_thinking_blocks")
    return Endpoint(
        model, settings, price_list="aws", refuses_stale_thinking=bool(is_bound), refuses_calls_without_tools=True
    )


def _anthropic(declared: Declaration) -> Endpoint:
    from anthropic import AsyncAnthropic
    from pydantic_ai.providers.anthropic import AnthropicProvider

    from perdure.llm.anthropic_streams import LenientAnthropicModel

    url = (declared.base_url or ANTHROPIC.url).rstrip("/").removesuffix("/v1")
    key = ANTHROPIC.key_for(declared.model_name, url, declared.api_key)
    client = AsyncAnthropic(base_url=url, api_key=key or "none", max_retries=0, http_client=_http(declared))
    model = LenientAnthropicModel(declared.model_name, provider=AnthropicProvider(anthropic_client=client))
    settings = _sampling(declared) | _thinking(declared)
    if model.profile.get("anthropic_binds_thinking_blocks") and declared.thinking is not False:
        # Shortening a run makes its thinking stale. Without this, that is refused and Pydantic AI sends it again.
        thinking = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
        settings = _sampling(declared) | _given(anthropic_thinking=thinking, anthropic_effort=declared.reasoning_effort)
    return Endpoint(model, settings, key, "anthropic", waives=lambda _status: True)


def _gemini(declared: Declaration) -> Endpoint:
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    class OneRequest(GoogleModel):
        async def _build_content_and_config(self, *args: Any, **kwargs: Any) -> Any:
            """The SDK would follow a `CONTINUATION` finish with more billed requests."""
            contents, config = await super()._build_content_and_config(*args, **kwargs)
            return contents, {**config, "automatic_continuation": False}

    url = (declared.base_url or GOOGLE.url).rstrip("/").removesuffix("/v1beta")
    keys = (
        vendor.key_for(declared.model_name, url, declared.api_key)
        for vendor in (GOOGLE, GOOGLE._replace(key_variable="GOOGLE_API_KEY"))
    )
    key = next(filter(None, keys), None)
    provider = GoogleProvider(api_key=key or "none", base_url=url, http_client=_http(declared))
    settings = _sampling(declared) | _thinking(declared)
    return Endpoint(OneRequest(declared.model_name, provider=provider), settings, key, "google", lambda got: got == 500)


_BUILDERS: dict[Kind, Callable[[Declaration], Endpoint]] = {
    "openai": _openai,
    "nim": _openai,
    "azure_openai": _azure,
    "aws_bedrock": _bedrock,
    "anthropic": _anthropic,
    "gemini": _gemini,
}


def _http(declared: Declaration) -> httpx2.AsyncClient:
    """It follows no redirect, which would be a second request and could take the key elsewhere."""
    return Client(
        verify=declared.verify_ssl,
        timeout=httpx2.Timeout(declared.request_timeout, connect=min(CONNECT_SECONDS, declared.request_timeout)),
        limits=httpx2.Limits(max_connections=CONNECTIONS, max_keepalive_connections=100),
    )


def _sampling(declared: Declaration) -> dict[str, Any]:
    return declared.model_dump(include={"temperature", "top_p", "seed"}, exclude_none=True)


def _thinking(declared: Declaration) -> dict[str, Any]:
    if declared.reasoning_effort == "none":
        return {"thinking": False}
    return _given(thinking=declared.reasoning_effort or declared.thinking)


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
