"""Any pipeline of personas."""

from temporalio import workflow

from perdure.workflows.loop import play
from perdure.workflows.options import act, carry_out

with workflow.unsafe.imports_passed_through():
    from perdure.activities.lifecycle import Lifecycle
    from perdure.activities.messages import Outcome, RunRef


@workflow.defn(name="pipeline")
class PipelineWorkflow:
    @workflow.run
    async def run(self, run: RunRef) -> None:
        await carry_out(run, self._relay(run))

    async def _relay(self, run: RunRef) -> Outcome:
        for stage in (await act(Lifecycle.plan, run, local=True)).stages:
            await play(run, stage)
        return Outcome(status="completed")
