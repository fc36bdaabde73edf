"""Builds the client for a declared model. Each SDK is imported only if it is used."""

import os
from typing import Any

from perdure.llm.client import Client
from perdure.llm.declarations import Declaration
from perdure.llm.model import Model
from perdure.llm.vendors import NVIDIA, OPENAI


def model_for(name: str, declared: Declaration) -> Model:
    client = _bedrock(declared) if declared.kind == "aws_bedrock" else _chat_completions(declared)
    return Model(name, client, native_tools=declared.native_tools, json_schema=declared.json_schema)


def _bedrock(declared: Declaration) -> Client:
    from perdure.llm.bedrock import Converse

    return Converse(
        model_name=declared.model_name,
        region=declared.region_name,
        base_url=declared.base_url,
        profile=declared.credentials_profile_name,
        sampling=_given(temperature=declared.temperature, topP=declared.top_p),
        max_tokens=declared.max_tokens,
        timeout=declared.request_timeout,
    )


def _chat_completions(declared: Declaration) -> Client:
    from perdure.llm.chat_completions import ChatCompletions

    vendor = NVIDIA if declared.kind == "nim" else OPENAI._replace(url=os.environ.get("OPENAI_BASE_URL") or OPENAI.url)
    base_url = declared.base_url or vendor.url
    return ChatCompletions(
        model_name=declared.model_name,
        base_url=base_url,
        api_key=vendor.key_for(declared.model_name, base_url, declared.api_key),
        verify=declared.verify_ssl,
        sampling=_given(**declared.model_dump(include={"temperature", "top_p", "seed", "reasoning_effort"})),
        max_tokens=declared.max_tokens,
        timeout=declared.request_timeout,
    )


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
