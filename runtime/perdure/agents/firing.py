"""Turns each timer that is due into a run, in one transaction, so that it fires once however long nothing ran."""

import structlog
from sqlalchemy import Connection

from perdure.core.clock import now, today
from perdure.core.errors import InputError
from perdure.core.faults import fault_point
from perdure.engine import pipelines
from perdure.engine.services import Services
from perdure.memory import tombstones
from perdure.personas.conversation import quoted
from perdure.store import runs, teams, timers
from perdure.store.runs import Request, Run, Stage
from perdure.store.timers import Timer
from perdure.store.workers import UNCLAIMED

AT_ONCE = 100

_log = structlog.get_logger()


def fire_timers(services: Services) -> list[Run]:
    """The new runs. Each is paused and due, so that it goes on as any such run does: within its agent's limits."""
    with services.database.read() as connection:
        due = timers.due(connection, AT_ONCE)
    made = []
    for timer in due:
        with services.database.write() as connection:
            try:
                setter = runs.get(connection, timer.run_id)
                teams.lock(connection, setter.team)
                run = _run_for(connection, timer, setter)
            except InputError as error:
                _log.warning("a timer cannot start its run, and is cancelled", timer=timer.id, error=str(error))
                timers.end(connection, timer.id, state="cancelled")
                continue
            if timers.end(connection, timer.id, state="fired", started=run.id):
                made.append(runs.create(connection, run))
                tombstones.add_uses(connection, run.id, [timer.id], tombstones.IN_REQUEST)
        fault_point("timer:fired")
    return made


def _run_for(connection: Connection, timer: Timer, setter: Run) -> Run:
    """It begins at the stage that set the timer, since an earlier one might end the run or drop the note."""
    names, named = [stage.name for stage in setter.stages], pipelines.find(setter.pipeline)
    own = timer.stage.partition("/")[0]
    first = names.index(own) if own in names and not named else 0
    stages = tuple(_latest(connection, setter.team, stage) for stage in setter.stages[first:])
    times = {"set_at": timer.created_at, "due_at": timer.due_at, "now": now()}
    shown = {"note": timer.note} | {name: moment.isoformat(timespec="seconds") for name, moment in times.items()}
    request = Request(
        text=f"A timer that you set has fired. Do what it was for, if still wanted.\n\n{quoted('The timer', [shown])}",
        as_of=today() if named and named.dated else None,
        timer=timer.id,
        **setter.request.model_dump(include={"options", "depth", "fingerprints", "timezone", "stream"}),
    )
    return Run(
        **setter.model_dump(include={"team", "pipeline", "subject", "user", "thread", "agent", "caps"}),
        stages=stages,
        request=request,
        status="paused",
        cause="timer",
        reason="Its timer has fired. `perdure up` lets it begin, and so does `perdure resume`.",
        wake_at=now(),
        queue=UNCLAIMED,
        generation=0,
    )


def _latest(connection: Connection, team: str, stage: Stage) -> Stage:
    return pipelines.pin_persona(connection, team, stage.persona, stage.name) if stage.persona else stage
