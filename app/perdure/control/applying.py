"""`perdure apply`: everything in the files takes effect, or nothing does."""

from pathlib import Path

from sqlalchemy import Connection

from perdure.activities.casting import coverage_personas
from perdure.activities.messages import COVERAGE
from perdure.activities.services import Services
from perdure.activities.toolbox import find_tool, tools_of
from perdure.budget import operator_caps
from perdure.control.agent_files import agent_in
from perdure.core.errors import InputError, NewerFormatError
from perdure.core.settings import FILE_NAME
from perdure.core.spelling import suggest
from perdure.core.yamlfile import Document, read_documents
from perdure.personas import versions
from perdure.personas.persona import FORMAT as PERSONA_FORMAT
from perdure.personas.persona import MAIN_MODEL, Persona
from perdure.personas.versions import Change
from perdure.triggers import roster
from perdure.triggers.agent import FORMAT as AGENT_FORMAT
from perdure.triggers.agent import Agent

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
        change = roster.save(connection, team, found)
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
