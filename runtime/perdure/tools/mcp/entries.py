"""A server's settings with their variables filled in, and the means to keep its secrets out of what it says."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from perdure.core.errors import SettingsError
from perdure.core.mcp_settings import McpServer
from perdure.core.settings import expand
from perdure.core.text import printable, storable
from perdure.memory.screening import REDACTED, redact

# Anything shorter would be found in ordinary words and numbers. Results must stay more legible than errors.
_SHORTEST_IN_RESULTS, _SHORTEST_IN_ERRORS = 8, 4
_CREDENTIAL = re.compile(
    r"(?:key|token|secret|password|passwd|(?<![a-z])(?:pass|pat|auth|sig)|authorization|credentials?|cookie|signature)$",
    re.IGNORECASE,
)
_OPAQUE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])(?!-)[\w+=-]{20,}")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class Entry:
    """Raises SettingsError if the server could never be used as it is written."""

    def __init__(self, name: str, written: McpServer) -> None:
        self.name, self.key = name, f"mcp_servers.{name}"
        self.timeout, self.startup_timeout = written.timeout, written.startup_timeout
        self.written_command = redact((written.command or "").partition(" ")[0])
        self._variables: dict[str, str] = {}
        self.command = os.path.expanduser(self._filled(written.command, "command"))  # noqa: PTH111 Path drops a `./`.
        self.args = [self._filled(each, "args") for each in written.args]
        self.env = {key: self._filled(value, f"env.{key}") for key, value in written.env.items()}
        self.cwd = Path(self._filled(written.cwd, "cwd")).expanduser().absolute()
        self.url = self._filled(written.url, "url").strip()
        self.headers = {key: self._filled(value, f"headers.{key}").strip() for key, value in written.headers.items()}
        if written.url:
            self._check_http(written)
        credentials = set(self._credentials())
        given = [*self.env.values(), *self.headers.values(), *self._variables.values(), self.url]
        self._credential_pattern = _any_of(credentials, _SHORTEST_IN_RESULTS)
        settings = credentials.union(each for each in given if not _is_path(each))
        self._setting_pattern = _any_of(settings, _SHORTEST_IN_ERRORS)

    def without_credentials(self, value: Any) -> Any:
        """For results and tool lists, in which a folder or a time zone from the settings must stay legible."""
        if isinstance(value, dict):
            return {key: self.without_credentials(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(self.without_credentials, value))
        return self._credential_pattern.sub(REDACTED, value) if isinstance(value, str) else value

    def without_settings(self, text: str) -> str:
        """For errors and standard error, where a server may print all that it was given."""
        return printable(storable(redact(self._setting_pattern.sub(REDACTED, text))))

    def _filled(self, text: str | None, key: str) -> str:
        text = (text or "").replace("${env:", "${")
        if "${input:" in text:
            raise SettingsError(f"`{self.key}.{key}` asks an editor for input. Write `${{NAME}}`, and export NAME.")
        self._variables |= {name: os.environ.get(name, "") for name in re.findall(r"\$\{(\w+)", text)}
        filled: str = expand(text, f"{self.key}.{key}")
        return filled

    def _check_http(self, written: McpServer) -> None:
        if written.type == "sse":
            raise SettingsError(
                f"`{self.key}` has `type: sse`, a transport that MCP has retired. Give the server's streamable HTTP "
                "address, which often ends in /mcp, and remove `type`."
            )
        try:
            parts = urlsplit(self.url)
            is_address = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
        except ValueError:
            is_address = False
        if not is_address:
            raise SettingsError(f"`{self.key}.url` is not an address. Write it as https://host/path.")
        for name, value in self.headers.items():
            if not (_HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
                raise SettingsError(f"`{self.key}.headers` has one that HTTP cannot carry. Use one line of ASCII.")

    def _credentials(self) -> Iterator[str]:
        """Values that are named like a credential, or look like one."""
        named = [*self.env.items(), *self.headers.items(), *self._variables.items(), ("", self.url)]
        named += zip(["", *(each if each.startswith("-") else "" for each in self.args)], self.args, strict=False)
        named += [(found[1], found[2]) for each in self.args if (found := re.fullmatch(r"([\w-]+)[=:] *(.+)", each))]
        for _, value in list(named):
            if "://" in value:
                named += _parts_of(value)
        for name, value in named:
            is_label = name.lower().endswith("key") and value.isalpha() and len(value) < 16  # As a project's key is.
            if not (is_label or _is_path(value)) and (_CREDENTIAL.search(name) or _OPAQUE.fullmatch(value)):
                yield from (value, re.sub(r"(?i)^(?:bearer|basic|token) +", "", value), quote(value, safe=""))


def _parts_of(url: str) -> Iterator[tuple[str, str]]:
    with suppress(ValueError):
        parts = urlsplit(url)
        yield from (("password", each) for each in (parts.password or "", unquote(parts.password or "")))
        yield from (("", each) for each in (parts.username or "", *parts.path.split("/")))
        yield from parse_qsl(parts.query)


def _is_path(value: str) -> bool:
    """A key in base64 may begin with a slash too, but names nothing."""
    return os.path.isabs(value) and os.path.exists(value)  # noqa: PTH110, PTH117 Path raises if it is too long.


def _any_of(values: Iterable[str], shortest: int) -> re.Pattern[str]:
    """Each line is matched alone as well, since a log may indent or escape those of a private key."""
    pieces = {piece for value in values for piece in (value, *value.splitlines()) if len(piece) >= shortest}
    return re.compile("|".join(map(re.escape, sorted(pieces, key=len, reverse=True))) or "(?!)")
