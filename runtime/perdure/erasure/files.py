"""Erases from memory files, by which run wrote each line."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from itertools import pairwise
from typing import Any

from sqlalchemy import Connection, Row, delete, select, update

from perdure.erasure.cutting import Shown, says_anything
from perdure.erasure.tables import same_row
from perdure.memory.files import name_key
from perdure.memory.upkeep_tables import memory_files, memory_uses

Place = tuple[str, str]
# With the run that wrote it.
Line = tuple[str, str | None]
column = memory_files.c


def delete_owned(connection: Connection, team: str, owner: str) -> set[Place]:
    owned = delete(memory_files).filter_by(team=team, owner=owner).returning(column.store, column.path)
    return {(row.store, row.path) for row in connection.execute(owned)}


def cut_lines(
    connection: Connection, run_id: str, cut: Callable[[str], str] | None, *, with_names: bool = False
) -> tuple[set[Place], dict[str, set[Shown]]]:
    """Cut the lines that the run wrote, in every version and copy, or with no `cut` undo them.

    Returns the files that changed, and by key what their readers were shown of what they lost.
    """
    used = select(memory_uses.c.key).filter_by(run_id=run_id)
    rows = connection.execute(select(memory_files).where(column.key.in_(used)))
    written = {(row.team, row.store, row.path, row.owner) for row in rows if run_id in (row.run_id, *row.authors)}
    places, lost = set[Place](), defaultdict[str, set[Shown]](set)
    for team, store, path, owner in sorted(written):
        # Only a user's file is never copied for anyone else.
        whose = {"owner": owner} if owner.startswith("user:") else {}
        this = {"team": team, "store": store, "path": path}
        every = select(memory_files).filter_by(**this, **whose).order_by(column.owner, column.version)
        versions = connection.execute(every.with_for_update()).all()
        originals = {} if cut else _originals(versions, run_id)
        changed, still_says = {}, set()
        for row in versions:
            lines = []
            for line, author in _lines(row):
                left: Line = (line, author)
                if author == run_id and line.strip():
                    left = (cut(line), author) if cut else originals.get(line, ("", None))
                if left[0] != line:
                    lost[row.key].add(Shown(line, left[0], is_certain=False))
                    changed[row.owner] = row.key
                lines += [left] if left[0] == line or says_anything(left[0]) else []
            _store(connection, row, lines, forget_user=with_names and row.run_id == run_id)
            still_says |= {row.owner for line, _ in lines if line.strip()}
        for emptied in changed.keys() - still_says:
            connection.execute(delete(memory_files).filter_by(**this, owner=emptied))
            lost[name_key(changed[emptied])].add(Shown(path))
        places |= {(store, path)} if changed else set()
    return places, lost


def _originals(versions: Sequence[Row[Any]], run_id: str) -> dict[str, Line]:
    """For each line that the run made by changing another, that line and its author."""
    found: dict[str, Line] = {}
    for before, row in pairwise(versions):
        if row.run_id == run_id and before.owner == row.owner:
            replaced = dict(set(_lines(before)) - set(_lines(row)))
            for line in (line for line, author in _lines(row) if author == run_id):
                for original in get_close_matches(line, replaced, n=1, cutoff=0.4):
                    is_own = replaced[original] == run_id
                    found[line] = found.get(original, ("", None)) if is_own else (original, replaced[original])
    return found


def _lines(row: Row[Any]) -> list[Line]:
    return list(zip(row.text.split("\n"), row.authors, strict=True)) if row.text else []


def _store(connection: Connection, row: Row[Any], lines: list[Line], *, forget_user: bool) -> None:
    values: dict[str, Any] = {"user": None} if forget_user else {}
    if lines != _lines(row):
        values |= {"text": "\n".join(line for line, _ in lines), "authors": [author for _, author in lines] or [None]}
    if values:
        connection.execute(update(memory_files).where(same_row(memory_files, row)).values(values))
