"""What an application may use of Perdure. It is found by an entry point in the group `perdure.applications`.

This module and `commands` import nothing heavy, so that `perdure --help` stays quick.

    runs      stages, pipelines, personas and tools
    agents    event sources, and keys of an agent
    commands  the command line
    demo      a part of `perdure demo`
    pages     the console and the JSON API
    settings  keys of perdure.yaml, and other YAML
    store     tables and notes
    memory    long-term memory, outside a stage's own `context.memory`
    text      text and files from outside
    sources   what users' price and news functions return
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from perdure.core import clock
from perdure.core.errors import (
    InputError,
    NewerFormatError,
    NotFoundError,
    PausedError,
    PerdureError,
    RunCancelled,
    RunError,
    SettingsError,
    StepError,
    UnavailableError,
)

if TYPE_CHECKING:
    from collections.abc import Callable

    from sqlalchemy import Table
    from typer import Typer

    from perdure.plugin.agents import AgentKeys, EventSource
    from perdure.plugin.demo import Demo
    from perdure.plugin.pages import Pages
    from perdure.plugin.runs import Pipeline, Services, Toolset
    from perdure.plugin.settings import ApplicationSettings

__all__ = [
    "Application",
    "InputError",
    "NewerFormatError",
    "NotFoundError",
    "PausedError",
    "PerdureError",
    "RunCancelled",
    "RunError",
    "SettingsError",
    "StepError",
    "UnavailableError",
    "clock",
]


@dataclass(frozen=True, kw_only=True)
class Application:
    """What a package adds to Perdure. A part that is given as `"module:name"` is imported when it is first needed."""

    name: str
    pipelines: "Sequence[Pipeline] | str" = ()
    tools: "Sequence[Callable[..., Any] | type[Toolset]] | str" = ()
    """Typed functions, or a `Toolset`. Any persona may name these."""
    event_sources: "Sequence[EventSource] | str" = ()
    agent_keys: "type[AgentKeys] | str | None" = None
    """Keys that it adds to every agent."""
    commands: "Typer | str | None" = None
    """They are listed after the runtime's."""
    pages: "Pages | str | None" = None
    tables: "Sequence[Table] | str" = ()
    """Each is created if the store lacks it."""
    settings: "type[ApplicationSettings] | str | None" = None
    """Keys that it adds to `perdure.yaml`."""
    checks: "Sequence[Callable[[Services], tuple[str, str]]] | str" = ()
    """For `perdure doctor`, which shows each under its function's name. It returns `ok` or `warning`, and a detail."""
    demo: "Callable[[Demo], None] | str | None" = None
    """Its part of `perdure demo`, which follows the runtime's."""
    trusted_links: Sequence[str] = ()
    """The beginnings of addresses that stay links in Slack. Any other is shown as text."""
