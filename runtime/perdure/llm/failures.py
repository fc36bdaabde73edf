"""Tells a provider's failures apart: whether each is worth retrying, and whether it can have been charged for."""

import re

from perdure.core import waiting
from perdure.core.errors import OutOfCreditError, PerdureError, RunError, UnavailableError
from perdure.core.metering import unbilled
from perdure.llm.messages import Usage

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


class ThrottledError(UnavailableError):
    """The provider is working, and wants fewer requests."""

    extra_attempts = 5


class AdaptedError(UnavailableError):
    """The endpoint refused something that the next request does without."""

    extra_attempts = 5


class FailedReply(UnavailableError):
    """The provider gave up part-way, and said what it had used by then."""

    def __init__(self, message: str, usage: Usage) -> None:
        super().__init__(message)
        self.usage = usage


def is_out_of_credit(status: int, detail: str) -> bool:
    """Whether an error reply says that the account has no money left."""
    return status == 402 or (status in (400, 403, 429) and bool(_NO_CREDIT.search(detail)))


def names(refusal: str, pattern: str) -> bool:
    """Whether a refusal names a parameter, other than as a key in a copy of the request."""
    return bool(re.search(rf"""\b({pattern})\b(?!\\*["']:)""", refusal, re.IGNORECASE))


def http_failure(
    model: str, status: int, detail: str, retry_after: str | None, *, waived: bool = False
) -> PerdureError:
    """It is `waived` if the provider is known not to bill it."""
    said = f"The model {model} answered {status}: {' '.join(detail.split())[:300].rstrip('.')}."
    if is_out_of_credit(status, detail):
        return OutOfCreditError(f"{said} Add credit to the account, then run `perdure resume`.")
    pause = waiting.retry_after(retry_after)
    if status == 429:
        return unbilled(ThrottledError(f"{said} Ask for a higher rate limit.", retry_after=pause))
    if status >= 500 or status in (408, 409, 424):
        failure = UnavailableError(f"{said} Try again later.", retry_after=pause)
        # Any other 5xx may come from a gateway that gave up on a call which the model went on to finish.
        return unbilled(failure) if waived or status in (503, 529) else failure
    return unbilled(RunError(f"{said} {_REMEDIES.get(status, 'Check its entry under `llms`.')}"))


def unreachable(model: str) -> PerdureError:
    remedy = "Check that its server is running, and its `base_url` in perdure.yaml. Then run `perdure resume`."
    return unbilled(UnavailableError(f"Cannot connect to the model {model}. {remedy}"))


def unanswered(model: str, how: str) -> PerdureError:
    return UnavailableError(f"The model {model} {how}. The call counts as unconfirmed spend. Try again later.")
