"""A run: its stages in order, each one activity that bears its name, such as Research, Analysis, Synthesis."""

from contextlib import suppress

from temporalio import workflow
from temporalio.exceptions import ActivityError

from perdure.activities.messages import RunRef
from perdure.activities.stages import StageActivities
from perdure.engine.stages import Progress, StageRef
from perdure.workflows.options import HEARTBEATING, MAX_HISTORY_EVENTS, until_done


@workflow.defn(name="run")
class RunWorkflow:
    """It ends when the run ends or pauses. The store holds all that the next workflow needs."""

    def __init__(self) -> None:
        self._woken = False

    @workflow.signal
    def wake(self) -> None:
        """What the stage waits for may have come."""
        self._woken = True

    @workflow.run
    async def run(self, run: RunRef) -> None:
        stage = StageRef(run_id=run.run_id, generation=run.generation, index=run.first, tries=run.tries)
        while True:
            self._woken = False  # Before the activity, since the signal may come while it is returning.
            try:
                progress: Progress = await workflow.execute_activity(
                    run.stages[stage.index], stage, result_type=Progress, **HEARTBEATING
                )
            except ActivityError:
                return await until_done(StageActivities.give_up, stage)
            if progress.then == "ended":
                return None
            if progress.seconds:
                with suppress(TimeoutError):
                    await workflow.wait_condition(lambda: self._woken, timeout=progress.seconds)
            index = stage.index + 1 if progress.then == "next" else stage.index
            stage = stage.model_copy(update={"index": index, "tries": progress.tries})
            if workflow.info().get_current_history_length() > MAX_HISTORY_EVENTS:
                workflow.continue_as_new(run.model_copy(update={"first": stage.index, "tries": stage.tries}))
