"""What a persona calls a server's tools, and what a model does."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from perdure.core.keys import digest

# Every provider takes this many letters, digits, dashes and underscores, led by a letter.
MOST_CHARACTERS = 64
_SERVER_CHARACTERS = 24
_DIGEST_CHARACTERS = 6
_UNFIT = re.compile(r"[^A-Za-z0-9_-]")


def prefix_of(server: str) -> str:
    """How the names of a server's tools begin. Only its end has two underscores together."""
    fitted = re.sub("_+", "_", _UNFIT.sub("_", server)).strip("_")
    led = fitted if fitted[:1].isalpha() else f"mcp{fitted}"
    return f"{led[:_SERVER_CHARACTERS].rstrip('_')}__"


def model_name(server: str, tool: str) -> str:
    """`server__tool`, with a digest if it had to be changed to fit.

    It depends on no other tool, so a name in a journal or an approval never comes to mean another one.
    """
    fitted = prefix_of(server) + _UNFIT.sub("_", tool)
    if fitted == f"{server}__{tool}" == prefix_of(server) + tool and len(fitted) <= MOST_CHARACTERS:
        return fitted
    return f"{fitted[: MOST_CHARACTERS - _DIGEST_CHARACTERS - 1]}_{digest(server, tool)[:_DIGEST_CHARACTERS]}"


@dataclass(frozen=True)
class Selection:
    """All the tools of a server, or the one that a model knows as `name`."""

    server: str
    name: str | None = None

    def covers(self, name: str) -> bool:
        return name == self.name if self.name else name.startswith(prefix_of(self.server))

    def overlaps(self, other: "Selection") -> bool:
        return self.server == other.server and (self.name == other.name or None in (self.name, other.name))


def selection_of(reference: str, servers: Collection[str]) -> Selection | None:
    """What `server`, `server.tool`, `server/tool` or the model's name for a tool selects. No server is asked."""
    if reference in servers:
        return Selection(reference)
    for server in sorted(servers, key=len, reverse=True):
        if reference.startswith((f"{server}.", f"{server}/")):
            return Selection(server, model_name(server, reference[len(server) + 1 :]))
    return next((Selection(server, reference) for server in servers if reference.startswith(prefix_of(server))), None)
