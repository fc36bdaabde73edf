"""An entry of `mcp_servers`, as desktop clients write it. Its `${VARIABLES}` stay as they are until it is used."""

import json
import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from perdure.core.model import Frozen

LONGEST_TIMEOUT_SECONDS = 7200

_SPELLINGS = {
    "serverUrl": "url",
    "httpUrl": "url",
    "transport": "type",
    "transportType": "type",
    "disabledTools": "disabled_tools",
    "excludeTools": "disabled_tools",
}
# Labels, and other clients' leave to call a tool unasked. Here a persona's `autonomy` says what needs approval.
_IGNORED = {"name", "description", "icon", "gallery", "version", "autoApprove", "alwaysAllow", "trust"}
_TYPES = {"stdio": "stdio", "http": "http", "streamablehttp": "http", "sse": "sse"}


def _as_text(value: object) -> object:
    """YAML reads a port as a number and `true` as a boolean. A process takes only text."""
    return json.dumps(value) if isinstance(value, int | float) else value


def _in_seconds(value: float) -> float:
    if not 0 < value <= LONGEST_TIMEOUT_SECONDS:
        raise ValueError(f"give seconds, not milliseconds: more than 0, and up to {LONGEST_TIMEOUT_SECONDS}")
    return value


def _usable_name(name: str) -> str:
    if not (name.strip() and name.isprintable()) or ":" in name:
        raise ValueError("a server's name is one line with no colon, since `module:function` names a function")
    return name


Text = Annotated[str, BeforeValidator(_as_text)]
Seconds = Annotated[float, AfterValidator(_in_seconds)]
ServerName = Annotated[str, AfterValidator(_usable_name)]


class McpServer(Frozen):
    command: str | None = Field(default=None, repr=False, description="The program of a stdio server.")
    args: list[Text] = Field(default=[], repr=False, description="Its arguments.")
    env: dict[str, Text] = Field(default={}, repr=False, description="Its variables. It inherits almost none.")
    cwd: str | None = Field(default=None, repr=False, description="Where it runs. Default: the settings' folder.")
    url: str | None = Field(default=None, repr=False, description="The address of a streamable HTTP server.")
    headers: dict[str, Text] = Field(default={}, repr=False, description="Sent with each request.")
    type: str | None = Field(default=None, description="`stdio` or `http`. Default: by `command` or `url`.")
    disabled: bool = Field(default=False, description="Never start it.")
    disabled_tools: list[str] = Field(default=[], description="Tools to leave out.")
    timeout: Seconds = Field(default=300, description="Seconds for one call.")
    startup_timeout: Seconds = Field(default=60, description="Seconds to connect and to list its tools.")
    trust_hints: bool = Field(default=False, description="Believe its `readOnlyHint` and `idempotentHint`.")

    @model_validator(mode="before")
    @classmethod
    def _from_any_client(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        values = {_SPELLINGS.get(key, key): value for key, value in given.items() if value is not None}
        if values.pop("enabled", True) is False:
            values["disabled"] = True
        if "type" in values:
            values["type"] = _TYPES.get(re.sub("[-_]", "", str(values["type"])).lower())
            if values["type"] is None:
                raise ValueError("`type` is `stdio` or `http`")
        return {key: value for key, value in values.items() if key not in _IGNORED}

    @model_validator(mode="after")
    def _has_one_transport(self) -> "McpServer":
        if bool(self.command) == bool(self.url):
            raise ValueError("give either `command`, for a server to start, or `url`, for one that is running")
        if self.type and (self.type == "stdio") != bool(self.command):
            raise ValueError(f"`type: {self.type}` needs `{'url' if self.command else 'command'}`. Remove `type`")
        if self.command and self.headers:
            raise ValueError("`headers` go with `url`. Give a `command` its credentials in `env`")
        if self.url and (self.args or self.env):
            raise ValueError("`args` and `env` go with `command`. Give a `url` its credentials in `headers`")
        return self
