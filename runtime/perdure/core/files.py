"""Reading files as people save them, and writing files that are never seen half-written."""

import os
import uuid
from pathlib import Path

from perdure.core.errors import InputError, UnavailableError

_UNICODE = ["ascii", "utf_8", "utf_16"]


def read_bytes(path: Path, *, max_bytes: int) -> bytes:
    """Read a file that a user named, refusing one over `max_bytes`."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from None
    if len(data) > max_bytes:
        raise InputError(
            f"{path} is over the limit of {max_bytes:,} bytes. Split it, or check that it is the right file."
        )
    return data


def decode(data: bytes, name: str, *, windows_1252: bool = False) -> str:
    """Decode UTF-8, or UTF-16 with a byte-order mark, and make every line end in \\n. Errors call the data `name`.

    Nearly any bytes are valid Windows-1252, and the library can take UTF-8 for it when a file is damaged or is a few
    words long. So allow it only for the kinds of file that editors, spreadsheets and filers do write in it.
    """
    from charset_normalizer import from_bytes

    encodings, names = _UNICODE, "UTF-8 or UTF-16"
    if windows_1252:
        encodings, names = [*_UNICODE, "cp1252"], "UTF-8, UTF-16 or Windows-1252"
    match = from_bytes(data, cp_isolation=encodings, preemptive_behaviour=False).best()
    if match is None or "\0" in str(match):
        raise InputError(
            f"{name} cannot be read as {names}: it has a stray byte, is in another encoding, or is not text. "
            "Open it in an editor, check its accents and symbols, and save it as UTF-8."
        )
    return str(match).replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, *, max_bytes: int, windows_1252: bool = False) -> str:
    """Read a text file that a user named, refusing one that is over `max_bytes` or cannot be decoded."""
    return decode(read_bytes(path, max_bytes=max_bytes), str(path), windows_1252=windows_1252)


def write_atomically(path: Path, data: bytes) -> None:
    """Replace `path` whole, or leave it as it was."""
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UnavailableError(
            f"Cannot write {path}: {error.strerror}. Free some space or mend its permissions, then try again."
        ) from None
