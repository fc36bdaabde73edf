"""The functions that this process was handed for each run. A run's functions are never taken from another run's."""

import sys
import threading
from collections.abc import Mapping
from pathlib import Path

from cachetools import LRUCache
from pydantic import BaseModel

from perdure.core.keys import digest
from perdure.personas.persona import Delegate, ModelSchema, Persona
from perdure.store.runs import Run
from perdure.tools.references import Reference, is_importable, load_class, made_again, outline

# A stage as a program gave it: a persona with its tools inside, or a function.
Given = Persona | Reference

# They belong to the process, so that a run which pauses under one client can go on under the next.
_by_run: dict[str, dict[str, Given]] = {}
_starts: LRUCache[str, int] = LRUCache(10_000)
_counting = threading.Lock()


def bind(run_id: str, stages: Mapping[str, Given]) -> None:
    """`stages` are by name. They join those that the run already has."""
    if with_functions := {name: each for name, each in stages.items() if _has_code(each)}:
        _by_run.setdefault(run_id, {}).update(with_functions)


def release(run_id: str) -> None:
    _by_run.pop(run_id, None)


def fingerprints(stages: Mapping[str, Given]) -> dict[str, str]:
    """What a run keeps in order to recognise its closures and methods when its program is run again."""
    return {
        f"{name} {function}": function.fingerprint
        for name, given in stages.items()
        for function in _references(given)
        if function.fingerprint
    }


def with_functions(stored: Persona, run: Run, stage: str) -> Persona:
    """The run's persona, with those of its functions that this process has."""
    if stage not in _by_run.get(run.id, ()) and all(map(is_importable, stored.tools)):
        return stored
    return stored.model_copy(update={"tools": tuple(function_of(run, stage, tool) for tool in stored.tools)})


def function_of(run: Run, stage: str, name: str) -> str:
    """A `Reference` to the function if this process was handed it or has made it again, and otherwise `name`."""
    given = _by_run.get(run.id, {}).get(stage)
    own = given.tools if isinstance(given, Persona) else [given]
    handed = next((each for each in own if isinstance(each, Reference | Delegate) and each == name), None)
    return handed or made_again(name, run.request.fingerprints.get(f"{stage} {name}")) or name


def output_class(persona: Persona, run: Run, stage: str) -> type[BaseModel]:
    """The pydantic model of the persona's `output`."""
    given = _by_run.get(run.id, {}).get(stage)
    if isinstance(given, Persona) and isinstance(given.output, ModelSchema):
        return given.output.model
    found: type[BaseModel] = load_class(persona.output_class or "", persona.import_paths)
    return found


def request_key(stages: Mapping[str, Given], *request: object) -> str | None:
    """What the same program, run again, would give for this start. None if any process could resume the run."""
    delegates = [each for given in stages.values() if isinstance(given, Persona) for each in given.delegates]
    own = [each for given in (*stages.values(), *delegates) for each in _references(given) if not is_importable(each)]
    classes = [each.output_class for each in stages.values() if isinstance(each, Persona) and each.output_class]
    if not own and all(map(is_importable, classes)):
        return None
    personas = [each.behaviour for each in stages.values() if isinstance(each, Persona)]
    key = digest(*request, personas, [(each, each.fingerprint or outline(each.function)) for each in own])
    if all(each.fingerprint for each in own):
        return key
    # Two that look alike may hold different customers' connections, so their place in the program counts too.
    with _counting:
        _starts[key] = count = _starts.get(key, 0) + 1
    return digest(key, count, sys.argv, str(Path.cwd()))


def _has_code(given: Given) -> bool:
    return bool(_references(given) or (isinstance(given, Persona) and (given.output_class or given.delegates)))


def _references(given: Given) -> list[Reference]:
    if isinstance(given, Reference):
        return [given]
    return [tool for tool in given.tools if isinstance(tool, Reference)]
