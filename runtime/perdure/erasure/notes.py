"""Erases a note's line, or a ticker, from the digests that repeat it."""

import re
from collections.abc import Callable, Mapping

from sqlalchemy import Connection

from perdure.erasure import tables
from perdure.erasure.target import Target
from perdure.store.agent_tables import outbox, rounds
from perdure.store.schema import ERASED

_NOTE = re.compile(r"`perdure notes show ([0-9a-f]{8})`\)$")


def cut_digests(connection: Connection, target: Target, cuts: Mapping[str, Callable[[str], str] | None]) -> int:
    """`cuts` has, by a note's id, what to do to its line, or None if the note is gone. Counts the digests changed."""
    by_short_id = {note_id[:8]: cut for note_id, cut in cuts.items()}
    name = target.ticker if target.is_only("ticker") else None
    if not (cuts or name):
        return 0

    def cut_line(line: str) -> str:
        if (note := _NOTE.search(line)) and note[1] in by_short_id:
            return cut(line) if (cut := by_short_id[note[1]]) else f"{line.partition(' ')[0]} {ERASED}"
        if name and line.startswith(f"- **{name}**"):
            return f"- {ERASED}"
        # A line on another note is that note's, even if it names this one.
        return re.sub(rf"(?<![\w.-]){re.escape(name)}(?![\w-])", ERASED, line) if name and not note else line

    changed = [
        tables.rewrite(
            connection, table, rows, lambda row, column: "\n".join(map(cut_line, row._mapping[column].split("\n")))
        )
        for table, rows in (
            (rounds, rounds.c.team == target.team),
            (outbox, (outbox.c.team == target.team) & (outbox.c.kind == "digest")),
        )
    ]
    return len(changed[0])
