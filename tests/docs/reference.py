"""Writes the generated pages of docs/reference/. `make reference` runs it, and a test holds the pages to it."""

import asyncio
import json
import tempfile
from contextlib import closing
from pathlib import Path

from pydantic import BaseModel
from typer.main import get_command

from perdure.agents.cron import Schedule
from perdure.agents.definition import OnEvent, agent_type
from perdure.budget.accounts import DEFAULTS
from perdure.budget.caps import RUN_DEFAULTS, Budget
from perdure.cli.main import app
from perdure.core.settings import load_settings, settings_type
from perdure.delivery.targets import Folder, Notify, Slack, Smtp, Webhook
from perdure.engine.services import Services
from perdure.equity.triggers import OnEarnings
from perdure.personas.persona import Autonomy, MemoryPolicy, Persona
from perdure.server.app import create_app
from tests.docs import python_api
from tests.docs.markdown import ROOT, table

FOLDER = ROOT / "docs" / "reference"
NOTICE = "<!-- `make reference` writes this page from the code. -->"

COMMANDS = """\
# Commands

`--json`, `--config FILE` and `--verbose` can go anywhere on any command. With `--json`, standard output is one JSON
document, which is `{"error": ...}` on failure, and everything else goes to standard error.
`--help` explains each option.

The exit status is 0 when the work is done, 1 when some of it failed or paused, 2 for bad usage or input, and 130 after
Ctrl-C.
"""
SETTINGS = """\
# Settings

Perdure reads its settings from `perdure.yaml` in the home, or from the file that `--config` names. An environment
variable overrides a key, as in `PERDURE_LOG_LEVEL`, or `PERDURE_LLMS__MAIN__MODEL_NAME` for a nested key. In the file,
`${NAME}` and `${NAME:-default}` are taken from the environment, and paths are relative to the file.
"""
DEFINITIONS = """\
# Personas and agents

These are the keys of the files that `perdure apply` reads. Each document in a file begins with `kind: persona` or
`kind: agent`. In Python, the classes `Persona` and `Agent` take the same keys.
"""
HTTP = """\
# HTTP routes

`GET /v1/openapi.json` describes each route's parameters and replies. [Use the HTTP API](../how-to/http.md) has
examples, and explains tokens.
"""


def command_rows(command, path):
    if children := getattr(command, "commands", None):
        return [row for name, child in children.items() for row in command_rows(child, f"{path} {name}")]
    words = [path]
    for argument in (each for each in command.params if each.param_type_name == "argument"):
        name = argument.metavar or argument.name.upper()
        words.append(name if argument.required or name.startswith("[") else f"[{name}]")
    options = [f"`{each.opts[0]}`" for each in command.params if each.param_type_name == "option"]
    return [(f"`{' '.join(words)}`", command.help, " ".join(options))]


def commands():
    headings, parts, single = ["Command", "What it does", "Options"], [], []
    for name, command in get_command(app).commands.items():
        rows = command_rows(command, f"perdure {name}")
        if getattr(command, "commands", None):
            parts.append(f"## perdure {name}\n\n{table(headings, rows)}")
        else:
            single += rows
    return [COMMANDS, table(headings, single), *parts]


def default_of(field):
    if field.is_required():
        return "required"
    if field.default_factory or isinstance(field.default, BaseModel | Path) or field.default in (None, "", (), [], {}):
        return ""
    if isinstance(field.default, bool | tuple):
        return f"`{json.dumps(field.default)}`"
    return f"`{field.default}`"


def keys(*models):
    fields = {name: field for model in models for name, field in model.model_fields.items() if name != "kind"}
    rows = [(f"`{name}`", default_of(field), field.description or "") for name, field in fields.items()]
    return table(["Key", "Default", "Meaning"], rows)


def caps():
    holders = [RUN_DEFAULTS, *DEFAULTS.values()]
    rows = [
        (f"`{name}`", *(f"{cap:,}" if (cap := each.limit(name)) else "" for each in holders), field.description)
        for name, field in Budget.model_fields.items()
    ]
    return table(["Cap", "Run", *(each.capitalize() for each in DEFAULTS), "Meaning"], rows)


def definitions():
    sections = {
        "## Persona": keys(Persona),
        "### `memory`": keys(MemoryPolicy),
        "### `autonomy`": keys(Autonomy),
        "## Agent": keys(agent_type()),
        "### A schedule in `triggers`": keys(Schedule),
        "### An event in `triggers`": keys(OnEvent),
        "### Earnings in `triggers`": keys(OnEarnings),
        "### `deliver`": "A target has one of the keys `folder`, `webhook`, `slack`, `smtp` and `notify`, and the keys "
        f"that follow it here.\n\n{keys(Folder, Webhook, Slack, Smtp, Notify)}",
        "## `budget`": f"The columns give each cap's default. Write `unlimited` to lift one.\n\n{caps()}",
    }
    return [DEFINITIONS, *(f"{heading}\n\n{text}" for heading, text in sections.items())]


def routes():
    with tempfile.TemporaryDirectory() as home, closing(Services(load_settings(home=Path(home)))) as services:
        paths = create_app(services, "127.0.0.1", asyncio.Event()).openapi()["paths"]
    rows = [
        (f"`{method.upper()} {path}`", route.get("description", "").partition("\n\n")[0])
        for path, methods in sorted(paths.items())
        for method, route in methods.items()
    ]
    return [HTTP, table(["Route", "What it does"], rows)]


def pages():
    """The text of each generated page, by its path."""
    parts = {
        "commands": commands(),
        "settings": [SETTINGS, keys(settings_type())],
        "definitions": definitions(),
        "python": python_api.api_page(),
        "plugin": python_api.plugin_page(),
        "http": routes(),
    }
    return {
        FOLDER / f"{name}.md": "\n\n".join(each.strip() for each in [*sections, NOTICE]) + "\n"
        for name, sections in parts.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
