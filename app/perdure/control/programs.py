"""Runs whose personas a Python program gives as objects, with their functions inside."""

from collections.abc import Sequence

from sqlalchemy import Connection

from perdure.activities.messages import COVERAGE
from perdure.control.applying import check_persona
from perdure.core.errors import InputError
from perdure.core.names import DEFAULT_TEAM
from perdure.core.text import storable
from perdure.engine.pipelines import cast, pipeline_name
from perdure.engine.services import Services
from perdure.engine.starting import check_inputs, check_usable
from perdure.personas import bindings, versions
from perdure.personas.persona import Persona
from perdure.store import runs
from perdure.store.runs import Request, Run, Stage

# By store, team and name, the persona that this process applied last. A later run may give only its name.
_applied: dict[tuple[str, str, str], Persona] = {}


def start(
    services: Services,
    queue: str,
    pipeline: Sequence[Persona | str],
    text: str,
    *,
    team: str,
    user: str | None,
    thread: str | None,
) -> Run:
    """The personas are applied and pinned in one transaction, so that no other caller's can take their place."""
    names = [each.name if isinstance(each, Persona) else each for each in pipeline]
    if not names:
        raise InputError("A pipeline needs at least one persona.")
    if list(pipeline) == [COVERAGE]:
        raise InputError("Coverage takes tickers. Run `perdure cover TICKER`.")
    check_inputs([text], user=user, thread=thread)
    given = {place: each for place, each in enumerate(pipeline) if isinstance(each, Persona)}
    for persona in given.values():
        check_persona(services, persona)
        check_usable(services, persona)
    for name in set(names) - {persona.name for persona in given.values()}:
        with services.database.write() as connection:
            named = _stored(services, connection, team, cast(connection, team, [name])[0])
        check_usable(services, named)
    with services.database.write() as connection:
        pins = {place: versions.save(connection, team, each, "Python").version for place, each in given.items()}
        _applied.update({(services.database.name, team, each.name): each for each in given.values()})
        stages = tuple(
            stage.model_copy(update={"version": pins.get(place, stage.version)})
            for place, stage in enumerate(cast(connection, team, names))
        )
        personas = {
            stage.name: given.get(place) or _stored(services, connection, team, stage)
            for place, stage in enumerate(stages)
        }
        request = Request(
            text=storable(text), source=services.source(None), fingerprints=bindings.fingerprints(personas)
        )
        who = {"team": team, "user": user, "thread": thread}
        run = Run(**who, pipeline=pipeline_name(names), stages=stages, request=request, queue=queue)
        bindings.bind(run.id, personas)
        return runs.create(connection, run)


def hand_over(run: Run, pipeline: Sequence[Persona | str]) -> None:
    """Give a run that another process began the functions of these personas."""
    if [each.name if isinstance(each, Persona) else each for each in pipeline] != [s.persona for s in run.stages]:
        raise InputError(f"Run {run.id} is of the pipeline {run.pipeline}. Give the personas that it was started with.")
    pairs = zip(run.stages, pipeline, strict=True)
    bindings.bind(run.id, {stage.name: each for stage, each in pairs if isinstance(each, Persona)})


def _stored(services: Services, connection: Connection, team: str, stage: Stage) -> Persona:
    found = versions.get(connection, team, stage.persona, stage.version)
    owner = DEFAULT_TEAM if found.origin == versions.BORROWED else team
    applied = _applied.get((services.database.name, owner, stage.persona))
    return applied if applied and applied.definition() == found.persona.definition() else found.persona
