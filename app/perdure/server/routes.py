"""The JSON API, version 1: a route for each operation."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Request
from pydantic import ConfigDict, create_model

from perdure.operations.agents import EventOperations
from perdure.operations.base import Caller, hints_of, route_of, routed
from perdure.operations.runs import RunOperations
from perdure.operations.team import GROUPS
from perdure.server.guards import ApiCaller, api_caller

# Other modules serve these: one takes a signature in place of a token, and each mode of a CloudEvent.
_SERVED_APART = (EventOperations.send,)


def operation_routes() -> APIRouter:
    router = APIRouter(prefix="/v1")
    for function in (each for group in GROUPS for each in routed(group) if each not in _SERVED_APART):
        route = route_of(function)
        assert route.owner is not None
        group = route.owner.__name__.removesuffix("Operations").lower()
        router.add_api_route(
            route.path,
            _endpoint(function, group),
            methods=[route.method],
            status_code=route.status,
            name=f"{group}_{function.__name__.rstrip('_')}",
            description=inspect.getdoc(function),
            dependencies=[Depends(_count_start)] if function is RunOperations.start else [],
            tags=[group],
        )
    return router


def _count_start(request: Request, caller: Annotated[Caller, Depends(api_caller)]) -> None:
    request.app.state.rates.count_start(caller.grant)


def _endpoint(function: Callable[..., Any], group: str) -> Callable[..., Any]:
    """A function with the signature from which FastAPI learns where each of the operation's parameters is."""
    route, hints = route_of(function), hints_of(function)
    parameters, fields = [_parameter("caller", ApiCaller)], dict[str, Any]()
    for name, given in list(inspect.signature(function).parameters.items())[1:]:
        if route.place_of(name) == "body":
            fields[name] = hints[name], ... if given.default is given.empty else given.default
        else:
            hint = Annotated[hints[name], Header()] if route.place_of(name) == "header" else hints[name]
            parameters.append(_parameter(name, hint, given.default))
    if fields:
        title = f"{group.title()}{function.__name__.strip('_').title()}"
        body = create_model(title, __config__=ConfigDict(extra="forbid"), **fields)
        is_needed = any(field.is_required() for field in body.model_fields.values())
        parameters.append(_parameter("body", body) if is_needed else _parameter("body", body | None, None))

    def endpoint(caller: Caller, body: Any = None, **given: Any) -> Any:
        assert route.owner is not None
        return function(route.owner(caller), **given, **dict(body or {}))

    returns = None if hints["return"] is type(None) else hints["return"]
    vars(endpoint)["__signature__"] = inspect.Signature(parameters, return_annotation=returns)
    return endpoint


def _parameter(name: str, hint: Any, default: Any = inspect.Parameter.empty) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=hint, default=default)
