"""Work that deletes. It has a task queue of its own, so that only the workers which serve it need the right to."""

from temporalio import workflow

from perdure.activities.messages import Chore
from perdure.activities.upkeep import UpkeepActivities
from perdure.workflows.options import HEARTBEATING


@workflow.defn(name="upkeep")
class UpkeepWorkflow:
    """It fails if its chore does, and is then started again."""

    @workflow.run
    async def run(self, chore: Chore) -> None:
        await workflow.execute_activity_method(UpkeepActivities.do_chore, chore, **HEARTBEATING)
