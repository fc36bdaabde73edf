"""What a provider's client must do, and how its failures are told apart."""

import re
from typing import Any, Protocol

from perdure.core import waiting
from perdure.core.errors import OutOfCreditError, PerdureError, RunError, UnavailableError
from perdure.core.metering import unbilled
from perdure.llm.messages import Prompt, Reply

DEFAULT_MAX_TOKENS = 1024
DEFAULT_TIMEOUT_SECONDS = 120.0

_REMEDIES = {
    401: "Check its `api_key` or credentials.",
    403: "Check that these credentials may use this model.",
    404: "Check its `model_name` and `base_url`.",
}
# Providers that do not answer 402 say it in these words, under 400, 403 or 429. "Quota" alone may be a rate limit.
_NO_CREDIT = re.compile(
    r"insufficient[_ ](?:quota|credit|balance|funds)|credit balance is too low|out of credit|billing[_ ]hard[_ ]limit",
    re.IGNORECASE,
)


class Client(Protocol):
    model_name: str
    max_tokens: int
    timeout: float
    # Whose price list applies, in genai-prices' terms. None for an endpoint that only its owner can price.
    provider_id: str | None
    provider_url: str | None

    def body(self, prompt: Prompt) -> dict[str, Any]:
        """The request, made apart from sending it so that its worst case can be reserved in between."""

    def send(self, body: dict[str, Any]) -> Reply:
        """Make exactly one request."""


class ThrottledError(UnavailableError):
    """The provider is working, and wants fewer requests."""

    extra_attempts = 5


def is_out_of_credit(status: int, detail: str) -> bool:
    """Whether an error reply says that the account has no money left."""
    return status == 402 or (status in (400, 403, 429) and bool(_NO_CREDIT.search(detail)))


def http_failure(model: str, status: int, detail: str, retry_after: str | None) -> PerdureError:
    """Say whether an error reply is worth retrying, and whether it can have been charged for."""
    said = f"The model {model} answered {status}: {' '.join(detail.split())[:300].rstrip('.')}."
    if is_out_of_credit(status, detail):
        return OutOfCreditError(f"{said} Add credit to the account, then run `perdure resume`.")
    pause = waiting.retry_after(retry_after)
    if status == 429:
        return unbilled(ThrottledError(f"{said} Ask for a higher rate limit.", retry_after=pause))
    if status >= 500 or status in (408, 409, 424):
        failure = UnavailableError(f"{said} Try again later.", retry_after=pause)
        # Any other 5xx may come from a gateway that gave up on a call which the model went on to finish.
        return unbilled(failure) if status in (503, 529) else failure
    return unbilled(RunError(f"{said} {_REMEDIES.get(status, 'Check its entry under `llms`.')}"))


def unreachable(model: str) -> PerdureError:
    return unbilled(UnavailableError(f"Cannot connect to the model {model}. Check its `base_url` and the network."))


def unanswered(model: str, how: str) -> PerdureError:
    return UnavailableError(f"The model {model} {how}. The call is counted as spent. Try again later.")
