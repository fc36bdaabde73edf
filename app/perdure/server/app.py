"""Puts the routes together, and turns errors into a page or into JSON."""

import asyncio
from collections.abc import Mapping

import structlog
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from perdure.core import applications
from perdure.core.errors import DeniedError, InputError, NotFoundError, PerdureError, SettingsError, UnavailableError
from perdure.engine.services import Services
from perdure.server import routes
from perdure.server.access import Access
from perdure.server.console import forms, pages
from perdure.server.console.rendering import page
from perdure.server.events import event_routes
from perdure.server.guards import Perimeter, SignInNeeded, api_team, check_form, page_team
from perdure.store.migrate import stored_revision

_log = structlog.get_logger()


def create_app(services: Services, bound_to: str, nudged: asyncio.Event, *, erases: bool = True) -> FastAPI:
    # FastAPI's documentation pages load scripts from elsewhere, so only the document itself is served.
    app = FastAPI(title="Perdure", version="1", openapi_url="/v1/openapi.json", docs_url=None, redoc_url=None)
    access = Access(services, bound_to)
    app.state.services, app.state.access, app.state.erases = services, access, erases
    app.add_middleware(Perimeter, access=access)
    for router in (event_routes(services, access, nudged), routes.router, pages.router, forms.router):
        app.include_router(router)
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
        return RedirectResponse("/sign-in", status_code=303)
    status, detail, headers = _classified(error)
    if request.url.path.startswith(("/v1/", "/readyz")):
        return JSONResponse({"detail": detail}, status, headers)
    return page(request, "problem", status_code=status, detail=detail)


def _classified(error: Exception) -> tuple[int, str, Mapping[str, str] | None]:
    if isinstance(error, HTTPException):
        return error.status_code, error.detail, error.headers
    if isinstance(error, RequestValidationError):
        return 400, " ".join(f"`{each['loc'][-1]}`: {each['msg']}." for each in error.errors()[:5]), None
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
    if isinstance(error, NotFoundError):
        return 404, str(error), None
    return 400 if isinstance(error, InputError | ClientDisconnect) else 409, str(error), None
