"""An operation is declared once, with its route and the role that it needs. The server and the client read that."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, wraps
from typing import Annotated, Any, Literal, TypeVar, cast, get_type_hints

from pydantic import Field

from perdure.core.errors import ForbiddenError
from perdure.engine.services import Services
from perdure.store import teams
from perdure.store.tokens import Grant, Role
from perdure.store.workers import UNCLAIMED

F = TypeVar("F", bound=Callable[..., Any])

PAGE = 50

Count = Annotated[int, Field(ge=0, le=10**9)]
Search = Annotated[str, Field(max_length=200)]
IdempotencyKey = Annotated[str, Field(min_length=1, max_length=255)]
# A zone can take a time at either end of the calendar past that end.
Moment = Annotated[datetime, Field(gt=datetime(2, 1, 1, tzinfo=UTC), lt=datetime(9999, 1, 1, tzinfo=UTC))]


@dataclass(frozen=True)
class Caller:
    """Who is asking, and what the process that answers is able to do."""

    services: Services
    grant: Grant
    queue: str = UNCLAIMED
    """Where new runs go. A process that has a worker starts them itself."""
    erases: bool = True
    """If not, what it is told to forget is left to the maintenance worker."""

    def require(self, role: Role, to: str = "do that") -> None:
        if not self.grant.has(role):
            raise ForbiddenError(f"This token may not {to}. Use one that was created with `--role {role}`.")

    def refuse_user(self, to: str = "do that") -> None:
        if self.grant.user is not None:
            raise ForbiddenError(f"A token that is bound to a user may not {to}. Use one of the team's.")

    def user(self, named: str | None) -> str | None:
        """Whom a request is for: the token's user if it has one, and otherwise whoever is named."""
        if self.grant.user is not None and named not in (None, self.grant.user):
            self.refuse_user("act for another")
        return self.grant.user or named


@dataclass
class Route:
    """Parameters that are not in the path are the query of a GET, and the JSON body of a POST."""

    method: Literal["GET", "POST"]
    path: str
    status: int
    query: tuple[str, ...]
    headers: tuple[str, ...]
    owner: "type[Operations] | None" = None

    def place_of(self, parameter: str) -> Literal["path", "query", "header", "body"]:
        if f"{{{parameter}}}" in self.path.replace(":path", ""):
            return "path"
        if parameter in self.headers:
            return "header"
        return "query" if self.method == "GET" or parameter in self.query else "body"


class Operations:
    """They reach no other team's data."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._services = caller.services
        self._database = caller.services.database
        self._team = caller.grant.team

    def __init_subclass__(cls) -> None:
        for function in routed(cls):
            route_of(function).owner = cls


def operation(
    method: Literal["GET", "POST"],
    path: str,
    *,
    status: int = 200,
    role: Role | None = None,
    for_users: bool = False,
    query: tuple[str, ...] = (),
    headers: tuple[str, ...] = (),
) -> Callable[[F], F]:
    """A GET needs the role `read`, and a POST `operate`. One that is `for_users` keeps each to what is theirs."""

    def declare(function: F) -> F:
        @wraps(function)
        def guarded(self: Operations, /, *args: Any, **kwargs: Any) -> Any:
            if not for_users:
                self._caller.refuse_user()
            self._caller.require(role or ("read" if method == "GET" else "operate"))
            with teams.serving(self._team):
                result = function(self, *args, **kwargs)
            if method == "POST" and path != "/runs":
                self._services.hurry()  # It may have let a run go on.
            return result

        vars(guarded)["route"] = Route(method, path, status, query, headers)
        return cast(F, guarded)

    return declare


def route_of(function: Callable[..., Any]) -> Route:
    route: Route = vars(function)["route"]
    return route


@cache
def hints_of(function: Callable[..., Any]) -> dict[str, Any]:
    return get_type_hints(function, include_extras=True)


def routed(kind: type[Operations]) -> list[Callable[..., Any]]:
    return [each for each in vars(kind).values() if hasattr(each, "route")]
