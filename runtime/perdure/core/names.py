"""Names that become parts of keys, paths and workflow ids."""

import re
from typing import Annotated

from pydantic import AfterValidator

from perdure.core.errors import InputError

DEFAULT_TEAM = "default"
MAIN_BRANCH = "main"
LABEL_RULE = "1 to 200 bytes of text on one line"

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_RULE = "use 1 to 64 letters, digits, dots, dashes and underscores, beginning with a letter or a digit"


def _checked(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise ValueError(_RULE)
    return name


Name = Annotated[str, AfterValidator(_checked)]


def is_label(text: str) -> bool:
    """Whether `text` can name a user, a subject or a thread. The rule is looser than a name's."""
    return bool(text.strip()) and text.isprintable() and len(text.encode()) <= 200


def check_name(name: str, of: str) -> str:
    """Return `name`, or raise InputError if it is not a valid name for a thing of that kind."""
    if not _NAME.fullmatch(name):
        raise InputError(f"{name[:80]!r} cannot be the name of a {of}: {_RULE}.")
    return name
