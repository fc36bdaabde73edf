"""Amazon Bedrock's Converse API."""

import json
from collections.abc import Mapping
from typing import Any

from botocore import exceptions

from perdure.core.errors import SettingsError
from perdure.core.metering import unbilled
from perdure.llm.aws import aws_client
from perdure.llm.client import http_failure, unanswered, unreachable
from perdure.llm.messages import Message, Prompt, Reply, ToolCall, Usage

_STOPS = {
    "max_tokens": "length",
    "malformed_tool_use": "malformed",
    "malformed_model_output": "malformed",
    "model_context_window_exceeded": "context",
    "content_filtered": "filtered",
    "guardrail_intervened": "filtered",
}


class Converse:
    provider_id: str | None = "aws"
    provider_url: str | None = None

    def __init__(
        self,
        *,
        model_name: str,
        region: str | None,
        base_url: str | None,
        profile: str | None,
        max_tokens: int,
        timeout: float,
        sampling: Mapping[str, Any],
    ) -> None:
        self.model_name = model_name
        self.max_tokens = max_tokens
        self.timeout = timeout
        self._inference = {"maxTokens": max_tokens, **sampling}
        try:
            self._client = aws_client(
                "bedrock-runtime",
                region=region,
                profile=profile,
                endpoint_url=base_url,
                connect_timeout=10,
                read_timeout=timeout,
                connections=100,
            )
        except (exceptions.BotoCoreError, ValueError) as error:
            raise SettingsError(
                f"Cannot use Bedrock for {model_name}: {error} Check `region_name`, `base_url` and the profile."
            ) from None

    def body(self, prompt: Prompt) -> dict[str, Any]:
        body: dict[str, Any] = {"modelId": self.model_name, "inferenceConfig": self._inference, "messages": []}
        for message in prompt.messages:
            role = "assistant" if message.role == "assistant" else "user"
            if message.role == "system":
                body.setdefault("system", []).append({"text": message.text})
            elif body["messages"] and body["messages"][-1]["role"] == role:  # Converse wants the roles to alternate.
                body["messages"][-1]["content"] += _blocks(message)
            else:
                body["messages"].append({"role": role, "content": _blocks(message)})
        if prompt.tools:
            specs = [
                {"name": tool.name, "description": tool.description, "inputSchema": {"json": tool.parameters}}
                for tool in prompt.tools
            ]
            body["toolConfig"] = {"tools": [{"toolSpec": spec} for spec in specs]}
        if prompt.output_schema:
            structure = {"jsonSchema": {"name": "answer", "schema": json.dumps(prompt.output_schema)}}
            body["outputConfig"] = {"textFormat": {"type": "json_schema", "structure": structure}}
        return body

    def send(self, body: dict[str, Any]) -> Reply:
        try:
            response = self._client.converse(**body)
        except exceptions.ClientError as error:
            meta, said = error.response["ResponseMetadata"], error.response["Error"]
            detail = f"{said.get('Code')}: {said.get('Message')}"
            retry_after = meta["HTTPHeaders"].get("retry-after")
            raise http_failure(self.model_name, meta["HTTPStatusCode"], detail, retry_after) from None
        except (exceptions.EndpointConnectionError, exceptions.ConnectTimeoutError):
            raise unreachable(self.model_name) from None
        except (exceptions.HTTPClientError, exceptions.ConnectionError, exceptions.IncompleteReadError):
            raise unanswered(self.model_name, "did not finish its reply in time") from None
        except exceptions.BotoCoreError as error:
            problem = SettingsError(f"Cannot call Bedrock for {self.model_name}: {error}. Check the AWS credentials.")
            raise unbilled(problem) from None
        try:
            return _reply(response)
        except (ValueError, LookupError, TypeError):
            raise unanswered(self.model_name, "sent something other than a Converse reply") from None


def _blocks(message: Message) -> list[dict[str, Any]]:
    text = {"text": message.text if message.text.strip() else "(empty)"}  # Converse refuses blank text.
    if message.role == "tool":
        return [{"toolResult": {"toolUseId": message.tool_call_id, "content": [text]}}]
    uses = [
        {"toolUse": {"toolUseId": call.id, "name": call.name, "input": json.loads(call.arguments)}}
        for call in message.tool_calls
    ]
    return [text, *uses] if message.text.strip() or not uses else uses


def _reply(response: dict[str, Any]) -> Reply:
    blocks = response["output"].get("message", {}).get("content", [])
    uses = [block["toolUse"] for block in blocks if "toolUse" in block]
    return Reply.model_validate(
        {
            "text": "".join(block.get("text", "") for block in blocks),
            "tool_calls": [
                ToolCall(id=use["toolUseId"], name=use["name"], arguments=json.dumps(use["input"])) for use in uses
            ],
            "stop": _STOPS.get(response["stopReason"], "done"),
            "usage": _usage(response["usage"]) if "usage" in response else None,
        }
    )


def _usage(usage: dict[str, int]) -> Usage:
    read, written = usage.get("cacheReadInputTokens", 0), usage.get("cacheWriteInputTokens", 0)
    return Usage(
        input_tokens=usage["inputTokens"] + read + written,
        output_tokens=usage["outputTokens"],
        cache_read_tokens=read,
        cache_write_tokens=written,
    )
