"""`perdure budget`, `halt` and `approvals`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from perdure.core.text import one_line
from perdure.plugin.commands import AnyTeam, Team, emit, opened, say, table, tell
from perdure.plugin.commands import show as show_results

if TYPE_CHECKING:
    from perdure.budget.reports import CapUsage

app = typer.Typer()
budget_app = typer.Typer(help="Spend and caps.", no_args_is_help=True)
approvals_app = typer.Typer(help="Actions that wait for a person.", no_args_is_help=True)

Cap = Annotated[str | None, typer.Option(metavar="N|unlimited")]
Comment = Annotated[str | None, typer.Option(help="Kept with the decision; a rejection's is shown to the model.")]


@budget_app.command()
def show(
    by: Annotated[
        Literal["persona", "run", "agent", "subject", "ticker", "day"], typer.Option(help="How to split spend.")
    ] = "persona",
    team: Team = "default",
) -> None:
    """Show each cap with what is used of it, and this month's spend."""
    from perdure.control.budgets import budget_report
    from perdure.core.money import show_dollars

    with opened() as services:
        report = budget_report(services, team, "subject" if by == "ticker" else by)

    def render() -> None:
        if report.halted:
            say("Paid calls are HALTED. `perdure halt --lift` lets them go on.")
        pausing = {(each.holder, each.name, each.cap) for each in report.pausing}
        others = (each for each in report.caps if (each.holder, each.name, each.cap) not in pausing)
        caps = [_cap_row(each, f"Runs paused: {each.paused_runs}") for each in report.pausing]
        caps += [
            _cap_row(each, "80% or more is used" * each.warning)
            for each in others
            if each.used or each.holder == "team"
        ]
        table(["Of", "Cap", "Window", ">Spent", ">Reserved", ">Unconfirmed", ">Limit", ""], caps, empty="")
        say("")
        rows = (
            (
                name,
                each.model_calls,
                f"{each.tokens:,}",
                *map(show_dollars, (each.spent_usd, each.reserved_usd, each.unconfirmed_usd)),
            )
            for name, each in report.spend.items()
        )
        headings = [by.capitalize(), ">Calls", ">Tokens", ">Spent", ">Reserved", ">Unconfirmed"]
        table(headings, rows, empty="Nothing has been spent this month.")

    emit(report, render)


@budget_app.command("set")
def set_(
    context: typer.Context,
    persona: Annotated[str | None, typer.Option(help="Change this persona's caps.")] = None,
    agent: Annotated[str | None, typer.Option(help="Change this agent's caps.")] = None,
    run: Annotated[str | None, typer.Option(help="Change this one run's caps.")] = None,
    team: Team = "default",
    usd_per_run: Cap = None,
    usd_per_day: Cap = None,
    usd_per_month: Cap = None,
    tokens_per_run: Cap = None,
    tokens_per_day: Cap = None,
    tokens_per_month: Cap = None,
    steps_per_run: Cap = None,
    seconds_per_run: Cap = None,
) -> None:
    """Change caps: the team's, unless a persona, an agent or a run is named.

    They apply to runs in flight, and outlast `apply` until `budget unset`.
    """
    from perdure.control.budgets import set_caps

    caps = {name: value for name, value in context.params.items() if "_per_" in name and value is not None}
    with opened() as services:
        _show_caps(set_caps(services, team, caps, persona=persona, agent=agent, run_id=run).given())


@budget_app.command()
def unset(
    persona: Annotated[str | None, typer.Option(help="This persona's.")] = None,
    agent: Annotated[str | None, typer.Option(help="This agent's.")] = None,
    team: Team = "default",
) -> None:
    """Drop the caps that `budget set` gave a persona or an agent, so that its definition's apply."""
    from perdure.control.budgets import unset_caps

    with opened() as services:
        _show_caps(unset_caps(services, team, persona=persona, agent=agent).given())


@budget_app.command()
def release(run: Annotated[str | None, typer.Option(help="Only this run's.")] = None, team: Team = "default") -> None:
    """Stop counting calls that failed or were lost, once the provider's bill shows that it did not charge for them."""
    from perdure.control.budgets import release_unconfirmed
    from perdure.core.money import show_dollars

    with opened() as services:
        usd = release_unconfirmed(services, team, run)
    emit({"released_usd": float(usd)}, f"{show_dollars(usd)} no longer counts against any cap.")


def _show_caps(written: dict[str, object]) -> None:
    listed = ", ".join(f"{name} {cap}" for name, cap in written.items()) or "the defaults"
    emit(written, f"Caps: {listed}. Paused runs go on under `perdure up`, or with `perdure resume`.")


@app.command()
def halt(
    lift: Annotated[bool, typer.Option("--lift", help="Let paid calls go on.")] = False, team: AnyTeam = None
) -> None:
    """Stop every new paid call at once, until lifted."""
    from perdure.budget import halts

    with opened() as services, services.database.write() as connection:
        (halts.lift if lift else halts.halt)(connection, team)
        halted = halts.is_halted(connection, team or "")
    still = "Every team is halted, which `perdure halt --lift` without --team ends."
    lifted = still if halted else "Lifted. Paused runs go on under `perdure up`, or with `perdure resume`."
    emit(
        {"halted": halted},
        lifted if lift else "Halted. Runs pause at their next paid call, until `perdure halt --lift`.",
    )


@approvals_app.command("list")
def list_approvals(team: AnyTeam = None) -> None:
    """List what waits for approval. --json has each one whole."""
    from perdure.store import approvals

    with opened() as services, services.database.read() as connection:
        found = approvals.pending(connection, team=team)
    rows = ((each.id, each.run_id, each.question, one_line(each.detail, 300), each.expires_at) for each in found)
    emit(
        found,
        lambda: table(["Approval", "Run", "Action", "Detail", "Expires"], rows, empty="Nothing waits for approval."),
    )


@approvals_app.command()
def approve(approval: str, comment: Comment = None) -> None:
    """Approve an action, and let its run go on."""
    _decide(approval, comment, approve=True)


@approvals_app.command()
def reject(approval: str, comment: Comment = None) -> None:
    """Reject an action, and let its run go on without it."""
    _decide(approval, comment, approve=False)


def _decide(approval_id: str, comment: str | None, *, approve: bool) -> None:
    from perdure.cli.foreground import account_name, go_on
    from perdure.store import approvals, runs

    with opened() as services:
        with services.database.write() as connection:
            decided = approvals.decide(
                connection, approval_id, approve=approve, comment=comment, team=None, by=account_name()
            )
            run = runs.get(connection, decided.run_id)
        tell(f"`{decided.action}` is {decided.state}.")
        results = go_on(services, run)
    show_results(results)


def _cap_row(cap: "CapUsage", remark: str) -> tuple[str, ...]:
    from perdure.core.money import show_dollars

    amounts = (
        "unlimited" if amount is None else show_dollars(amount) if cap.cap.startswith("usd") else f"{amount:,.0f}"
        for amount in (cap.spent, cap.reserved, cap.unconfirmed, cap.limit)
    )
    return f"{cap.holder} {cap.name}", cap.cap, cap.window, *amounts, remark
