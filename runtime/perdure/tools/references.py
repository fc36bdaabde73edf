"""How a persona or a pipeline names a Python function, and how a process finds that very function again.

A function at the top of a module is found by its folder, module and name. A closure or a bound method cannot be: many
may have one name, each with a different customer inside it. Only a process that has been handed it can call it.
"""

import hashlib
import importlib
import inspect
import pickle
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path, PurePath
from typing import Any, Self
from weakref import WeakValueDictionary

from perdure.core.errors import InputError
from perdure.tools import folders
from perdure.tools.functions import Tool, from_function

_LARGEST_STATE = 1_000_000
_OUTLINE_DEPTH, _OUTLINE_WIDTH = 3, 1000

_alive: WeakValueDictionary[int, "Reference"] = WeakValueDictionary()
_lock = threading.Lock()
_importing = threading.local()


class Reference(str):
    """`module:name`, which is all that is stored, together with the function that it was made from."""

    function: Callable[..., Any]
    folder: str | None
    fingerprint: str | None
    """A digest of what a closure or bound method holds, if that can be taken."""

    @classmethod
    def to_tool(cls, function: Callable[..., Any]) -> Self:
        tool = from_function(function)
        made = cls.to(function)
        made.tool = tool
        return made

    @classmethod
    def to(cls, function: Callable[..., Any]) -> Self:
        """Errors never show the object itself, whose bound arguments may be secrets."""
        if not getattr(function, "__name__", "").isidentifier():
            raise InputError(
                f"A lambda or an object of type `{type(function).__name__}` has no name to be found by. "
                "Use a function or a method, which may call it."
            )
        namespace = getattr(inspect.unwrap(function), "__globals__", None) or vars(sys.modules[function.__module__])
        module, name = folders.without_packages(namespace["__name__"]), function.__name__
        path = Path(file).resolve() if (file := namespace.get("__file__")) else None
        if module == "__main__" and path:
            module = spec.name if (spec := namespace.get("__spec__")) else path.stem
        is_at_top = namespace.get(name) is function
        outer = getattr(function, "__qualname__", "").rpartition(".")[0] or "<locals>"
        made = cls(f"{module}:{name}" if is_at_top else f"{module}:{outer}.{name}")
        made.function = function
        made.folder = str(path.parents[module.count(".") + (path.stem == "__init__")]) if path else None
        made.fingerprint = None if is_at_top else _fingerprint(function)
        with _lock:
            _alive[id(made)] = made
        return made

    @cached_property
    def tool(self) -> Tool:
        return from_function(self.function)

    def __deepcopy__(self, memo: object) -> Self:
        return self


def is_importable(reference: str) -> bool:
    return "." not in reference.partition(":")[2]


def made_again(reference: str, fingerprint: str | None) -> Reference | None:
    """The function that this process has made with that name and those contents, if there is exactly one."""
    if not fingerprint:
        return None
    with _lock:
        alike = [each for each in _alive.values() if each == reference and each.fingerprint == fingerprint]
    is_certain = alike and all(each.function == alike[0].function for each in alike)
    return alike[0] if is_certain else None


def load(reference: str, import_paths: Sequence[str]) -> Tool:
    if isinstance(reference, Reference):
        return reference.tool
    return _imported_tool(reference, tuple(import_paths))


def load_stage(reference: str, import_paths: Sequence[str]) -> Callable[..., Any]:
    if isinstance(reference, Reference):
        return reference.function
    return _imported(reference, tuple(import_paths), "stage")


def load_class(reference: str, import_paths: Sequence[str]) -> Any:
    return _imported(reference, tuple(import_paths), "output")


def outline(function: Callable[..., Any]) -> str:
    """For a function that has no fingerprint, a digest of the text and numbers in it, which may not tell it apart."""
    found: list[str] = []
    level = [getattr(function, "__self__", None), *_cells(function)]
    for _ in range(_OUTLINE_DEPTH):
        found += [repr(each) for each in level if isinstance(each, str | int | PurePath)]
        level = [inner for each in level for inner in _parts(each)][:_OUTLINE_WIDTH]
    return hashlib.sha256("\n".join(found).encode()).hexdigest()[:8]


def refuse_while_importing() -> None:
    """Resuming a script's run imports the script for its functions. That must not start its run a second time."""
    if module := getattr(_importing, "module", None):
        raise InputError(f'{module} starts a run when it is imported. Put that under `if __name__ == "__main__":`')


@cache
def _imported_tool(reference: str, import_paths: tuple[str, ...]) -> Tool:
    return from_function(_imported(reference, import_paths, "tool"))


@cache
def _imported(reference: str, import_paths: tuple[str, ...], role: str) -> Callable[..., Any]:
    if not is_importable(reference):
        raise InputError(
            f"The {role} `{reference}` is a closure, a method or a local class, which only the program that made it "
            "has. Run that program again: starting the same run picks this one up from its last step. For any worker "
            f"to resume such a run, put the {role} at the top level of a module."
        )
    module, _, name = reference.partition(":")
    _importing.module = module
    try:
        beside = [found for folder in import_paths if (found := folders.import_from(folder, module))]
        modules = beside or [importlib.import_module(module)]
        function: Callable[..., Any] = getattr(
            next((each for each in modules if hasattr(each, name)), modules[0]), name
        )
    except (Exception, SystemExit) as error:
        raise InputError(
            f"Cannot load the {role} `{reference}`: {folders.without_packages(str(error)).rstrip('.')}. A {role} is a "
            "function at the top level of a module that is installed, or that lies beside the file which names it."
        ) from None
    finally:
        _importing.module = None
    return function


class _Digest:
    """A file for pickle to write to, which keeps only a digest."""

    def __init__(self) -> None:
        self.hash, self._size = hashlib.sha256(), 0

    def write(self, data: bytes) -> None:
        self._size += len(data)
        if self._size > _LARGEST_STATE:
            raise OverflowError
        self.hash.update(data)


def _fingerprint(function: Callable[..., Any]) -> str | None:
    """Short, so that it tells two functions apart and cannot be used to confirm a guess at a secret."""
    digest = _Digest()
    try:
        owner = getattr(function, "__self__", None) if inspect.isroutine(function) else function
        pickle.dump((owner, _cells(function), getattr(function, "__defaults__", None)), digest)
    except Exception:
        return None  # It holds a connection, a lock or the like.
    return digest.hash.hexdigest()[:8]


def _cells(function: Callable[..., Any]) -> list[object]:
    contents = []
    for cell in getattr(function, "__closure__", None) or ():
        with suppress(ValueError):  # It has not been assigned yet.
            contents.append(cell.cell_contents)
    return contents


def _parts(value: object) -> list[object]:
    if isinstance(value, dict):
        return list(value.values())
    if isinstance(value, list | tuple):
        return list(value)
    is_code = isinstance(value, type) or inspect.ismodule(value)
    return [] if is_code else list(getattr(value, "__dict__", {}).values())
