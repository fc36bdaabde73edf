"""Work that deletes. It has a task queue of its own, so that only the workers which serve it need the right to."""

from temporalio import workflow

from perdure.workflows.options import HEARTBEAT_TIMEOUT, LONGEST_STEP, RETRIES

with workflow.unsafe.imports_passed_through():
    from perdure.activities.upkeep import Chore


@workflow.defn(name="upkeep")
class UpkeepWorkflow:
    """It fails if its chore does, and is then started again."""

    @workflow.run
    async def run(self, chore: Chore) -> None:
        # By name, because erasure reaches into every part of the store and so lies above workflows.
        await workflow.execute_activity(
            "do_chore",
            chore,
            start_to_close_timeout=LONGEST_STEP,
            heartbeat_timeout=HEARTBEAT_TIMEOUT,
            retry_policy=RETRIES,
        )
