"""What every command shares, Perdure's own and an application's: options, services, output, and a way to run work.

Standard output carries the answer, as one JSON document or for a person. All else goes to standard error.
"""

import json
import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from perdure.core.errors import InputError
from perdure.core.text import printable

if TYPE_CHECKING:
    from perdure.core.settings import Settings
    from perdure.engine.results import Result
    from perdure.engine.services import Services
    from perdure.store.runs import Run

    Start = Callable[[str], Sequence[Run]]

_PIPE_WIDTH = 400  # Wide enough that nothing is wrapped for a reader that is not a terminal.

Team = Annotated[str, typer.Option("--team", help="The team to act as.")]
"""Annotates the option `--team`."""
AnyTeam = Annotated[str | None, typer.Option("--team", help="Only this team's. Default: every team's.")]
"""Annotates `--team` for a command that can work on every team."""
RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, or the beginning of it.")]
"""Annotates an argument that is a run's id."""
AsOf = Annotated[str | None, typer.Option(metavar="DATE", help="Use only what was known by the end of this day.")]
"""Annotates the option `--as-of`, which `past_date` then reads."""
Template = Annotated[bool, typer.Option("--template", help="Also write a small working project, with its tests.")]
"""Annotates the option `--template` of `init`."""
ProjectFolder = Annotated[
    Path | None, typer.Argument(metavar="[FOLDER]", help="Where --template writes. Default: the current folder.")
]
"""Annotates the argument of `init` that goes with `Template`."""


@dataclass
class Invocation:
    """The global options of the command that is running."""

    json: bool = False
    config: Path | None = None
    verbose: bool = False
    json_logs: bool = False
    driver: "Callable[[Services, Start], list[Result]] | None" = None


invocation = Invocation()
"""The options of the command that is running."""


def settings() -> "Settings":
    """Load the settings that this command was given, and set up logging by them."""
    from perdure.core.logs import configure_logs, log_libraries_as_json
    from perdure.core.settings import load_settings

    loaded = load_settings(invocation.config)
    configure_logs(loaded, verbose=invocation.verbose)
    if loaded.log_format == "json":
        invocation.json_logs = True
        log_libraries_as_json()
    logging.getLogger("nat").setLevel(logging.CRITICAL)  # It logs a component's whole configuration when one fails.
    return loaded


@contextmanager
def opened() -> Iterator["Services"]:
    """The store, models and memory that the settings name."""
    from perdure.engine.services import Services

    with closing(Services(settings())) as services:
        yield services


def past_date(text: str | None, option: str = "--as-of") -> date | None:
    """The date in an option's text. Raises InputError if it is not one, or is in the future."""
    from perdure.core.clock import today

    if text is None:
        return None
    try:
        day = date.fromisoformat(text.strip())
    except ValueError:
        raise InputError(f"{option} {text!r} is not a date. Write it as year-month-day, such as 2025-01-31.") from None
    if (day - today()).days > 1:  # East of Greenwich, today is tomorrow.
        raise InputError(f"{option} {day} is in the future. Give today or an earlier day.")
    return day


def emit(value: object, render: Callable[[], None] | str | None = None) -> None:
    """Print `value` as JSON if --json was given or there is no `render`. Otherwise call that, or print it."""
    if invocation.json or render is None:
        from pydantic import TypeAdapter

        sys.stdout.write(TypeAdapter(object).dump_json(value, indent=2, ensure_ascii=True).decode() + "\n")
    elif isinstance(render, str):
        say(render)
    else:
        render()


def say(text: str) -> None:
    """Print on standard output."""
    sys.stdout.write(printable(text).rstrip("\n") + "\n")


def tell(text: str) -> None:
    """Print on standard error."""
    if invocation.json_logs:
        level = "error" if text.startswith("Error: ") else "info"
        text = json.dumps({"event": text, "level": level, "timestamp": datetime.now(UTC).isoformat()})
    sys.stderr.write(printable(text) + "\n")


def table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], *, empty: str = "There is nothing to show."
) -> None:
    """Print rows, or `empty` if there are none. A heading that begins with `>` is aligned right. No cell is markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    shown = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for heading in headings:
        shown.add_column(heading.lstrip(">"), justify="right" if heading.startswith(">") else "left", overflow="fold")
    for row in rows:
        shown.add_row(*(Text(printable(_cell(cell))) for cell in row))
    if not shown.row_count:
        return say(empty)
    console = Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH)
    with console.capture() as captured:
        console.print(shown)
    sys.stdout.write("".join(f"{line.rstrip()}\n" for line in captured.get().splitlines()))
    return None


def markdown(text: str) -> None:
    """Print Markdown on standard output, rendered if that is a terminal."""
    if not sys.stdout.isatty():
        return say(text)
    from rich.console import Console
    from rich.markdown import Markdown

    return Console().print(Markdown(printable(text)))


def drive(services: "Services", start: "Start") -> "list[Result]":
    """Work on runs until each has ended or paused. `start` is given this command's task queue, and returns them."""
    assert invocation.driver, "only the `perdure` command can drive runs"
    return invocation.driver(services, start)


def run_on(
    services: "Services",
    pipeline: str,
    subjects: Sequence[str],
    *,
    team: str = "default",
    as_of: date | None = None,
    options: Mapping[str, Any] | None = None,
    without_model: bool = False,
) -> "list[Result]":
    """Drive a run of an application's pipeline for each subject. One that the same command left unfinished goes on."""
    from perdure.core.text import suggest
    from perdure.engine.pipelines import named
    from perdure.engine.starting import check_pipeline, start_on_subjects

    if pipeline not in named():
        raise InputError(f"No application has the pipeline `{pipeline}`. {suggest(pipeline, named())}")
    subjects = [subjects] if isinstance(subjects, str) else subjects
    if not without_model:
        check_pipeline(services, team, [pipeline])
    asked: dict[str, Any] = {"team": team, "as_of": as_of, "options": options, "without_model": without_model}
    return drive(services, lambda queue: start_on_subjects(services, queue, pipeline, subjects, **asked))


def conclude(results: "Sequence[Result]") -> NoReturn:
    """Print how the runs ended, and exit with the status that they call for."""
    from perdure.engine.results import exit_status

    show(results)
    raise typer.Exit(exit_status(results))


def show(results: "Sequence[Result]") -> None:
    """Print each run's output on standard output, and its status, cost and reason on standard error."""
    emit(results, lambda: None)
    for result in results:
        about = f" on {result.subject}" if result.subject else ""
        ending = f"Run {result.run_id}{about} {result.status}: {result.cost}. {result.reason or ''}".rstrip()
        entry = result.as_entry()
        if not invocation.json and (entry or result.output is not None):
            say(entry or result.as_text())
        if result.reason or not (invocation.json or entry):
            tell(ending)


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value.astimezone():%Y-%m-%d %H:%M:%S}"
    return "" if value is None else str(value)


def initialise(template: bool, folder: Path | None, **values: str) -> None:
    """All that `perdure init` does, for an application's own `init` too. `values` are written as settings."""
    from perdure.core.settings import FILE_NAME, default_home, load_settings, write_settings
    from perdure.engine.services import Services
    from perdure.plugin.project import write_project

    if folder and not template:
        raise InputError("A folder is only for a project, so add --template. To move the home, set PERDURE_HOME.")
    path = invocation.config or default_home() / FILE_NAME
    loaded = load_settings(invocation.config if path.exists() else None)
    Services(loaded).close()
    done: dict[str, object] = {"home": loaded.home, "settings": path}
    said = f"Perdure is ready. Its settings are in {path}."
    if template:
        folder = (folder or Path()).absolute()
        names = ", ".join(each.name for each in write_project(folder))
        done["project"] = printable(str(folder))
        said += f"\nWrote {names} in {folder}. README.md has the next commands."
    write_settings(path, values)
    emit(done, said)
