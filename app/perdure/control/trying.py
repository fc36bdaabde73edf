"""Shows and calls any tool for a person, with no model and no worker."""

import json
import secrets
from collections.abc import Sequence
from concurrent.futures import wait
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal, NoReturn

from pydantic import BaseModel, ValidationError

from perdure.core.errors import InputError, NotSentError, PerdureError, RunError, UnavailableError
from perdure.core.model import Frozen
from perdure.core.names import check_name
from perdure.core.text import storable
from perdure.core.threads import in_thread
from perdure.core.yamlfile import explain_all
from perdure.engine import mcp_tools, pipelines, starting, toolbox
from perdure.engine.services import Services
from perdure.engine.tool_results import shown
from perdure.memory.screening import redact
from perdure.personas.persona import Persona
from perdure.store import runs
from perdure.store.runs import Request, Run, Stage
from perdure.tools.functions import Tool, ToolContext

PIPELINE = "tools call"
_STAGE = "call"
_UNKNOWN = "The call may or may not have happened."


class Listed(Frozen):
    name: str
    """As a persona names it."""
    model_name: str
    source: Literal["built-in", "application", "function", "nat", "mcp"]
    effect: Literal["read-only", "idempotent", "once"]
    description: str
    parameters: dict[str, Any]


class Caller(Frozen):
    """Whose data a tool reaches. `persona` lends its memory policy and its file stores."""

    team: str
    user: str | None = None
    subject: str | None = None
    persona: str | None = None


def listing(services: Services, references: Sequence[str]) -> tuple[list[Listed], list[PerdureError]]:
    """The tools and servers named, or else all, with the failures of those that could not be listed."""
    settings = services.settings
    enabled = [name for name, each in settings.mcp_servers.items() if not each.disabled]
    wanted = dict.fromkeys(references or [*toolbox.named_tools(services), *settings.functions, *enabled])
    found, failures = dict[str, Listed](), list[PerdureError]()
    # Servers start side by side. The rest are found in turn, since that imports modules.
    served = {each: in_thread(partial(_listed, services, each)) for each in wanted if each in enabled}
    for reference in wanted:
        try:
            listed = served[reference].result() if reference in served else _listed(services, reference)
            found |= {each.name: each for each in listed}
        except PerdureError as error:
            if references:
                raise
            failures.append(error)
    return list(found.values()), failures


def call(services: Services, reference: str, words: Sequence[str], caller: Caller) -> Any:
    """The tool's result, as JSON. `words` are one JSON object, or `key=value` pairs. The effect is real."""
    check_name(caller.team, "team")
    starting.check_inputs([_STAGE], [PIPELINE], user=caller.user, subject=caller.subject)
    tool = _find(services, reference)
    arguments = _arguments(tool, words)
    # These learn from a run whose data they may reach, and what they write names it as its source.
    needs_run = reference in toolbox.named_tools(services)
    if tool.built_in and reference.startswith("file_") and not caller.persona:
        raise InputError(f"`{reference}` works on a persona's memory files. Name the persona with --persona.")
    context = ToolContext(
        run_id=_record(services, reference, caller).id if needs_run else "",
        team=caller.team,
        user=caller.user,
        stage=_STAGE,
        subject=caller.subject,
        as_of=None,
        key=secrets.token_hex(16),
        ask=_no_model,
    )
    calling = in_thread(lambda: tool.invoke(arguments, context))
    doubt = "" if tool.read_only else f" {_UNKNOWN}"
    if not wait([calling], tool.timeout).done:
        raise UnavailableError(f"`{reference}` did not finish in {tool.timeout:g} s.{doubt}")
    error = calling.exception()
    if isinstance(error, UnavailableError) and not isinstance(error, NotSentError):
        raise UnavailableError(f"{doubt} {redact(str(error))}".strip())
    if isinstance(error, InputError | NotSentError):
        raise error
    if error is not None:
        kind = "" if isinstance(error, PerdureError) else f"{type(error).__name__}: "
        raise RunError(f"`{reference}` failed. {kind}{redact(storable(str(error)))}")
    try:
        text = storable(shown(result := calling.result())[0])
        with suppress(ValueError):  # A table or an attachment alone is shown as text.
            return text if isinstance(result, str) else json.loads(text)
        return text
    except ValueError as unwritable:
        raise RunError(f"`{reference}` ended, but its result is not JSON: {unwritable}") from None


def _find(services: Services, reference: str) -> Tool:
    """A function's module may lie in the working folder."""
    asker = Persona(name=_STAGE, instructions=PIPELINE, import_paths=(str(Path.cwd()),))
    return toolbox.find_tool(services, asker, reference)


def _listed(services: Services, reference: str) -> list[Listed]:
    if selection := toolbox.selection_in(services, reference):
        return [
            _described(each.reference, each.tool, "mcp") for each in mcp_tools.offers_of(services, selection, reference)
        ]
    tool = _find(services, reference)
    if ":" in reference:
        return [_described(reference, tool, "function")]
    if reference in toolbox.named_tools(services):
        return [_described(reference, tool, "built-in" if tool.built_in else "application")]
    return [_described(reference, tool, "nat")]


def _described(name: str, tool: Tool, source: str) -> Listed:
    effect = "read-only" if tool.read_only else "idempotent" if tool.idempotent else "once"
    named = {"name": name, "model_name": tool.spec.name, "source": source, "effect": effect}
    return Listed.model_validate(named | {"description": tool.spec.description, "parameters": tool.spec.parameters})


def _arguments(tool: Tool, words: Sequence[str]) -> BaseModel:
    if len(words) == 1 and words[0].lstrip().startswith("{"):
        try:
            given = json.loads(words[0])
        except (ValueError, RecursionError) as error:
            raise InputError(f"The arguments are not JSON ({error}). Put the object in single quotes.") from None
    else:
        given = {}
        for word in words:
            key, equals, text = word.partition("=")
            if not (key and equals):
                raise InputError("Give the arguments as `key=value` pairs, or as one JSON object.")
            if key in given:
                raise InputError(f"`{key}` is given twice. Write a list as JSON, as in {key}='[1, 2]'.")
            given[key] = _value(text, tool.spec.parameters.get("properties", {}).get(key))
    try:
        return tool.parse(given)
    except ValidationError as error:
        raise InputError(explain_all(error, tool.arguments)) from None


def _value(text: str, schema: object) -> object:
    """JSON, unless the parameter takes text: `zip=02134` and `version=1.10` must stay as they were typed."""
    if "string" not in types_of(schema):
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            pass
    return text


def types_of(schema: object) -> list[str]:
    """The JSON types that a parameter's schema names outright."""
    if not isinstance(schema, dict):
        return []
    own = schema.get("type", [])
    choices = [each for key in ("anyOf", "oneOf") if isinstance(schema.get(key), list) for each in schema[key]]
    named = [*(own if isinstance(own, list) else [own]), *(kind for each in choices for kind in types_of(each))]
    return list(dict.fromkeys(map(str, named)))


def _record(services: Services, reference: str, caller: Caller) -> Run:
    """A run that is complete from the first, so that no worker takes it up."""
    with services.database.write() as connection:
        stage = Stage(name=_STAGE)
        if caller.persona:
            stage = pipelines.pin_persona(connection, caller.team, caller.persona, _STAGE)
        request = Request(text=reference, options=starting.options_for(services))
        whose = {"team": caller.team, "user": caller.user, "subject": caller.subject}
        run = Run(pipeline=PIPELINE, stages=(stage,), request=request, status="completed", queue="", **whose)
        return runs.create(connection, run)


def _no_model(_question: str) -> NoReturn:
    raise RunError("It asks a model with `context.ask`, and this command has none. Try it in a run.")
