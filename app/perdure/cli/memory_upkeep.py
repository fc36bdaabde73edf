"""The `perdure memory` commands that keep it true and small."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from perdure.cli.memory_access import User, opened_memory, scope_of
from perdure.core.errors import InputError, SettingsError
from perdure.core.text import one_line
from perdure.plugin.commands import Team, drive, emit, invocation, opened, say, table, tell

if TYPE_CHECKING:
    from perdure.engine.results import Result
    from perdure.engine.services import Services
    from perdure.erasure.forgetting import Counts
    from perdure.erasure.target import Target

app = typer.Typer()
quarantine_app = typer.Typer(help="Text that was held back because it reads as instructions.", no_args_is_help=True)

Id = Annotated[str, typer.Argument(metavar="ID", help="The id that `search` shows.")]
Agent = Annotated[str | None, typer.Option("--agent", help="Also see this persona's private memories.")]
Yes = Annotated[bool, typer.Option("--yes", help="Erase without asking.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what would be done, and do nothing.")]


@app.command()
def correct(
    name: Id,
    text: Annotated[str, typer.Argument(help="What is right.")],
    team: Team = "default",
    user: User = None,
    agent: Agent = None,
) -> None:
    """Replace a memory with your own words, which no model can replace in turn."""
    from perdure.memory import corrections

    scope = scope_of(team, user, agent)
    with opened_memory(team) as memory:
        record = corrections.correct(memory, scope, name, text)
    emit({"id": record.id, "text": record.text}, f"Corrected. The new memory is {record.id}.")


@app.command()
def forget(
    team: Team = "default",
    user: Annotated[str | None, typer.Option(help="All that this user wrote or asked.")] = None,
    agent: Annotated[str | None, typer.Option(help="All that this persona or agent wrote.")] = None,
    subject: Annotated[str | None, typer.Option(help="All that came of runs and events on this subject.")] = None,
    ticker: Annotated[str | None, typer.Option(help="All that is filed under this ticker.")] = None,
    ids: Annotated[list[str] | None, typer.Option("--id", help="This memory. May be repeated.")] = None,
    yes: Yes = False,
    dry_run: DryRun = False,
) -> None:
    """Erase memories for good, with all that was made from them and every copy in the home."""
    from perdure.erasure.target import Target
    from perdure.memory.record import checked

    fields = {"team": team, "user": user, "agent": agent, "subject": subject, "ticker": ticker, "ids": ids or ()}
    target = checked(Target, fields, "What to forget")
    with opened() as services:
        erase_target(services, target, yes=yes, dry_run=dry_run)


def erase_target(services: "Services", target: "Target", *, yes: bool, dry_run: bool) -> None:
    from perdure.erasure import forgetting

    if dry_run or not yes:
        counts = forgetting.preview(services, target)
        if dry_run:
            return emit(counts, f"This would erase {_listed(counts)}.")
        if invocation.json or not sys.stdin.isatty():
            raise InputError(f"This would erase {_listed(counts)}, and cannot be undone. Add --yes to do it.")
        typer.confirm(f"Erase {_listed(counts)}? This cannot be undone.", abort=True)
    receipt = forgetting.forget(services, target)
    return emit(receipt, f"Erased {_listed(receipt)}. Receipt {receipt.id}.")


@app.command()
def receipts(team: Team = "default") -> None:
    """List erasures. A receipt says how much was erased, and nothing of what."""
    from perdure.erasure import forgetting

    with opened() as services:
        found = forgetting.receipts(services, team)
    rows = ((each.id, each.begun_at, each.finished_at or "interrupted", _listed(each)) for each in found)
    emit(found, lambda: table(["Receipt", "Begun", "Finished", "Erased"], rows, empty="Nothing has been erased."))


@app.command()
def learn(
    team: Team = "default",
    imported: Annotated[
        bool, typer.Option("--imported", help="Also read what people say in imported memories.")
    ] = False,
) -> None:
    """Draw facts from what users have said, now. `perdure up` does this ten minutes after they say it."""
    from perdure.control import maintenance
    from perdure.engine.learning import LEARNING
    from perdure.memory.learning import queue as readings

    with opened() as services:
        with services.database.read() as connection:
            model = maintenance.model_of_archivist(connection, team)
        if not services.has_model(model):
            raise SettingsError(
                f"Learning needs the archivist's model, `{model}`. Declare it under `llms` in the settings."
            )
        if imported:
            maintenance.queue_imported(services, team)
        with services.database.read() as connection:
            has_work = readings.unread(connection, team) or maintenance.unfinished(connection, team, LEARNING)
        if not has_work:
            return emit([], "Nothing to do: every message has been read.")
        [result] = drive(services, lambda queue: [maintenance.start_upkeep(services, queue, team, LEARNING)])
    said = "Learned {facts:,} facts from {messages:,} messages, of which {replaced:,} replace older ones."
    counts = result.output if result.status == "completed" and result.output else {}
    if counts.get("unread"):
        said += " {unread:,} messages are left, for want of time or money."
    if counts.get("garbled"):
        said += " For {garbled:,} the model's reply was not the JSON asked for. Check the model, then add --imported."
    return _conclude(result, said)


@app.command()
def reinstate(name: Id, team: Team = "default", user: User = None, agent: Agent = None) -> None:
    """Bring back a learned fact that was wrongly replaced. `search --history` shows it."""
    from perdure.memory.learning import revision

    with opened_memory(team) as memory:
        record = revision.reinstate(memory, scope_of(team, user, agent), name)
    emit({"id": record.id, "text": record.text}, f"It stands again, as {record.id}.")


@app.command()
def consolidate(
    team: Team = "default",
    older_than: Annotated[int, typer.Option(min=0, max=36_500, metavar="DAYS", help="Leave newer ones alone.")] = 7,
    imported: Annotated[bool, typer.Option("--imported", help="Also memories that were given an id.")] = False,
    no_model: Annotated[bool, typer.Option("--no-model", help="Extract, even if a model is declared.")] = False,
    dry_run: DryRun = False,
) -> None:
    """Summarise and archive old episodes, and draw lessons from mistakes. `perdure up` does this daily."""
    from perdure.control import maintenance
    from perdure.engine.maintenance import CONSOLIDATION
    from perdure.memory.consolidation.planning import Policy

    wanted = Policy(older_than_days=older_than, imported=imported, use_model=not no_model)
    with opened() as services:
        policy = maintenance.policy_for(services, team, wanted)
        due = maintenance.what_is_due(services, team, policy)
        with services.database.read() as connection:
            is_begun = maintenance.unfinished(connection, team, CONSOLIDATION) is not None
        if due.imported_left_alone:
            tell(f"{due.imported_left_alone:,} memories with ids of their own are left alone without --imported.")
        if dry_run:
            said = f"keeping {due.sentences_kept:,} sentences, and draw {due.lessons:,} lessons"
            return emit(due, f"This would summarise {due.memories:,} memories in {due.windows:,} windows, {said}.")
        if due.is_nothing and not is_begun:
            return emit([], f"Nothing to do: no episodes over {older_than} days old can be made shorter.")
        asked = (team, CONSOLIDATION, policy.model_dump_json())
        [result] = drive(services, lambda queue: [maintenance.start_upkeep(services, queue, *asked)])
    return _conclude(result, "Archived {archived:,} memories, wrote {summaries:,} summaries and {lessons:,} lessons.")


@app.command()
def migrate(
    to: Annotated[str, typer.Option(metavar="NAME", help="Another entry under `memory` in the settings.")],
) -> None:
    """Move every team's memory to another back end or embedder, while agents go on working."""
    from perdure.control import maintenance

    with opened() as services:
        if (move := maintenance.plan_move(services, to)) is None:
            return emit([], f"Memory is already where `{to}` says.")
        [result] = drive(services, lambda queue: [maintenance.start_migration(services, queue, move)])
    return _conclude(result, "Verified {verified:,} records and switched. Now make that entry `main` in the settings.")


@app.command()
def stats(team: Team = "default") -> None:
    """Count a team's memories and their tokens."""
    from perdure.core.clock import now
    from perdure.memory.stats import stats_of

    with opened_memory(team) as memory:
        found = stats_of(memory.backend.of_team(team), now())

    def render() -> None:
        say(f"{found.memories:,} memories. {found.active_tokens:,} of about {found.tokens:,} tokens are active.")
        for name, counts in found.model_dump(include={"by_status", "active_by_type", "active_by_level"}).items():
            if listed := ", ".join(f"{label}: {count:,}" for label, count in counts.items()):
                say(f"{name.replace('_', ' ').capitalize():<17}{listed}")

    emit(found, render)


@quarantine_app.command("list")
def list_quarantined(team: Team = "default", user: User = None) -> None:
    """List what is held. --json has each text whole."""
    from perdure.memory.corrections import quarantined
    from perdure.memory.screening import suspicion

    with opened_memory(team) as memory:
        held = quarantined(memory, scope_of(team, user))
    found = [
        {"id": each.key, "why": suspicion(each.text) or "is not a person's procedure", "text": each.text}
        | each.model_dump(include={"origin", "source", "run_id"})
        for each in held
    ]
    rows = ((each["id"], each["why"], one_line(each["text"], 200)) for each in found)
    emit(found, lambda: table(["Id", "Why", "Text"], rows, empty="Nothing is in quarantine."))


@quarantine_app.command()
def release(name: Id, team: Team = "default", user: User = None) -> None:
    """Let a memory be recalled, as quoted data."""
    from perdure.memory import corrections

    with opened_memory(team) as memory:
        record = corrections.release(memory, scope_of(team, user), name)
    emit({"id": record.key}, "Released.")


def _listed(counts: "Counts") -> str:
    whole = {
        "{:,} memories": counts.memories,
        "{:,} made from them": counts.derived,
        "{:,} notes": counts.notes,
        "the text of {:,} runs": counts.runs,
        "{:,} of them unfinished and cancelled": counts.cancelled_runs,
        "{:,} messages of threads": counts.thread_messages,
        "{:,} timers": counts.timers,
        "{:,} events": counts.events,
        "{:,} outgoing messages": counts.messages,
        "all or part of {:,} files": counts.files,
    }
    partly = {
        "{:,} runs": counts.cut_runs,
        "{:,} memories": counts.cut_memories,
        "{:,} notes": counts.cut_notes,
        "{:,} digests": counts.cut_digests,
    }
    own, others = (", ".join(words.format(count) for words, count in each.items() if count) for each in (whole, partly))
    said = (own or "nothing") + f"; and, of others' {others}, only the words that came from those" * bool(others)
    dropped = f", which drops {counts.dropped_approvals:,} actions that await approval (`perdure approvals list`)"
    return said + dropped * bool(counts.dropped_approvals)


def _conclude(result: "Result", template: str) -> None:
    from perdure.engine.results import exit_status

    done = result.status == "completed" and result.output
    emit(
        [result], template.format(**result.output) if done else f"Run {result.run_id} {result.status}: {result.reason}"
    )
    raise typer.Exit(exit_status([result]))
