"""Registers Perdure's clients with NAT, for the providers that NAT's core declares."""

import os
from collections.abc import AsyncIterator
from typing import Any

from nat.builder.builder import Builder
from nat.cli.register_workflow import register_llm_client
from nat.llm.aws_bedrock_llm import AWSBedrockModelConfig
from nat.llm.nim_llm import NIMModelConfig
from nat.llm.openai_llm import OpenAIModelConfig
from pydantic import HttpUrl

from perdure.core.errors import SettingsError
from perdure.llm.client import DEFAULT_MAX_TOKENS, DEFAULT_TIMEOUT_SECONDS, Client
from perdure.llm.vendors import NVIDIA, OPENAI, Vendor

WRAPPER_TYPE = "perdure"

# NAT's configs accept any key. These are the ones that Perdure reads beside NAT's own; the rest are misspellings.
EXTRA_KEYS = frozenset({"max_tokens", "request_timeout", "reasoning_effort", "native_tools", "json_schema"})


@register_llm_client(config_type=OpenAIModelConfig, wrapper_type=WRAPPER_TYPE)  # type: ignore[untyped-decorator]
async def openai_client(config: OpenAIModelConfig, _builder: Builder) -> AsyncIterator[Client]:
    yield _chat_completions(config, OPENAI._replace(url=os.environ.get("OPENAI_BASE_URL") or OPENAI.url))


@register_llm_client(config_type=NIMModelConfig, wrapper_type=WRAPPER_TYPE)  # type: ignore[untyped-decorator]
async def nim_client(config: NIMModelConfig, _builder: Builder) -> AsyncIterator[Client]:
    yield _chat_completions(config, NVIDIA)


@register_llm_client(config_type=AWSBedrockModelConfig, wrapper_type=WRAPPER_TYPE)  # type: ignore[untyped-decorator]
async def bedrock_client(config: AWSBedrockModelConfig, _builder: Builder) -> AsyncIterator[Client]:
    from perdure.llm.bedrock import Converse

    yield Converse(
        model_name=config.model_name,
        region=None if config.region_name == "None" else config.region_name,  # NAT's default is the word itself.
        base_url=config.base_url,
        profile=config.credentials_profile_name,
        sampling=_given(temperature=config.temperature, topP=config.top_p),
        **_limits(config),
    )


def _chat_completions(config: OpenAIModelConfig | NIMModelConfig, vendor: Vendor) -> Client:
    from perdure.llm.chat_completions import ChatCompletions

    base_url = config.base_url or vendor.url
    try:
        HttpUrl(base_url)
    except ValueError:
        raise SettingsError(f"The `base_url` of {config.model_name} is not an http(s) URL. Check it.") from None
    options = {name: getattr(config, name, None) for name in ("temperature", "top_p", "seed", "reasoning_effort")}
    return ChatCompletions(
        model_name=config.model_name,
        base_url=base_url,
        api_key=vendor.key_for(config.model_name, base_url, config.api_key),
        verify=config.verify_ssl,
        sampling=_given(**options),
        **_limits(config),
    )


def _limits(config: Any) -> dict[str, Any]:
    given = config.model_dump(exclude_unset=True, include={"max_tokens", "request_timeout"})
    limits = {
        "max_tokens": given.get("max_tokens", DEFAULT_MAX_TOKENS),
        "timeout": given.get("request_timeout", DEFAULT_TIMEOUT_SECONDS),
    }
    if not all(isinstance(value, int | float) and value > 0 for value in limits.values()):
        raise SettingsError(f"`max_tokens` and `request_timeout` of {config.model_name} must be numbers above zero.")
    return limits


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
