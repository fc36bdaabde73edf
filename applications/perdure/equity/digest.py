"""The digest that closes a round of coverage."""

from collections.abc import Sequence, Sized

from sqlalchemy import Connection

from perdure.equity.note.links import plain
from perdure.equity.themes import themes
from perdure.plugin import clock
from perdure.plugin.runs import Outcome, Report, Round
from perdure.plugin.store import Note, notes
from perdure.plugin.text import one_line


def digest_of(connection: Connection, ended: Round) -> Report:
    latest: dict[str, Note] = {}
    quiet, unchecked, outstanding = set[str](), list[str](), list[str]()
    for outcome in ended.outcomes:
        if note := _note_of(connection, outcome):
            # An event may have brought a newer one since the round looked at this company.
            latest[note.subject] = notes.latest(connection, note.team, note.subject, known_by=clock.today()) or note
        if outcome.status in ("quiet", "unchanged", "completed") and note:
            quiet.add(note.subject)
        else:
            why = one_line(outcome.reason or f"It is {outcome.status}.", 400)
            failed = outcome.status in ("failed", "cancelled")
            (unchecked if failed else outstanding).append(f"- **{plain(outcome.subject)}**: {plain(why)}")
    # What an earnings release brought overnight is news in the morning, though this round found nothing further.
    since = ended.previous_closed_at
    changed = [note for note in latest.values() if since is None or note.created_at > since]
    changed.sort(key=lambda note: (-note.weight, note.label))
    unmoved = sorted(latest[each].label for each in quiet - {note.subject for note in changed})

    title = f"{ended.agent}: digest for {ended.tick:%A %Y-%m-%d}"
    counts: dict[str, Sized] = {
        "changed": changed,
        "quiet": unmoved,
        "could not be checked": unchecked,
        "outstanding": outstanding,
    }
    blocks = [
        f"# {plain(title)}",
        ", ".join(f"{len(items)} {name}" for name, items in counts.items() if items) + ".",
        *_section(
            "Themes",
            [f"- {each}" for each in (themes([note.data["state"] for note in latest.values()]) if changed else [])],
        ),
        *_section("What changed, most first", [_ranked(rank, note) for rank, note in enumerate(changed, 1)]),
        *_section("Could not check", unchecked),
        *_section("Outstanding", outstanding),
        *_section("Quiet", [f"Nothing new from {plain(', '.join(unmoved))}."] if unmoved else []),
    ]
    return Report(title=title, body="\n\n".join(blocks) + "\n")


def _note_of(connection: Connection, outcome: Outcome) -> Note | None:
    if not outcome.output:
        return None
    return notes.get(connection, outcome.output if outcome.status == "quiet" else outcome.output["note"])


def _ranked(rank: int, note: Note) -> str:
    basis = "" if note.data["basis"] == "filed" else f" ({note.data['basis']})"
    return f"{rank}. **{plain(note.label)}**{basis}: {plain(note.headline)} (`perdure notes show {note.id[:8]}`)"


def _section(heading: str, lines: Sequence[str]) -> list[str]:
    return [f"## {heading}", "\n".join(lines)] if lines else []
