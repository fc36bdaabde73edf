"""Writes docs/reference.md from the code. `make reference` runs it, and a test holds the page to it."""

from pathlib import Path

from pydantic import BaseModel
from typer.main import get_command

from perdure.agents.cron import Schedule
from perdure.agents.definition import OnEvent, agent_type
from perdure.budget.accounts import DEFAULTS
from perdure.budget.caps import RUN_DEFAULTS, Budget
from perdure.cli.main import app
from perdure.core.settings import settings_type
from perdure.delivery.targets import Folder, Notify, Slack, Smtp, Webhook
from perdure.equity.triggers import OnEarnings
from perdure.personas.persona import Autonomy, MemoryPolicy, Persona

PAGE = Path(__file__).parents[2] / "docs" / "reference.md"

HEAD = """\
# Reference

Generated from the code by `make reference`.

## Commands

`--json`, `--config FILE` and `--verbose` go anywhere on any command, and `--help` explains each option. With `--json`,
standard output is one JSON document (`{"error": ...}` on failure); all else goes to standard error. Exit status
is 0 when done, 1 when some work failed or paused, 2 for bad usage or input, and 130 after Ctrl-C.
"""
SETTINGS = """\
Settings are read from `perdure.yaml` in the home, or from `--config`. A variable overrides a key:
`PERDURE_EDGAR_CONTACT`, or `PERDURE_LLMS__MAIN__MODEL_NAME` for a nested one. `${NAME}` and `${NAME:-default}` are
taken from the environment, and paths are relative to the file.
A YAML file may have 1 MB, 30 levels and 100,000 values.
"""


def table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(str(cell).replace("|", "\\|") for cell in line) + " |" for line in lines) + "\n"


def commands(command, path):
    if children := getattr(command, "commands", None):
        return [row for name, child in children.items() for row in commands(child, f"{path} {name}")]
    arguments = [
        (each.metavar or each.name.upper(), each.required)
        for each in command.params
        if each.param_type_name == "argument"
    ]
    usage = " ".join(
        [path, *(name if required or name.startswith("[") else f"[{name}]" for name, required in arguments)]
    )
    options = [f"`{each.opts[0]}`" for each in command.params if each.param_type_name == "option"]
    return [(f"`{usage}`", " ".join(command.help.split()), " ".join(options))]


def keys(*models):
    def default(field):
        if field.is_required():
            return "required"
        is_plain = (
            not field.default_factory
            and not isinstance(field.default, BaseModel)
            and field.default not in (None, "", (), {})
        )
        return (
            f"`{field.default}`".lower()
            if is_plain and isinstance(field.default, bool)
            else f"`{field.default}`" * is_plain
        )

    fields = {name: field for model in models for name, field in model.model_fields.items() if name != "kind"}
    rows = [
        (f"`{name}`", "" if name == "home" else default(field), field.description or "")
        for name, field in fields.items()
    ]
    return table(["Key", "Default", "Meaning"], rows)


def caps():
    holders = [RUN_DEFAULTS, *DEFAULTS.values()]
    rows = [
        (f"`{name}`", *(f"{cap:,}" if (cap := each.limit(name)) else "" for each in holders), field.description)
        for name, field in Budget.model_fields.items()
    ]
    return table(["Cap", "Run", *(each.capitalize() for each in DEFAULTS), "Meaning"], rows)


def page():
    sections = {
        "Settings": f"{SETTINGS}\n{keys(settings_type())}",
        "Persona": keys(Persona),
        "Persona: `memory`": keys(MemoryPolicy),
        "Persona: `autonomy`": keys(Autonomy),
        "`budget`, and its defaults": caps(),
        "Agent": keys(agent_type()),
        "Agent: `triggers`": keys(Schedule, OnEvent, OnEarnings),
        "Agent: `deliver`": keys(Folder, Webhook, Slack, Smtp, Notify),
    }
    listed = table(["Command", "What it does", "Options"], commands(get_command(app), "perdure"))
    return "\n".join([HEAD, listed, *(f"## {title}\n\n{text}" for title, text in sections.items())])


if __name__ == "__main__":
    PAGE.write_text(page())
