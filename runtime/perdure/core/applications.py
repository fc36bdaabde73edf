"""Finds the installed applications. Each layer asks here for the part of them that it uses."""

import pkgutil
import sys
from collections import Counter
from collections.abc import Sequence
from functools import cache
from importlib.metadata import entry_points
from typing import Any, TypeVar

T = TypeVar("T")

GROUP = "perdure.applications"


@cache
def installed() -> tuple[Any, ...]:
    """Each `perdure.plugin.Application`, by name. One that cannot be loaded is reported, and stops no other."""
    found = []
    for entry in sorted(entry_points(group=GROUP), key=lambda entry: entry.name):
        try:
            found.append(entry.load())
        except Exception as error:
            is_left_out = isinstance(error, ModuleNotFoundError) and f"{entry.module}.".startswith(f"{error.name}.")
            if not is_left_out:
                _report(entry.name, error)
    return tuple(found)


@cache
def provided(part: str) -> tuple[Any, ...]:
    """What the applications give for one field of `Application`. One given as `module:name` is imported now."""
    found: list[Any] = []
    for application in installed():
        try:
            given = getattr(application, part)
            given = pkgutil.resolve_name(given) if isinstance(given, str) else given
        except Exception as error:
            _report(getattr(application, "name", type(application).__name__), error)
            continue
        if isinstance(given, list | tuple):
            found += given
        elif given is not None:
            found.append(given)
    return tuple(found)


def by_name(what: str, named: Sequence[tuple[str, T]]) -> dict[str, T]:
    """A name that two have is given to neither, since a run in flight could otherwise pass to the wrong one."""
    counts = Counter(name for name, _ in named)
    for name in (name for name, count in counts.items() if count > 1):
        sys.stderr.write(f"An application's {what} `{name}` is left out, since another has that name. Rename one.\n")
    return {name: each for name, each in named if counts[name] == 1}


def _report(name: str, error: Exception) -> None:
    sys.stderr.write(
        f"The application `{name}` cannot be loaded ({type(error).__name__}: {error}). Mend it or uninstall it.\n"
    )
