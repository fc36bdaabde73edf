"""`perdure apply` and `persona`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perdure.plugin.commands import Team, emit, opened, table

if TYPE_CHECKING:
    from perdure.personas.versions import Change, Version

app = typer.Typer()
persona_app = typer.Typer(help="Personas and their versions.", no_args_is_help=True)


@app.command()
def apply(
    paths: Annotated[list[Path], typer.Argument(metavar="FILE|DIR...", help="YAML with personas and agents.")],
    team: Team = "default",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would change, and change nothing.")] = False,
) -> None:
    """Create or update personas and agents. All of it takes effect, or none."""
    from perdure.control.applying import apply_paths

    with opened() as services:
        changes = apply_paths(services, paths, team, dry_run=dry_run)
    said = [_described(change, team) for change in changes]
    emit(changes, "\n".join([*said, *(["Dry run: nothing was applied."] if dry_run else [])]))


@persona_app.command("list")
def list_personas(team: Team = "default") -> None:
    """List personas at their latest versions."""
    from perdure.engine.pipelines import install_personas
    from perdure.personas import versions

    with opened() as services, services.database.write() as connection:
        install_personas(connection, team)
        found = [versions.get(connection, team, name) for name in versions.names(connection, team)]
    rows = (
        (each.persona.name, each.version, each.persona.model, ", ".join(each.persona.tools), each.origin)
        for each in found
    )
    emit(list(map(_shown, found)), lambda: table(["Persona", ">Version", "Model", "Tools", "From"], rows, empty=""))


@persona_app.command()
def show(
    name: str, version: Annotated[int | None, typer.Option(help="Default: the latest.")] = None, team: Team = "default"
) -> None:
    """Print a persona as YAML that `apply` accepts."""
    from perdure.personas.versions import as_yaml

    found = _version(_history(name, team), version)
    emit(_shown(found), f"# version {found.version}\n{as_yaml(found.persona.definition())}")


@persona_app.command()
def history(name: str, team: Team = "default") -> None:
    """List a persona's versions."""
    found = _history(name, team)
    rows = ((each.version, each.created_at, each.origin) for each in found)
    emit(list(map(_shown, found)), lambda: table([">Version", "Made", "From"], rows, empty=""))


@persona_app.command()
def diff(
    name: str,
    old: Annotated[int | None, typer.Argument(help="Default: the version before the newer.")] = None,
    new: Annotated[int | None, typer.Argument(help="Default: the latest.")] = None,
    team: Team = "default",
) -> None:
    """Show what changed between two versions."""
    from perdure.personas import versions

    found = _history(name, team)
    after = _version(found, new)
    before = _version(found, max(after.version - 1, 1) if old is None else old)
    changes = versions.diff(before.persona.definition(), after.persona.definition())
    emit({"old": before.version, "new": after.version, "diff": changes}, changes or "There is no difference.")


@persona_app.command()
def rollback(
    name: str,
    version: Annotated[int | None, typer.Argument(help="Default: the one before.")] = None,
    team: Team = "default",
) -> None:
    """Make an earlier version the latest again, as a new version."""
    from perdure.personas import versions

    with opened() as services, services.database.write() as connection:
        change = versions.rollback(connection, team, name, version)
    emit(change, _described(change))


def _history(name: str, team: str) -> list["Version"]:
    from perdure.engine.pipelines import install_personas
    from perdure.personas import versions

    with opened() as services, services.database.write() as connection:
        install_personas(connection, team)
        return versions.history(connection, team, name)


def _version(found: list["Version"], number: int | None) -> "Version":
    if number is not None and not 1 <= number <= len(found):
        raise typer.BadParameter(f"There is no version {number}. Choose from 1 to {len(found)}.")
    return found[-1 if number is None else number - 1]


def _shown(found: "Version") -> dict[str, object]:
    return {**found.persona.model_dump(mode="json"), **found.model_dump(exclude={"persona"})}


def _described(change: "Change", team: str = "default") -> str:
    said = f"{change.kind} {change.name}: {change.action}, version {change.version}\n{change.diff}".rstrip()
    if held := ", ".join(f"{name} at {cap}" for name, cap in change.operator_caps.items()):
        whose = f"--{change.kind} {change.name}" + f" --team {team}" * (team != "default")
        said += f"\n`budget set` holds {held}, until `perdure budget unset {whose}`."
    return said
