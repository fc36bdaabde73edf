"""Erases from memory files, by which run wrote each line."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from sqlalchemy import Connection, Row, delete, select, update

from perdure.erasure.cutting import Shown, says_anything
from perdure.erasure.tables import same_row
from perdure.memory.upkeep_tables import memory_files, memory_uses

Place = tuple[str, str]
column = memory_files.c


def delete_owned(connection: Connection, team: str, owner: str) -> set[Place]:
    owned = delete(memory_files).filter_by(team=team, owner=owner).returning(column.store, column.path)
    return {(row.store, row.path) for row in connection.execute(owned)}


def cut_lines(
    connection: Connection, run_id: str, cut: Callable[[str], str], *, with_names: bool = False
) -> tuple[set[Place], dict[str, set[Shown]]]:
    """Cut the lines that the run wrote, in every version and copy. Returns the files, and by key what they lost."""
    used = select(memory_uses.c.key).filter_by(run_id=run_id)
    rows = connection.execute(select(memory_files).where(column.key.in_(used)))
    written = {(row.team, row.store, row.path, row.owner) for row in rows if run_id in (row.run_id, *row.authors)}
    places, lost = set[Place](), defaultdict[str, set[Shown]](set)
    for team, store, path, owner in sorted(written):
        # Only a user's file is never copied for anyone else.
        whose = {"owner": owner} if owner.startswith("user:") else {}
        this = {"team": team, "store": store, "path": path}
        versions = connection.execute(select(memory_files).filter_by(**this, **whose).with_for_update()).all()
        changed, still_says = set(), set()
        for row in versions:
            lines, gone = _cut(row, run_id, cut)
            values: dict[str, Any] = {"user": None} if with_names and row.run_id == run_id else {}
            if gone:
                values |= {
                    "text": "\n".join(line for line, _ in lines),
                    "authors": [author for _, author in lines] or [None],
                }
                lost[row.key] |= gone
                changed.add(row.owner)
            if values:
                connection.execute(update(memory_files).where(same_row(memory_files, row)).values(values))
            still_says |= {row.owner for line, _ in lines if line.strip()}
        connection.execute(delete(memory_files).filter_by(**this).where(column.owner.in_(changed - still_says)))
        places |= {(store, path)} if changed else set()
    return places, lost


def _cut(row: Row[Any], run_id: str, cut: Callable[[str], str]) -> tuple[list[tuple[str, str | None]], set[Shown]]:
    kept, gone = [], set()
    for line, author in zip(row.text.split("\n"), row.authors, strict=True) if row.text else ():
        left = cut(line) if author == run_id and line.strip() else line
        if left != line:
            gone.add(Shown(line, left, is_certain=False))
        if left == line or says_anything(left):
            kept.append((left, author))
    return kept, gone
