"""A home for one test, with a plain method for each thing that a person or the world would do to an agent."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Literal, Self

import structlog
import yaml

from perdure.agents.definition import Agent
from perdure.api import _client, run
from perdure.api._backends import Local
from perdure.api._groups import event_from
from perdure.control import applying
from perdure.core import clock, faults
from perdure.core.errors import InputError
from perdure.core.logs import configure_logs
from perdure.core.names import DEFAULT_TEAM
from perdure.core.settings import FILE_NAME, load_settings
from perdure.delivery import outbox
from perdure.engine.lifecycle import adopt
from perdure.engine.results import Result, RunReport, results_of
from perdure.operations.base import Caller
from perdure.operations.team import Team
from perdure.operations.threads import ThreadMessage
from perdure.personas.persona import Persona
from perdure.store import runs
from perdure.store.timers import Timer
from perdure.store.tokens import Grant
from perdure.testing.script import ScriptedModel
from perdure.testing.stand_ins import ScriptedServices
from perdure.testing.worker import InlineWorker, PlannedCrash

# `advance` returns every run that it worked on, so none is deleted as it goes.
_SETTINGS = {"llms": {"main": {}}, "keep_unchanged_runs": 1_000_000}
_POINTS = {"before": "reserved", "during": "answered", "after": "journaled"}


class Clock:
    """The time that Perdure goes by. It runs as usual, and jumps over each `context.sleep` and each back-off."""

    def __init__(self, home: "Home", worker: InlineWorker) -> None:
        self._home, self._worker = home, worker

    def now(self) -> datetime:
        """The time by this clock."""
        return clock.now()

    def set(self, moment: datetime) -> None:
        """Make it that time, with nothing done on the way. Call it before anything is applied or run."""
        if getattr(moment, "tzinfo", None) is None:
            raise InputError("That is not a time with a zone. Give a `datetime` that has a `tzinfo`.")
        clock.skipped = moment - datetime.now(UTC)

    def advance(self, duration: float | timedelta = 0) -> list[Result]:
        """Let that long pass: timers fire, schedules tick and waits end. Returns the runs that were worked on."""
        if not isinstance(duration, int | float | timedelta):
            raise InputError(f"{duration!r} is not a duration. Give seconds or a `timedelta`.")
        span = duration if isinstance(duration, timedelta) else timedelta(seconds=duration)
        return [self._home.result(each) for each in self._worker.advance_to(clock.now() + span)]


class Home:
    """A method that takes a run takes its `Result` or its id, and returns how the run stands afterwards."""

    run = staticmethod(run)
    """The same as `perdure.api.run`."""

    def __init__(self, folder: Path, settings: dict[str, Any]) -> None:
        self.folder, self.model = folder, ScriptedModel()
        folder.mkdir(parents=True, exist_ok=True)
        (folder / FILE_NAME).write_text(yaml.safe_dump(_SETTINGS | settings))
        self._services = ScriptedServices(load_settings(home=folder), self.model)
        if not structlog.is_configured():
            configure_logs(self._services.settings)
        self._worker = InlineWorker(self._services)
        self._team = Team(Caller(self._services, Grant(team=DEFAULT_TEAM, name="test", role="admin")))
        self.clock = Clock(self, self._worker)

    def __enter__(self) -> Self:
        self._closing = ExitStack()
        self._closing.callback(self._services.close)
        self._closing.callback(setattr, clock, "skipped", clock.skipped)
        faults.observers.append(self._worker.observe)
        self._closing.callback(faults.observers.pop)
        _client.stand_ins.append(lambda team, works: Local(self._services, team, self._worker if works else None))
        self._closing.callback(_client.stand_ins.pop)
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self._closing.close()
        for crash in self._worker.planned if kind is None else ():
            raise AssertionError(f"No run came to the crash that was planned at `{crash.step}`. Check its name.")

    def apply(self, *definitions: Persona | Agent | str | os.PathLike[str]) -> None:
        """Apply personas, agents, and files or folders of YAML."""
        paths = [Path(each) for each in definitions if isinstance(each, str | os.PathLike)]
        applying.apply_paths(self._services, paths, DEFAULT_TEAM)
        objects = [each for each in definitions if not isinstance(each, str | os.PathLike)]
        applying.apply_objects(self._services, objects, DEFAULT_TEAM)

    def crash_at(self, step: str, when: Literal["before", "during", "after"] = "after", *, nth: int = 1) -> None:
        """Kill the worker at the next call of the tool or step of that name, or of the `model`; or at the `nth`.

        `before` it is made, once it has been reserved; `during` it, once it has had its effect and before its result is
        kept; or `after` that. The run is left `interrupted`, for `resume`. The test fails if no run gets there.
        """
        if when not in _POINTS or nth < 1:
            raise InputError("A crash is `before`, `during` or `after` a step, and `nth` counts from 1.")
        self._worker.planned.append(PlannedCrash(step, _POINTS[when], nth))

    def resume(self, run: Result | str) -> Result:
        """Let a paused, failed or interrupted run go on."""
        adopt(self._services, self._find(run), self._worker.queue)
        return self.result(self._worker.finish(_id(run)).id)

    def answer(self, run: Result | str, text: str) -> Result:
        """Answer the run's question, and let it go on."""
        self._team.runs.answer(_id(run), text)
        return self.resume(run)

    def approve(self, run: Result | str) -> Result:
        """Approve all that the run waits for, and let it go on."""
        return self._decide(run, approve=True)

    def reject(self, run: Result | str) -> Result:
        """Reject all that the run waits for, and let it go on."""
        return self._decide(run, approve=False)

    def send_event(self, type: str, **attributes: Any) -> list[Result]:
        """Send an event, and return the runs that it started or let go on.

        It takes `subject`, `user`, `data`, `id` and `source`.
        """
        self._team.events.send(event_from(type, **attributes))
        return self.clock.advance()

    def trigger(self, agent: str, subjects: Sequence[str] = ()) -> list[Result]:
        """Wake an agent now, and return the runs that it made."""
        self._team.agents.trigger(agent, tuple(subjects))
        return self.clock.advance()

    def result(self, run: Result | str) -> Result:
        """How the run stands."""
        return results_of(self._services, [self._find(run)])[0]

    def inspect(self, run: Result | str) -> RunReport:
        """The run with its steps."""
        return self._team.runs.show(_id(run))

    def messages(self, thread: str, user: str | None = None) -> list[ThreadMessage]:
        """A thread's messages, in order."""
        return self._team.threads.show(thread, user).messages

    def timers(self) -> list[Timer]:
        """The timers that have not fired."""
        return self._team.timers.list()

    def deliveries(self) -> list[outbox.Message]:
        """What would have been sent, oldest first, each with its `kind`, `title` and `body`. Nothing is sent."""
        with self._services.database.read() as connection:
            return outbox.due(connection, 10**6)

    def _decide(self, run: Result | str, *, approve: bool) -> Result:
        if not (waiting := self.inspect(run).approvals):
            raise InputError(f"Run {_id(run)} is {self.result(run).status}, and waits for no approval.")
        for each in waiting:
            self._team.approvals.decide(each.id, approve=approve)
        return self.resume(run)

    def _find(self, run: Result | str) -> runs.Run:
        with self._services.database.read() as connection:
            return runs.get(connection, _id(run))


def _id(run: Result | str) -> str:
    return run if isinstance(run, str) else run.run_id
