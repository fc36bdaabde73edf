"""The activity that makes one tool call."""

from perdure.activities.hosting import Activities, driven, hosted
from perdure.activities.messages import CallOutcome, CallRef
from perdure.core.keys import digest
from perdure.engine.tool_calls import ToolCallStep
from perdure.llm.messages import Reply
from perdure.personas.conversation import ToolResult
from perdure.store import journal
from perdure.store.journal import MODEL_CALL, StepKey


class ToolSteps(Activities):
    @hosted
    def tool_step(self, ref: CallRef) -> CallOutcome:
        key = StepKey(run_id=ref.at.run_id, stage=ref.at.stage, turn=ref.turn, call=ref.call)
        with self.database.read() as connection:
            run, done = driven(connection, ref.at), journal.results(connection, key)
        asked = done[MODEL_CALL]
        step = (
            done.get(ref.call)
            or ToolCallStep(self.services, run, key, Reply.model_validate(asked.result), asked.finished_at).take()
        )
        result = ToolResult.model_validate(step.result)
        return CallOutcome(informative=digest(result.text) if result.failed or result.read_only else None)
