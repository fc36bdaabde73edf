"""`perdure up` on a clock that the soak sets. It takes an order on each line of its input, and answers on its output.

Temporal's timers and the worker's periodic duties go by real time, so after each jump this fires those that are due.
"""

import asyncio
import json
import os
import sys
from datetime import timedelta
from pathlib import Path

from sqlalchemy import func, select

from perdure.activities.messages import workflow_id
from perdure.agents import registry, scheduler
from perdure.cli.main import main
from perdure.control.applying import apply_paths
from perdure.core import clock
from perdure.llm.breaker import Breaker
from perdure.memory.upkeep_tables import memory_readings
from perdure.store import runs, timers
from perdure.store.agent_tables import outbox
from perdure.store.prepared import Prepared
from perdure.worker import dispatcher, health, maintenance, service

RUNNING = Prepared(select(runs.runs.c.id).filter_by(status="running").limit(1))

duties = {}
alarms = {}
# By agent, the next time that it has work. A wake-up that only bounds its sleep waits for the next jump.
appointments = {}
real_advance, real_every, real_run = scheduler.advance, dispatcher.every, dispatcher.Dispatcher.run


def advance(services, team, name):
    plan = real_advance(services, team, name)
    alarm = clock.now() + timedelta(seconds=plan.sleep_seconds)
    appointments[team, name] = alarm
    if plan.sleep_seconds > scheduler.LONGEST_SLEEP.total_seconds() - 30:
        with services.database.read() as connection:
            appointments[team, name] = scheduler.next_tick(registry.get(connection, team, name), clock.now())
    alarms[team, name] = alarm
    return plan


async def every(seconds, work, sooner=None):
    turn = asyncio.Lock()

    async def one_at_a_time():
        async with turn:
            await work()

    one_at_a_time.__name__ = work.__name__
    duties[work.__name__] = one_at_a_time
    await real_every(seconds, one_at_a_time, sooner)


class Control:
    def __init__(self, of):
        self.dispatcher, self.worker, self.services = of, of._worker, of._worker.services
        self.day = None

    async def serve(self):
        while line := await asyncio.to_thread(sys.stdin.readline):
            order = json.loads(line)
            print(json.dumps(await getattr(self, order.pop("do"))(**order)), flush=True)

    async def apply(self, path):
        await asyncio.to_thread(apply_paths, self.services, [Path(path)], "default")

    async def jump(self, skipped):
        """Do all that is due, and return when anything next will be."""
        clock.skipped = timedelta(seconds=skipped)
        for key in [key for key, alarm in alarms.items() if alarm <= clock.now()]:
            del alarms[key]
            await self.dispatcher._start_agent(*key, signal=True)
        await self.settle()
        await duties["keep_memory"]()
        if self.day != clock.today():
            self.day = clock.today()
            await self.do_daily_chores()
        await self.settle()
        return self.next_alarm().timestamp()

    async def do_daily_chores(self):
        for name in ("ensure_workflows", "check_agents", "check_disk", "start_daily"):
            await duties[name]()
        for task in ("expire", "prune"):
            await self.worker.client.get_workflow_handle(f"{task}/{self.worker.store_id}/{self.day}").result()

    async def settle(self):
        async with asyncio.timeout(120):
            while pending := self.pending():
                for name in pending & duties.keys():
                    await duties[name]()
                await asyncio.sleep(0.01)
                while self.is_running():
                    await asyncio.sleep(0.01)

    def is_running(self):
        with self.services.database.read() as connection:
            return RUNNING.first(connection, {})

    def pending(self):
        """The duties that have work to do, and anything else that is under way."""
        with self.services.database.read() as connection:
            found = {
                "wake_agents": registry.nudged(connection),
                "deliver": connection.scalar(select(outbox.c.id).filter_by(state="waiting").limit(1)),
                "adopt_runs": scheduler.wakeable(connection, runs.due_to_wake(connection)) or timers.due(connection, 1),
                "running": RUNNING.first(connection, {}),
                "waking": registry.nudged(connection, every=True).keys() - alarms.keys(),
            }
        return {name for name, any_at_all in found.items() if any_at_all}

    def next_alarm(self):
        with self.services.database.read() as connection:
            later = [run.wake_at for run in runs.listing(connection, statuses=["paused", "failed"])]
            later += [timer.due_at for timer in timers.pending(connection)]
            later.append(connection.scalar(select(func.min(memory_readings.c.due_at))))
        return min([*filter(None, appointments.values()), *(each for each in later if each and each > clock.now())])

    async def histories(self):
        """The events in each agent's workflow, and the most in those of the latest runs."""
        with self.services.database.read() as connection:
            latest = [workflow_id(run.id, run.generation) for run in runs.listing(connection, limit=10)]
        found = {name: await self.length_of(f"agent/{self.worker.store_id}/{team}/{name}") for team, name in alarms}
        return found | {"a run": max([await self.length_of(each) for each in latest])}

    async def length_of(self, workflow):
        return (await self.worker.client.get_workflow_handle(workflow).describe()).history_length


async def run(self):
    await asyncio.gather(real_run(self), Control(self).serve())


if __name__ == "__main__":
    clock.skipped = timedelta(seconds=float(os.environ["SOAK_SKIPPED"]))
    Breaker.__init__.__defaults__ = (lambda: clock.now().timestamp(),)
    scheduler.advance, dispatcher.Dispatcher.run = advance, run
    dispatcher.every = health.every = maintenance.every = service.every = every
    sys.argv = ["perdure", "up", "--port", "0"]
    main()
