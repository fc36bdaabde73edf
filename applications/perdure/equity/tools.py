"""The tools that any persona may name. They read the filings of the run that calls them, as of its date."""

from typing import Annotated, Any

from pydantic import Field

from perdure.equity.settings import edgar_of
from perdure.plugin import clock
from perdure.plugin.runs import ToolContext, Toolset, tool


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
        every = company_figures(edgar_of(self.services, run), ticker, context.as_of)
        wanted = [figure for figure in every if metric in (None, figure.metric)]
        if not wanted:
            raise ValueError(f"No such figures. The metrics are: {', '.join(sorted({each.metric for each in every}))}")
        ends = sorted({figure.period_end for figure in wanted})[-periods:]
        shown = {"metric", "fiscal_label", "period_end", "value", "unit", "source", "formula"}
        return [
            each.model_dump(mode="json", include=shown, exclude_none=True) for each in wanted if each.period_end in ends
        ]

    @tool(read_only=True)
    def filing_evidence(self, ticker: str, context: ToolContext) -> dict[str, Any]:
        """A company's latest period as its note has it, each item with its source: segments, management's reasons,
        one-off items, liquidity, guidance, red flags, risk factors, 8-Ks and insiders' trades."""
        from perdure.equity.filing_evidence import filing_evidence

        edgar = edgar_of(self.services, self.place(context)[0])
        return filing_evidence(edgar, ticker, context.as_of or clock.today())

    @tool(read_only=True)
    def filing_text(self, ticker: str, context: ToolContext, query: str = "", accession: str | None = None) -> str:
        """The passages that best match `query` in a company's latest earnings release, or in the filing named."""
        from perdure.equity.filing_text import filing_text

        edgar = edgar_of(self.services, self.place(context)[0])
        return filing_text(edgar, ticker, context.as_of or clock.today(), query=query, accession=accession)
