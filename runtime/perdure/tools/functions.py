"""Typed Python functions as tools."""

import inspect
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Any, NoReturn, TypeVar, get_type_hints, overload

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model

from perdure.core.errors import InputError
from perdure.core.threads import on_loop
from perdure.llm.messages import ToolSpec
from perdure.tools.nesting import inside_tool

F = TypeVar("F", bound=Callable[..., Any])

DEFAULT_TIMEOUT_SECONDS = 300.0

_OPTIONS = "__perdure_tool__"


def _no_gateway(model: str | None = None) -> NoReturn:
    raise InputError("It hosts an agent that calls a model, and only a run has one. Try it in a run.")


@dataclass(frozen=True)
class ToolContext:
    """Given to a tool that has a parameter of this type. It comes from the run, and the model cannot change it."""

    run_id: str
    team: str
    user: str | None
    stage: str
    subject: str | None
    as_of: date | None
    key: str
    """The same on every attempt at this call, and different for any other: an idempotency key."""
    ask: Callable[[str], str]
    """Put one question to the persona's model. The call is budgeted and journaled like any other."""
    gateway: Callable[..., Any] = _no_gateway
    """`with context.gateway() as g` hosts another framework's agent in the tool, as in a stage."""


@dataclass(frozen=True)
class Tool:
    spec: ToolSpec
    arguments: type[BaseModel]
    call: Callable[[Any, ToolContext], object]
    read_only: bool = False
    idempotent: bool = False
    short: bool = False
    timeout: float = DEFAULT_TIMEOUT_SECONDS
    # It acts only inside Perdure, where branches and erasures are known, and ends no process.
    built_in: bool = False
    # These two are not called: the stage itself waits for a person's answer, or for that persona's.
    asks_user: bool = False
    delegate: str | None = None

    @property
    def is_repeatable(self) -> bool:
        return self.read_only or self.idempotent

    @property
    def is_quick(self) -> bool:
        return self.short and self.read_only

    def parse(self, given: dict[str, Any]) -> BaseModel:
        """Raises ValidationError."""
        try:
            return self.arguments.model_validate(given)
        except ValidationError as error:
            wrong = {problem["loc"][0] for problem in error.errors() if problem["loc"]} or given.keys()
            decoded = {name: _decoded(value) if name in wrong else value for name, value in given.items()}
            return self.arguments.model_validate(decoded)

    def invoke(self, arguments: object, context: ToolContext) -> object:
        with inside_tool(self.spec.name):
            return self.call(arguments, context)


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(
    *, read_only: bool = ..., idempotent: bool = ..., short: bool = ..., timeout: float = ...
) -> Callable[[F], F]: ...
def tool(
    function: F | None = None,
    /,
    *,
    read_only: bool = False,
    idempotent: bool = False,
    short: bool = False,
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
) -> F | Callable[[F], F]:
    """Mark a function as a tool. Its name, docstring and annotations are what the model sees.

    A tool is started once for each call. If its outcome is then unknown, as after a crash or `timeout` seconds, a
    person decides whether to start it again. Declare it `read_only`, or `idempotent` if a second call with the same
    `context.key` changes nothing more, and it is started again unasked.

    A tool that is both `read_only` and `short` (well under a second) is counted and journaled in one
    transaction, after it has run.
    """

    def mark(marked: F) -> F:
        setattr(
            marked, _OPTIONS, {"read_only": read_only, "idempotent": idempotent, "short": short, "timeout": timeout}
        )
        return marked

    return mark(function) if function else mark


def from_function(function: Callable[..., Any]) -> Tool:
    """Errors never show the object itself, whose bound arguments may be secrets."""
    name = getattr(function, "__name__", "")
    try:
        hints, signature = get_type_hints(function, include_extras=True), inspect.signature(function).parameters
    except NameError as error:
        raise InputError(f"`{name}` cannot be a tool: {error}. Define its types at the top of its module.") from None
    except (TypeError, ValueError):
        raise InputError(
            f"An object of type `{type(function).__name__}` cannot be a tool. Use a typed function or method, which "
            "may call it."
        ) from None
    # `*args` and `**kwargs` stay empty.
    parameters = {
        key: each for key, each in signature.items() if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }
    if not (name.isidentifier() and name.isascii()):
        raise InputError(f"`{name}` cannot be a tool. Define it with `def`, under a name in ASCII.")
    if (signature and not parameters) or any(each.kind is each.POSITIONAL_ONLY for each in parameters.values()):
        raise InputError(f"`{name}` cannot be a tool. Give it parameters that can be passed by name.")
    if untyped := [each for each in parameters if each not in hints]:
        raise InputError(f"`{name}` cannot be a tool. Give each parameter a type, as in `{untyped[0]}: str`.")
    for_context = [each for each in parameters if hints[each] is ToolContext]
    given_by_model = [each for each in parameters.values() if each.name not in for_context]
    fields: dict[str, Any] = dict(_field(each, hints[each.name]) for each in given_by_model)
    try:
        arguments = create_model(name, __config__=ConfigDict(extra="forbid"), **fields)
        schema = arguments.model_json_schema()
    except PydanticUserError:
        raise InputError(
            f"`{name}` has a parameter that JSON cannot carry. Use plain types or pydantic models."
        ) from None

    def call(given: BaseModel, context: ToolContext) -> object:
        values = {each.name: getattr(given, field) for each, field in zip(given_by_model, fields, strict=True)}
        return awaited(function(**values, **dict.fromkeys(for_context, context)))

    spec = ToolSpec(name=name, description=inspect.getdoc(function) or name, parameters=schema)
    return Tool(spec, arguments, call, **options_of(function))


def options_of(function: Callable[..., Any]) -> dict[str, Any]:
    """What `@tool` was given."""
    return getattr(function, _OPTIONS, {})


def awaited(result: object) -> object:
    """What a plain or an async function returned. All share one event loop, as a client of theirs may need."""
    return on_loop("tools", result).result() if inspect.iscoroutine(result) else result


def _field(parameter: inspect.Parameter, hint: Any) -> tuple[str, tuple[Any, Any]]:
    """A name that pydantic keeps for itself is the alias of a field with another."""
    name, default = parameter.name, ... if parameter.default is parameter.empty else parameter.default
    if name.startswith(("_", "model_")) or hasattr(BaseModel, name):
        return f"argument_{name}", (Annotated[hint, Field(alias=name, title=name)], default)
    return name, (hint, default)


def _decoded(value: object) -> object:
    """A list or an object that a model sent as a string of JSON."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value
