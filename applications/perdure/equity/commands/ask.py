"""`perdure ask`."""

from typing import TYPE_CHECKING, Annotated

import typer

from perdure.equity.commands import Edgar, filings
from perdure.plugin import clock
from perdure.plugin.commands import AsOf, Team, drive, emit, opened, past_date, say, tell

if TYPE_CHECKING:
    from perdure.equity.inquiry import Answer

app = typer.Typer()


@app.command()
def ask(
    ticker: Annotated[str, typer.Argument(metavar="TICKER|CIK")],
    question: str,
    edgar: Edgar = None,
    as_of: AsOf = None,
    team: Team = "default",
    no_model: Annotated[bool, typer.Option("--no-model", help="Show the evidence though a model is declared.")] = False,
) -> None:
    """Answer a question on a company from its filings and from memory, with citations."""
    from perdure.equity.inquiry import Inquiry
    from perdure.equity.pipelines import ASK
    from perdure.plugin.runs import check_pipeline

    day = past_date(as_of) or clock.today()
    with opened() as services:
        inquiry = Inquiry(services, team, ticker, question, filings(services, edgar), day)
        if no_model or not inquiry.prepare_model():
            answer = inquiry.answer()
        else:
            check_pipeline(services, team, [ASK])
            (result,) = drive(services, inquiry.start)
            reason = None if result.status == "completed" else f"{result.status}: {result.reason}"
            answer = inquiry.answer(result.output, result.run_id, reason)
    emit(answer, lambda: _show(answer))
    if answer.reason:
        tell(f"Run {answer.run_id} {answer.reason}")
        raise typer.Exit(1)


def _show(answer: "Answer") -> None:
    from perdure.equity.inquiry import Cited

    say(f"{answer.company} ({answer.ticker}), as of {answer.as_of}. Latest period: {answer.period} ({answer.basis}).")
    if not (answer.claims or answer.views):
        say("The model gave no answer that could be checked." if answer.run_id else "No model was asked.")
    if answer.dropped:
        say(f"Claims that failed the check and were dropped: {answer.dropped}.")
    numbers: dict[str, int] = {}
    for title, entries in (
        ("From a model's answer, checked against the filings", answer.claims),
        ("The model's view, not checked", [Cited(text=text, sources=()) for text in answer.views]),
        ("From the filings", answer.evidence),
        ("From memory", answer.memories),
    ):
        if entries:
            say(f"\n{title}:")
        for each in entries:
            marks = "".join(f"[{numbers.setdefault(source, len(numbers) + 1)}]" for source in each.sources)
            say(f"- {each.text} {marks}".rstrip())
    say("".join(f"\n[{number}] {source}" for source, number in numbers.items()))
