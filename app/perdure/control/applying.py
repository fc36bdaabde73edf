"""`perdure apply`: everything in the files takes effect, or nothing does."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Connection

from perdure.activities.messages import COVERAGE
from perdure.agents import registry
from perdure.agents.cron import Schedule
from perdure.agents.definition import FORMAT as AGENT_FORMAT
from perdure.agents.definition import Agent, Folder
from perdure.budget import operator_caps
from perdure.core.errors import InputError, NewerFormatError
from perdure.core.settings import FILE_NAME
from perdure.core.text import suggest
from perdure.core.yamlfile import Document, read_documents
from perdure.engine.pipelines import coverage_personas
from perdure.engine.services import Services
from perdure.engine.toolbox import find_tool, tools_of
from perdure.equity.watchlists import symbols_in
from perdure.personas import versions
from perdure.personas.persona import FORMAT as PERSONA_FORMAT
from perdure.personas.persona import MAIN_MODEL, Persona
from perdure.personas.versions import Change

FORMATS = {"persona": PERSONA_FORMAT, "agent": AGENT_FORMAT}


def apply_path(services: Services, path: Path, team: str, *, dry_run: bool = False) -> list[Change]:
    documents, problems = _documents(path), []
    with services.database.read() as connection:
        known = {*versions.names(connection, team), *(each.name for each in coverage_personas())}
    known |= {str(each.data.get("name")) for each in documents if each.data.get("kind") == "persona"}
    defined: dict[tuple[str, str], tuple[Persona | Agent, Document]] = {}
    for document in documents:
        try:
            found = (
                _persona(services, document) if _kind(document) == "persona" else agent_in(services, document, known)
            )
        except InputError as error:
            problems.append(str(error))
            continue
        if (first := defined.setdefault((found.kind, found.name), (found, document))[1]) is not document:
            problems.append(f"{document.where(['name'])}: `{found.name}` is also defined at {first.where()}. Keep one.")
    if problems:
        raise InputError("\n".join([*problems, "Nothing was applied."]))
    with services.database.write() as connection:
        changes = [_save(connection, team, found, document) for found, document in defined.values()]
        if dry_run:
            connection.rollback()
    return changes


def check_persona(services: Services, persona: Persona) -> None:
    if problem := _problem_in(services, persona):
        raise InputError(f"The persona `{persona.name}` cannot be used. {problem[1]}")


def _save(connection: Connection, team: str, found: Persona | Agent, document: Document) -> Change:
    if isinstance(found, Persona):
        change = versions.save(connection, team, found, document.path.name)
    else:
        change = registry.save(connection, team, found)
    held = operator_caps.in_force(connection, team, found.kind, found.name, found.budget).given()
    differing = {name: cap for name, cap in held.items() if cap != found.budget.given().get(name)}
    return change.model_copy(update={"operator_caps": differing})


def _documents(path: Path) -> list[Document]:
    files = [path]
    if path.is_dir():
        visible = (
            each
            for each in sorted(path.rglob("*"))
            if not any(part.startswith(".") for part in each.relative_to(path).parts)
        )
        files = [each for each in visible if each.suffix.lower() in (".yaml", ".yml") and each.name != FILE_NAME]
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


def _persona(services: Services, document: Document) -> Persona:
    persona = document.validate(Persona)
    if any(":" in tool for tool in persona.tools):
        folders = [str(document.path.resolve().parent / each) for each in persona.import_paths or [""]]
        persona = persona.model_copy(update={"import_paths": tuple(folders)})
    if problem := _problem_in(services, persona):
        raise InputError(f"{document.where(problem[0])}: {problem[1]}")
    return persona


def _problem_in(services: Services, persona: Persona) -> tuple[list[str | int], str] | None:
    """What is wrong that only the settings and the tools can show, and where in the definition it is."""
    if persona.name == COVERAGE:
        return ["name"], f"`{COVERAGE}` names the built-in pipeline. Choose another name."
    for index, reference in enumerate(persona.tools):
        try:
            find_tool(services, persona, reference)
        except InputError as error:
            return ["tools", index], str(error)
    names = tools_of(services, persona)
    for index, name in enumerate(persona.autonomy.approve_tools):
        if name not in names and name not in persona.tools:
            return ["autonomy", "approve_tools", index], f"`{name}` is not one of its tools. {suggest(name, names)}"
    for key, model in (("model", persona.model), ("fallback", persona.fallback)):
        if model not in (None, MAIN_MODEL, *services.settings.llms):
            return [key], f"No model `{model}` is declared under `llms`. {suggest(str(model), services.settings.llms)}"
    return None


def agent_in(services: Services, document: Document, personas: Collection[str]) -> Agent:
    agent, folder = document.validate(Agent), document.path.resolve().parent
    is_coverage = agent.pipeline == (COVERAGE,)

    @contextmanager
    def at(*location: str | int) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{document.where(location)}: {error}") from None

    def absolute(path: str) -> str:
        return path if "://" in path else str(folder / Path(path).expanduser())

    for index, name in enumerate(() if is_coverage else agent.pipeline):
        with at("pipeline", index):
            if name not in personas:
                hint = (
                    "It is a whole pipeline, and stands alone."
                    if name == COVERAGE
                    else suggest(name, [*personas, COVERAGE])
                )
                raise InputError(f"There is no persona `{name}`. {hint}")
    for index, trigger in enumerate(agent.triggers):
        with at("triggers", index):
            if isinstance(trigger, Schedule):
                trigger.check()
    with at("watchlist"):
        subjects = [*agent.subjects, *(symbols_in(Path(absolute(agent.watchlist))) if agent.watchlist else ())]
    edgar = agent.edgar and absolute(agent.edgar)
    if agent.poll_seconds or (is_coverage and agent.schedules):
        with at("subjects"):
            if not subjects:
                raise InputError("This agent needs companies to look at. Give it `subjects` or a `watchlist`.")
        with at("edgar"):
            services.edgar(services.source(edgar))
    if is_coverage or agent.poll_seconds:
        from perdure.equity.edgar.company import clean_symbol

        with at("subjects"):
            subjects = [clean_symbol(each) for each in subjects]
    deliver = [
        each.model_copy(update={"folder": absolute(each.folder)}) if isinstance(each, Folder) else each
        for each in agent.deliver
    ]
    resolved = {
        "subjects": tuple(dict.fromkeys(subjects)),
        "watchlist": None,
        "edgar": edgar,
        "deliver": tuple(deliver),
    }
    return agent.model_copy(update=resolved)
