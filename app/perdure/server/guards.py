"""What stands before every route: the Host, the size and origin of a request, and the caller's team and role."""

import hmac
from contextlib import suppress
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import Depends, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from perdure.core.cloudevents import MAX_BYTES
from perdure.core.errors import UnavailableError
from perdure.core.threads import blocking
from perdure.llm.chat_protocol import MAX_REQUEST_BYTES
from perdure.operations.base import Caller
from perdure.operations.team import Team
from perdure.server.access import Access
from perdure.store.tokens import Grant
from perdure.store.workers import SHARED_QUEUE, UNCLAIMED

TOKEN_COOKIE = "perdure_token"
CSRF_COOKIE = "perdure_csrf"

_TAKE_MORE = ("/v1/runs", "/v1/chat/completions", "/v1/apply", "/v1/memory/import")
# Only this server's own files may run, so even markup that escaped its escaping could run nothing.
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


class Perimeter:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        headers, received, most = Headers(scope=scope), 0, MAX_BYTES
        # A body is read before its route asks who sent it.
        if scope["method"] == "POST" and scope["path"] in _TAKE_MORE:
            with suppress(UnavailableError):
                most = MAX_REQUEST_BYTES if await blocking(lambda: self._access.by_headers(headers)) else most

        async def bounded() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > most:
                raise HTTPException(413, f"This request is limited to {most:,} bytes. Send a reference to the rest.")
            return message

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                # A browser may keep the console's scripts and styles, provided that it asks whether they changed.
                caching = "no-cache" if scope["path"].startswith("/static/") else "no-store"
                MutableHeaders(scope=message).update({**_HEADERS, "Cache-Control": caching})
            await send(message)

        refusal = None
        if scope["path"] != "/readyz" and not self._access.serves(headers):
            refusal = JSONResponse({"detail": "This server does not go by that name. Add it to `allowed_hosts`."}, 400)
        elif scope["method"] != "GET" and not _is_same_origin(headers):
            refusal = JSONResponse({"detail": "A page of another site may not send this."}, 403)
        elif "%00" in scope["query_string"].decode("latin-1") or "\0" in scope["path"]:
            refusal = JSONResponse({"detail": "An address cannot hold a NUL character."}, 400)
        await (refusal or self._app)(scope, bounded, with_headers)


class SignInNeeded(Exception):
    """A page was asked for with no valid session."""


def signed_in(grant: Grant | None) -> Grant:
    if grant is None:
        said = "Send `Authorization: Bearer TOKEN`. An event may instead carry a signature under five minutes old."
        raise HTTPException(401, said, {"WWW-Authenticate": "Bearer"})
    return grant


def permit_team(given: Grant | None, method: str) -> Grant:
    """For what is no operation, and so does not check its caller itself."""
    grant = signed_in(given)
    if grant.user is not None:
        raise HTTPException(403, "A token that is bound to a user may not do that. Use one of the team's.")
    if method != "GET" and not grant.has("operate"):
        raise HTTPException(403, "This token may only read. Use one with the role `operate`.")
    return grant


def set_cookie(request: Request, response: Response, name: str, value: str) -> None:
    """A lax cookie comes with a link from another site, such as one in an email, and not with that site's forms."""
    response.set_cookie(name, value, httponly=True, samesite="lax", secure=request.url.scheme == "https")


async def check_form(request: Request) -> None:
    """A form must carry the value of a cookie that only this site's pages can have been given."""
    if request.method == "GET":
        return
    form = await request.form()
    given, expected = str(form.get("csrf", "")), request.cookies.get(CSRF_COOKIE)
    if not expected or not hmac.compare_digest(given.encode(), expected.encode()):
        raise HTTPException(403, "This form has expired. Go back, reload the page and try again.")
    if any("\0" in str(value) for value in form.values()):
        raise HTTPException(400, "A form cannot hold a NUL character. Remove it.")


def api_caller(request: Request) -> Caller:
    grant = signed_in(request.app.state.access.by_headers(request.headers))
    request.app.state.rates.count_request(grant)
    return _caller(request, grant)


def api_team(request: Request, caller: Annotated[Caller, Depends(api_caller)]) -> None:
    permit_team(caller.grant, request.method)


def page_team(request: Request) -> Team:
    access: Access = request.app.state.access
    grant = access.by_token(request.cookies.get(TOKEN_COOKIE, "")) or access.by_headers(request.headers)
    if grant is None or grant.user is not None:
        raise SignInNeeded
    return Team(_caller(request, permit_team(grant, request.method)))


def _caller(request: Request, grant: Grant) -> Caller:
    state, request.state.grant = request.app.state, grant
    queue = UNCLAIMED if state.duty in (None, "maintenance") else SHARED_QUEUE
    return Caller(state.services, grant, queue, erases=state.duty == "all")


def _is_same_origin(headers: Headers) -> bool:
    try:
        return "origin" not in headers or urlsplit(headers["origin"]).netloc == headers.get("host")
    except ValueError:
        return False


ApiCaller = Annotated[Caller, Depends(api_caller)]
PageTeam = Annotated[Team, Depends(page_team)]
