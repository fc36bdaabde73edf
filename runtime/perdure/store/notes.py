"""Notes: what a pipeline publishes about a subject. The store holds them; files are copies."""

import re
from collections.abc import Iterable, Iterator
from datetime import date, datetime
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import Field
from sqlalchemy import Connection, Row, Select, func, select

from perdure.core.clock import now
from perdure.core.errors import NotFoundError
from perdure.core.files import write_atomically
from perdure.core.model import Frozen
from perdure.core.names import MAIN_BRANCH
from perdure.store.database import upsert
from perdure.store.schema import begins_with
from perdure.store.tables import notes


class Note(Frozen):
    """A document that a pipeline publishes about a subject."""

    id: str
    team: str
    run_id: str
    branch: str = MAIN_BRANCH
    # `subject` identifies what the note is about, and `label` is what people call it.
    subject: str
    label: str
    known_at: date
    # A digest of everything that the note was made from.
    fingerprint: str
    title: str
    headline: str
    # How much changed, for ranking.
    weight: float
    markdown: str
    data: dict[str, Any]
    created_at: datetime = Field(default_factory=now)


class Headline(Frozen):
    """A note without its body."""

    id: str
    subject: str
    label: str
    known_at: date
    headline: str
    weight: float


_AT_ONCE = 200
_BY_AGE = (notes.c.known_at.desc(), notes.c.created_at.desc())
_NEWEST_FIRST = select(notes).order_by(*_BY_AGE)
_HEADLINES = select(*(notes.c[name] for name in Headline.model_fields))


def save(connection: Connection, note: Note) -> None:
    upsert(connection, notes, note.model_dump())


def get(connection: Connection, note_id: str) -> Note | None:
    return _first(connection, select(notes).where(notes.c.id == note_id))


def latest(
    connection: Connection, team: str, subject: str, *, known_by: date, written_before: datetime | None = None
) -> Note | None:
    query = _NEWEST_FIRST.filter_by(team=team, subject=subject, branch=MAIN_BRANCH).where(notes.c.known_at <= known_by)
    return _first(connection, query.where(notes.c.created_at < written_before) if written_before else query)


def find(connection: Connection, team: str, name: str) -> Note:
    """The latest note with the label `name`, or else the note whose id begins with it."""
    own = _NEWEST_FIRST.filter_by(team=team)
    found = _first(connection, own.filter_by(label=name.upper(), branch=MAIN_BRANCH))
    if found is None and len(name) >= 6:
        found = _first(connection, own.where(begins_with(notes.c.id, name)))
    if found is None:
        raise NotFoundError(f"There is no note for {name!r}. `perdure notes list` shows what there is.")
    return found


def listing(connection: Connection, team: str, *, label: str | None = None, limit: int | None = None) -> list[Note]:
    query = _NEWEST_FIRST.filter_by(team=team, branch=MAIN_BRANCH).limit(limit)
    return [
        Note(**row._mapping) for row in connection.execute(query.filter_by(label=label.upper()) if label else query)
    ]


def subjects_since(connection: Connection, team: str, moment: datetime) -> list[str]:
    """Those on which a note has been written since then."""
    query = select(notes.c.subject).filter_by(team=team).where(notes.c.created_at >= moment)
    return sorted(set(connection.scalars(query)))


def headlines(connection: Connection, team: str, label: str) -> list[Headline]:
    query = _HEADLINES.filter_by(team=team, branch=MAIN_BRANCH, label=label.upper()).order_by(*_BY_AGE)
    return [Headline(**row._mapping) for row in connection.execute(query)]


def latest_ids(connection: Connection, team: str) -> dict[str, datetime]:
    """The id of each subject's latest note, with when it was last written. It reads only an index."""
    own = (notes.c.team == team, notes.c.branch == MAIN_BRANCH)
    rank = func.row_number().over(partition_by=notes.c.subject, order_by=_BY_AGE).label("rank")
    ranked = select(notes.c.id, notes.c.created_at, rank).where(*own).subquery()
    return dict(connection.execute(select(ranked.c.id, ranked.c.created_at).where(ranked.c.rank == 1)).all())


def headlines_of(connection: Connection, note_ids: Iterable[str]) -> dict[str, Headline]:
    """By id."""
    return {row.id: Headline(**row._mapping) for row in _rows(connection, _HEADLINES, note_ids)}


def data_of(connection: Connection, note_ids: Iterable[str], key: str) -> Iterator[tuple[str, Any]]:
    """Each note's id, with what its `data` holds under that key, or None."""
    for row in _rows(connection, select(notes.c.id, notes.c.data[key].label("value")), note_ids):
        yield row.id, row.value


def path_of(note: Note, home: Path) -> Path:
    folder = home / "notes" if note.branch == MAIN_BRANCH else home / "forks" / note.branch
    return folder / note.team / re.sub(r"[^\w-]", "_", note.label) / f"{note.known_at}-{note.id[:8]}.md"


def export(note: Note, home: Path) -> Path:
    """Make sure that the note's file holds the note, and return its path."""
    path = path_of(note, home)
    if not path.is_file() or path.read_bytes() != note.markdown.encode():
        write_atomically(path, note.markdown.encode())
    return path


def _first(connection: Connection, query: Select[Any]) -> Note | None:
    row = connection.execute(query.limit(1)).first()
    return Note(**row._mapping) if row else None


def _rows(connection: Connection, query: Select[Any], note_ids: Iterable[str]) -> Iterator[Row[Any]]:
    remaining = iter(note_ids)
    while some := list(islice(remaining, _AT_ONCE)):
        yield from connection.execute(query.where(notes.c.id.in_(some))).all()
