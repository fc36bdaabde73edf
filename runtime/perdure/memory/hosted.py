"""Embedders that charge: Titan on Bedrock, and OpenAI-compatible and NIM endpoints."""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

import httpx

from perdure.core.errors import OutageError, OutOfCreditError, PerdureError, RunError, SettingsError
from perdure.core.metering import unbilled
from perdure.core.waiting import retry_after
from perdure.llm.failures import is_out_of_credit
from perdure.llm.vendors import NVIDIA, OPENAI
from perdure.memory.aws import AwsError, AwsService
from perdure.memory.embedding import Role
from perdure.memory.settings import EndpointSettings, TitanSettings

_VENDORS = {"openai": OPENAI, "nim": NVIDIA}


class Titan:
    batch_size = 1

    def __init__(self, settings: TitanSettings, region: str | None) -> None:
        self.model = f"{settings.model_name}@{settings.dimensions}"
        self.billed_as: str | None = settings.model_name
        self.dimension: int | None = settings.dimensions
        self._aws = AwsService("bedrock-runtime", settings.region or region, "bedrock")

    def send(self, texts: Sequence[str], role: Role) -> tuple[list[Any], int]:
        body = json.dumps({"inputText": texts[0], "dimensions": self.dimension, "normalize": True})
        try:
            reply = self._aws.call(
                "InvokeModel", f"{self.billed_as}", modelId=self.billed_as, body=body, contentType="application/json"
            )
            answer = json.loads(reply["body"])
            return [answer["embedding"]], int(answer["inputTextTokenCount"])
        except AwsError as failure:
            raise failure.error from None
        except (ValueError, KeyError, TypeError):
            raise _not_embeddings(self.model) from None


class Endpoint:
    batch_size = 64

    def __init__(self, kind: Literal["openai", "nim"], settings: EndpointSettings) -> None:
        self.model = settings.model_name + (f"@{settings.dimensions}" if settings.dimensions else "")
        self.billed_as: str | None = settings.model_name
        self.dimension = settings.dimensions
        self._kind = kind
        self._settings = settings

    @cached_property
    def _client(self) -> httpx.Client:
        vendor = _VENDORS[self._kind]
        base_url = self._settings.base_url or vendor.url
        key = vendor.key_for(self.model, base_url, self._settings.api_key)
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return httpx.Client(base_url=base_url, headers=headers, timeout=httpx.Timeout(60, connect=5))

    def send(self, texts: Sequence[str], role: Role) -> tuple[list[Any], int]:
        body: dict[str, Any] = {"model": self.billed_as, "input": list(texts), "encoding_format": "float"}
        body |= {"dimensions": self.dimension} if self.dimension else {}
        # NIM's retrieval models embed a question and a passage differently.
        body |= {"input_type": role, "truncate": "END"} if self._kind == "nim" else {}
        try:
            response = self._client.post("embeddings", json=body)
        except httpx.RequestError as error:
            failure = OutageError(f"Cannot reach {self.model} ({type(error).__name__}). Check its base_url.")
            never_sent = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            raise (unbilled(failure) if never_sent else failure) from None
        if not response.is_success:
            raise self._refusal(response)
        try:
            answer = response.json()
            rows = sorted(answer["data"], key=lambda row: row.get("index", 0))
            tokens = (answer.get("usage") or {}).get("prompt_tokens")
            # With no usage reported, the worst case is what must be counted.
            charged = sum(len(text.encode()) for text in texts) if tokens is None else int(tokens)
            return [row["embedding"] for row in rows], charged
        except (ValueError, KeyError, TypeError, AttributeError):
            raise _not_embeddings(self.model) from None

    def _refusal(self, response: httpx.Response) -> PerdureError:
        # The body is left out because some services repeat the key in it.
        status = response.status_code
        said = f"The endpoint for {self.model} answered {status}."
        if is_out_of_credit(status, response.text):
            return OutOfCreditError(f"{said} Add credit to the account, then try again.")
        if status == 408 or status >= 500:
            return OutageError(f"{said} Try again later.")
        if status == 429:
            pause = retry_after(response.headers.get("retry-after"))
            return unbilled(OutageError(f"{said} Try again later.", retry_after=pause))
        return unbilled(SettingsError(f"{said} Check its api_key, base_url, model_name and dimensions."))


def _not_embeddings(model: str) -> RunError:
    return RunError(f"The reply from {model} holds no embeddings. Check that the settings name an embedding service.")
