"""Chooses the persona versions that a new run is pinned to."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from sqlalchemy import Connection

from perdure.activities.messages import COVERAGE
from perdure.core.yamlfile import read_documents
from perdure.personas import versions
from perdure.personas.persona import Persona
from perdure.store.runs import Stage

BUILT_IN = "built in"


@cache
def coverage_personas() -> tuple[Persona, ...]:
    return tuple(each.validate(Persona) for each in read_documents(Path(__file__).with_name("coverage_personas.yaml")))


def install_built_in(connection: Connection, team: str) -> None:
    """Give the team this release's coverage personas, except those that it has changed."""
    for persona in coverage_personas():
        last = versions.latest(connection, team, persona.name)
        if last is None or (last.origin == BUILT_IN and last.persona != persona):
            versions.save(connection, team, persona, BUILT_IN)


def cast(connection: Connection, team: str, pipeline: Sequence[str]) -> tuple[Stage, ...]:
    """`pipeline` is persona names, or `coverage` alone. A persona that plays twice has `name-2` as its second stage."""
    own = [persona.name for persona in coverage_personas()]
    names = own if list(pipeline) == [COVERAGE] else list(pipeline)
    if set(names) & set(own):
        install_built_in(connection, team)
    stages: list[Stage] = []
    for name in names:
        versions.borrow(connection, team, name)
        stage, count = name, 1
        while any(each.name == stage for each in stages):
            count += 1
            stage = f"{name}-{count}"
        stages.append(Stage(name=stage, persona=name, version=versions.get(connection, team, name).version))
    return tuple(stages)


def pipeline_name(pipeline: Sequence[str]) -> str:
    return " > ".join(pipeline)
