"""A persona that answers for a Python stage. Its steps and its spend are the run's."""

import json
from collections.abc import Sequence

from perdure.core.errors import PausedError, PerdureError, RunCancelled, UnavailableError
from perdure.engine import loop, pipelines, signatures
from perdure.engine.execution import Execution, Retry
from perdure.engine.step_runner import Stamp
from perdure.engine.tool_results import keep_attachments
from perdure.engine.toolbox import check_persona
from perdure.llm.attachments import Attachment
from perdure.personas import bindings, versions
from perdure.personas.conversation import ToolResult
from perdure.personas.persona import Persona
from perdure.store import fence, journal, runs, teams
from perdure.store.journal import Step, StepKey
from perdure.store.runs import Stage


def delegate(
    execution: Execution, key: StepKey, persona: Persona | str, text: str, attached: Sequence[Attachment], stamp: Stamp
) -> Step:
    """The step's result is the persona's answer, or the error that kept it from giving one."""
    name = persona if isinstance(persona, str) else persona.name
    try:
        _pin(execution, key.label, persona)
        keep_attachments(execution.database, execution.run.id, attached)
        references = [each.reference for each in attached]
        answer = loop.play(execution, key.label, loop.ordinary(execution, key.label, text, attached=references))
        result = ToolResult(text=json.dumps(answer.value, ensure_ascii=False))
    except (PausedError, RunCancelled):
        raise
    except PerdureError as failure:
        error = execution.retry_or_give_up(failure) if isinstance(failure, UnavailableError) else failure
        if isinstance(error, Retry):
            raise error from None
        raised = signatures.describe(error) | {"traceback": ""}
        result = ToolResult(text=f"Error: {error}", failed=True, raised=raised)
    stored = result.model_dump(exclude_none=True)
    step = Step(key=key, kind="delegate", name=name, request={}, result=stored, finished_at=stamp())
    with execution.database.write() as connection:
        fence.check(connection)
        return journal.record(connection, step)


def _pin(execution: Execution, label: str, persona: Persona | str) -> None:
    """A name stands for one version throughout a run. A persona that is given whole is applied, as at a run's start."""
    run = execution.run
    if isinstance(persona, Persona):
        check_persona(execution.services, persona)
        bindings.bind(run.id, {label: persona})
    if any(each.name == label for each in run.delegates):
        return
    with execution.database.write() as connection:
        teams.lock(connection, run.team)
        run = runs.lock(connection, run.id)
        if all(each.name != label for each in run.delegates):
            if isinstance(persona, Persona):
                version = versions.save(connection, run.team, persona, "Python").version
                pinned = Stage(name=label, persona=persona.name, version=version)
            elif persona in run.personas:
                pinned = Stage(name=label, persona=persona, version=run.personas[persona])
            else:
                pinned = pipelines.pin_persona(connection, run.team, persona, label)
            run = run.model_copy(update={"delegates": (*run.delegates, pinned)})
            runs.change(connection, run.id, **run.model_dump(mode="json", include={"delegates"}, exclude_none=True))
        # Inside the transaction, so that delegates which begin together do not undo one another's entries.
        execution.run = execution.run.model_copy(update={"delegates": run.delegates})
