"""Finds the tools that a persona names: its own functions, NAT's, and those built in or added by applications."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any

from pydantic import BaseModel, Field

from perdure.core import applications
from perdure.core.errors import InputError
from perdure.core.text import suggest
from perdure.engine import pipelines, recall
from perdure.engine.file_tools import FileTools
from perdure.engine.services import Services
from perdure.engine.toolsets import LogTools, Toolset
from perdure.llm.messages import ToolSpec
from perdure.memory.selection import Kind
from perdure.personas.context import LOG_TOOL
from perdure.personas.conversation import quoted
from perdure.personas.persona import MAIN_MODEL, Persona
from perdure.tools import references
from perdure.tools.functions import Tool, ToolContext, from_function, tool


class MemoryTools(Toolset):
    @tool(read_only=True)
    def memory_search(self, query: str, context: ToolContext, ticker: str | None = None) -> str:
        """Search long-term memory."""
        found = recall.recall(self.services, *self.place(context), query, ticker=ticker)
        return quoted(f"Memories for {query!r}", found) if found else f"No memory matches {query!r}."

    @tool(idempotent=True)
    def memory_write(
        self,
        text: str,
        context: ToolContext,
        subject: Annotated[str | None, Field(description="What it is about; replaces older facts on that.")] = None,
        ticker: str | None = None,
        kind: Kind = "fact",
    ) -> str:
        """Remember one fact for later runs."""
        return recall.write(
            self.services, *self.place(context), text, subject=subject, ticker=ticker, kind=kind, key=context.key
        )


_BUILT_IN = (MemoryTools, FileTools, LogTools)


def find_tool(services: Services, persona: Persona, reference: str) -> Tool:
    if ":" in reference:
        return references.load(reference, persona.import_paths)
    own = _named_tools(services)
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


def check_persona(services: Services, persona: Persona) -> None:
    if problem := problem_in(services, persona):
        raise InputError(f"The persona `{persona.name}` cannot be used. {problem[1]}")


def problem_in(services: Services, persona: Persona) -> tuple[list[str | int], str] | None:
    """What is wrong that only the settings and the tools can show, and where in the definition it is."""
    if (taken := pipelines.find(persona.name)) and persona.name not in taken.consults:
        return ["name"], f"`{persona.name}` names an application's pipeline. Choose another name."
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


def _named_tools(services: Services) -> dict[str, Tool]:
    def gather() -> dict[str, Tool]:
        built_in = [replace(tool, built_in=True) for kind in _BUILT_IN for tool in _tools_in(kind, services)]
        added = [tool for given in applications.provided("tools") for tool in _tools_in(given, services)]
        found = applications.by_name("tool", [(tool.spec.name, tool) for tool in (*added, *built_in)])
        return found | {tool.spec.name: tool for tool in built_in}

    return services.once(("tools",), gather)


def _tools_in(given: type[Toolset] | Callable[..., Any], services: Services) -> list[Tool]:
    if not isinstance(given, type):
        return [from_function(given)]
    toolset = given(services)
    return [from_function(getattr(toolset, name)) for name in vars(given) if not name.startswith("_")]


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
