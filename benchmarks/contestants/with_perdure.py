"""Perdure, with its journal and ledger.

`turns` is the public API. Its loop never takes two steps of one kind in a row, so to time one kind, the other jobs
call the same activities from a workflow of their own.
"""

import asyncio
import time
from contextlib import closing

from common import QUEUE, STEPS, fetch, lookup, obey
from temporalio import workflow
from temporalio.worker import Worker

from perdure.activities.messages import CallRef, Cursor, RunRef, TurnRef
from perdure.activities.stages import Stages
from perdure.activities.tool_steps import ToolSteps
from perdure.api import Budget, MemoryPolicy, Persona, connect, tool
from perdure.core.settings import load_settings
from perdure.engine.services import Services
from perdure.engine.starting import start_pipeline
from perdure.personas import versions
from perdure.worker import registry
from perdure.worker.connection import connect as connect_to_temporal
from perdure.workflows.options import act

short = tool(read_only=True, short=True)
empty_times: list[float] = []


@short
def nothing(number: int) -> str:
    """Do nothing."""
    empty_times.append(time.monotonic())
    return lookup(number)


def persona(name: str, *tools: object) -> Persona:
    budget = Budget(usd_per_run=100, usd_per_day=10_000, usd_per_month=10_000)
    return Persona(
        name=name, instructions="Look.", tools=tools, budget=budget, memory=MemoryPolicy(recall=0, capture=False)
    )


@workflow.defn(sandboxed=False)
class Series:
    @workflow.run
    async def run(self, run: RunRef, name: str) -> None:
        at = run.at(name)
        await act(Stages.open_stage, at)
        for turn in range(1, STEPS + 1 if name == "talker" else 2):
            decision = await act(Stages.model_step, TurnRef(at=at, cursor=Cursor(turn=turn)))
            for index, call in enumerate(decision.calls, start=1):
                await act(ToolSteps.tool_step, CallRef(at=at, turn=turn, call=index), local=call.local)


async def main() -> None:
    looker, settings = persona("looker", short(lookup)), load_settings()
    with closing(Services(settings)) as services:
        with services.database.write() as connection:
            for each in (looker, persona("talker"), persona("fetcher", short(fetch)), persona("idler", nothing)):
                versions.save(connection, "default", each, "Python")
        temporal = await connect_to_temporal(settings, settings.temporal_address)

        async def series(name: str, text: str) -> list[float]:
            empty_times.clear()
            (run,) = start_pipeline(services, QUEUE, [name], [text])
            ref = RunRef(run_id=run.id, generation=1)
            await temporal.execute_workflow(Series.run, args=[ref, name], id=run.id, task_queue=QUEUE)
            return empty_times

        hosted = registry.activities(services, QUEUE)
        async with connect() as client, Worker(temporal, task_queue=QUEUE, workflows=[Series], activities=hosted):

            async def turns(text: str) -> None:
                result = await (await client.start(looker, text)).result()
                assert result.status == "completed", result

            await obey(
                turns=turns,
                steps=lambda text: series("talker", text),
                tool_steps=lambda text: series("fetcher", text),
                empty_steps=lambda text: series("idler", text),
            )


if __name__ == "__main__":
    asyncio.run(main())
