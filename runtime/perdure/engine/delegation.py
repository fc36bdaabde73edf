"""A persona that answers for a Python stage, or for another persona. Its steps and its spend are the run's."""

import json
from collections.abc import Callable
from typing import Any

from perdure.core.errors import PausedError, PerdureError, RunCancelled, RunError, UnavailableError
from perdure.engine import pipelines, signatures
from perdure.engine.execution import Execution, Retry
from perdure.engine.step_runner import Stamp
from perdure.engine.toolbox import check_persona
from perdure.personas import bindings, versions
from perdure.personas.conversation import ToolResult
from perdure.personas.persona import Persona
from perdure.store import fence, journal, runs, teams
from perdure.store.journal import Step, StepKey
from perdure.store.runs import Stage

MOST_DEPTH = 5


def consult(
    execution: Execution, label: str, persona: Persona | str, play: Callable[[], Any], callers: tuple[str, ...] = ()
) -> ToolResult:
    """The persona's answer as JSON, or the error that kept it from giving one. `play` has it work as `label`."""
    try:
        if len(callers) > MOST_DEPTH:
            raise RunError(f"Delegates may be nested {MOST_DEPTH} deep, and this one would be deeper. Do it yourself.")
        _pin(execution, label, persona, callers)
        return ToolResult(text=json.dumps(play(), ensure_ascii=False))
    except (PausedError, RunCancelled):
        raise
    except PerdureError as failure:
        error = execution.retry_or_give_up(failure) if isinstance(failure, UnavailableError) else failure
        if isinstance(error, Retry):
            raise error from None
        return ToolResult(text=f"Error: {error}", failed=True, raised=signatures.describe(error) | {"traceback": ""})


def record(execution: Execution, key: StepKey, name: str, result: ToolResult, stamp: Stamp) -> Step:
    """Journal what a Python stage's delegate answered."""
    stored = result.model_dump(exclude_none=True)
    step = Step(key=key, kind="delegate", name=name, request={}, result=stored, finished_at=stamp())
    with execution.database.write() as connection:
        fence.check(connection)
        return journal.record(connection, step)


def _pin(execution: Execution, label: str, persona: Persona | str, callers: tuple[str, ...]) -> None:
    """A name stands for one version throughout a run. A persona that is given whole is applied, as at a run's start."""
    run = execution.run
    if isinstance(persona, Persona):
        check_persona(execution.services, persona, run.team)
        bindings.bind(run.id, {label: persona})
    if any(each.name == label for each in run.delegates):
        return
    with execution.database.write() as connection:
        teams.lock(connection, run.team)
        run = runs.lock(connection, run.id)
        if all(each.name != label for each in run.delegates):
            if isinstance(persona, Persona):
                version = versions.save_with_delegates(connection, run.team, persona).version
                pinned = Stage(name=label, persona=persona.name, version=version)
            elif persona in run.personas:
                pinned = Stage(name=label, persona=persona, version=run.personas[persona])
            else:
                pinned = pipelines.pin_persona(connection, run.team, persona, label)
            pinned = pinned.model_copy(update={"callers": callers})
            run = run.model_copy(update={"delegates": (*run.delegates, pinned)})
            runs.change(connection, run.id, **run.model_dump(mode="json", include={"delegates"}, exclude_none=True))
        # Inside the transaction, so that delegates which begin together do not undo one another's entries.
        execution.run = execution.run.model_copy(update={"delegates": run.delegates})
