"""The activities of an agent's long-lived workflow."""

from functools import partial

from temporalio import activity

from perdure.activities.heartbeats import with_heartbeats
from perdure.activities.messages import AgentRef, Orders, RunRef
from perdure.agents import polling, scheduler
from perdure.engine.services import Services


class AgentActivities:
    def __init__(self, services: Services) -> None:
        self._services = services

    @activity.defn(name="agent:advance")
    async def advance(self, agent: AgentRef) -> Orders:
        plan = await with_heartbeats(partial(scheduler.advance, self._services, agent.team, agent.name))
        if plan is None:
            return Orders(deleted=True)
        return Orders(
            runs=tuple(map(RunRef.of, plan.runs)),
            screen=plan.screen,
            poll_seconds=plan.poll_seconds,
            sleep_seconds=plan.sleep_seconds,
        )

    @activity.defn(name="agent:screen")
    async def screen(self, agent: AgentRef) -> None:
        await with_heartbeats(partial(polling.screen, self._services, agent.team, agent.name))

    @activity.defn(name="agent:poll")
    async def poll(self, agent: AgentRef) -> None:
        await with_heartbeats(partial(polling.poll, self._services, agent.team, agent.name))
