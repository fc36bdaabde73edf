"""Pipelines: those that applications name, and the stages and persona versions that a new run is pinned to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel
from sqlalchemy import Connection

from perdure.core import applications
from perdure.core.model import Frozen
from perdure.engine.services import Services
from perdure.engine.signatures import StageFunction
from perdure.personas import versions
from perdure.personas.persona import Persona
from perdure.store.runs import Run, Stage
from perdure.tools.references import Reference

if TYPE_CHECKING:
    from perdure.engine.results import Result

MOST_STAGES = 100


class Report(Frozen):
    """Markdown for people, about one run or one round."""

    title: str
    body: str
    summary: str | None = None
    """One line, which is what an agent that is woken by the run is told."""
    key: str | None = None
    """Two reports with the same key are delivered once. Default: one for each run."""


class Outcome(Frozen):
    """What came of one subject in a round."""

    subject: str
    status: str
    """`quiet` if screening found nothing new, `waiting` if it was not reached, or else its run's status."""
    reason: str | None = None
    output: Any = None
    """Its run's output, or for a quiet subject what `screen` returned."""


class Round(Frozen):
    """One tick's pass over all of an agent's subjects."""

    agent: str
    tick: datetime
    """In the time zone of the agent's schedule."""
    previous_closed_at: datetime | None
    outcomes: tuple[Outcome, ...]


@dataclass(frozen=True, kw_only=True)
class Pipeline:
    """A pipeline that an application names. Only `name` and `stages` are needed."""

    name: str
    description: str = ""
    """What its NAT function says of itself."""
    stages: Sequence[StageFunction | Persona]
    personas: Sequence[Persona] = ()
    """Given to each team that has none of its own by the same name."""
    consults: Sequence[str] = ()
    """The stages that `context.consult` the persona of their own name."""
    subject: Callable[[str], str] | None = None
    """Checks a subject and spells it one way. With this, a run reads only its subject and has no text or user."""
    usage: str = ""
    """What to tell someone who gives such a pipeline text instead."""
    dated: bool = False
    """Whether a run that is given no as-of date is as of the day on which it begins."""
    options: type[BaseModel] | None = None
    """The options that its runs take. With `subject`, they are the keys of its NAT function."""
    at_once: int = 100
    """How many of its runs one command works on at a time."""
    screen: Callable[[Services, Run], str | None] | None = None
    """Given the run that a tick would start, returns some text if it would find nothing new. It is then not made."""
    digest: Callable[[Connection, Round], Report] | None = None
    """Closes each round. Runs that no event started are then reported only there."""
    report: Callable[[Connection, Run], Report | None] | None = None
    """What is delivered for a run, in place of its output."""
    result: Callable[[Services, Run, "Result"], "Result"] | None = None
    """Adds fields to a run's result."""
    page: Callable[[Any], str] | None = None
    """Given a run's output, the address of the console's page that shows it."""

    @property
    def all_personas(self) -> list[Persona]:
        return [*self.personas, *(each for each in self.stages if isinstance(each, Persona))]

    def function_of(self, stage: str) -> StageFunction | None:
        return next((each for each in self.stages if callable(each) and each.__name__ == stage), None)


@cache
def named() -> dict[str, Pipeline]:
    return applications.by_name("pipeline", [(each.name, each) for each in applications.provided("pipelines")])


def find(pipeline: str | Sequence[str]) -> Pipeline | None:
    """The application's pipeline of that name. It stands alone, so a longer list is never one."""
    return named().get(pipeline if isinstance(pipeline, str) else name_of(pipeline))


def name_of(pipeline: Sequence[str]) -> str:
    return " > ".join(pipeline)


def is_function(name: str) -> bool:
    """Whether an entry of a pipeline is `module:function`. No persona's name has a colon."""
    return ":" in name


def built_in_personas() -> dict[str, Persona]:
    return {persona.name: persona for pipeline in named().values() for persona in pipeline.all_personas}


def install_personas(connection: Connection, team: str) -> None:
    for persona in built_in_personas().values():
        versions.install(connection, team, persona)


def pin_persona(connection: Connection, team: str, name: str, stage: str) -> Stage:
    """The latest version of the persona, to play `stage`."""
    if persona := built_in_personas().get(name):
        versions.install(connection, team, persona)
    versions.borrow(connection, team, name)
    return Stage(name=stage, persona=name, version=versions.get(connection, team, name).version)


def pin(connection: Connection, team: str, pipeline: Sequence[str], folders: Sequence[str] = ()) -> tuple[Stage, ...]:
    """The stages of a new run. A persona or function that has two has `name-2` as its second.

    `pipeline` is an application's pipeline alone, or personas and functions. `folders` hold the functions' modules.
    """
    if known := find(pipeline):
        return tuple(_pin_own(connection, team, known, each) for each in known.stages)
    stages: list[Stage] = []
    for entry in pipeline:
        name = base = entry.rpartition(":")[2].rpartition(".")[2] if is_function(entry) else entry
        count = 1
        while any(each.name == name for each in stages):
            count += 1
            name = f"{base}-{count}"
        if not is_function(entry):
            stages.append(pin_persona(connection, team, entry, name))
        elif isinstance(entry, Reference):
            stages.append(Stage(name=name, function=str(entry), folders=tuple(filter(None, [entry.folder]))))
        else:
            stages.append(Stage(name=name, function=entry, folders=tuple(folders)))
    return tuple(stages)


def titles(run: Run) -> tuple[str, ...]:
    """What Temporal shows for each stage."""
    is_named = find(run.pipeline) is not None
    return tuple(stage.name.capitalize() if is_named else stage.name for stage in run.stages)


def _pin_own(connection: Connection, team: str, pipeline: Pipeline, stage: StageFunction | Persona) -> Stage:
    name = stage.name if isinstance(stage, Persona) else stage.__name__
    if isinstance(stage, Persona) or name in pipeline.consults:
        return pin_persona(connection, team, name, name)
    return Stage(name=name)
