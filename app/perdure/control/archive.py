"""A backup's format: a zip file of a manifest, and of the home's files under `home/`."""

import json
import os
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from perdure.core.errors import DiskFullError, InputError, NewerFormatError
from perdure.core.model import Frozen
from perdure.engine.services import STORE_FILE
from perdure.store.migrate import revisions

FORMAT = 1
REPLACED = "replaced"
MOST_RATIO = 100  # Of what an archive holds to its own size, beyond the first `_ANY_RATIO_BYTES`.

_ANY_RATIO_BYTES = 16 * 2**20
_MANIFEST = "perdure-backup.json"
_MANIFEST_BYTES = 65_536
_HOME = "home/"
# What `zipfile` and pydantic raise for bytes that are not what they should be.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, KeyError, RuntimeError, OverflowError)


class Manifest(Frozen):
    format: int = FORMAT
    revision: str
    created_at: datetime
    files: int


def is_left_out(name: str) -> bool:
    """Of the names directly in a home: what is made again at need, and what belongs to a running process."""
    return name in ("cache", "temporal", REPLACED) or name.startswith((f"{STORE_FILE}-", f"{STORE_FILE}.", ".perdure-"))


def is_archive(file: Path) -> bool:
    with suppress(OSError, *_DAMAGE), zipfile.ZipFile(file) as archive:
        return _MANIFEST in archive.namelist()
    return False


def pack(file: Path, sources: Mapping[str, Path], revision: str, created_at: datetime) -> Manifest:
    """`sources` is by name within the home. What is written here is never refused as over-compressed."""
    for method in (zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED):
        with open(file, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as written:
            with zipfile.ZipFile(written, "w", method, compresslevel=1, strict_timestamps=False) as archive:
                for name, source in sources.items():
                    with suppress(FileNotFoundError):  # The home is in use, and its files may come and go.
                        archive.write(source, _HOME + name)
                manifest = Manifest(revision=revision, created_at=created_at, files=len(archive.infolist()))
                archive.writestr(_MANIFEST, manifest.model_dump_json())
            written.flush()
            os.fsync(written.fileno())
        if not _is_over_compressed(archive, file):
            break
    return manifest


def inspect(file: Path) -> Manifest:
    """Refuse all that can be refused without unpacking."""
    with _opened(file) as archive:
        return _checked(archive, file)


def unpack(file: Path, folder: Path) -> None:
    with _opened(file) as archive:
        _checked(archive, file)
        entries = [entry for entry in archive.infolist() if entry.filename != _MANIFEST]
        # The store is there three times for a while: unpacked, in its log, and in place.
        needed = sum(each.file_size for each in entries) + 2 * archive.getinfo(_HOME + STORE_FILE).file_size
        if needed > shutil.disk_usage(folder).free:
            raise DiskFullError(f"Restoring {file} needs {needed / 1e6:,.0f} MB free in the home. Free some space.")
        for entry in entries:
            path = folder / entry.filename.removeprefix(_HOME)
            path.parent.mkdir(parents=True, exist_ok=True)
            # `zipfile` reads no more than the size that was declared, and checks each file's CRC.
            with archive.open(entry) as source, path.open("xb") as target:
                shutil.copyfileobj(source, target)
                target.flush()
                os.fsync(target.fileno())
            path.chmod(0o600 | (entry.external_attr >> 16) & 0o155)


def damaged(file: Path) -> InputError:
    return InputError(f"{file} is damaged, or is not a backup of Perdure. Try another; nothing was changed.")


@contextmanager
def _opened(file: Path) -> Iterator[zipfile.ZipFile]:
    if not file.is_file():
        raise InputError(f"There is no file {file}. Give one that `perdure backup` wrote.")
    try:
        with zipfile.ZipFile(file) as archive:
            yield archive
    except (*_DAMAGE, FileExistsError, NotADirectoryError):
        raise damaged(file) from None


def _checked(archive: zipfile.ZipFile, file: Path) -> Manifest:
    if any(each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for each in archive.infolist()):
        raise damaged(file)
    with archive.open(_MANIFEST) as opened:
        fields = json.loads(opened.read(_MANIFEST_BYTES))
    if isinstance(fields, dict) and isinstance(found := fields.get("format"), int) and found > FORMAT:
        raise NewerFormatError(f"The backup {file}", found, FORMAT)
    manifest = Manifest.model_validate(fields)
    if manifest.revision not in revisions():
        raise NewerFormatError(f"The store in {file}", manifest.revision[:20], revisions()[-1])
    names = [name for name in archive.namelist() if name != _MANIFEST]
    if (stray := next((name for name in names if not _is_in_home(name)), None)) is not None:
        raise InputError(f"{file} holds {stray[:80]!r}, which no backup does. Try another; nothing was changed.")
    if _is_over_compressed(archive, file):
        raise InputError(
            f"{file} would unpack to over {MOST_RATIO} times its size, which no backup does. "
            "Try another; nothing was changed."
        )
    if len(set(names)) != manifest.files or _HOME + STORE_FILE not in names:
        raise damaged(file)
    return manifest


def _is_in_home(name: str) -> bool:
    parts = name.removeprefix(_HOME).split("/")
    return name.startswith(_HOME) and not is_left_out(parts[0]) and {"", ".", ".."}.isdisjoint(parts)


def _is_over_compressed(archive: zipfile.ZipFile, file: Path) -> bool:
    return sum(each.file_size for each in archive.infolist()) > _ANY_RATIO_BYTES + MOST_RATIO * file.stat().st_size
