"""Named stores of text files that outlive runs. They are rows in the store, so no path leads anywhere else.

A file belongs to the team, a user or a subject. A run sees the team's files, except where its own user or subject has
a file with the same path, and changing a team's file gives that user or subject a copy.
"""

import re
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, func, insert, select, tuple_

from perdure.core import clock
from perdure.core.errors import InputError, NotFoundError
from perdure.core.files import read_text, write_atomically
from perdure.core.keys import digest
from perdure.core.model import Frozen
from perdure.core.names import check_name
from perdure.core.text import storable
from perdure.memory import screening, tombstones
from perdure.memory.upkeep_tables import memory_files
from perdure.store import fence, teams
from perdure.store.database import Database

MAX_FILE_BYTES = 100_000
MAX_FILES = 1000
KEPT_VERSIONS = 100

TEAM = "team"
# A file that users or subjects wrote to before files had owners, whole. It counts as the team's where all is shared.
UNDIVIDED = "undivided"
SHARED = (UNDIVIDED, TEAM)

_PART = r"\w(?:[\w .,()+-]{0,78}[\w)])?"
_PATH = re.compile(rf"{_PART}(?:/{_PART}){{0,7}}")

column = memory_files.c


class Conflict(InputError):
    """The file has changed since its writer read it."""


class Author(Frozen):
    user: str | None = None
    agent: str | None = None
    run_id: str | None = None
    write_key: str | None = None
    """The same on each attempt at one write, so that repeating it is not a conflict."""


class File(Frozen):
    path: str
    owner: str
    version: int
    text: str | None
    """None in the version that deleted it."""
    user: str | None
    agent: str | None
    run_id: str | None
    created_at: datetime


def owners_for(user: str | None, subject: str | None) -> tuple[str, ...]:
    return (TEAM, *([f"subject:{subject}"] if subject else []), *([f"user:{user}"] if user else []))


def file_key(team: str, store: str, path: str, owner: str) -> str:
    return digest(team, store, path) if owner in SHARED else digest(team, store, path, owner)


def name_key(key: str) -> str:
    """What is noted for a run that saw only a file's path."""
    return f"{key} name"


class FileStore:
    def __init__(
        self,
        database: Database,
        team: str,
        name: str,
        owners: Sequence[str] = SHARED,
        *,
        known_by: datetime | None = None,
    ) -> None:
        """It reads the files of `owners`, a later one's in place of an earlier one's, and writes as the last."""
        self._database = database
        self._team = team
        self._name = check_name(name, "file store")
        self._owners = list(owners)
        self._ours = [column.team == team, column.store == name, column.owner.in_(owners)]
        self._ours += [column.created_at <= known_by] if known_by else []

    def key_of(self, path: str, owner: str | None = None) -> str:
        """The name under which reading or writing the file is noted. By default, of the copy that a write makes."""
        return file_key(self._team, self._name, path, owner or self._owners[-1])

    def files(self) -> list[File]:
        with self._database.read() as connection:
            return [_file(row) for row in self._current(connection) if row.text is not None]

    def read(self, path: str) -> File:
        file = self.history(path)[-1]
        if file.text is None:
            raise NotFoundError(f"{self._name}/{path} has been deleted. List the store to see its files.")
        return file

    def history(self, path: str) -> list[File]:
        versions = select(memory_files).where(*self._ours, column.path == _checked(path))
        with self._database.read() as connection:
            rows = sorted(connection.execute(versions), key=self._precedence)
        if not rows:
            raise NotFoundError(f"The store {self._name} has no file {path}. List the store to see its files.")
        by_version = {row.version: row for row in rows if row.version <= rows[-1].version}
        return [_file(by_version[version]) for version in sorted(by_version)]

    def write(self, path: str, text: str | None, version: int, author: Author) -> int:
        """Replace `version`, which is 0 for a new file, and return the new one. A text of None deletes the file."""
        with self._database.write() as connection:
            teams.lock(connection, self._team)
            return self._written(connection, author) or self._put(connection, path, text, version, author)

    def edit(self, path: str, old: str, new: str, version: int, author: Author) -> int:
        with self._database.read() as connection:
            if written := self._written(connection, author):
                return written
        file = self.read(path)
        text = file.text or ""
        if file.version == version and (not old or text.count(old) != 1):
            raise InputError(f"That text is in {path} {text.count(old)} times. Give a piece that is there once.")
        return self.write(path, text.replace(old, new), version, author)

    def import_folder(self, folder: Path) -> dict[str, int]:
        """Add a version of each file that differs: all of them, or none. Hidden files and links are passed over."""
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder. Name one that holds text files.")
        texts = {}
        for path in folder.rglob("*"):
            name = path.relative_to(folder).as_posix()
            if path.is_file() and not path.is_symlink() and "/." not in f"/{name}":
                texts[name] = read_text(path, max_bytes=4 * MAX_FILE_BYTES)
                if "\0" in texts[name] or len(texts) > MAX_FILES:
                    raise InputError(f"{path} is not text, or is beyond the first {MAX_FILES:,} files. Move it away.")
        with self._database.write() as connection:
            teams.lock(connection, self._team)
            held = {row.path: row for row in self._current(connection) if row.text is not None}
            changed = [name for name in texts if name not in held or held[name].text != _clean(name, texts[name])]
            for name in sorted(changed):
                self._put(connection, name, texts[name], held[name].version if name in held else 0, Author())
        return {"files": len(texts), "changed": len(changed)}

    def export_folder(self, folder: Path) -> int:
        files = self.files()
        if not files:
            raise NotFoundError(f"The store {self._name} has no files. `perdure memory files list` shows the stores.")
        for file in files:
            write_atomically(folder / file.path, (file.text or "").encode())
        return len(files)

    def _written(self, connection: Connection, author: Author) -> int | None:
        same = select(column.version).where(*self._ours, column.write_key == author.write_key)
        return connection.scalar(same) if author.write_key else None

    def _put(self, connection: Connection, path: str, text: str | None, version: int, author: Author) -> int:
        fence.check(connection)
        last = next(iter(self._current(connection, column.path == _checked(path))), None)
        current = last.version if last and last.text is not None else 0
        if version != current:
            state = f"is at version {current}" if current else "does not exist, which is version 0"
            raise Conflict(f"{path} {state}, not {version}. Read it again, then make your change to that.")
        if not current:
            _check_room(path, text, [row.path for row in self._current(connection) if row.text is not None])
        # A team's file must outnumber the undivided one, even if its writer cannot see that.
        numbered = select(func.max(column.version)).filter_by(team=self._team, store=self._name, path=path)
        following: int = (connection.scalar(numbered.where(column.owner.in_({*self._owners, UNDIVIDED}))) or 0) + 1
        text = text and _clean(path, text)
        earlier = dict(zip(last.text.split("\n"), last.authors, strict=True)) if last and last.text else {}
        authors = [] if text is None else [earlier.get(line, author.run_id) for line in text.split("\n")]
        this = {"team": self._team, "store": self._name, "path": path, "owner": self._owners[-1]}
        row = {"version": following, "key": self.key_of(path), "text": text, "authors": authors}
        connection.execute(insert(memory_files), this | row | author.model_dump() | {"created_at": clock.now()})
        connection.execute(memory_files.delete().filter_by(**this).where(column.version <= following - KEPT_VERSIONS))
        if author.run_id:
            keys = {self.key_of(path), self.key_of(path, last.owner if last else None)}
            tombstones.add_uses(connection, author.run_id, keys)
        return following

    def _current(self, connection: Connection, *conditions: ColumnElement[bool]) -> list[Row[Any]]:
        """For each path, the version that stands, which may be a deletion."""
        named = (column.owner, column.path)
        newest = select(*named, func.max(column.version)).where(*self._ours, *conditions).group_by(*named)
        is_newest = tuple_(*named, column.version).in_(newest.correlate(None))
        rows = connection.execute(select(memory_files).where(*self._ours, *conditions, is_newest))
        by_path = {row.path: row for row in sorted(rows, key=self._precedence)}
        return [by_path[path] for path in sorted(by_path)]

    def _precedence(self, row: Row[Any]) -> tuple[int, int, bool]:
        return 0 if row.owner in SHARED else self._owners.index(row.owner), row.version, row.owner == UNDIVIDED


def private_owners(database: Database, team: str, store: str) -> list[str]:
    owners = select(column.owner).filter_by(team=team, store=store).where(column.owner.not_in(SHARED))
    with database.read() as connection:
        return list(connection.scalars(owners.distinct().order_by(column.owner)))


def store_names(database: Database, team: str) -> list[str]:
    with database.read() as connection:
        return list(connection.scalars(select(column.store).filter_by(team=team).distinct().order_by(column.store)))


def _checked(path: str) -> str:
    if len(path.encode(errors="replace")) > 240 or not _PATH.fullmatch(path):
        raise InputError(
            f"{path[:80]!r} is not a path inside a store. Write it like notes/acme.md, in up to 240 bytes and 8 "
            "parts, each beginning with a letter or a digit."
        )
    return path


def _check_room(path: str, text: str | None, others: Sequence[str]) -> None:
    if text is None:
        raise NotFoundError(f"There is no file {path} to delete. List the store to see its files.")
    if len(others) >= MAX_FILES:
        raise InputError(f"A store holds at most {MAX_FILES:,} files. Delete or merge some.")
    own = f"{path.casefold()}/"
    for other in others:
        # In a folder, the two could not both exist.
        if own.startswith(theirs := f"{other.casefold()}/") or theirs.startswith(own):
            raise InputError(f"{path} clashes with {other}. Choose another path.")


def _clean(path: str, text: str) -> str:
    text = storable(text)
    if len(text.encode()) > MAX_FILE_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES:,} bytes. Split it or shorten it.")
    return screening.redact(text)


def _file(row: Row[Any]) -> File:
    return File(**{name: row._mapping[name] for name in File.model_fields})
