"""One turn of an agent, in one transaction: note the ticks that have passed, and give waiting wake-ups their runs."""

import json
import math
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Connection

from perdure.agents import events, registry, rounds, ticks, wakeups
from perdure.agents.registry import StoredAgent
from perdure.agents.rounds import StoredRound
from perdure.agents.wakeups import Cause, Wakeup
from perdure.core import metrics, tracing
from perdure.core.clock import now, today
from perdure.core.errors import InputError
from perdure.core.faults import fault_point
from perdure.core.keys import digest
from perdure.core.names import MAIN_BRANCH
from perdure.delivery import outbox
from perdure.engine import pipelines
from perdure.engine.services import Services
from perdure.engine.starting import is_replaceable, options_for
from perdure.llm.messages import shorten
from perdure.memory import tombstones
from perdure.personas.conversation import quoted
from perdure.store import runs, teams
from perdure.store.runs import Request, Run
from perdure.store.workers import SHARED_QUEUE

EVENT_TOKENS = 4000
# Events beyond this much wait for the next run, so that none is folded into a prompt too long to read.
FOLDED_CHARACTERS = 20_000

LONGEST_SLEEP = timedelta(hours=6)
HELD_BACK_SLEEP = timedelta(minutes=1)

_SHOWN: tuple[str, ...] = ("id", "type", "source", "subject", "time", "data")


class Plan(NamedTuple):
    runs: list[Run]
    """Every run of the agent's that is to be worked on now."""
    screen: bool
    poll_seconds: float | None
    sleep_seconds: float


def advance(services: Services, team: str, name: str) -> Plan | None:
    """None if the agent is gone. What it decides is committed, so a repeated call returns the same runs."""
    with services.database.read() as connection:
        if (stored := registry.find(connection, team, name)) is None:
            return None
    next_tick(stored, now())  # Loads the exchange calendar now, and not while others wait for the store.
    with services.database.write() as connection:
        teams.lock(connection, team)
        if (stored := registry.find(connection, team, name)) is None:
            return None
        moment, held_back = max(now(), stored.ticked_until), False
        registry.hear(connection, stored, ticked_until=moment)
        if not stored.paused:
            note_ticks(connection, stored, moment)
            held_back = start_runs(connection, services, stored)
        alarms = [next_tick(stored, moment), wakeups.next_due(connection, team, name, moment)]
        for each in rounds.still_open(connection, team, name):
            if rounds.is_over(connection, each):
                rounds.close(connection, stored, each)
            else:
                alarms.append(each.deadline)
        running = [run for run in _running(connection, team, name) if run.queue == SHARED_QUEUE]
        screen = not stored.paused and wakeups.count(connection, team, name, "screening") > 0
    fault_point("advance:committed")
    wake_at = min([moment + (HELD_BACK_SLEEP if held_back else LONGEST_SLEEP), *filter(None, alarms)])
    return Plan(running, screen, stored.agent.poll_seconds, max((wake_at - now()).total_seconds(), 0.01))


def new_run(connection: Connection, services: Services, stored: StoredAgent) -> Run:
    """What the agent's runs of today have in common. It has no subject yet, and is not stored."""
    agent, named = stored.agent, stored.agent.named_pipeline
    return Run(
        team=stored.team,
        pipeline=pipelines.name_of(agent.pipeline),
        stages=pipelines.pin(connection, stored.team, agent.pipeline, agent.import_paths),
        request=Request(
            as_of=today() if named and named.dated else None,
            options=options_for(services, agent.options),
            timezone=next((schedule.timezone for schedule in agent.schedules), None),
        ),
        agent=agent.name,
        queue=SHARED_QUEUE,
    )


def next_tick(stored: StoredAgent, after: datetime) -> datetime | None:
    """When the agent's next tick after `after` fires, jitter included."""
    coming = []
    for schedule in () if stored.paused else stored.agent.schedules:
        delay = ticks.jitter(schedule, f"{stored.team}/{stored.name}")
        coming += [tick + delay for tick in [next(schedule.ticks_after(after - delay), None)] if tick]
    return min(coming, default=None)


def note_ticks(connection: Connection, stored: StoredAgent, until: datetime) -> None:
    for schedule in stored.agent.schedules:
        delay = ticks.jitter(schedule, f"{stored.team}/{stored.name}")
        due = ticks.due(schedule, stored.ticked_until - delay, until - delay)
        for tick in due.fire:
            is_past = tick != due.fire[-1]
            wake_subjects(
                connection, stored, "cron", tick, stored.agent.subjects, as_of=tick.date() if is_past else None
            )
        if due.missed:
            key = digest(stored.team, stored.name, schedule.cron, stored.ticked_until)
            miss = Wakeup(id=key, team=stored.team, agent=stored.name, cause="cron", state="missed", detail=due.missed)
            wakeups.add(connection, [miss])
            if due.is_late:
                outbox.alert(connection, stored, key, f"{stored.name} missed its schedule", due.missed)


def wake_subjects(
    connection: Connection,
    stored: StoredAgent,
    cause: Cause,
    at: datetime,
    subjects: Sequence[str],
    *,
    as_of: date | None = None,
    idempotency_key: str | None = None,
) -> int:
    """Unless it is for a past day, the pipeline may screen each subject first, and close the round with a digest.

    A subject is woken once for each `idempotency_key`, or else for each moment `at`.
    """
    key = digest(stored.team, stored.name, cause, idempotency_key or at.timestamp())
    who, screened = {"team": stored.team, "agent": stored.name}, {}
    if as_of is None and (pipeline := stored.agent.named_pipeline):
        if pipeline.digest:
            deadline = now() + timedelta(seconds=stored.agent.digest_seconds)
            rounds.begin(connection, StoredRound(id=key, **who, tick=at, deadline=deadline))
            screened["round"] = key
        if pipeline.screen:
            screened["state"] = "screening"
    new = [
        Wakeup(id=digest(key, each), **who, subject=each, cause=cause, as_of=as_of, due_at=at, **screened)
        for each in subjects or [""]
    ]
    return wakeups.add(connection, new)


def start_runs(connection: Connection, services: Services, stored: StoredAgent) -> bool:
    """Fill the agent's free slots. Returns whether events are being held back by `wakeups_per_hour`."""
    agent, team = stored.agent, stored.team
    running = _running(connection, team, agent.name)
    busy = {run.subject or "" for run in running}
    # A tick does not start a second run beside one that sleeps or waits, or a slow answer would pile them up. Nor
    # beside one whose call may have taken effect, which the new run would know nothing of, and might make again.
    parked = runs.parked_subjects(connection, team, agent.name)
    allowed = agent.wakeups_per_hour - wakeups.event_runs_since(
        connection, team, agent.name, now() - timedelta(hours=1)
    )
    for _ in range(agent.concurrency - len(running)):
        waiting = wakeups.next_to_run(connection, team, agent.name, busy=busy, parked=parked, with_events=allowed > 0)
        if not waiting:
            break
        taken = _start(connection, services, stored, waiting)
        busy.add(waiting[0].subject)
        allowed -= any(each.cause == "event" for each in taken)
    if allowed <= 0:
        said = f"Events have started {agent.wakeups_per_hour} runs in an hour, its `wakeups_per_hour`. The rest wait."
        outbox.alert(connection, stored, f"rate/{now():%Y-%m-%d %H}", f"{agent.name} is being woken too often", said)
    return allowed <= 0


def wakeable(connection: Connection, waiting: Sequence[Run]) -> list[Run]:
    """The waiting runs that can all go on now, within their agents' limits."""
    chosen = [run for run in waiting if run.woken_by is None]
    for team, name in dict.fromkeys((run.team, run.woken_by) for run in waiting if run.woken_by):
        try:
            stored = registry.find(connection, team, name)
        except InputError:
            continue  # Its row cannot be read, which must keep no other agent's runs waiting.
        busy = {run.subject for run in _running(connection, team, name)}
        slots = stored.agent.concurrency if stored and not stored.paused else 0
        for run in waiting:
            if (run.team, run.woken_by) == (team, name) and run.subject not in busy and len(busy) < slots:
                busy.add(run.subject)
                chosen.append(run)
    return chosen


def _running(connection: Connection, team: str, agent: str) -> list[Run]:
    return runs.listing(connection, team=team, agent=agent, branch=MAIN_BRANCH, statuses=["running"])


def _start(connection: Connection, services: Services, stored: StoredAgent, waiting: list[Wakeup]) -> list[Wakeup]:
    first = waiting[0]
    text, taken = _task(connection, stored, waiting, FOLDED_CHARACTERS)
    if first.as_of is None and (inherited := _supersede(connection, stored, first, len(text))):
        text, taken = _task(connection, stored, sorted([*inherited, *taken], key=lambda each: each.due_at), math.inf)
    run = new_run(connection, services, stored)
    asked = {
        "text": text,
        "as_of": first.as_of or run.request.as_of,
        "depth": max(each.depth for each in taken),
        "backfill": first.cause == "backfill",
    }
    request = run.request.model_copy(update=asked)
    run = run.model_copy(update={"subject": first.subject or None, "user": first.user, "request": request})
    lag = max((now() - first.due_at).total_seconds(), 0)
    with tracing.span("wake-up", _traceparent(connection, first), cause=first.cause, lag=lag, folded=len(taken)):
        runs.create(connection, run)
    wakeups.change(connection, [each.id for each in taken], state="started", run_id=run.id)
    if first.as_of is None:  # A past day's wake-up is late by design.
        metrics.WAKEUP_LAG.observe(lag)
    return taken


def _traceparent(connection: Connection, wakeup: Wakeup) -> str | None:
    envelopes = events.envelopes(connection, [wakeup.event]) if wakeup.event and tracing.is_on() else {}
    return next(map(events.traceparent_of, envelopes.values()), None)


def _supersede(connection: Connection, stored: StoredAgent, news: Wakeup, used: int) -> list[Wakeup]:
    """Waiting never blocks news: end the subject's waiting runs, and return their events for the new run to take over.

    A run is left to go on later if it cannot be replaced, or if its events would not fit beside the `used` characters
    of the new ones.
    """
    inherited = []
    for run in runs.waiting_on(connection, stored.team, stored.name, news.subject or None, news.user):
        size = max(len(run.request.text) - len(stored.agent.input), 0)
        fits = used + size <= FOLDED_CHARACTERS + len(stored.agent.input)
        if not fits or run.request.backfill or not is_replaceable(connection, run):
            continue
        if runs.change_if(
            connection, run, status="cancelled", cause=None, reason="Replaced by a newer run.", wake_at=None
        ):
            used += size
            own = wakeups.listing(connection, run_id=run.id, cause="event")
            tombstones.add_uses(connection, run.id, [each.event or "" for each in own], tombstones.IN_REQUEST)
            inherited += own
    return inherited


def _task(connection: Connection, stored: StoredAgent, waiting: list[Wakeup], room: float) -> tuple[str, list[Wakeup]]:
    """What a persona is asked, and the wake-ups that it covers."""
    if stored.agent.reads_only_subjects:
        return "", waiting
    envelopes = events.envelopes(connection, [each.event for each in waiting if each.event])
    shown, taken = [], []
    for wakeup in waiting:
        if room <= 0:
            break
        taken.append(wakeup)
        if envelope := envelopes.get(wakeup.event or ""):
            event = {name: envelope[name] for name in _SHOWN if name in envelope}
            data = json.dumps(event.get("data"), ensure_ascii=False)
            shown.append(event if (short := shorten(data, EVENT_TOKENS)) == data else {**event, "data": short})
            room -= len(json.dumps(shown[-1], ensure_ascii=False))
    first = waiting[0]
    parts = [
        stored.agent.input.strip(),
        f"Subject: {json.dumps(first.subject, ensure_ascii=False)}" * bool(first.subject),
    ]
    if first.cause != "event":
        when = first.as_of or f"{first.due_at:%Y-%m-%d %H:%M} UTC"
        parts.append(f"You were woken by {'a person' if first.cause == 'manual' else 'your schedule'}, for {when}.")
    parts.append(quoted("These events woke you", shown) if shown else "")
    return "\n\n".join(filter(None, parts)), taken
