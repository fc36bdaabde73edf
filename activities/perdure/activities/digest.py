"""The digest that closes a round of coverage."""

from collections.abc import Sequence, Sized
from zoneinfo import ZoneInfo

from sqlalchemy import Connection

from perdure.agents import rounds, wakeups
from perdure.agents.registry import StoredAgent
from perdure.agents.rounds import Round
from perdure.agents.wakeups import Wakeup
from perdure.core.clock import today
from perdure.core.text import one_line
from perdure.delivery import outbox
from perdure.store import notes, runs
from perdure.store.notes import Note


def close_round(connection: Connection, stored: StoredAgent, ended: Round) -> None:
    from perdure.equity.note.links import plain
    from perdure.equity.themes import themes

    previous = rounds.last_closed(connection, ended.team, ended.agent)
    standing: dict[str, Note] = {}
    quiet, unchecked, outstanding = set[str](), list[str](), list[str]()
    for wakeup in sorted(wakeups.listing(connection, round=ended.id), key=lambda each: each.subject):
        note, status, reason = _outcome(connection, wakeup)
        if note:
            # An event may have brought a newer one since the round looked at this company.
            standing[note.subject] = notes.latest(connection, note.team, note.subject, known_by=today()) or note
        if status in ("quiet", "unchanged", "completed") and note:
            quiet.add(note.subject)
        else:
            line = f"- **{plain(wakeup.subject)}**: {plain(one_line(reason or f'It is {status}.', 400))}"
            (unchecked if status in ("failed", "cancelled") else outstanding).append(line)
    # What an earnings release brought overnight is news in the morning, though this round found nothing further.
    since = previous.closed_at if previous else None
    changed = [note for note in standing.values() if since is None or note.created_at > since]
    changed.sort(key=lambda note: (-note.weight, note.label))
    unmoved = sorted(standing[each].label for each in quiet - {note.subject for note in changed})

    zone = ZoneInfo(next((each.timezone for each in stored.agent.schedules), "UTC"))
    title = f"{ended.agent}: digest for {ended.tick.astimezone(zone):%A %Y-%m-%d}"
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
            [f"- {each}" for each in (themes([note.data["state"] for note in standing.values()]) if changed else [])],
        ),
        *_section("What changed, most first", [_ranked(rank, note) for rank, note in enumerate(changed, 1)]),
        *_section("Could not check", unchecked),
        *_section("Outstanding", outstanding),
        *_section("Quiet", [f"Nothing new from {plain(', '.join(unmoved))}."] if unmoved else []),
    ]
    markdown = "\n\n".join(blocks) + "\n"
    rounds.close(connection, ended.id, markdown)
    outbox.post(connection, stored, "digest", ended.id, title, markdown)


def _outcome(connection: Connection, wakeup: Wakeup) -> tuple[Note | None, str, str | None]:
    if wakeup.state == "quiet":
        return notes.get(connection, wakeup.detail or ""), "quiet", None
    if wakeup.run_id is None:
        return None, "waiting", "Not reached by the digest's deadline."
    run = runs.get(connection, wakeup.run_id)
    return notes.get(connection, run.output["note"]) if run.output else None, run.status, run.reason


def _ranked(rank: int, note: Note) -> str:
    from perdure.equity.note.links import plain

    basis = "" if note.data["basis"] == "filed" else f" ({note.data['basis']})"
    return f"{rank}. **{plain(note.label)}**{basis}: {plain(note.headline)} (`perdure notes show {note.id[:8]}`)"


def _section(heading: str, lines: Sequence[str]) -> list[str]:
    return [f"## {heading}", "\n".join(lines)] if lines else []
