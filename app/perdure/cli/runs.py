"""`perdure run`, `resume` and `runs`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from perdure.core.errors import InputError
from perdure.core.files import read_text
from perdure.core.text import one_line
from perdure.plugin.commands import AnyTeam, RunId, Team, conclude, drive, emit, opened, say, table

if TYPE_CHECKING:
    from perdure.engine.results import RunReport, StepReport

MAX_INPUTS_BYTES = 50_000_000

app = typer.Typer()
runs_app = typer.Typer(help="Inspect, answer, signal, cancel and fork runs.", no_args_is_help=True)


@app.command()
def run(
    persona: Annotated[
        str, typer.Argument(help="A persona or a `module:function`, or several joined by commas to run in that order.")
    ],
    text: Annotated[str | None, typer.Argument(help="What to ask.")] = None,
    inputs: Annotated[Path | None, typer.Option(metavar="FILE", help="One input a line; all run at once.")] = None,
    team: Team = "default",
    user: Annotated[str | None, typer.Option(help="Whose private memories the run reads and adds to.")] = None,
    thread: Annotated[str | None, typer.Option(metavar="ID", help="The conversation that the run continues.")] = None,
    subject: Annotated[
        str | None, typer.Option(help="What the run is about. Its state and memory are kept by this.")
    ] = None,
    attach: Annotated[list[Path] | None, typer.Option(metavar="FILE", help="An image or a PDF. Repeatable.")] = None,
) -> None:
    """Run a persona or a pipeline, durably and within its budget."""
    from perdure.engine import pipelines, starting
    from perdure.llm.attachments import attachments_of

    pipeline, folders = [name.strip() for name in persona.split(",")], [str(Path.cwd())]
    needs_text = subject is None and not pipelines.is_function(pipeline[0]) and not pipelines.find(pipeline)
    if (text is not None and inputs) or (text is None and inputs is None and needs_text):
        raise InputError("Give either the text to ask, in quotes, or --inputs FILE.")
    texts = [text or ""]
    if inputs:
        texts = list(filter(None, map(str.strip, read_text(inputs, max_bytes=MAX_INPUTS_BYTES).split("\n"))))
    about: dict[str, Any] = {"user": user, "thread": thread, "subject": subject}
    starting.check_inputs(pipeline, texts, **about)
    with opened() as services:
        starting.check_pipeline(services, team, pipeline, folders)
        about |= {"team": team, "folders": folders, "attached": attachments_of(attach or [])}
        conclude(drive(services, lambda queue: starting.start(services, queue, pipeline, texts, **about)))


@app.command()
def resume(run_id: Annotated[str | None, typer.Argument(metavar="[RUN]")] = None, team: AnyTeam = None) -> None:
    """Finish a run from its last step. With no RUN, every run that was interrupted or is paused."""
    from perdure.control.steering import interrupted
    from perdure.engine.lifecycle import adopt
    from perdure.engine.results import results_of
    from perdure.store import runs

    with opened() as services:
        with services.database.read() as connection:
            chosen = interrupted(services, team) if run_id is None else [runs.find(connection, run_id, team)]
        if not chosen:
            emit([], "No run is waiting to be resumed.")
            return
        if chosen[0].status not in runs.UNFINISHED:
            conclude(results_of(services, chosen))
        conclude(drive(services, lambda queue: [adopt(services, each, queue) for each in chosen]))


@runs_app.command("list")
def list_runs(
    team: AnyTeam = None,
    status: Annotated[str | None, typer.Option(help="Only runs with this status.")] = None,
    agent: Annotated[str | None, typer.Option(help="Only this agent's runs.")] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, max=10**9, help="How many. Default: 50, or all with --json.")
    ] = None,
) -> None:
    """List runs, newest first."""
    from typing import get_args

    from perdure.core.money import show_dollars
    from perdure.core.text import suggest
    from perdure.engine.results import results_of
    from perdure.plugin.commands import invocation
    from perdure.store import runs

    if status and status not in get_args(runs.Status):
        raise InputError(f"{status!r} is not a status. {suggest(status, get_args(runs.Status))}")
    with opened() as services:
        with services.database.read() as connection:
            found = runs.listing(
                connection, team=team, status=status, agent=agent, limit=limit or (None if invocation.json else 50)
            )
        results = results_of(services, found)
    rows = (
        (
            each.run_id,
            each.created_at,
            each.pipeline,
            each.subject,
            each.status,
            each.model_calls,
            show_dollars(each.usd) + (" at most" if each.usd != each.spent_usd else ""),
            one_line(each.reason or "", 80),
        )
        for each in results
    )
    headings = ["Run", "Began", "Pipeline", "Subject", "Status", ">Calls", ">Cost", "Reason"]
    emit(results, lambda: table(headings, rows, empty="There are no runs yet. `perdure run` starts one."))


@runs_app.command()
def show(
    run_id: RunId, full: Annotated[bool, typer.Option("--full", help="Print whole prompts and replies.")] = False
) -> None:
    """Show a run's steps, with their prompts, replies, tokens, cost and attempts."""
    from perdure.engine.results import report_of

    with opened() as services:
        report = report_of(services, run_id)
    emit(report, lambda: _show_report(report, full=full))


@runs_app.command()
def cancel(run_id: RunId) -> None:
    """End a run. A call in flight finishes; no other begins."""
    from perdure.control import steering
    from perdure.engine.results import results_of

    with opened() as services:
        results = results_of(services, [steering.cancel(services, run_id)])
    emit(results, f"Run {results[0].run_id} is cancelled.")


@runs_app.command()
def signal(run_id: RunId, text: str) -> None:
    """Send a message that the run's model reads at its next turn."""
    from perdure.control import steering

    with opened() as services:
        found = steering.signal(services, run_id, text)
    emit({"run_id": found.id}, f"Run {found.id} reads it at its next turn.")


@runs_app.command()
def answer(run_id: RunId, text: str) -> None:
    """Answer a run's question, and let it go on."""
    from perdure.cli.foreground import account_name, go_on
    from perdure.control import steering

    with opened() as services:
        conclude(go_on(services, steering.answer(services, run_id, text, by=account_name())))


@runs_app.command()
def fork(
    run_id: RunId,
    from_stage: Annotated[str, typer.Option("--from", metavar="STAGE", help="The first stage to do again.")],
    persona: Annotated[
        list[str] | None, typer.Option(metavar="NAME[@VERSION]", help="Play it with this version.")
    ] = None,
) -> None:
    """Do a run again from one stage, on a branch that leaves the original's notes and memory alone."""
    from perdure.control.steering import forked, start_fork
    from perdure.store import runs

    with opened() as services:
        with services.database.read() as connection:
            original = runs.find(connection, run_id)
        planned = forked(services, original, from_stage, persona or [])
        conclude(drive(services, lambda queue: [start_fork(services, planned, from_stage, queue)]))


def _show_report(report: "RunReport", *, full: bool) -> None:
    from perdure.core.money import show_dollars

    say(f"Run {report.run_id}: {' '.join(filter(None, [report.pipeline, report.subject]))}, {report.status}")
    pins = [
        f"{name} v{version}"
        + (f" (kept; the latest is v{newer})" if (newer := report.newer_personas.get(name)) else "")
        for name, version in report.personas.items()
    ]
    facts = {
        "Reason": report.reason,
        "Input": report.input if full else one_line(report.input, 200),
        "Fork of": report.forked_from,
        "Personas": ", ".join(pins),
        "Pruned": report.pruned_at and f"Its prompts and replies were deleted on {report.pruned_at:%Y-%m-%d}.",
        "Checkpoints": ", ".join(report.checkpoints),
        "Spent": f"{report.cost}, {report.tokens:,} tokens",
    }
    say("\n".join(f"{name + ':':<13}{value}" for name, value in facts.items() if value))
    for step in report.steps:
        cost = f", {step.input_tokens:,} + {step.output_tokens:,} tokens, {show_dollars(step.usd)}" * (
            step.kind == "model"
        )
        say(f"\n{step.stage}, turn {step.turn}: {step.kind} {step.name}{cost}, {len(step.attempts)} attempt(s)")
        for label, text in _exchange(step, full=full):
            say(f"  {label + ':':<11}{text if full else one_line(text, 160)}")


def _exchange(step: "StepReport", *, full: bool) -> list[tuple[str, str]]:
    lines = [(each.state, each.error or "in flight, or lost") for each in step.attempts if each.state != "settled"]
    if step.reply is None:
        return lines
    if step.kind == "tool":
        return [*lines, ("arguments", step.prompt), ("result", step.reply["text"])]
    messages = step.prompt["messages"] if full else step.prompt["messages"][-1:]
    said = [(each["role"], each.get("text") or json.dumps(each.get("tool_calls", ""))) for each in messages]
    calls = [("calls", f"{call['name']}({call['arguments']})") for call in step.reply["tool_calls"]]
    return [*lines, *said, *([("reply", step.reply["text"])] if step.reply["text"] else []), *calls]
