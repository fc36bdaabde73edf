"""Finds the tools that a persona names: functions, NAT's, MCP servers', other personas, and those built in or added."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import cache
from typing import Annotated, Any, NoReturn

from pydantic import BaseModel, Field

from perdure.core import applications
from perdure.core.errors import InputError
from perdure.core.names import DEFAULT_TEAM
from perdure.core.text import one_line, suggest
from perdure.engine import mcp_tools, pipelines, recall
from perdure.engine.file_tools import FileTools
from perdure.engine.initiative_tools import ASK_USER, InitiativeTools
from perdure.engine.services import Services
from perdure.engine.toolsets import LogTools, Toolset
from perdure.llm.messages import ToolSpec
from perdure.memory.selection import Kind
from perdure.personas import versions
from perdure.personas.context import LOG_TOOL
from perdure.personas.conversation import quoted
from perdure.personas.persona import MAIN_MODEL, Delegate, Persona
from perdure.tools import references
from perdure.tools.functions import DEFAULT_TIMEOUT_SECONDS, Tool, ToolContext, from_function, tool
from perdure.tools.mcp.names import Selection, selection_of

HOSTED_TIMEOUT_SECONDS = 3600.0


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


_BUILT_IN = (MemoryTools, FileTools, LogTools, InitiativeTools)


def find_tool(services: Services, persona: Persona, reference: str, team: str = DEFAULT_TEAM) -> Tool:
    """One tool. The name of an MCP server is refused, since it stands for many."""
    if isinstance(reference, Delegate):
        return _from_persona(reference, reference.persona)
    if selection := selection_in(services, reference):
        offers = mcp_tools.offers_of(services, selection, reference)
        if selection.name is None:
            known = [each.reference for each in offers]
            raise InputError(f"`{reference}` is an MCP server. Name one of its tools. {suggest('', known)}")
        return offers[0].tool
    if ":" in reference:
        return references.load(reference, persona.import_paths)
    own, settings = named_tools(services), services.settings
    if reference in own:
        return own[reference]
    if reference in settings.functions:
        return services.once(("function", reference), lambda: _from_nat(services, reference))
    with services.database.read() as connection:
        if found := versions.latest(connection, team, reference) or versions.latest(
            connection, DEFAULT_TEAM, reference
        ):
            return _from_persona(reference, found.persona)
        known = [*own, *settings.functions, *settings.mcp_servers, *versions.names(connection, team)]
    raise InputError(
        f"There is no tool `{reference}`. {suggest(reference, known)} "
        "A function is written `module:function`, a persona is applied first or with it, and an MCP server is declared "
        "under `mcp_servers`."
    )


def selection_in(services: Services, reference: str) -> Selection | None:
    """What it selects of an MCP server. A server never takes the name of any other tool."""
    settings = services.settings
    if not settings.mcp_servers or ":" in reference:
        return None
    if reference in named_tools(services) or reference in settings.functions:
        return None
    return selection_of(reference, settings.mcp_servers)


def tools_of(
    services: Services, persona: Persona, team: str = DEFAULT_TEAM, *, with_log: bool = False
) -> dict[str, Tool]:
    """By the names that the model calls them. The first call waits for the persona's MCP servers to start."""
    found, served = _local_tools(services, persona, team, with_log=with_log), dict[str, str]()
    for reference, selection in _selections(services, persona.tools).items():
        for offer in mcp_tools.offers_of(services, selection, reference):
            name = offer.tool.spec.name
            if name in found and served.get(name) != offer.reference:
                raise InputError(
                    f"`{offer.reference}` and another tool of `{persona.name}` would both be called `{name}`. "
                    "Rename the other, or the server."
                )
            found[name], served[name] = offer.tool, offer.reference
    # A name that is misspelt, or that the server has since changed, would leave a tool unguarded.
    for reference, selection in _selections(services, persona.autonomy.approve_tools).items():
        if selection.name and selection.name not in found:
            raise InputError(
                f"`{reference}` is in the `approve_tools` of `{persona.name}`, and is not one of its tools. "
                f"{suggest(reference, served.values())}"
            )
    return found


def needs_approval(services: Services, persona: Persona, name: str, team: str = DEFAULT_TEAM) -> bool:
    """A persona may list the tool as the model calls it, or as `tools` could name it, or list its MCP server."""
    listed = persona.autonomy.approve_tools
    selections = _selections(services, listed)
    if name in listed or any(each.covers(name) for each in selections.values()):
        return True
    local = (each for each in persona.tools if each in listed and each not in selections)
    return any(find_tool(services, persona, each, team).spec.name == name for each in local)


def check_tools(services: Services, persona: Persona, team: str = DEFAULT_TEAM) -> None:
    """Refuse tools that no run could use. No MCP server is asked: one that is down is for the run to wait for."""
    _local_tools(services, persona, team)
    for selection in _selections(services, persona.tools).values():
        mcp_tools.check_entry(services, selection.server)


def check_persona(services: Services, persona: Persona, team: str = DEFAULT_TEAM) -> None:
    for each in (*persona.delegates, persona):
        if problem := problem_in(services, each, team):
            raise InputError(f"The persona `{each.name}` cannot be used. {problem[1]}")


def problem_in(
    services: Services, persona: Persona, team: str, coming: Collection[str] = (), *, imports: bool = True
) -> tuple[list[str | int], str] | None:
    """What is wrong that only the settings and the tools can show, and where in the definition it is.

    `coming` names the personas that are applied with it. No MCP server is started, so the names of its tools are left
    for the first turn of a run to check. Unless it `imports`, so is all that needs a worker's code and settings.
    """
    if (taken := pipelines.find(persona.name)) and persona.name not in taken.consults:
        return ["name"], f"`{persona.name}` names an application's pipeline. Choose another name."
    if not imports:
        return None
    served = _selections(services, persona.tools)
    taken_names = {*named_tools(services), *services.settings.functions, *served}
    later = {each for each in persona.tools if each in (*coming, persona.name) and each not in taken_names}
    for index, reference in enumerate(persona.tools):
        try:
            if reference in served:
                mcp_tools.check_enabled(services, served[reference].server)
            elif reference not in later:
                find_tool(services, persona, reference, team)
        except InputError as error:
            return ["tools", index], str(error)
    present = persona.model_copy(update={"tools": tuple(each for each in persona.tools if each not in later)})
    names = [*_local_tools(services, present, team), *served]
    for index, name in enumerate(persona.autonomy.approve_tools):
        guarded = selection_in(services, name)
        is_served = guarded and any(guarded.overlaps(each) for each in served.values())
        if name not in names and name not in persona.tools and not is_served:
            return ["autonomy", "approve_tools", index], f"`{name}` is not one of its tools. {suggest(name, names)}"
    for key, model in (("model", persona.model), ("fallback", persona.fallback)):
        if model and model != MAIN_MODEL and not services.has_model(model):
            return [key], f"No model `{model}` is declared under `llms`. {suggest(str(model), services.settings.llms)}"
    return None


def named_tools(services: Services) -> dict[str, Tool]:
    """Those that are built in, and those that applications add."""

    def gather() -> dict[str, Tool]:
        own = (tool for kind in _BUILT_IN for tool in _tools_in(kind, services))
        built_in = [replace(tool, built_in=True, asks_user=tool.spec.name == ASK_USER) for tool in own]
        added = [tool for given in applications.provided("tools") for tool in _tools_in(given, services)]
        found = applications.by_name("tool", [(tool.spec.name, tool) for tool in (*added, *built_in)])
        return found | {tool.spec.name: tool for tool in built_in}

    return services.once(("tools",), gather)


def _local_tools(services: Services, persona: Persona, team: str, *, with_log: bool = False) -> dict[str, Tool]:
    listed = dict.fromkeys([*persona.tools, *([LOG_TOOL] if with_log else [])])
    named = [each for each in listed if not selection_in(services, each)]
    found = {tool.spec.name: tool for tool in (find_tool(services, persona, each, team) for each in named)}
    if len(found) < len(named):
        raise InputError(f"Two tools of `{persona.name}` have the same name. Rename one.")
    return found


def _selections(services: Services, listed: Iterable[str]) -> dict[str, Selection]:
    return {each: selection for each in listed if (selection := selection_in(services, each))}


def _tools_in(given: type[Toolset] | Callable[..., Any], services: Services) -> list[Tool]:
    if not isinstance(given, type):
        return [from_function(given)]
    toolset = given(services)
    return [from_function(getattr(toolset, name)) for name in vars(given) if not name.startswith("_")]


class _Task(BaseModel):
    task: str = Field(
        pattern=r"\S", max_length=200_000, description="All that it needs: it sees nothing else of yours."
    )


def _from_persona(name: str, persona: Persona) -> Tool:
    def call(_task: BaseModel, _context: ToolContext) -> NoReturn:
        raise InputError(f"`{name}` is a persona. Try it with `perdure run`.")

    about = persona.role or one_line(persona.instructions, 200)
    description = f"Give a task to {persona.name}, another assistant, and get its answer. About it: {about}"
    spec = ToolSpec(name=name.replace(".", "_"), description=description, parameters=_task_schema())
    return Tool(spec, _Task, call, built_in=True, delegate=name)


@cache
def _task_schema() -> dict[str, Any]:
    return _Task.model_json_schema()


def _from_nat(services: Services, name: str) -> Tool:
    """One that uses a model is built anew for each call, against that call's gateway."""
    toolkit = services.toolkit
    uses_model = toolkit.uses_model(name)
    if uses_model:
        from perdure.engine import gateway_server

    function = toolkit.function(name, gateway_server.url() if uses_model else "")

    def call(given: BaseModel, context: ToolContext) -> Any:
        if not uses_model:
            return toolkit.wait(function.ainvoke(given))
        with context.gateway() as gateway:
            return toolkit.call_through(name, given.model_dump(exclude_unset=True), gateway.url, gateway.key)

    schema = function.input_schema
    spec = ToolSpec(name=name, description=function.description or name, parameters=schema.model_json_schema())
    return Tool(spec, schema, call, timeout=HOSTED_TIMEOUT_SECONDS if uses_model else DEFAULT_TIMEOUT_SECONDS)
