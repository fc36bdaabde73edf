"""Imports modules from a folder as if no other folder existed, since two teams may each have a `tools.py`."""

import builtins
import importlib
import importlib.util
import re
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType

from perdure.core.keys import digest

# Each folder is a package of its own, whose name begins with this.
_PREFIX = "_perdure_folder_"


def import_from(folder: str, name: str) -> ModuleType | None:
    """The folder's module of this name, or None if it has none."""
    top = name.partition(".")[0]
    if (spec := _spec_in(folder, top)) is None:
        return None
    # A program and its tools must share the modules that the program has imported for itself.
    program = sys.modules["__main__"]
    if name == top and _same_file(getattr(program, "__file__", None), spec.origin):
        return program
    if (usual := _usual_spec(top)) and _same_file(usual.origin, spec.origin):
        return importlib.import_module(name)
    return importlib.import_module(f"{_package_of(folder)}.{name}")


def without_packages(text: str) -> str:
    """With each module in it named as its own folder knows it."""
    return re.sub(rf"{_PREFIX}\w+\.", "", text)


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        package = self.name.partition(".")[0]
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": partial(_import, package)}
        super().exec_module(module)


class _Finder(MetaPathFinder):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(_PREFIX) else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


_FINDER = _Finder()


def _import(
    package: str,
    name: str,
    globals: Mapping[str, object] | None = None,
    locals: Mapping[str, object] | None = None,
    fromlist: Sequence[str] = (),
    level: int = 0,
) -> ModuleType:
    """The `import` statement of a folder's modules, which finds their neighbours first."""
    top = name.partition(".")[0]
    if level or not (f"{package}.{top}" in sys.modules or _spec_in(sys.modules[package].__path__[0], top)):
        return builtins.__import__(name, globals, locals, fromlist, level)
    module = builtins.__import__(f"{package}.{name}", globals, locals, fromlist)
    return module if fromlist else sys.modules[f"{package}.{top}"]


def _package_of(folder: str) -> str:
    spec = ModuleSpec(_PREFIX + digest(folder)[:12], None, is_package=True)
    spec.submodule_search_locations = [folder]
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
    sys.modules.setdefault(spec.name, importlib.util.module_from_spec(spec))
    return spec.name


def _spec_in(folder: str, top: str) -> ModuleSpec | None:
    """Neither a file named like a standard module nor a plain subfolder hides a module that is installed."""
    spec = None if top in sys.stdlib_module_names else PathFinder.find_spec(top, [folder])
    return spec if spec and (spec.origin or not _usual_spec(top)) else None


def _usual_spec(top: str) -> ModuleSpec | None:
    return getattr(sys.modules[top], "__spec__", None) if top in sys.modules else importlib.util.find_spec(top)


def _same_file(first: str | None, second: str | None) -> bool:
    return first is not None and second is not None and Path(first).resolve() == Path(second).resolve()
