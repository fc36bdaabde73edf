"""What stands before every route: the Host, the size and origin of a request, and the caller's team and role."""

import hmac
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import Depends, HTTPException, Request
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from perdure.control.team import TeamScope
from perdure.core.cloudevents import MAX_BYTES
from perdure.server.access import Access
from perdure.store.tokens import Grant

TOKEN_COOKIE = "perdure_token"
CSRF_COOKIE = "perdure_csrf"

# No page has a script, so even markup that escaped its escaping could run nothing and fetch nothing.
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Perimeter:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        headers, received = Headers(scope=scope), 0

        async def bounded() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > MAX_BYTES:
                raise HTTPException(413, f"A request is limited to {MAX_BYTES:,} bytes. Send a reference to the rest.")
            return message

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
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


def permit(grant: Grant | None, method: str) -> Grant:
    if grant is None:
        said = "Send `Authorization: Bearer TOKEN`. An event may instead carry a signature under five minutes old."
        raise HTTPException(401, said, {"WWW-Authenticate": "Bearer"})
    if method != "GET" and grant.role != "operate":
        raise HTTPException(403, "This token may only read. Use one with the role `operate`.")
    return grant


async def check_form(request: Request) -> None:
    """A form must carry the value of a cookie that only this site's pages can have been given."""
    if request.method == "GET":
        return
    given, expected = str((await request.form()).get("csrf", "")), request.cookies.get(CSRF_COOKIE)
    if not expected or not hmac.compare_digest(given.encode(), expected.encode()):
        raise HTTPException(403, "This form has expired. Go back, reload the page and try again.")


def api_team(request: Request) -> TeamScope:
    grant = permit(request.app.state.access.by_headers(request.headers), request.method)
    request.state.grant = grant
    return _team_of(request, grant)


def page_team(request: Request) -> TeamScope:
    access: Access = request.app.state.access
    grant = access.by_token(request.cookies.get(TOKEN_COOKIE, "")) or access.by_headers(request.headers)
    if grant is None:
        raise SignInNeeded
    request.state.grant = grant
    return _team_of(request, permit(grant, request.method))


def _team_of(request: Request, grant: Grant) -> TeamScope:
    return TeamScope(request.app.state.services, grant.team, erases=request.app.state.erases)


def _is_same_origin(headers: Headers) -> bool:
    try:
        return "origin" not in headers or urlsplit(headers["origin"]).netloc == headers.get("host")
    except ValueError:
        return False


ApiTeam = Annotated[TeamScope, Depends(api_team)]
PageTeam = Annotated[TeamScope, Depends(page_team)]
