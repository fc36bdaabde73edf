"""Where a client's requests go: to the store, with or without a worker beside it."""

import inspect
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from functools import cache, partial
from typing import Any, Protocol

from pydantic import TypeAdapter, ValidationError

from perdure.core.errors import InputError
from perdure.core.threads import blocking
from perdure.engine.following import RunEvent, check_position, follow
from perdure.engine.services import Services
from perdure.operations.base import Caller, hints_of, route_of
from perdure.operations.runs import RunOperations
from perdure.store.runs import Run
from perdure.store.tokens import Grant
from perdure.store.workers import UNCLAIMED


class Driver(Protocol):
    """A worker in this process."""

    @property
    def queue(self) -> str: ...

    async def start(self, run: Run) -> object:
        """Begin work on the run, unless that has begun."""

    async def drive(self, run: Run) -> Run:
        """Return the run once it has ended or paused."""


class Backend(Protocol):
    async def call(self, operation: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any: ...

    def follow(self, run_id: str, after: int) -> AsyncGenerator[RunEvent]: ...


class Local:
    """Whoever can open the store may do anything with it."""

    def __init__(self, services: Services, team: str, worker: Driver | None = None) -> None:
        self.services, self.team, self.worker = services, team, worker
        grant = Grant(team=team, name="python", role="admin")
        self._caller = Caller(services, grant, worker.queue if worker else UNCLAIMED)

    async def call(self, operation: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        owner = route_of(operation).owner
        assert owner is not None
        return await blocking(partial(operation, owner(self._caller), **checked_arguments(operation, args, kwargs)))

    async def follow(self, run_id: str, after: int) -> AsyncGenerator[RunEvent]:
        with self.services.readers.watching(run_id):  # At once, so that the run's first reply is streamed too.
            run = await blocking(lambda: RunOperations(self._caller).find(run_id))
            if await blocking(lambda: check_position(self.services, run, after)):
                async with aclosing(follow(self.services, run.id, after)) as events:
                    async for event in events:
                        if event:
                            yield event


def checked_arguments(operation: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Those that were given, by name, each as its annotated type."""
    given = dict(list(inspect.signature(operation).bind(None, *args, **kwargs).arguments.items())[1:])
    for name, value in given.items():
        try:
            given[name] = adapter(operation, name).validate_python(value)
        except ValidationError as error:
            raise InputError(f"`{name}`: {error.errors()[0]['msg']}.") from None
    return given


@cache
def adapter(operation: Callable[..., Any], name: str) -> TypeAdapter[Any]:
    """For one of its parameters, or for `return`."""
    return TypeAdapter(hints_of(operation)[name])
