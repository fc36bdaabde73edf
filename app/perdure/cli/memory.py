"""`perdure memory`: set memory up, fill it, search it and back it up."""

import json
import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perdure.cli import memory_files, memory_upkeep
from perdure.cli.memory_access import User, opened_memory, scope_of
from perdure.core.clock import end_of
from perdure.core.errors import InputError
from perdure.core.files import write_atomically
from perdure.core.text import one_line
from perdure.plugin.commands import AsOf, Team, emit, past_date, say

if TYPE_CHECKING:
    from perdure.memory.record import Hit

app = typer.Typer(help="Long-term memory: fill it, search it, correct it and erase from it.", no_args_is_help=True)
app.add_typer(memory_upkeep.app)
app.add_typer(memory_upkeep.quarantine_app, name="quarantine")
app.add_typer(memory_files.app, name="files")


@app.command()
def init(team: Team = "default") -> None:
    """Create the bucket and index that the settings name. Safe to repeat.

    It also finishes embedding the store's memories anew, if their model is changing.
    """
    from perdure.memory import upgrade

    with opened_memory(team) as memory:
        created = memory.initialise(team)
        upgrade.advance(memory, math.inf)
    said = f"Created {', '.join(created)}." if created else "Memory is ready; nothing needed creating."
    emit({"created": created}, said)


@app.command("import")
def import_(
    file: Annotated[
        Path, typer.Argument(help="JSON Lines of id, text, team and optionally user, thread, time, subject.")
    ],
    team: Annotated[str, typer.Option(help="The team of lines that name none.")] = "default",
) -> None:
    """Add a file's memories, or restore an export. Lines that are already there are skipped."""
    from rich.console import Console
    from rich.progress import Progress

    from perdure.memory.transfer import import_file

    progress = Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())
    with opened_memory(team) as memory, progress:
        task = progress.add_task("Importing", total=None)
        counts = import_file(
            memory, file, team=team, progress=lambda done, total: progress.update(task, completed=done, total=total)
        )
    said = f"Added {counts.added:,} of {counts.lines:,} memories; {counts.already_present:,} were already there."
    emit(counts, said + f" {counts.erased:,} are kept out by an erasure." * bool(counts.erased))


@app.command()
def export(
    file: Annotated[Path | None, typer.Argument(help="Where to write. Default: standard output.")] = None,
    team: Annotated[str | None, typer.Option(help="Only this team's. Default: every team's.")] = None,
    user: User = None,
    include_private: Annotated[
        bool, typer.Option("--include-private", help="Also every user's and agent's private memories: a full backup.")
    ] = False,
) -> None:
    """Write shared memories as JSON Lines that `import` restores exactly."""
    from perdure.memory.transfer import export_lines

    if user is not None and include_private:
        raise InputError("--user exports what one user sees, and --include-private what all do. Give one of them.")
    scope = None if team is None and user is None else scope_of("default" if team is None else team, user)
    with opened_memory(team or "default") as memory:
        lines = list(export_lines(memory, scope, include_private=include_private))
    if file:
        write_atomically(file, "".join(f"{line}\n" for line in lines).encode())
        private = "" if include_private else " For a backup, which holds all private ones too, add --include-private."
        emit({"exported": len(lines), "file": str(file)}, f"Wrote {len(lines):,} memories to {file}.{private}")
    else:
        emit([json.loads(line) for line in lines], lambda: sys.stdout.writelines(f"{line}\n" for line in lines))


@app.command()
def search(
    query: Annotated[str | None, typer.Argument(help="What to look for, in words.")] = None,
    queries: Annotated[Path | None, typer.Option(help="A file with one query on each line.")] = None,
    team: Team = "default",
    user: User = None,
    top_k: Annotated[int, typer.Option(help="How many memories to return.")] = 5,
    ticker: Annotated[str | None, typer.Option(help="Only memories about this ticker.")] = None,
    agent: Annotated[
        str | None, typer.Option(help="Only what this agent wrote, its private memories included.")
    ] = None,
    subject: Annotated[
        str | None, typer.Option(help="With --agent: of its private memories, those that a run on this subject sees.")
    ] = None,
    memory_type: Annotated[str | None, typer.Option("--type", help="episodic, semantic or procedural.")] = None,
    tag: Annotated[list[str] | None, typer.Option(help="Only memories with this tag. May be repeated.")] = None,
    as_of: AsOf = None,
    history: Annotated[bool, typer.Option("--history", help="Include what was replaced or has expired.")] = False,
    max_tokens: Annotated[int | None, typer.Option(min=1, help="Return only what fits in this many tokens.")] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Show each part of each score.")] = False,
) -> None:
    """Find the memories that best answer a query."""
    from perdure.memory.record import Filter, checked
    from perdure.memory.transfer import read_queries

    if (query is None) == (queries is None):
        raise InputError("Give either a query or --queries FILE.")
    asked = read_queries(queries) if queries else [query or ""]
    scope, day = scope_of(team, user, agent, subject), past_date(as_of)
    conditions = {"ticker": ticker, "agent_id": agent, "memory_type": memory_type, "tags": tag or ()}
    filter = checked(Filter, conditions | {"known_by": day and end_of(day), "history": history}, "The filter")
    with opened_memory(team) as memory:
        answers = [memory.search(scope, each, filter=filter, top_k=top_k, max_tokens=max_tokens) for each in asked]

    def render() -> None:
        if not asked:
            say(f"{queries} has no queries. Write one on each line.")
        for each, hits in zip(asked, answers, strict=True):
            if queries:
                say(one_line(each, 200))
            say("\n".join(_shown(hit, explain) for hit in hits) or f"No memory of team {team} matches.")

    emit([[_described(hit, explain) for hit in hits] for hits in answers], render)


def _described(hit: "Hit", explain: bool) -> dict[str, object]:
    from perdure.memory.attribution import attribution
    from perdure.memory.transfer import given_id

    notes = {"stale": hit.stale, "conflicts_with": list(map(given_id, hit.conflicts)), "parts": explain and hit.parts}
    found = {"id": given_id(hit.record), "text": hit.record.text, "score": hit.score, **attribution(hit.record)}
    return found | {name: note for name, note in notes.items() if note}


def _shown(hit: "Hit", explain: bool) -> str:
    from perdure.memory.attribution import dates_in, speaker

    record = hit.record
    status = "stale" if hit.stale else record.status_at(None)
    about = [
        f"{record.known_at:%Y-%m-%d}",
        record.ticker,
        record.subject_id,
        speaker(record) or record.origin,
        record.source,
        f"id {record.id}",
    ]
    lines = [record.text, " · ".join(filter(None, [*about, status.upper() * (status != "active")]))]
    lines += [f"In their words: {record.quotation}"] * bool(record.quotation)
    lines += [f"{words.capitalize()}: {span}" for words, span in dates_in(record).items()]
    lines += [f"Conflicts with {each.id} ({each.origin}): {each.text}" for each in hit.conflicts]
    if explain:
        lines.append("  ".join(f"{name} {value:+.2f}" for name, value in hit.parts.items()))
    return f"{hit.score:6.2f}  " + "\n        ".join(one_line(line, 600) for line in lines)
