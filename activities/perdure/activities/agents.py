"""The activities of an agent's long-lived workflow."""

from datetime import timedelta

from perdure.activities.digest import close_round
from perdure.activities.hosting import Activities, hosted
from perdure.activities.messages import AgentRef, Orders, RunRef
from perdure.activities.watching import Lookout
from perdure.agents import registry, rounds, scheduler, wakeups
from perdure.core.clock import now
from perdure.core.faults import fault_point
from perdure.core.names import MAIN_BRANCH
from perdure.engine.pipelines import pipeline_name
from perdure.store import runs, teams
from perdure.store.workers import SHARED_QUEUE

LONGEST_SLEEP = timedelta(hours=6)
HELD_BACK_SLEEP = timedelta(minutes=1)


class Agents(Activities):
    @hosted
    def advance(self, ref: AgentRef) -> Orders:
        """Safe to repeat: what it decides is committed, and the next call returns the same runs."""
        with self.database.read() as connection:
            if (stored := registry.find(connection, ref.team, ref.name)) is None:
                return Orders(deleted=True)
        scheduler.next_tick(stored, now())  # Loads the exchange calendar now, and not while others wait for the store.
        with self.database.write() as connection:
            teams.lock(connection, ref.team)
            if (stored := registry.find(connection, ref.team, ref.name)) is None:
                return Orders(deleted=True)
            moment, held_back = max(now(), stored.ticked_until), False
            registry.hear(connection, stored, ticked_until=moment)
            if not stored.paused:
                scheduler.note_ticks(connection, stored, moment)
                held_back = scheduler.start_runs(connection, stored, self.services.source(stored.agent.edgar))
            alarms = [scheduler.next_tick(stored, moment), wakeups.next_due(connection, ref.team, ref.name, moment)]
            for each in rounds.still_open(connection, ref.team, ref.name):
                if rounds.is_over(connection, each):
                    close_round(connection, stored, each)
                else:
                    alarms.append(each.deadline)
            running = runs.listing(
                connection, team=ref.team, agent=ref.name, queue=SHARED_QUEUE, branch=MAIN_BRANCH, statuses=["running"]
            )
            screen = not stored.paused and wakeups.count(connection, ref.team, ref.name, "screening") > 0
        fault_point("advance:committed")
        wake_at = min([moment + (HELD_BACK_SLEEP if held_back else LONGEST_SLEEP), *filter(None, alarms)])
        return Orders(
            is_coverage=stored.agent.is_coverage,
            runs=tuple(
                RunRef(run_id=run.id, generation=run.generation)
                for run in running
                if run.pipeline == pipeline_name(stored.agent.pipeline)
            ),
            backfills=tuple(run.id for run in running if run.request.backfill),
            screen=screen,
            poll_seconds=stored.agent.poll_seconds,
            sleep_seconds=max((wake_at - now()).total_seconds(), 0.01),
        )

    @hosted
    def screen(self, ref: AgentRef) -> None:
        if lookout := self._lookout(ref):
            lookout.screen()

    @hosted
    def poll(self, ref: AgentRef) -> None:
        if lookout := self._lookout(ref):
            lookout.poll()

    def _lookout(self, ref: AgentRef) -> Lookout | None:
        with self.database.read() as connection:
            stored = registry.find(connection, ref.team, ref.name)
        return Lookout(self.services, stored) if stored else None
