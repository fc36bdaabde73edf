"""Puts the routes together, and turns errors into a page or into JSON."""

import asyncio
import math
from collections.abc import Mapping
from urllib.parse import quote, urlencode

import structlog
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from perdure.core import applications
from perdure.core.errors import (
    BusyError,
    ConflictError,
    DeniedError,
    ForbiddenError,
    InputError,
    NotFoundError,
    PerdureError,
    SettingsError,
    UnavailableError,
)
from perdure.engine.services import Services
from perdure.llm.chat_protocol import NO_RETRY, error_body
from perdure.server import chat, streams
from perdure.server.access import Access
from perdure.server.console import agents, inbox, memory, runs, session, spend, today
from perdure.server.console import chat as chat_pages
from perdure.server.console.rendering import page
from perdure.server.events import event_routes
from perdure.server.guards import Perimeter, SignInNeeded, api_team, check_form, page_team
from perdure.server.rates import Rates
from perdure.server.routes import operation_routes
from perdure.store.migrate import stored_revision
from perdure.worker.duty import Duty

CONSOLE = [each.router for each in (session, today, inbox, agents, runs, chat_pages, spend, memory)]

_log = structlog.get_logger()


def create_app(services: Services, bound_to: str, nudged: asyncio.Event, *, duty: Duty | None = None) -> FastAPI:
    """`duty` is that of the worker in this process, if there is one."""
    # FastAPI's documentation pages load scripts from elsewhere, so only the document itself is served.
    app = FastAPI(title="Perdure", version="1", openapi_url="/v1/openapi.json", docs_url=None, redoc_url=None)
    access = Access(services, bound_to)
    app.state.services, app.state.access, app.state.duty = services, access, duty
    app.state.rates = Rates(services.settings)
    app.add_middleware(Perimeter, access=access)
    api = (event_routes(services, access, nudged), streams.router, chat.router, operation_routes())
    for router in api:
        app.include_router(router)
    for router in CONSOLE:
        app.include_router(router, dependencies=[Depends(check_form)], include_in_schema=False)
    app.mount("/static", StaticFiles(packages=[("perdure.server.console", "static")]))
    app.state.render = page
    for added in applications.provided("pages"):
        if added.api:
            app.include_router(added.api, prefix="/v1", dependencies=[Depends(api_team)])
        if added.console:
            guards = [Depends(page_team), Depends(check_form)]
            app.include_router(added.console, dependencies=guards, include_in_schema=False)
    for kind in (PerdureError, HTTPException, RequestValidationError, SignInNeeded, ClientDisconnect):
        app.add_exception_handler(kind, _explain)

    @app.get("/readyz")
    def ready() -> dict[str, str]:
        """200 while the store answers, which is all that accepting an event needs."""
        stored_revision(services.database)
        return {"status": "ready"}

    return app


def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, SignInNeeded):
        return RedirectResponse(_sign_in_address(request), status_code=303)
    status, detail, headers = _classified(error)
    if request.url.path.startswith(chat.PATHS):
        code = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}.get(status)
        return JSONResponse(
            error_body(status, detail, code), status, {**(headers or {}), **(NO_RETRY if status == 409 else {})}
        )
    if request.url.path.startswith(("/v1/", "/readyz")):
        return JSONResponse({"detail": detail}, status, headers)
    return page(request, "problem", status_code=status, detail=detail)


def _sign_in_address(request: Request) -> str:
    """It names the page to come back to. A form cannot be come back to."""
    wanted = f"{quote(request.scope['path'])}?{request.query_params}".removesuffix("?")
    if request.method != "GET" or wanted == "/":
        return "/sign-in"
    return f"/sign-in?{urlencode({'back': wanted})}"


def _classified(error: Exception) -> tuple[int, str, Mapping[str, str] | None]:
    if isinstance(error, HTTPException):
        return error.status_code, error.detail, error.headers
    if isinstance(error, RequestValidationError):
        if isinstance(error.body, bytes) or error.errors()[0]["type"] == "json_invalid":
            return 400, "The body must be a JSON object, sent with `Content-Type: application/json`.", None
        return 400, " ".join(f"`{each['loc'][-1]}`: {each['msg']}." for each in error.errors()[:5]), None
    if isinstance(error, BusyError):
        return 429, str(error), {"Retry-After": str(math.ceil(error.retry_after or 1))}
    if isinstance(error, DeniedError):
        _log.warning("could not answer a request", error=str(error))
        return 403, "This server's AWS role does not allow that. Use `perdure memory` where a worker runs.", None
    if isinstance(error, UnavailableError | SettingsError):
        _log.warning("could not answer a request", error=str(error))  # It names the operator's paths and hosts.
        return (
            503,
            "The store or memory is unavailable, and the server's log says why. Try again.",
            {"Retry-After": "5"},
        )
    for kind, status in ((NotFoundError, 404), (ForbiddenError, 403), (ConflictError, 409)):
        if isinstance(error, kind):
            return status, str(error), None
    return 400 if isinstance(error, InputError | ClientDisconnect) else 409, str(error), None
