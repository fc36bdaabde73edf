"""The upkeep of memory: consolidation, and a move to another back end or model."""

from temporalio import workflow

from perdure.workflows.loop import MAX_HISTORY_EVENTS
from perdure.workflows.options import Activity, act, carry_out

with workflow.unsafe.imports_passed_through():
    from perdure.activities.maintenance import Consolidation, Migration
    from perdure.activities.maintenance_messages import Phase, PhaseRef, Progress
    from perdure.activities.messages import Outcome, RunRef


@workflow.defn(name="consolidation")
class ConsolidationWorkflow:
    @workflow.run
    async def run(self, run: RunRef) -> None:
        await carry_out(run, self._consolidate(run))

    async def _consolidate(self, run: RunRef) -> Outcome:
        await _work_through(Consolidation.summarise_next, run, "periods")
        await _work_through(Consolidation.summarise_next, run, "overviews")
        await act(Consolidation.reflect, run)
        return Outcome(status="completed")


@workflow.defn(name="migration")
class MigrationWorkflow:
    """Every process has been writing to both places since this run was created."""

    @workflow.run
    async def run(self, run: RunRef) -> None:
        await carry_out(run, self._migrate(run))

    async def _migrate(self, run: RunRef) -> Outcome:
        await _work_through(Migration.move_next, run, "backfill")
        await _work_through(Migration.move_next, run, "verify")
        await act(Migration.switch_memory, run)
        return Outcome(status="completed")


async def _work_through(activity: Activity[PhaseRef, Progress], run: RunRef, phase: Phase) -> None:
    while not (await act(activity, PhaseRef(run_id=run.run_id, generation=run.generation, phase=phase))).finished:
        if workflow.info().get_current_history_length() > MAX_HISTORY_EVENTS:
            workflow.continue_as_new(run)
