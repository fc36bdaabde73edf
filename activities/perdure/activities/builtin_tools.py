"""The tools that any persona may name. Whose data they reach comes from the run, never from their arguments."""

from typing import Annotated, Any

from pydantic import Field

from perdure.activities import remembering
from perdure.activities.file_tools import FileTools
from perdure.activities.run_tools import LogTools, RunTools
from perdure.activities.services import Services
from perdure.core.clock import today
from perdure.memory.selection import Kind
from perdure.personas.conversation import quoted
from perdure.personas.tools import Tool, ToolContext, from_function, tool


def built_in(services: Services) -> dict[str, Tool]:
    groups = [kind(services) for kind in (MemoryTools, FileTools, EquityTools, LogTools)]
    return {
        name: from_function(getattr(group, name))
        for group in groups
        for name in vars(type(group))
        if not name.startswith("_")
    }


class MemoryTools(RunTools):
    @tool(read_only=True)
    def memory_search(self, query: str, context: ToolContext, ticker: str | None = None) -> str:
        """Search long-term memory."""
        found = remembering.recall(self.services, *self.place(context), query, ticker=ticker)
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
        return remembering.write(
            self.services, *self.place(context), text, subject=subject, ticker=ticker, kind=kind, key=context.key
        )


class EquityTools(RunTools):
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
