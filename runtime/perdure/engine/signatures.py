"""How a Python function is called as a stage or a step, and how its values and errors pass through the journal."""

import inspect
import json
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError, to_json

from perdure.core.errors import InputError, StepError
from perdure.core.model import Frozen
from perdure.tools import folders

MAX_CHARACTERS = 16_000_000

StageFunction = Callable[..., Any]

_BYTES = ConfigDict(val_json_bytes="base64")
_TRACEBACK_CHARACTERS = 8000
_REVIVED = "__perdure_revived__"


class Unchanged(Frozen):
    """Returned by a stage that found nothing new. The run ends as `unchanged`, and no later stage runs."""

    output: Any = None
    """The run's output, if it is to have one."""


def hints_of(function: StageFunction) -> dict[str, Any]:
    """Its annotations, less any that name something which only a type checker imports."""
    hints: dict[str, Any] = {}
    for name, written in getattr(inspect.unwrap(function), "__annotations__", {}).items():
        try:
            holder = type("Holder", (), {"__annotations__": {name: written}})
            hints |= get_type_hints(holder, getattr(inspect.unwrap(function), "__globals__", {}), include_extras=True)
        except (NameError, TypeError, SyntaxError):
            continue
    return hints


def check_stage(function: StageFunction) -> None:
    """Refuse a function that could not be called with a context and an input."""
    name = function.__name__
    if inspect.isclass(function) or inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise InputError(f"`{name}` cannot be a stage. Use a plain or async function that returns its result.")
    needed = [each for each in parameters_of(function) if not takes_context(function, each)]
    if len(needed) > 1:
        raise InputError(
            f"`{name}` cannot be a stage: it needs {', '.join(f'`{each.name}`' for each in needed)}. Give it a "
            "parameter of the type StageContext, one for the last stage's result, or both."
        )


def parameters_of(function: StageFunction) -> list[inspect.Parameter]:
    """Those that a stage is called with. The others keep their defaults."""
    every = inspect.signature(function).parameters.values()
    plain = [each for each in every if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    return [each for each in plain if each.default is each.empty or "StageContext" in str(each.annotation)]


def takes_context(function: StageFunction, parameter: inspect.Parameter) -> bool:
    """By the annotation's text, which need not resolve. A first parameter with none takes the context too."""
    if parameter.annotation is parameter.empty:
        return parameter.name == parameters_of(function)[0].name
    return "StageContext" in str(parameter.annotation)


def arguments_for(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], for_context: Sequence[str]
) -> tuple[dict[str, Any], Callable[[object], Any]]:
    """A step's arguments by name, and what makes the call once it is given the context for `for_context`.

    Raises TypeError now if they do not fit, so that such a mistake is never taken for a call that was started.
    """
    try:
        whole = inspect.signature(function)
    except ValueError:  # Some built-in functions have none.
        return {"args": args, **kwargs}, lambda _context: function(*args, **kwargs)
    own = whole.replace(parameters=[each for each in whole.parameters.values() if each.name not in for_context])
    try:
        given = own.bind(*args, **kwargs).arguments
    except TypeError as error:
        raise TypeError(f"{function.__name__}(): {error}") from None

    def call(context: object) -> Any:
        bound = inspect.BoundArguments(whole, given | dict.fromkeys(for_context, context))
        return function(*bound.args, **bound.kwargs)

    return given, call


def encode(value: object, what: str) -> str:
    """As JSON. `what` names the value in an error, which never shows it."""
    if inspect.iscoroutine(value):
        value.close()
        raise TypeError(f"{what} is a coroutine. Put `await` before the call that made it, in an `async def`.")
    try:
        text = to_json(_in_order(value), bytes_mode="base64").decode()
    except (PydanticSerializationError, ValueError, RecursionError) as error:
        raise TypeError(
            f"{what} cannot be stored as JSON ({str(error)[:200]}). Use plain values, dataclasses or pydantic models."
        ) from None
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"{what} is over the limit of {MAX_CHARACTERS:,} characters. Pass a reference to it.")
    return text


def decode(text: str, annotation: Any = Any) -> Any:
    """As the annotated type if it fits that, and otherwise as plain JSON."""
    if get_origin(annotation) in (Union, UnionType):
        annotation = Union[tuple(each for each in get_args(annotation) if each is not Unchanged)]  # noqa: UP007
    if annotation not in (Any, str, type(None)):
        with suppress(PydanticUserError, ValidationError, TypeError):
            return _adapter(annotation).validate_json(f"[{text}]")[0]
    return json.loads(text)


def describe(error: BaseException) -> dict[str, Any]:
    """What the journal keeps of a step's exception."""
    try:
        arguments = json.loads(json.dumps(error.args, allow_nan=False))
    except (TypeError, ValueError):
        arguments = [str(error)]
    return {
        "types": [f"{kind.__module__}:{kind.__qualname__}" for kind in type(error).__mro__],
        "message": str(error),
        "arguments": arguments,
        "attributes": {name: each for name, each in vars(error).items() if isinstance(each, str | int | float | None)},
        "traceback": users_traceback(error),
    }


def revive(raised: dict[str, Any]) -> Exception:
    """An exception that the same `except` clauses catch. A stage gets it on every try, so that all go the same way."""
    for name in raised["types"]:
        if kind := _loaded_class(name):
            with suppress(Exception):  # Some classes cannot be subclassed, or made without their own arguments.
                fields = {"__str__": lambda _self: raised["message"], "__module__": kind.__module__, _REVIVED: True}
                revived = type(kind.__name__, (kind,), fields | {"__getattr__": _not_kept})
                error: Exception = kind.__new__(revived, *raised["arguments"])
                vars(error).update(raised["attributes"])
                if raised["traceback"]:
                    error.add_note(f"\nIt was raised in a step:\n{raised['traceback']}")
                return error
    return StepError(raised["message"])


def users_traceback(error: BaseException) -> str:
    """Without the frames of Perdure's runtime and of asyncio, and with no variable's value."""
    summary = traceback.TracebackException.from_exception(error)
    waiting = [summary]
    while waiting:
        each = waiting.pop()
        each.stack[:] = [frame for frame in each.stack if not frame.filename.startswith(_MACHINERY)]
        waiting += filter(None, [each.__cause__, each.__context__, *(each.exceptions or ())])
    return folders.without_packages("".join(summary.format()).strip())[-_TRACEBACK_CHARACTERS:]


_MACHINERY = (
    *(str(Path(__file__).parents[1] / package) for package in ("engine", "tools", "core", "budget")),
    *(str(Path(inspect.__file__).with_name(package)) for package in ("asyncio", "concurrent")),
)


@lru_cache(maxsize=256)
def _adapter(annotation: Any) -> TypeAdapter[tuple[Any]]:
    """Of a tuple, since a model or a dataclass alone takes no configuration."""
    return TypeAdapter(tuple[annotation], config=_BYTES)


def _not_kept(error: Exception, name: str) -> None:
    raise AttributeError(
        f"A step's {type(error).__name__} keeps only attributes that are text or numbers, and has no `{name}`. Catch "
        "it inside the step, and return what the stage needs."
    )


def _loaded_class(name: str) -> type[Exception] | None:
    """A script is `__main__` when it is run, and has another name when it is imported to resume its run."""
    module, _, path = name.partition(":")
    alike = [kind for kind in _subclasses(Exception) if kind.__qualname__ == path and not hasattr(kind, _REVIVED)]
    exact = [kind for kind in alike if kind.__module__ == module]
    found = exact or [
        kind for kind in alike if _file_stem(kind.__module__) == _file_stem(module) or module == "__main__"
    ]
    return found[-1] if found else None


def _subclasses(kind: type[Exception]) -> list[type[Exception]]:
    return [kind, *(each for child in kind.__subclasses__() for each in _subclasses(child))]


def _file_stem(module: str) -> str:
    return Path(getattr(sys.modules.get(module), "__file__", None) or module.rpartition(".")[2]).stem


def _in_order(value: object) -> object:
    """Sets are sorted, since their order differs from process to process."""
    if isinstance(value, set | frozenset):
        return sorted(map(_in_order, value), key=repr)
    if type(value) in (list, tuple):
        return [_in_order(each) for each in value]  # type: ignore[attr-defined]
    if type(value) is dict:
        return {key: _in_order(each) for key, each in value.items()}
    return value
