"""`perdure up`, `agents` and `schedule`."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from perdure.core.errors import InputError
from perdure.plugin.commands import AnyTeam, Team, emit, markdown, opened, past_date, say, table, tell

if TYPE_CHECKING:
    from perdure.control.agents import AgentStatus
    from perdure.engine.services import Services

app = typer.Typer()
agents_app = typer.Typer(help="Agents, which wake by themselves while `perdure up` runs.", no_args_is_help=True)
schedule_app = typer.Typer(help="Try a cron expression out, or run an agent over past days.", no_args_is_help=True)


@agents_app.command("list")
def list_agents(team: AnyTeam = None) -> None:
    """List agents with their last and next wake-ups."""
    from perdure.control.agents import statuses

    with opened() as services:
        found = statuses(services, team)
    emit(found, lambda: _show_statuses(found))


@agents_app.command()
def show(name: str, team: Team = "default") -> None:
    """Show an agent, its latest wake-ups and what it could not deliver."""
    from perdure.control.agents import agent_report
    from perdure.personas.versions import as_yaml

    with opened() as services:
        report = agent_report(services, team, name)

    def render() -> None:
        _show_statuses([report])
        if report.troubles:
            say("")
            table(["Incident", "Of", "Since"], ((each.kind, each.subject, each.opened_at) for each in report.troubles))
            say("`perdure runs list` has each run's reason.")
        say(f"\n{as_yaml(report.definition)} ")
        rows = (
            (
                each.created_at,
                each.cause,
                each.subject,
                each.state,
                each.run_id,
                "" if each.state == "quiet" else each.detail,
            )
            for each in report.wakeups
        )
        table(["Woken", "By", "Subject", "State", "Run", "Detail"], rows, empty="It has not woken yet.")
        for each in report.undelivered:
            say(f"Not delivered ({each.state}, {each.attempts} attempts): {each.title}. {each.error}")

    emit(report, render)


@agents_app.command()
def digest(name: str, team: Team = "default") -> None:
    """Show an agent's latest digest."""
    from perdure.control.agents import agent_report

    with opened() as services:
        text = agent_report(services, team, name).digest
    emit({"digest": text}, lambda: markdown(text or f"There is none yet. `perdure agents trigger {name}` makes one."))


@agents_app.command()
def pause(name: str, team: Team = "default") -> None:
    """Start and wake no more runs. Events wait; ticks pass."""
    _set_paused(name, team, paused=True)


@agents_app.command()
def unpause(name: str, team: Team = "default") -> None:
    """Go on, beginning with the events that have waited."""
    _set_paused(name, team, paused=False)


@agents_app.command()
def trigger(
    name: str,
    subjects: Annotated[list[str] | None, typer.Argument(help="Default: all of its own.")] = None,
    team: Team = "default",
) -> None:
    """Wake an agent now."""
    from perdure.control import agents

    with opened() as services:
        report_wakeups(services, agents.trigger(services, team, name, subjects or ()))


@agents_app.command()
def delete(name: str, team: Team = "default") -> None:
    """Delete an agent, and cancel its unfinished runs. Its history and notes stay."""
    from perdure.agents import registry

    with opened() as services, services.database.write() as connection:
        registry.remove(connection, team, name)
    emit({"name": name, "deleted": True}, f"{name} is deleted.")


@schedule_app.command()
def preview(
    cron: str,
    tz: Annotated[str, typer.Option(metavar="ZONE", help="An IANA name.")] = "UTC",
    after: Annotated[
        str | None, typer.Option(metavar="TIME", help="ISO 8601; in ZONE if it has no offset. Default: now.")
    ] = None,
    count: Annotated[int, typer.Option(min=1, max=10_000)] = 5,
    calendar: Annotated[str | None, typer.Option(help="Only this exchange's trading days, such as XNYS.")] = None,
    seconds_last: Annotated[
        bool, typer.Option("--seconds-last", help="Confirm that the sixth field of an ambiguous line is the seconds.")
    ] = False,
) -> None:
    """List the next times that a cron expression fires."""
    from perdure.agents.cron import preview

    try:
        start = datetime.fromisoformat(after.strip()) if after else None
    except ValueError:
        raise InputError(f"--after {after!r} is not a time. Write it as 2026-03-07T12:00:00-05:00.") from None
    times = [each.isoformat() for each in preview(cron, tz, calendar, start, count, seconds_last=seconds_last)]
    emit(times, "\n".join(times))


@schedule_app.command()
def backfill(
    agent: str,
    first: Annotated[str, typer.Option("--from", metavar="DATE")],
    last: Annotated[str, typer.Option("--to", metavar="DATE")],
    team: Team = "default",
) -> None:
    """Run an agent for each of its days in a range, each as of that day. Nothing is delivered."""
    from perdure.control import agents

    start, end = past_date(first, "--from"), past_date(last, "--to")
    assert start is not None
    assert end is not None
    with opened() as services:
        report_wakeups(services, agents.backfill(services, team, agent, start, end))


def report_wakeups(services: "Services", count: int) -> None:
    emit({"wakeups": count}, f"Queued {count} wake-up{'' if count == 1 else 's'}, for a worker to run.")
    warn_if_unserved(services)


def warn_if_unserved(services: "Services") -> None:
    from perdure.control.agents import is_served

    with services.database.read() as connection:
        if not is_served(connection):
            tell("No worker is running. Nothing wakes until `perdure up` does.")


def _set_paused(name: str, team: str, *, paused: bool) -> None:
    from perdure.agents import registry

    with opened() as services, services.database.write() as connection:
        registry.set_paused(connection, team, name, paused=paused)
    emit({"name": name, "paused": paused}, f"{name} is {'paused' if paused else 'no longer paused'}.")


def _show_statuses(found: "list[AgentStatus]") -> None:
    rows = (
        (
            each.team,
            each.name,
            each.state,
            each.subjects,
            each.running,
            each.waiting,
            each.last_wakeup,
            each.next_wakeup,
        )
        for each in found
    )
    headings = ["Team", "Agent", "State", ">Subjects", ">Running", ">Waiting", "Last wake-up", "Next wake-up"]
    table(headings, rows, empty="There are no agents yet. `perdure apply FILE` adds one.")
