"""`perdure apply`: everything in the files takes effect, or nothing does."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

from sqlalchemy import Connection, select

from perdure.agents import registry
from perdure.agents.cron import Schedule
from perdure.agents.definition import FORMAT as AGENT_FORMAT
from perdure.agents.definition import Agent, agent_type
from perdure.budget import operator_caps
from perdure.core import applications
from perdure.core.errors import InputError, NewerFormatError
from perdure.core.settings import FILE_NAME
from perdure.core.text import storable, suggest
from perdure.core.yamlfile import Document, Location, read_documents
from perdure.delivery.targets import Folder, require_extras
from perdure.engine import pipelines, signatures
from perdure.engine.services import Services
from perdure.engine.toolbox import problem_in
from perdure.personas import versions
from perdure.personas.persona import FORMAT as PERSONA_FORMAT
from perdure.personas.persona import Persona
from perdure.personas.versions import Change
from perdure.store.database import insert_new
from perdure.store.tables import applied_paths
from perdure.tools import references

D = TypeVar("D", Persona, Agent)

FORMATS = {"persona": PERSONA_FORMAT, "agent": AGENT_FORMAT}


def apply_paths(services: Services, paths: Sequence[Path], team: str, *, dry_run: bool = False) -> list[Change]:
    documents, problems = [document for path in paths for document in _documents(path)], []
    coming = {str(each.data.get("name")) for each in documents if each.data.get("kind") == "persona"}
    known = _personas_of(services, team) | coming
    defined: dict[tuple[str, str], tuple[Persona | Agent, Document]] = {}
    for document in documents:
        try:
            is_persona = _kind(document) == "persona"
            found = _persona(services, document, team, coming) if is_persona else agent_in(services, document, known)
        except InputError as error:
            problems.append(str(error))
            continue
        if (first := defined.setdefault((found.kind, found.name), (found, document))[1]) is not document:
            problems.append(f"{document.where(['name'])}: `{found.name}` is also defined at {first.where()}. Keep one.")
    if problems:
        raise InputError("\n".join([*problems, "Nothing was applied."]))
    with services.database.write() as connection:
        changes = [_save(connection, team, found, document.path.name) for found, document in defined.values()]
        for path in paths:
            insert_new(connection, applied_paths, {"team": team, "path": storable(str(path.resolve()))})
        if dry_run:
            connection.rollback()
    return changes


def applied(services: Services) -> list[tuple[str, Path]]:
    """Each file or folder that has been applied and is still there, with its team."""
    with services.database.read() as connection:
        rows = connection.execute(select(applied_paths)).all()
    return [(team, Path(path)) for team, path in rows if Path(path).exists()]


def unfolded(given: Sequence[Persona | Agent]) -> list[Persona | Agent]:
    """With the personas that they hold whole, in a pipeline or as tools, and each of those before its holder."""
    if not all(isinstance(each, Persona | Agent) for each in given):
        raise InputError("Only Personas and Agents can be applied. Give each as an argument of its own.")
    agents = [each for each in given if isinstance(each, Agent)]
    held = [*(each for each in given if isinstance(each, Persona)), *(one for each in agents for one in each.personas)]
    return [*(one for each in held for one in (*each.delegates, each)), *agents]


def apply_objects(
    services: Services, given: Sequence[Persona | Agent], team: str, *, imports: bool = True
) -> list[Change]:
    """As from a file in the working folder. Unless it `imports`, no tool or stage is loaded to be checked."""
    definitions = unfolded(given)
    personas = [_with_targets(each, Path.cwd()) for each in definitions if isinstance(each, Persona)]
    coming = {each.name for each in personas}
    for persona in personas:
        if problem := problem_in(services, persona, team, coming, imports=imports):
            raise InputError(f"The persona `{persona.name}` cannot be used. {problem[1]}")
    known = _personas_of(services, team) | coming
    agents = [
        _resolved(services, each, Path.cwd(), known, partial(_place_in, each), imports=imports)
        for each in definitions
        if isinstance(each, Agent)
    ]
    with services.database.write() as connection:
        return [_save(connection, team, each, "Python") for each in list[Persona | Agent]([*personas, *agents])]


def _personas_of(services: Services, team: str) -> set[str]:
    with services.database.read() as connection:
        return {*versions.names(connection, team), *pipelines.built_in_personas()}


def _place_in(agent: Agent, location: Location) -> str:
    return f"`{location[0]}` of the agent {agent.name}"


def _save(connection: Connection, team: str, found: Persona | Agent, origin: str) -> Change:
    if isinstance(found, Persona):
        change = versions.save(connection, team, found, origin)
    else:
        change = registry.save(connection, team, found)
    held = operator_caps.in_force(connection, team, found.kind, found.name, found.budget).given()
    differing = {name: cap for name, cap in held.items() if cap != found.budget.given().get(name)}
    return change.model_copy(update={"operator_caps": differing})


def files_in(folder: Path) -> list[Path]:
    """Its YAML files at any depth, but for the settings and what is hidden."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(parent, name) for name in names if not name.startswith(".") and name != FILE_NAME]
    return sorted(each for each in found if each.suffix.lower() in (".yaml", ".yml"))


def _documents(path: Path) -> list[Document]:
    files = files_in(path) if path.is_dir() else [path]
    if documents := [document for file in files for document in read_documents(file)]:
        return documents
    raise InputError(f"{path} defines nothing. Write YAML that begins with `kind: persona` or `kind: agent`.")


def _kind(document: Document) -> str:
    kind, written = str(document.data.get("kind", "")), document.data.get("format")
    if kind not in FORMATS:
        raise InputError(f"{document.where(['kind'])}: `kind` is {kind or 'missing'}. {suggest(kind, FORMATS)}")
    if isinstance(written, int) and written > FORMATS[kind]:
        raise NewerFormatError(document.where(["format"]), written, FORMATS[kind])
    return kind


def _persona(services: Services, document: Document, team: str, coming: Collection[str]) -> Persona:
    persona = _with_targets(document.validate(Persona), document.path.resolve().parent)
    if any(":" in tool for tool in persona.tools):
        folders = [str(document.path.resolve().parent / each) for each in persona.import_paths or [""]]
        persona = persona.model_copy(update={"import_paths": tuple(folders)})
    if problem := problem_in(services, persona, team, coming):
        raise InputError(f"{document.where(problem[0])}: {problem[1]}")
    return persona


def agent_in(services: Services, document: Document, personas: Collection[str]) -> Agent:
    return _resolved(
        services, document.validate(agent_type()), document.path.resolve().parent, personas, document.where
    )


def _resolved(
    services: Services,
    agent: Agent,
    folder: Path,
    personas: Collection[str],
    where: Callable[[Location], str],
    *,
    imports: bool = True,
) -> Agent:
    """Checked, with its paths made absolute and its subjects spelt one way."""

    @contextmanager
    def at(*location: str | int) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{where(location)}: {error}") from None

    def absolute(path: str) -> str:
        return str(folder / Path(path).expanduser())

    if any(map(pipelines.is_function, agent.pipeline)):
        agent = agent.model_copy(update={"import_paths": tuple(map(absolute, agent.import_paths or [""]))})
    for index, name in enumerate(() if agent.named_pipeline else agent.pipeline):
        with at("pipeline", index):
            if imports or not pipelines.is_function(name):
                _check_stage(name, agent.import_paths, personas)
    for index, trigger in enumerate(agent.triggers):
        with at("triggers", index):
            if isinstance(trigger, Schedule):
                trigger.check()
    for keys in applications.provided("agent_keys"):
        agent = agent.model_copy(update=keys.resolve(agent, services, folder, at))
    subjects = agent.subjects
    with at("subjects"):
        if (pipeline := agent.named_pipeline) and pipeline.subject:
            subjects = tuple(map(pipeline.subject, subjects))
            if agent.schedules and not subjects:
                raise InputError(f"A tick of `{pipeline.name}` needs something to look at. Give the agent `subjects`.")
    return _with_targets(agent, folder).model_copy(update={"subjects": tuple(dict.fromkeys(subjects))})


def _with_targets(definition: D, folder: Path) -> D:
    """With its targets checked, and each folder that it delivers to made absolute."""
    require_extras(definition.deliver, f"the {definition.kind} {definition.name}")
    deliver = tuple(
        each.model_copy(update={"folder": str(folder / Path(each.folder).expanduser())})
        if isinstance(each, Folder)
        else each
        for each in definition.deliver
    )
    return definition.model_copy(update={"deliver": deliver})


def _check_stage(name: str, folders: Sequence[str], personas: Collection[str]) -> None:
    if pipelines.is_function(name):
        signatures.check_stage(references.load_stage(name, folders))
    elif name not in personas:
        whole = "It is a whole pipeline, and stands alone."
        hint = whole if pipelines.find(name) else suggest(name, [*personas, *pipelines.named()])
        others = "A new persona is applied before its agent or with it, and a function is written `module:function`."
        raise InputError(f"There is no persona `{name}`. {hint} {others}")
