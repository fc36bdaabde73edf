"""Backs up and restores a home whose store is SQLite. Temporal's file is left out: the store is the record."""

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime
from pathlib import Path

from perdure.control import archive
from perdure.control.carry_over import Carried, carry_forward
from perdure.core import clock
from perdure.core.errors import DiskFullError, InputError, NewerFormatError, SettingsError, UnavailableError
from perdure.core.faults import fault_point
from perdure.core.model import Frozen
from perdure.core.settings import Settings
from perdure.core.text import storable
from perdure.engine.services import STORE_FILE
from perdure.store.database import Database
from perdure.store.files import exclusive_use

_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Backup(Frozen):
    file: Path
    created_at: datetime
    files: int
    bytes: int


class Restored(Frozen):
    home: Path
    created_at: datetime
    files: int
    # The folder that holds what was in the home.
    replaced: Path | None
    # None if the home had no store that could say what has happened since the backup.
    carried: Carried | None


def require_embedded(settings: Settings) -> None:
    if settings.database_url:
        raise SettingsError("With database_url set, the store is not in the home. Use pg_dump and pg_restore.")


def back_up(settings: Settings, file: Path) -> Backup:
    """The store as of one instant, and the home's other files. It neither stops a writer nor migrates the store."""
    require_embedded(settings)
    home, file = settings.home.resolve(), file.expanduser().resolve()
    if not (home / STORE_FILE).is_file():
        raise InputError(f"The home {home} has no store to back up. Check PERDURE_HOME.")
    if not file.parent.is_dir():
        raise InputError(f"There is no folder {file.parent}. Make it, or choose another.")
    if file.exists() and (file.name.startswith(STORE_FILE) or not archive.is_archive(file)):
        raise InputError(f"{file} is there already, and is not a backup. Choose another name.")
    with tempfile.TemporaryDirectory(dir=file.parent, prefix=".perdure-") as folder, _explained(home):
        snapshot, draft, created_at = Path(folder, STORE_FILE), Path(folder, "draft"), clock.now()
        with (
            closing(sqlite3.connect(home / STORE_FILE, timeout=30)) as live,
            closing(sqlite3.connect(snapshot)) as copy,
        ):
            live.backup(copy)
            # This drops free pages, and fails on a damaged store before it can replace a good backup.
            copy.execute("VACUUM")
            [(revision,)] = copy.execute("SELECT version_num FROM alembic_version")
        kept = _files_in(home, but={file, Path(folder), settings.cache_dir.resolve()})
        manifest = archive.pack(draft, {**dict(kept), STORE_FILE: snapshot}, revision, created_at)
        draft.replace(file)
    _sync(file.parent)
    return Backup(file=file, created_at=created_at, files=manifest.files, bytes=file.stat().st_size)


def restore(home: Path, file: Path, *, replace: bool) -> Restored:
    """The store changes last, in one transaction, so an interrupted restore is finished by repeating it."""
    home, file = home.resolve(), file.expanduser().resolve()
    manifest, store = archive.inspect(file), home / STORE_FILE
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    present = [each for each in home.iterdir() if not archive.is_left_out(each.name) and each != file]
    if present and not replace:
        raise InputError(f"The home {home} is not empty. With --replace, what it holds is moved aside and kept.")
    aside = home / archive.REPLACED / f"{clock.now():%Y-%m-%d-%H%M%S-%f}"
    with _explained(home), ExitStack() as stack:
        live = _if_sound(stack, store)
        staged = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=home, prefix=".perdure-")))
        archive.unpack(file, staged)
        _prepare(staged / STORE_FILE, file)
        restored = stack.enter_context(closing(sqlite3.connect(staged / STORE_FILE)))
        carried = carry_forward(live, restored) if live else None
        if present:
            aside.mkdir(mode=0o700, parents=True)
        if live:
            with closing(sqlite3.connect(aside / STORE_FILE)) as kept:
                live.backup(kept)
        for each in [*present, home / "temporal", *home.glob(f"{STORE_FILE}-*")] if present else ():
            if os.path.lexists(each) and not (live and _is_the_stores(each)):
                each.rename(aside / each.name)
        for each in list(staged.iterdir()):
            if not _is_the_stores(each):
                each.rename(home / each.name)
        fault_point("restore:moved")
        # Into the file that is locked. Were it renamed over, a process that is starting would keep the old one.
        restored.backup(live or stack.enter_context(exclusive_use(store)))
    _sync(home)
    return Restored(
        home=home,
        created_at=manifest.created_at,
        files=manifest.files,
        replaced=aside if present else None,
        carried=carried,
    )


def _is_the_stores(path: Path) -> bool:
    return path.name == STORE_FILE or path.name.startswith((f"{STORE_FILE}-", f"{STORE_FILE}."))


def _files_in(home: Path, *, but: set[Path]) -> Iterator[tuple[str, Path]]:
    """A link to a file is stored as that file. A link to a folder is not followed."""

    def fail(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            raise error

    def is_kept(path: Path) -> bool:
        return path not in but and not (path.parent == home and archive.is_left_out(path.name))

    for folder, folders, names in os.walk(home, onerror=fail):
        folders[:] = [name for name in folders if is_kept(Path(folder, name))]
        for path in (Path(folder, name) for name in names):
            if is_kept(path) and path.is_file():
                yield storable(path.relative_to(home).as_posix()), path


def _if_sound(stack: ExitStack, store: Path) -> sqlite3.Connection | None:
    """The home's store, locked, unless it is missing or damaged."""
    if not store.exists():
        return None
    with ExitStack() as attempt:
        try:
            live = attempt.enter_context(exclusive_use(store))
            if live.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]:
                return None
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode & 0xFF not in _DAMAGE:
                raise
            return None
        stack.push(attempt.pop_all())
        return live


def _prepare(store: Path, file: Path) -> None:
    """Check the unpacked store, migrate it, and cut its ties to the processes and workflows of its old home."""
    try:
        with closing(sqlite3.connect(store)) as connection:
            if connection.execute("PRAGMA integrity_check(1)").fetchall() != [("ok",)]:
                raise archive.damaged(file)
            connection.executescript("DELETE FROM workers; DELETE FROM identity")
        Database(store).close()
    except (DiskFullError, NewerFormatError):
        raise
    except (sqlite3.DatabaseError, UnavailableError):
        raise archive.damaged(file) from None


@contextmanager
def _explained(home: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise UnavailableError(
            f"Cannot copy the store of {home}: {error}. Check the free space, and run `perdure doctor`."
        ) from None


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
