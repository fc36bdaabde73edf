"""A client's requests over HTTP."""

import asyncio
import json
import time
from collections.abc import AsyncGenerator, Callable
from typing import Any
from urllib.parse import quote

import httpx2

from perdure.api._backends import adapter, checked_arguments
from perdure.core import errors
from perdure.core.cloudevents import STRUCTURED
from perdure.core.waiting import backoff, retry_after
from perdure.engine.following import RunEvent
from perdure.engine.results import Result
from perdure.operations.agents import EventOperations
from perdure.operations.base import route_of

# How long a server may be away, as when it restarts, before a request that is safe to repeat is given up.
PATIENCE_SECONDS = 60.0
TIMEOUT = httpx2.Timeout(600, connect=10)
# The server sends a comment every ten seconds, so a longer silence is a dead connection.
STREAM_TIMEOUT = httpx2.Timeout(40, connect=10, pool=None)

_ERRORS: dict[int, type[errors.PerdureError]] = {
    401: errors.ForbiddenError,
    403: errors.ForbiddenError,
    404: errors.NotFoundError,
    409: errors.ConflictError,
}


class _AwayError(errors.UnavailableError):
    """The server, or its store, is not there."""


class Remote:
    def __init__(self, url: str, token: str | None) -> None:
        token = token and token.strip()
        if token and not (token.isascii() and token.isprintable()):
            raise errors.InputError("The token has a character that no token has. Copy it again.")
        try:
            base = httpx2.URL(url.rstrip("/").removesuffix("/v1") + "/v1")
        except httpx2.InvalidURL:
            raise errors.InputError("The URL is not valid. Write it as http://127.0.0.1:8787.") from None
        self._place = base.netloc.decode()
        self._http = httpx2.AsyncClient(
            base_url=base,
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=TIMEOUT,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=2),
        )
        self._has_answered = False

    async def aclose(self) -> None:
        await self._http.aclose()

    async def call(self, operation: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        route = route_of(operation)
        placed: dict[str, dict[str, Any]] = {"path": {}, "query": {}, "header": {}, "body": {}}
        for name, value in checked_arguments(operation, args, kwargs).items():
            if value is not None:
                written = adapter(operation, name).dump_python(value, mode="json", exclude_none=name == "event")
                placed[route.place_of(name)][name] = written
        names = {name: quote(value, safe="").replace(".", "%2E") for name, value in placed["path"].items()}
        if not all(names.values()):
            raise errors.InputError("A name or an id cannot be empty.")
        headers = {name.replace("_", "-"): quote(value) for name, value in placed["header"].items()}
        body = placed["body"]["event"] if operation is EventOperations.send else placed["body"]
        headers["Content-Type"] = STRUCTURED if operation is EventOperations.send else "application/json"
        request = self._http.build_request(
            route.method,
            route.path.replace(":path", "").format_map(names),
            params=placed["query"],
            headers=headers,
            content=json.dumps(body) if body else None,
        )
        is_repeatable = route.method == "GET" or placed["header"] or operation is EventOperations.send
        retries = _Retries(self._has_answered and bool(is_repeatable))
        while True:
            try:
                response = await self._checked(await self._http.send(request))
                return adapter(operation, "return").validate_json(response.content or "null", extra="ignore")
            except (httpx2.TransportError, _AwayError) as error:
                await retries.after(self._away(error))
            except ValueError:
                raise self._stranger() from None

    async def follow(self, run_id: str, after: int) -> AsyncGenerator[RunEvent]:
        """It connects again, from the last event, whenever the stream breaks."""
        path, retries = f"/runs/{quote(run_id, safe='')}/events", _Retries(self._has_answered)
        while True:
            try:
                headers = {"Last-Event-ID": str(after)}
                async with self._http.sse(path, headers=headers, timeout=STREAM_TIMEOUT, max_event_size=None) as source:
                    if (await self._checked(source.response)).status_code == 204:
                        return
                    retries = _Retries(patient=True)
                    async for sent in source:
                        after, data = int(sent.id), json.loads(sent.data)
                        if sent.event == "result":
                            yield RunEvent(id=after, type="result", result=Result.model_validate(data, extra="ignore"))
                            return
                        yield RunEvent.model_validate({**data, "id": after, "type": sent.event}, extra="ignore")
                await retries.after(self._away(httpx2.ReadError("")))
            except (httpx2.TransportError, _AwayError, errors.BusyError) as error:
                await retries.after(self._away(error))

    async def _checked(self, response: httpx2.Response) -> httpx2.Response:
        self._has_answered = True
        if response.is_success:
            return response
        status, wait = response.status_code, retry_after(response.headers.get("retry-after"))
        try:
            detail = str(json.loads(await response.aread())["detail"])
        except (ValueError, KeyError, TypeError):
            if status < 500:
                raise self._stranger() from None
            detail = f"{self._place} answered {status}. Check the server's log."
        if status == 429:
            raise errors.BusyError(detail, retry_after=wait)
        if status >= 500:
            raise (errors.UnavailableError if status == 500 else _AwayError)(detail)
        raise _ERRORS.get(status, errors.InputError)("Give `connect` a valid `token`." if status == 401 else detail)

    def _away(self, error: Exception) -> errors.UnavailableError:
        if isinstance(error, errors.UnavailableError):
            return error
        said = f"Cannot reach Perdure at {self._place} ({type(error).__name__}). Check that `perdure up` runs there."
        return errors.UnavailableError(said)

    def _stranger(self) -> errors.InputError:
        return errors.InputError(f"{self._place} does not answer as Perdure does. Give the address of `perdure up`.")


class _Retries:
    def __init__(self, patient: bool) -> None:
        """It is not `patient` with an address that has never answered, which is more likely wrong than restarting."""
        self._patience, self._failures = PATIENCE_SECONDS * patient, 0
        self._since: float | None = None

    async def after(self, error: errors.UnavailableError) -> None:
        self._since, self._failures = self._since or time.monotonic(), self._failures + 1
        if time.monotonic() - self._since >= self._patience:
            raise error from None
        await asyncio.sleep(error.retry_after or backoff(self._failures, first=0.1, longest=2))
