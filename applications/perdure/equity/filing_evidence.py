"""The evidence behind a note, as data for a persona."""

from collections.abc import Iterable
from datetime import date
from typing import Any

from perdure.equity.analysis.charges import tagged_charges
from perdure.equity.analysis.flags import cautions, red_flags
from perdure.equity.analysis.guidance import against_guidance
from perdure.equity.analysis.liquidity import liquidity
from perdure.equity.analysis.panel import panel_of
from perdure.equity.checkpoints import Assignment, Remark
from perdure.equity.disclosures import Quote
from perdure.equity.edgar.source import Edgar
from perdure.equity.figures.parts import Breakdown
from perdure.equity.stages.gathering import gathered


def filing_evidence(edgar: Edgar, symbol: str, as_of: date) -> dict[str, Any]:
    """Empty parts are left out. A source is a number, whose address is under `sources`."""
    assignment = Assignment(run_id="", team="", symbol=symbol, as_of=as_of, inputs_digest="")
    research = gathered(edgar, assignment, lambda _subject: None)
    panel, told = panel_of(research), research.disclosures
    numbers: dict[str, int] = {}

    def cited(*accessions: str) -> dict[str, list[int]]:
        return {"sources": [numbers.setdefault(each, len(numbers) + 1) for each in accessions]}

    def said(remarks: Iterable[Remark]) -> list[dict[str, Any]]:
        return [{"text": each.text, **cited(*each.accessions)} for each in remarks]

    def quoted(quote: Quote) -> dict[str, Any]:
        asides = quote.model_dump(include={"heading", "is_of_year"}, exclude_defaults=True)
        return {"quote": quote.text, **asides, **cited(quote.accession)}

    def parts(breakdown: Breakdown) -> dict[str, Any]:
        fields = breakdown.model_dump(mode="json", exclude={"accession"}, exclude_defaults=True)
        return fields | cited(breakdown.accession)

    found = {
        "company": research.company.name,
        "period": panel.latest.label,
        "currency": panel.accounts.currency,
        "warnings": said(cautions(panel, research, as_of)),
        "red_flags": [{"title": each.title, **said([each])[0]} for each in red_flags(panel, research, as_of)],
        "one_off_items": [*said(tagged_charges(panel)), *(quoted(each.quote) for each in told.one_offs)],
        "without_one_off_items": [*map(quoted, told.without_one_offs)],
        "reasons": [{"metric": each.metric, "segment": each.segment, **quoted(each.quote)} for each in told.reasons],
        "segments": [*map(parts, told.breakdowns), *map(quoted, (*told.highlights, *told.revenue_base))],
        "liquidity": [*said(liquidity(panel)), *map(quoted, told.capital)],
        "guidance": [
            each.model_dump(mode="json", exclude={"accession"}, exclude_none=True) | cited(each.accession)
            for each in told.targets
        ],
        "against_guidance": said(against_guidance(panel, research)),
        "risk_factors": told.risks
        and {
            "new": told.risks.new,
            "gone": told.risks.gone,
            "since": told.risks.earlier.name,
            **cited(told.risks.report.accession, told.risks.earlier.accession),
        },
        "other_filings": [{"title": each.title, **quoted(each.quote)} for each in told.events if not each.weight],
        "insiders": [
            each.model_dump(exclude={"accessions"}, exclude_none=True) | cited(*each.accessions[-1:])
            for each in (told.insiders.trades if told.insiders else ())
        ],
        "sources": {str(number): research.company.cite(accession) for accession, number in numbers.items()},
    }
    return {name: value for name, value in found.items() if value}
