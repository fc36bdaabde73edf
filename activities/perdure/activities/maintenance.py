"""The steps of consolidation and of a move. Each call does the next piece that has no checkpoint."""

import itertools
from collections.abc import Sequence
from datetime import timedelta

from perdure.activities.hosting import Activities, hosted
from perdure.activities.maintenance_messages import PhaseRef, Progress
from perdure.activities.messages import RunRef
from perdure.budget.accounts import Payer
from perdure.core import clock
from perdure.core.errors import BudgetError, RunError
from perdure.core.faults import fault_point
from perdure.core.model import Frozen
from perdure.core.names import MAIN_BRANCH
from perdure.engine.model_calls import ask_model, reply_of
from perdure.engine.recall import subjects_behind
from perdure.engine.services import Services, payer_of
from perdure.llm.messages import Message, Prompt
from perdure.memory import migration, routing, tombstones
from perdure.memory.consolidation import planning, reflection, summaries
from perdure.memory.consolidation.planning import OVERVIEW, Policy, Window
from perdure.memory.consolidation.reflection import Lesson
from perdure.memory.consolidation.summaries import Rewrite, Summary
from perdure.memory.record import Record
from perdure.memory.routing import Routed
from perdure.personas.conversation import quoted
from perdure.store import checkpoints, journal, runs
from perdure.store.journal import StepKey
from perdure.store.runs import Run

ARCHIVIST = "archivist"
FAILURES_REMEMBERED = timedelta(days=7)


class Windows(Frozen):
    windows: tuple[Window, ...]


class Tally(Frozen):
    summaries: int = 0
    archived: int = 0
    windows_left_alone: int = 0
    lessons: int = 0


class Consolidation(Activities):
    @hosted
    def summarise_next(self, ref: PhaseRef) -> Progress:
        run = self.current(ref)
        memory, policy = self.services.memory(payer_of(run, ARCHIVIST)), Policy.model_validate_json(run.request.text)

        def plan() -> Windows:
            records = summarisable(self.services, memory.backend.of_team(run.team))
            if ref.phase == "periods":
                return Windows(windows=tuple(planning.periods(records, policy, run.created_at)))
            return Windows(windows=tuple(planning.overviews(records, policy)))

        windows = checkpoints.once(self.database, run.id, ref.phase, Windows, plan).windows
        number = _done(self.services, run, f"{ref.phase}/done/")
        if number == len(windows):
            return Progress(finished=True)
        window, name = windows[number], f"{ref.phase}/text/{number}"

        def compose() -> Summary:
            tombstones.note_use(self.database, run.id, window.sources, place=name)
            if memory.erased_among(memory.backend.get(run.team, window.sources)):
                return Summary()
            return summaries.compose(memory, run.team, window, self._rewriter(run, name) if policy.use_model else None)

        def commit() -> Tally:
            summary = checkpoints.once(self.database, run.id, name, Summary, compose)
            if not summaries.commit(memory, run.team, window, summary):
                return Tally(windows_left_alone=1)
            return Tally(summaries=len(summary.parts), archived=0 if window.level == OVERVIEW else len(window.sources))

        checkpoints.once(self.database, run.id, f"{ref.phase}/done/{number}", Tally, commit)
        return Progress(finished=number + 1 == len(windows))

    @hosted
    def reflect(self, ref: RunRef) -> None:
        run = self.current(ref)
        memory = self.services.memory(payer_of(run, ARCHIVIST))

        def learn() -> Tally:
            lessons = lessons_due(self.services, run.team, memory.backend.of_team(run.team))
            return Tally(lessons=sum(memory.add(lesson.scope, [lesson.draft]).new for lesson in lessons))

        checkpoints.once(self.database, run.id, "lessons/done/0", Tally, learn)
        with self.database.read() as connection:
            names = [name for name in checkpoints.names(connection, run.id) if "/done/" in name]
        tallies = [checkpoints.require(self.database, run.id, name, Tally) for name in names]
        totals = {field: sum(getattr(each, field) for each in tallies) for field in Tally.model_fields}
        with self.database.write() as connection:
            runs.change(connection, run.id, output=totals)

    def _rewriter(self, run: Run, name: str) -> Rewrite | None:
        persona, turns = self.services.persona(run, ARCHIVIST), itertools.count(1)

        def rewrite(lines: Sequence[str]) -> str | None:
            task = Message(role="user", text=quoted("The notes", [{"note": line} for line in lines]))
            prompt = Prompt(messages=(Message(role="system", text=persona.instructions), task))
            key = StepKey(run_id=run.id, stage=name, turn=next(turns))
            try:
                reply = reply_of(ask_model(self.services, run, ARCHIVIST, key, prompt, {}))
            except BudgetError:
                return None  # Extraction is free, and memory should not grow for want of money.
            return reply.text if reply.stop == "done" or not reply.text else None

        return rewrite if persona.model in self.services.settings.llms else None


class Migration(Activities):
    @hosted
    def move_next(self, ref: PhaseRef) -> Progress:
        run = self.current(ref)
        memory = routed_memory(self.services, Payer(team=run.team, run_id=run.id))
        with self.database.read() as connection:
            move = next(each for each in routing.moves(connection) if each.run_id == run.id)
        source, target = memory.at(move.source), memory.at(move.target)
        number, last = _last_page(self.services, run, ref.phase)
        if last and last.cursor is None:
            return Progress(finished=True)

        def work() -> migration.Step:
            cursor = last.cursor if last else None
            if ref.phase == "backfill":
                return migration.backfill(source, target, cursor)
            if (step := migration.verify(source, target, cursor)).faults:
                # A writer died between the two places.
                migration.backfill(source, target, cursor)
                step = migration.verify(source, target, cursor)
            if step.faults:
                raise RunError(
                    f"{len(step.faults)} memories differ in {move.target.name} after being copied twice, so memory "
                    "has not been switched. Check what else writes there, then resume this run."
                )
            return step

        step = checkpoints.once(self.database, run.id, f"{ref.phase}/{number}", migration.Step, work)
        return Progress(finished=step.cursor is None)

    @hosted
    def switch_memory(self, ref: RunRef) -> None:
        run = self.current(ref)
        pages = range(_done(self.services, run, "verify/"))
        seen = sum(checkpoints.require(self.database, run.id, f"verify/{n}", migration.Step).seen for n in pages)
        fault_point("switch:begun")
        with self.database.write() as connection:
            routing.switch(connection, run.id)
            runs.change(connection, run.id, output={"verified": seen})


def summarisable(services: Services, records: Sequence[Record]) -> list[Record]:
    """A summary would lose the only sign of which subject a record of format 1 belongs to."""
    return [record for record in records if not subjects_behind(services, record)]


def routed_memory(services: Services, payer: Payer) -> Routed:
    memory = services.memory(payer)
    assert isinstance(memory, Routed), "memory that is opened with a store follows its moves"
    return memory


def lessons_due(services: Services, team: str, records: Sequence[Record]) -> list[Lesson]:
    lessons = list(reflection.from_corrections(records))
    with services.database.read() as connection:
        failed = runs.listing(connection, team=team, statuses=["failed"], cause="error", branch=MAIN_BRANCH)
        recent = [run for run in failed if run.updated_at > clock.now() - FAILURES_REMEMBERED]
        journals = [(run, journal.of_run(connection, run.id)) for run in recent]
    for run, steps in journals:
        stages = {stage.name for stage in run.stages}
        if stage := next((step.key.stage for step in reversed(steps) if step.key.stage in stages), None):
            persona, own = services.persona(run, stage), [step for step in steps if step.key.stage == stage]
            tools = [reference.rpartition(":")[2] for reference in persona.tools]
            lessons += reflection.from_failure(team, persona.name, tools, own)
    return reflection.unlearned(lessons, records)


def _done(services: Services, run: Run, prefix: str) -> int:
    with services.database.read() as connection:
        return sum(name.startswith(prefix) for name in checkpoints.names(connection, run.id))


def _last_page(services: Services, run: Run, phase: str) -> tuple[int, migration.Step | None]:
    number = _done(services, run, f"{phase}/")
    with services.database.read() as connection:
        return number, checkpoints.get(connection, run.id, f"{phase}/{number - 1}", migration.Step)
