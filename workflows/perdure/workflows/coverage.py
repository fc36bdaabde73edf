"""Coverage of one company: Research, Analysis, Synthesis."""

from temporalio import workflow

from perdure.workflows.loop import play
from perdure.workflows.options import Stopped, act, carry_out

with workflow.unsafe.imports_passed_through():
    from perdure.activities.coverage import Coverage
    from perdure.activities.messages import Found, Outcome, Publication, RunRef


@workflow.defn(name="coverage")
class CoverageWorkflow:
    def __init__(self) -> None:
        self._setback: Outcome | None = None

    @workflow.run
    async def run(self, run: RunRef) -> None:
        await carry_out(run, self._cover(run))

    async def _cover(self, run: RunRef) -> Outcome:
        found = await act(Coverage.research, run)
        if found.unchanged:
            return Outcome(status="unchanged")
        await self._consult(run, found, "research")

        await act(Coverage.analyse, run)
        await self._consult(run, found, "analysis")

        await self._consult(run, found, "synthesis")
        await act(Coverage.synthesise, Publication(run=run, setback=self._setback))

        if self._setback is None:
            return Outcome(status="completed")
        # The computed note has gone out. A paused run replaces it when it goes on; a failed model's is the last word.
        return (
            self._setback
            if self._setback.status == "paused"
            else self._setback.model_copy(update={"status": "completed", "cause": None})
        )

    async def _consult(self, run: RunRef, found: Found, stage: str) -> None:
        """Let the stage's model have its say. If it cannot, the computed note goes out without it."""
        if stage in found.with_model and self._setback is None:
            try:
                await play(run, stage)
            except Stopped as stop:
                if stop.outcome.status == "cancelled":
                    raise
                self._setback = stop.outcome
