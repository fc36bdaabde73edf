"""`perdure init`, `doctor` and `demo`."""

import shlex

import typer

from perdure.plugin.commands import ProjectFolder, Template, emit, initialise, settings, table

app = typer.Typer()


@app.command()
def init(folder: ProjectFolder = None, template: Template = False) -> None:
    """Create the home, with a settings file to edit. Safe to repeat."""
    initialise(template, folder)


@app.command()
def doctor() -> None:
    """Check each thing that Perdure depends on, and say how to mend what is wrong."""
    from perdure.worker.doctor import examine

    checks = examine(settings)
    rows = ((check.name, check.state, check.detail) for check in checks)
    emit(checks, lambda: table(["Check", "State", "Detail"], rows, empty=""))
    raise typer.Exit(1 if any(check.state == "failed" for check in checks) else 0)


@app.command()
def demo() -> None:
    """Watch an agent survive kill -9, stop at its cap, remember and wake by itself. Needs no account or key."""
    from perdure.cli.demo.tour import perform

    home, results = perform(settings())
    onwards = (
        f"\nTo see these runs in the console: PERDURE_HOME={shlex.quote(str(home))} perdure serve\n"
        "To begin an agent of your own:    perdure init --template my-agent"
    )
    emit(results, onwards)
