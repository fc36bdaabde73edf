"""Resumes, cancels, signals and forks runs. All of it happens in the store, and needs no server."""

import re
from collections.abc import Sequence

from sqlalchemy import Connection

from perdure.agents.completion import follow_up
from perdure.agents.firing import fire_timers
from perdure.core.clock import now
from perdure.core.errors import InputError, NotFoundError
from perdure.core.keys import digest
from perdure.core.text import storable, suggest
from perdure.engine import maintenance, state
from perdure.engine.loop import has_last_word
from perdure.engine.services import Services
from perdure.engine.starting import check_text
from perdure.engine.thread_turns import end_turn
from perdure.memory.tombstones import run_was_erased
from perdure.personas import versions
from perdure.store import approvals, attachments, checkpoints, request_keys, run_events, runs, signals, teams, workers
from perdure.store.runs import UNFINISHED, Run, pruned_at


def interrupted(services: Services, team: str | None = None) -> list[Run]:
    """Oldest first: runs whose worker is dead, paused runs, and runs that failed only because something was down.

    Each timer that is due becomes one of them.
    """
    while fire_timers(services):
        pass
    with services.database.read() as connection:
        living = workers.living_queues(connection)
        unfinished = runs.listing(connection, statuses=UNFINISHED, team=team)
    return [
        run
        for run in reversed(unfinished)
        if (
            run.queue not in living if run.status == "running" else run.status == "paused" or run.cause == "unavailable"
        )
    ]


def request_resume(services: Services, run_id: str, team: str) -> None:
    """Have a long-running worker take a paused or failed run up."""
    with services.database.write() as connection:
        run = runs.find(connection, run_id, team)
        if run.status not in UNFINISHED:
            raise InputError(f"Run {run.id} has ended as {run.status}. Fork it to do it again.")
        runs.change_if(connection, run, wake_at=now())


def cancel(services: Services, run_id: str, team: str | None = None, *, reason: str = "Cancelled by a person.") -> Run:
    """A step in flight finishes and is journaled; no other begins."""
    with services.database.write() as connection:
        teams.lock(connection, runs.find(connection, run_id, team).team)
        run = runs.find(connection, run_id, team)
        if run.status in UNFINISHED:
            runs.change_if(connection, run, status="cancelled", cause=None, reason=reason)
            run = runs.get(connection, run.id)
            follow_up(services, connection, run)
            run_events.abandon(connection, run.id)
            if run.is_in_thread and (following := end_turn(services, connection, run)):
                services.ledger.tell(following)
        elif run.status != "cancelled":
            raise InputError(f"Run {run.id} has already ended as {run.status}, so there is nothing to cancel.")
        return runs.get(connection, run.id)


def signal(services: Services, run_id: str, text: str, team: str | None = None, *, key: str | None = None) -> Run:
    """A run is sent the same text once for each `key`."""
    check_text(text)
    with services.database.write() as connection:
        teams.lock(connection, runs.find(connection, run_id, team).team)
        run = runs.find(connection, run_id, team)
        asked = digest("signal", run.id, key, text)
        if key and request_keys.find(connection, asked):
            return run
        if run.status not in UNFINISHED:
            raise InputError(f"Run {run.id} has ended as {run.status}. Start another run, in the same thread.")
        if has_last_word(connection, run):
            raise InputError(f"Run {run.id} has already given its answer. Start another run, in the same thread.")
        signals.send(connection, run.id, storable(text))
        if key:
            request_keys.keep(connection, asked, run.id, asked)
    return run


def answer(services: Services, run_id: str, text: str, team: str | None = None, *, by: str | None = None) -> Run:
    """Answer the run's question. It goes on when a worker next takes it up."""
    check_text(text)
    with services.database.write() as connection:
        run = runs.find(connection, run_id, team)
        approvals.answer(connection, run.id, storable(text), by)
        return runs.get(connection, run.id)


def forked(services: Services, original: Run, from_stage: str, personas: Sequence[str]) -> Run:
    """A fork, not yet stored. Each of `personas` is `name` for its latest version, or `name@version`."""
    with services.database.read() as connection:
        if run_was_erased(connection, original.team, original.id):
            raise InputError(f"The text of run {original.id} has been erased, so it cannot be forked. Start a new run.")
        _refuse_if_pruned(connection, original.id)
    if original.pipeline in maintenance.PIPELINES:
        raise InputError(f"Run {original.id} works on memory itself, and has no branch to be forked to. Run it again.")
    names = [stage.name for stage in original.stages]
    if from_stage not in names:
        raise NotFoundError(f"Run {original.id} has no stage `{from_stage}`. {suggest(from_stage, names)}")
    stages, redone = list(original.stages), range(names.index(from_stage), len(names))
    delegates = list(original.delegates)
    for choice in personas:
        name, _, version = choice.partition("@")
        if version and not re.fullmatch(r"v?[0-9]{1,100}", version):
            raise InputError(f"{choice[:80]!r} is not a persona version. Write `name` or `name@2`.")
        with services.database.read() as connection:
            found = versions.get(connection, original.team, name, int(version.removeprefix("v")) if version else None)
        chosen = {"persona": name, "version": found.version}
        places = [index for index in redone if stages[index].persona == name]
        if not places and name not in (each.persona for each in delegates):
            places = [index for index in redone if stages[index].persona][:1]
            if not places:
                raise InputError(f"`{name}` has no part in run {original.id} from `{from_stage}` on. Leave it out.")
        for index in places:
            stages[index] = stages[index].model_copy(update=chosen)
        delegates = [each.model_copy(update=chosen) if each.persona == name else each for each in delegates]
    kept = original.model_dump(include={"team", "pipeline", "subject", "request", "user", "thread", "agent", "caps"})
    fork = Run(**kept, stages=tuple(stages), delegates=tuple(delegates), forked_from=original.id, queue=original.queue)
    return fork.model_copy(update={"branch": fork.id})


def start_fork(services: Services, fork: Run, from_stage: str, queue: str, *, key: str | None = None) -> Run:
    """Store the fork with its original's checkpoints for the stages before `from_stage`, and the state it found.

    If the same fork has been stored with this `key`, that one is returned.
    """
    assert fork.forked_from is not None
    names = [stage.name for stage in fork.stages]
    with services.database.write() as connection:
        teams.lock(connection, fork.team)
        asked = digest("fork", fork.forked_from, key, from_stage, fork.personas)
        if key and (given := request_keys.find(connection, asked)):
            return runs.get(connection, given.run_id)
        stored = runs.create(connection, fork.model_copy(update={"queue": queue}))
        if key:
            request_keys.keep(connection, asked, stored.id, asked)
        checkpoints.copy(connection, fork.forked_from, fork.id, [*names[: names.index(from_stage)], state.SNAPSHOT])
        attachments.copy(connection, fork.forked_from, fork.id)
        _refuse_if_pruned(connection, fork.forked_from)  # After the copy, which a pruning may have come before.
    return stored


def _refuse_if_pruned(connection: Connection, run_id: str) -> None:
    if pruned_at(connection, run_id):
        raise InputError(f"The journal of run {run_id} has been pruned, so it cannot be forked. Start a new run.")
