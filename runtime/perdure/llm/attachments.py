"""Images and PDFs for a model to look at."""

import hashlib
import io
import logging
import os
from pathlib import Path
from typing import Any

from perdure.core.errors import InputError
from perdure.core.files import read_bytes
from perdure.core.model import Attached

MAX_BYTES = 20_000_000
MAX_PAGES = 100
MOST_AT_ONCE = 20
# Providers scale an image down, and send a page as an image together with its text.
IMAGE_TOKENS = 16_000
PAGE_TOKENS = 8000

PDF = "application/pdf"
_MEDIA_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp", PDF)


class Attachment:
    """An image (PNG, JPEG, GIF or WebP) or a PDF, as a run's input or a tool's result.

    Raises InputError for any other kind of file, and for one over 20 MB or 100 pages.
    """

    def __init__(self, source: bytes | str | os.PathLike[str]) -> None:
        """`source` is the bytes, or a file's path."""
        name = "The attachment" if isinstance(source, bytes) else os.fspath(source)
        self.data = source if isinstance(source, bytes) else read_bytes(Path(source), max_bytes=MAX_BYTES)
        if len(self.data) > MAX_BYTES:
            raise InputError(f"{name} is over the limit of {MAX_BYTES:,} bytes. Make it smaller.")
        if (media_type := media_type_of(self.data)) is None:
            raise InputError(f"{name} is not a PNG, JPEG, GIF, WebP or PDF. Convert it, or give its content as text.")
        self.media_type = media_type
        tokens = PAGE_TOKENS * _pages(self.data, name) if media_type == PDF else IMAGE_TOKENS
        self.reference = Attached(digest=hashlib.sha256(self.data).hexdigest(), media_type=media_type, tokens=tokens)

    def __repr__(self) -> str:
        return f"[attached: {self.media_type}, {self.reference.digest[:12]}]"


Attachable = Attachment | bytes | str | os.PathLike[str]


def attachments_of(given: object) -> list[Attachment]:
    """`given` is one `Attachable`, or a list of them."""
    listed: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    if len(listed) > MOST_AT_ONCE or not all(
        isinstance(each, Attachment | bytes | str | os.PathLike) for each in listed
    ):
        raise InputError(f"Give at most {MOST_AT_ONCE} attachments, each a file's path, bytes or an `Attachment`.")
    return [each if isinstance(each, Attachment) else Attachment(each) for each in listed]


def media_type_of(data: bytes) -> str | None:
    """None unless it is a kind that can be attached."""
    import filetype

    found: str | None = filetype.guess_mime(data) if data else None
    return found if found in _MEDIA_TYPES else None


def _pages(data: bytes, name: str) -> int:
    import pypdf

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    try:
        pages = len(pypdf.PdfReader(io.BytesIO(data)).pages)
    except Exception:  # A damaged file can fail anywhere in the parser.
        pages = 0
    if not pages:
        raise InputError(f"{name} is a PDF that is damaged or has a password. Open it, and save an unlocked copy.")
    if pages > MAX_PAGES:
        raise InputError(f"{name} has {pages:,} pages, over the limit of {MAX_PAGES}. Split it.")
    return pages
