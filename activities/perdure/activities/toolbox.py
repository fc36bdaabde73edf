"""Finds the tools that a persona names."""

from typing import Any

from pydantic import BaseModel

from perdure.activities.builtin_tools import built_in
from perdure.activities.services import Services
from perdure.core.errors import InputError
from perdure.core.spelling import suggest
from perdure.llm.messages import ToolSpec
from perdure.personas import references
from perdure.personas.context import LOG_TOOL
from perdure.personas.persona import Persona
from perdure.personas.tools import Tool, ToolContext


def find_tool(services: Services, persona: Persona, reference: str) -> Tool:
    if ":" in reference:
        return references.load(reference, persona.import_paths)
    own = _built_in(services)
    if reference in own:
        return own[reference]
    if reference in services.settings.functions:
        return services.once(("function", reference), lambda: _from_nat(services, reference))
    raise InputError(
        f"There is no tool `{reference}`. {suggest(reference, [*own, *services.settings.functions])} "
        "One of your own is written `module:function`."
    )


def tools_of(services: Services, persona: Persona, *, with_log: bool = False) -> dict[str, Tool]:
    """By the names that the model calls them."""
    named = dict.fromkeys([*persona.tools, *([LOG_TOOL] if with_log else [])])
    found = {tool.spec.name: tool for tool in (find_tool(services, persona, each) for each in named)}
    if len(found) < len(named):
        raise InputError(f"Two tools of `{persona.name}` have the same name. Rename one.")
    return found


def needs_approval(services: Services, persona: Persona, name: str) -> bool:
    """A persona may list the tool as the model calls it, or as `tools` names it."""
    listed = persona.autonomy.approve_tools
    return name in listed or any(
        find_tool(services, persona, each).spec.name == name for each in persona.tools if each in listed
    )


def is_built_in(services: Services, tool: Tool) -> bool:
    return _built_in(services).get(tool.spec.name) is tool


def _built_in(services: Services) -> dict[str, Tool]:
    return services.once(("tools",), lambda: built_in(services))


def _from_nat(services: Services, name: str) -> Tool:
    function = services.toolkit.function(name)

    def call(given: BaseModel, _context: ToolContext) -> Any:
        return services.toolkit.wait(function.ainvoke(given))

    schema = function.input_schema
    return Tool(
        ToolSpec(name=name, description=function.description or name, parameters=schema.model_json_schema()),
        schema,
        call,
    )
