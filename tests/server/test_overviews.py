"""What the inbox, the timeline and the caps say, on each database."""

import time
from datetime import timedelta
from decimal import Decimal

import httpx
import pytest
from sqlalchemy import update

from perdure.budget import reservations
from perdure.budget.accounts import Payer, caller
from perdure.budget.caps import Budget
from perdure.budget.prices import Cost
from perdure.budget.reservations import Claim, Lease
from perdure.core.clock import today
from perdure.core.errors import ForbiddenError, NotFoundError, PausedError
from perdure.engine.starting import start
from perdure.operations.base import Caller
from perdure.operations.team import Team
from perdure.store import approvals, failed_prompts, runs
from perdure.store.journal import StepKey
from perdure.store.tables import attempts
from perdure.store.tokens import Grant
from tests.support.scripted_model import call
from tests.support.stores import on_both


@pytest.fixture
def team(services):
    made = Team(Caller(services, Grant(team="default", name="olga", role="admin")))
    made.personas.apply([{"kind": "persona", "name": name, "instructions": "Look."} for name in ("scout", "lead")])
    return made


def ask(services, run):
    with pytest.raises(PausedError):
        approvals.ask(services.database, run, "key", action="send", detail=run.request.text, timeout=600)


def reserve(connection, payer, cents, step=None):
    claim = Claim(payer=payer, kind="model", name="main", worst=Cost(micros=cents * 10_000), step=step)
    return reservations.reserve(connection, claim, lambda *_: {caller("lead"): Budget()}, Lease(600))


@on_both
def test_the_inbox_pages_and_searches_across_approvals_and_failures(services, team):
    made = [start(services, "queue", ["scout"], [text])[0] for text in ("100%", "b", "c", "100% d", "100 e", "f")]
    for run in made[:3]:
        ask(services, run)
    with services.database.write() as connection:
        for run in made[3:]:
            runs.change(connection, run.id, status="failed")

    def listed(**query):
        return [[run.id for run in made].index(item.run.run_id) for item in team.inbox.list(**query)]

    assert [listed(offset=offset, limit=2) for offset in (0, 2, 4, 6)] == [[0, 1], [2, 5], [4, 3], []]
    assert (listed(search="100%"), listed(search="100%", offset=1), listed(kind="failure", offset=1)) == (
        [0, 3],
        [3],
        [4, 3],
    )
    team.approvals.decide(team.inbox.list()[0].approval.id, approve=True)
    team.runs.cancel(made[1].id)
    assert team.inbox.counts() == {"approval": 1, "question": 0, "unknown_outcome": 0, "failure": 3}
    history = team.inbox.history()
    assert [(each.detail, each.state, each.decided_by) for each in history] == [
        ("100%", "approved", "olga"),
        ("b", "withdrawn", None),
    ]


@on_both
def test_a_reservation_whose_lease_lapses_becomes_unconfirmed_under_every_cap_above_it(services, team):
    payer = Payer(persona="scout", callers=("lead",))
    with services.database.write() as connection:
        settled, _in_flight, lost = (reserve(connection, payer, cents) for cents in (90, 20, 40))
        reservations.close(connection, settled, "settled", Cost(micros=100_000), None)
        connection.execute(update(attempts).filter_by(id=lost.id).values(lease_until=time.time() - 1))
    report, expected = team.budget.show(), tuple(map(Decimal, ("0.7", "0.1", "0.2", "0.4")))
    caps = [(each.used, each.spent, each.reserved, each.unconfirmed) for each in report.caps if "usd" in each.cap]
    assert caps == [expected] * 6
    spend = report.spend["scout"]
    quiet, charted = team.budget.daily([today() - timedelta(days=1), today()]).values()
    for each in (spend, charted):
        assert (each.usd, each.spent_usd, each.reserved_usd, each.unconfirmed_usd) == expected
    assert quiet.usd == 0


@on_both
def test_a_step_that_was_never_sent_shows_what_the_provider_told_the_teams_other_run(services, team):
    first, second = start(services, "queue", ["scout"], ["a", "b"])
    with services.database.write() as connection:
        tried = reserve(connection, Payer(run_id=first.id), 10, StepKey.of(first.id, "scout/1/0"))
        reservations.close(connection, tried, "released", Cost(), "It answered 503.")
        failed_prompts.keep(connection, StepKey.of(second.id, "scout/1/0"), "main", {"messages": []})
    _stage, step = team.runs.timeline(second.id).entries
    assert (step.state, step.note.endswith("It answered 503.")) == ("not sent", True)


@on_both
def test_changing_a_cap_wakes_only_the_runs_that_it_may_have_paused(services, team):
    made = start(services, "queue", ["scout"], ["a", "b", "c", "d"])
    held = [("persona", "scout", "usd_per_day"), ("team", "default", "usd_per_day"), ("run", made[2].id, "usd_per_run")]
    with services.database.write() as connection:
        for run, cap in zip(made, [*([*each, "1", "2"] for each in held), None], strict=True):
            runs.change(connection, run.id, status="paused", cause="budget", paused_by=cap)

    def woken():
        with services.database.read() as connection:
            return [bool(runs.get(connection, run.id).wake_at) for run in made]

    team.budget.set(Budget(usd_per_day=5), persona="scout")
    assert woken() == [True, False, False, True]
    team.budget.set(Budget(usd_per_run=5), run=made[0].id)
    assert woken() == [True, False, False, True]
    team.budget.set(Budget(usd_per_run=5), persona="scout")
    assert woken() == [True, False, True, True]


@on_both
def test_a_version_too_large_for_the_database_is_not_found(team):
    with pytest.raises(NotFoundError, match="Choose from 1 to 1"):
        team.personas.rollback("scout", int("9" * 25))


def test_a_users_token_cannot_search_for_why_its_run_failed(services):
    with pytest.raises(ForbiddenError, match="search runs"):
        Team(Caller(services, Grant(team="default", name="phone", role="operate", user="ada"))).runs.list(search="key")


def test_a_timeline_has_a_consulted_persona_and_the_wait_for_money(perdure, model):
    model.script = lambda asked: call("scout", task="Look.") if "Lead." in asked.text and asked.turn == 1 else "Done."
    usual = {"kind": "persona", "memory": {"recall": 0, "capture": False}}
    lead = {"name": "lead", "instructions": "Lead.", "tools": ["scout"], "budget": {"usd_per_day": 0.25}}
    perdure.configure(**model.settings())
    perdure.apply(usual | {"name": "scout", "instructions": "Look."}, usual | lead)
    (paused,) = perdure.json("run", "lead", "Go.", status=1)
    assert "Runs paused: 1" in perdure.run("budget", "show").stdout
    perdure.run("budget", "set", "--persona", "lead", "--usd-per-day", 1)
    perdure.run("resume")
    _, address = perdure.stand("serve", "--port", "0")
    entries = httpx.get(f"{address}/v1/runs/{paused['run_id']}/timeline").json()["entries"]
    assert [(each["depth"], each["name"], each["state"], each["spend"]["usd"]) for each in entries] == [
        (0, "lead", "done", 0.3),
        (1, "main", "done", 0.1),
        (1, "scout", "done", 0.1),
        (2, "main", "done", 0.1),
        (1, "For room under a cap", "done", 0),
        (1, "main", "done", 0.1),
    ]
    assert entries[4]["ended_at"] == entries[5]["began_at"]
