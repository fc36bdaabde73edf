"""Shows and changes caps."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from decimal import Decimal

from pydantic import ValidationError
from sqlalchemy import ColumnElement, Connection

from perdure.agents import registry
from perdure.budget import operator_caps, reports, reservations
from perdure.budget.accounts import run_account
from perdure.budget.caps import RUN_DEFAULTS, Budget
from perdure.budget.halts import is_halted
from perdure.budget.reports import CapReader, CapUsage, Grouping, Spend
from perdure.core.clock import today
from perdure.core.errors import InputError, ReachedCap
from perdure.core.model import Frozen
from perdure.core.money import Dollars, to_dollars
from perdure.core.names import DEFAULT_TEAM
from perdure.core.yamlfile import explain_all
from perdure.engine.pipelines import install_personas
from perdure.engine.services import Services
from perdure.personas import versions
from perdure.store import runs, tables, teams

MOST_PAUSING = 20


class PausingCap(CapUsage):
    """A cap that runs are paused for."""

    paused_runs: int
    latest_run: str
    needs: Dollars
    """The least limit under which each of them could take its next step."""


class BudgetReport(Frozen):
    team: str
    halted: bool
    # The MOST_PAUSING that hold the most runs, and how many runs all such caps hold.
    pausing: list[PausingCap]
    paused_runs: int
    caps: list[CapUsage]
    by: str | None
    # This month's.
    spend: dict[str, Spend]


def budget_report(services: Services, team: str, by: Grouping | None) -> BudgetReport:
    """With no `by`, only the caps."""
    with services.database.read() as connection:
        reader = CapReader(connection, team)
        caps = reader.of("team", team, Budget.model_validate(teams.get(connection, team).caps))
        for name in versions.names(connection, team):
            caps += reader.of("persona", name, versions.budget_of(connection, team, name))
        for each in registry.listing(connection, team):
            caps += reader.of("agent", each.name, operator_caps.of_agent(connection, team, each.name))
        paused = runs.paused_by_caps(connection, team)
        return BudgetReport(
            team=team,
            halted=is_halted(connection, team),
            pausing=list(_pausing(connection, reader, caps, paused)),
            paused_runs=len(paused),
            caps=caps,
            by=by,
            spend=reports.spend_by(connection, team, by, since=today().replace(day=1)) if by else {},
        )


def _pausing(
    connection: Connection, reader: CapReader, caps: list[CapUsage], paused: list[tuple[str, ReachedCap]]
) -> Iterator[PausingCap]:
    held = defaultdict[tuple[str, str, str], list[tuple[str, ReachedCap]]](list)
    for run_id, cap in paused:
        held[cap.holder, cap.name, cap.cap].append((run_id, cap))
    for own in sorted(held.values(), key=len, reverse=True)[:MOST_PAUSING]:
        run_id, cap = own[0]
        if cap.holder == "run":
            run = runs.get(connection, run_id)
            budget = Budget.model_validate({cap.cap: cap.limit} | run.caps)
            usage = reader.of_run(run_account(run_id), budget, run.seconds)
        else:
            usage = [each for each in caps if (each.holder, each.name) == (cap.holder, cap.name)]
            # A persona that is borrowed from the default team may be missing from the list.
            usage = usage or reader.of(cap.holder, cap.name, Budget.model_validate({cap.cap: cap.limit}))
        found = next(each for each in usage if each.cap == cap.cap)
        needs = max(each.needs for _, each in own)
        yield PausingCap(**dict(found), paused_runs=len(own), latest_run=run_id, needs=needs)


def set_caps(
    services: Services,
    team: str,
    caps: Mapping[str, object],
    *,
    persona: str | None = None,
    agent: str | None = None,
    run_id: str | None = None,
) -> Budget:
    """Change the given caps of a persona, an agent, a run or else the team, and return all that it has written."""
    try:
        changes = Budget.model_validate(caps)
    except ValidationError as error:
        raise InputError(explain_all(error, Budget)) from None
    if not changes.given() or sum(each is not None for each in (persona, agent, run_id)) > 1:
        raise InputError(
            "Give at least one cap, such as --usd-per-day 5, and at most one of --persona, --agent and --run."
        )
    with services.database.write() as connection:
        written = Budget.model_validate(teams.lock(connection, team).caps)
        if persona is not None:
            install_personas(connection, team)
            versions.borrow(connection, team, persona)
            defined = versions.get(connection, team, persona).persona.budget
            operator_caps.put(connection, team, "persona", persona, changes, defined)
            budget = versions.budget_of(connection, team, persona)
        elif agent is not None:
            defined = registry.get(connection, team, agent).agent.budget
            operator_caps.put(connection, team, "agent", agent, changes, defined)
            budget = operator_caps.of_agent(connection, team, agent)
        elif run_id is not None:
            if not changes.given().keys() <= RUN_DEFAULTS.given().keys():
                raise InputError("A run has only the caps that end in `-per-run`.")
            run = runs.find(connection, run_id, team)
            budget = changes.over(Budget.model_validate(run.caps))
            runs.change(connection, run.id, caps=budget.given())
            runs.wake(connection, runs.may_be_held_by(changes.given(), run.id), tables.runs.c.id == run.id)
            return budget
        else:
            budget = changes.over(written)
            teams.set_caps(connection, team, budget.given())
        _wake(connection, team, persona, runs.may_be_held_by(changes.given(), persona or agent or team))
    return budget


def unset_caps(services: Services, team: str, *, persona: str | None = None, agent: str | None = None) -> Budget:
    """Give a persona or an agent back the caps of its definition, and return them."""
    if (persona is None) == (agent is None):
        raise InputError("Give one of --persona and --agent.")
    with services.database.write() as connection:
        teams.lock(connection, team)
        _wake(connection, team, persona)
        if persona is not None:
            versions.get(connection, team, persona)
            operator_caps.unset(connection, team, "persona", persona)
            return versions.budget_of(connection, team, persona)
        stored = registry.get(connection, team, agent or "")
        operator_caps.unset(connection, team, "agent", stored.name)
        return stored.agent.budget


def _wake(connection: Connection, team: str, persona: str | None, *conditions: ColumnElement[bool]) -> None:
    """Other teams may be following the default team's persona."""
    runs.wake(connection, *conditions, team=None if persona and team == DEFAULT_TEAM else team)


def release_unconfirmed(services: Services, team: str, run_id: str | None = None) -> Decimal:
    """Returns the dollars that no longer count. Runs that were paused for money are tried again."""
    with services.database.write() as connection:
        run = runs.find(connection, run_id, team) if run_id else None
        micros = reservations.release_unconfirmed(connection, team, run.id if run else None)
        if micros:
            runs.wake(connection, team=team)
    return to_dollars(micros)
