"""The tools that any persona may name. Whose data they reach comes from the run, never from their arguments."""

from typing import Annotated, Any

from pydantic import BaseModel, Field

from perdure.core.clock import today
from perdure.core.errors import InputError
from perdure.core.text import suggest
from perdure.engine import recall
from perdure.engine.file_tools import FileTools
from perdure.engine.services import Services
from perdure.engine.toolsets import LogTools, Toolset
from perdure.llm.messages import ToolSpec
from perdure.memory.selection import Kind
from perdure.personas.context import LOG_TOOL
from perdure.personas.conversation import quoted
from perdure.personas.persona import Persona
from perdure.tools import references
from perdure.tools.functions import Tool, ToolContext, from_function, tool


def built_in(services: Services) -> dict[str, Tool]:
    groups = [kind(services) for kind in (MemoryTools, FileTools, EquityTools, LogTools)]
    return {
        name: from_function(getattr(group, name))
        for group in groups
        for name in vars(type(group))
        if not name.startswith("_")
    }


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


class EquityTools(Toolset):
    @tool(read_only=True)
    def figures(
        self,
        ticker: str,
        context: ToolContext,
        metric: str | None = None,
        periods: Annotated[int, Field(ge=1, le=40)] = 4,
    ) -> list[dict[str, Any]]:
        """A company's filed figures for its latest periods, such as revenue, net_income or eps_diluted."""
        from perdure.equity.figures.history import company_figures

        run, _ = self.place(context)
        every = company_figures(self.services.edgar(run.request.source), ticker, context.as_of)
        wanted = [figure for figure in every if metric in (None, figure.metric)]
        if not wanted:
            raise ValueError(f"No such figures. The metrics are: {', '.join(sorted({each.metric for each in every}))}")
        ends = sorted({figure.period_end for figure in wanted})[-periods:]
        shown = {"metric", "fiscal_label", "period_end", "value", "unit", "source", "formula"}
        return [
            each.model_dump(mode="json", include=shown, exclude_none=True) for each in wanted if each.period_end in ends
        ]

    @tool(read_only=True)
    def filing_text(self, ticker: str, context: ToolContext, query: str = "", accession: str | None = None) -> str:
        """The passages that best match `query` in a company's latest earnings release, or in the filing named."""
        from perdure.equity.filing_text import filing_text

        edgar = self.services.edgar(self.place(context)[0].request.source)
        return filing_text(edgar, ticker, context.as_of or today(), query=query, accession=accession)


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
