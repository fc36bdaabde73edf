"""`perdure init` and `doctor`."""

import typer

from perdure.plugin.commands import emit, initialise, settings, table

app = typer.Typer()


@app.command()
def init() -> None:
    """Create the home, with a settings file to edit. Safe to repeat."""
    path = initialise()
    emit({"home": settings().home, "settings": path}, f"Perdure is ready. Its settings are in {path}.")


@app.command()
def doctor() -> None:
    """Check each thing that Perdure depends on, and say how to mend what is wrong."""
    from perdure.worker.doctor import examine

    checks = examine(settings)
    rows = ((check.name, check.state, check.detail) for check in checks)
    emit(checks, lambda: table(["Check", "State", "Detail"], rows, empty=""))
    raise typer.Exit(1 if any(check.state == "failed" for check in checks) else 0)
