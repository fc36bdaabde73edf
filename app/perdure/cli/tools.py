"""`perdure tools`."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from perdure.core.text import one_line
from perdure.plugin.commands import Team, emit, opened, say, table, tell

if TYPE_CHECKING:
    from perdure.control.trying import Listed

app = typer.Typer(help="Show and try tools, with no model.", no_args_is_help=True)


@app.command("list")
def list_tools(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="Tools or MCP servers. Default: all that the settings give."),
    ] = None,
) -> None:
    """List tools. One alone is shown with its parameters."""
    from perdure.control import trying

    with opened() as services:
        found, failures = trying.listing(services, names or [])
    rows = ((each.name, each.source, each.effect, one_line(each.description, 80)) for each in found)
    if names and len(found) == 1:
        emit(found, lambda: _show(found[0]))
    else:
        emit(found, lambda: table(["Tool", "From", "Effect", "Description"], rows, empty="There are no tools."))
    for failure in failures:
        tell(f"Error: {failure}")
    raise typer.Exit(1 if failures else 0)


@app.command()
def call(
    name: Annotated[str, typer.Argument(help="A built-in tool, `module:function` or `server.tool`.")],
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[JSON | KEY=VALUE...]", help="The tool's arguments.")
    ] = None,
    team: Team = "default",
    user: Annotated[str | None, typer.Option(help="The user to act for.")] = None,
    subject: Annotated[str | None, typer.Option(help="The subject to act on.")] = None,
    persona: Annotated[str | None, typer.Option(help="Whose memory and files a built-in tool uses.")] = None,
) -> None:
    """Call a tool once, and print its result. Its effect is real, and no approval is asked."""
    from perdure.control import trying

    with opened() as services:
        caller = trying.Caller(team=team, user=user, subject=subject, persona=persona)
        result = trying.call(services, name, arguments or [], caller)
    text = result if isinstance(result, str) else json.dumps(result, indent=2, ensure_ascii=False)
    emit({"tool": name, "result": result}, text)


def _show(tool: "Listed") -> None:
    from perdure.control.trying import types_of

    say(f"{tool.name} ({tool.source}, {tool.effect}). A model calls it `{tool.model_name}`.\n{tool.description}")
    required = tool.parameters.get("required") or ()
    rows = (
        (
            name,
            " or ".join(types_of(schema)),
            "yes" if name in required else "",
            schema.get("description") if isinstance(schema, dict) else "",
        )
        for name, schema in tool.parameters.get("properties", {}).items()
    )
    table(["Parameter", "Type", "Required", "Description"], rows, empty="It has no parameters.")
