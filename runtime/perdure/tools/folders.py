"""Imports modules from a folder as if no other folder existed, since two teams may each have a `tools.py`."""

import builtins
import importlib
import importlib.util
import os
import re
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType

# Each folder is a package below this module, and its name spells its path. So a child process, as of a pool, can import
# a folder's function by name alone.
__path__: list[str] = []
_PACKAGE = re.compile(rf"{re.escape(__name__)}\.at_([0-9a-f]+)")
_FIRST_PATH = frozenset(sys.path)


def import_from(folder: str, name: str) -> ModuleType | None:
    """The folder's module of this name, or None if it has none."""
    top = name.partition(".")[0]
    package = f"{__name__}.at_{os.fsencode(folder).hex()}"
    if (spec := _spec_in([folder], top)) is None:
        return None
    # A program and its tools must share the modules that the program has imported for itself.
    program = sys.modules["__main__"]
    if name == top and _same_file(getattr(program, "__file__", None), spec.origin):
        return program
    if package not in sys.modules and (usual := _usual_spec(top)) and _same_file(usual.origin, spec.origin):
        return importlib.import_module(name)
    return importlib.import_module(f"{package}.{name}")


def without_packages(text: str) -> str:
    """With each module in it named as its own folder knows it."""
    return re.sub(rf"{_PACKAGE.pattern}\.", "", text)


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, package: str) -> None:
        super().__init__(name, path)
        self._package = package

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": partial(_import, self._package)}
        super().exec_module(module)


class _Finder(MetaPathFinder):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not (package := _PACKAGE.match(name)):
            return None
        if name == package[0]:
            folder = ModuleSpec(name, None, is_package=True)
            folder.submodule_search_locations = [os.fsdecode(bytes.fromhex(package[1]))]
            return folder
        spec = PathFinder.find_spec(name, path)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path, package[0])
        return spec


sys.meta_path.insert(0, _Finder())


def _import(
    package: str,
    name: str,
    globals: Mapping[str, object] | None = None,
    locals: Mapping[str, object] | None = None,
    fromlist: Sequence[str] = (),
    level: int = 0,
) -> ModuleType:
    """The `import` statement of a folder's modules, which finds their neighbours first."""
    top, places = name.partition(".")[0], sys.modules[package].__path__
    # A subfolder that a module has put on `sys.path` is the folder's own too.
    added = (str(Path(each).resolve()) for each in sys.path if each not in _FIRST_PATH)
    own = [each for each in added if each not in places and Path(each).is_relative_to(places[0])]
    places.extend(own)
    if level or not (f"{package}.{top}" in sys.modules or _spec_in(places, top)):
        return builtins.__import__(name, globals, locals, fromlist, level)
    module = builtins.__import__(f"{package}.{name}", globals, locals, fromlist)
    return module if fromlist else sys.modules[f"{package}.{top}"]


def _spec_in(folders: Sequence[str], top: str) -> ModuleSpec | None:
    """Neither a file named like a standard module nor a plain subfolder hides a module that is installed."""
    spec = None if top in sys.stdlib_module_names else PathFinder.find_spec(top, folders)
    return spec if spec and (spec.origin or not _usual_spec(top)) else None


def _usual_spec(top: str) -> ModuleSpec | None:
    return getattr(sys.modules[top], "__spec__", None) if top in sys.modules else importlib.util.find_spec(top)


def _same_file(first: str | None, second: str | None) -> bool:
    return first is not None and second is not None and Path(first).resolve() == Path(second).resolve()
