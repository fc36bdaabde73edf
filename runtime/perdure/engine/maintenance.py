"""The pipelines that look after memory: consolidation, and a move to another back end or model."""

import itertools
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import partial

from perdure.budget.accounts import Payer
from perdure.core import clock
from perdure.core.errors import BudgetError, RunError
from perdure.core.faults import fault_point
from perdure.core.model import Frozen
from perdure.core.names import MAIN_BRANCH
from perdure.engine import learning
from perdure.engine.context import StageContext
from perdure.engine.learning import ARCHIVIST
from perdure.engine.model_calls import ask_model, reply_of
from perdure.engine.pipelines import Pipeline
from perdure.engine.recall import subjects_behind
from perdure.engine.services import Services
from perdure.llm.messages import Message, Prompt
from perdure.memory import routing, tombstones
from perdure.memory.consolidation import planning, reflection, summaries
from perdure.memory.consolidation.planning import OVERVIEW, Policy, Window
from perdure.memory.consolidation.reflection import Lesson
from perdure.memory.consolidation.summaries import Rewrite, Summary
from perdure.memory.migration import Step as Page
from perdure.memory.migration import backfill, verify
from perdure.memory.record import Record
from perdure.memory.routing import Routed
from perdure.memory.service import Memory
from perdure.personas.conversation import quoted
from perdure.store import checkpoints, journal, runs
from perdure.store.journal import StepKey
from perdure.store.runs import Run

# With a space, so that no persona can have either name.
CONSOLIDATION = "memory consolidation"
MIGRATION = "memory migration"
FAILURES_REMEMBERED = timedelta(days=7)


class Windows(Frozen):
    windows: tuple[Window, ...]


class Tally(Frozen):
    summaries: int = 0
    archived: int = 0
    windows_left_alone: int = 0
    lessons: int = 0


def archivist(context: StageContext) -> dict[str, int]:
    """Summarise old episodes, then the summaries of each ticker, and draw lessons from mistakes."""
    services, run = context.services, context.run
    memory, policy = services.memory_for(run, ARCHIVIST), Policy.model_validate_json(run.request.text)

    def plan(phase: str) -> Windows:
        records = summarisable(services, in_play(memory, run.team, policy, run.created_at))
        if phase == "periods":
            return Windows(windows=tuple(planning.periods(records, policy, run.created_at)))
        return Windows(windows=tuple(planning.overviews(records, policy)))

    def compose(window: Window, name: str) -> Summary:
        tombstones.note_use(services.database, run.id, window.sources, place=name)
        if memory.erased_among(memory.backend.get(run.team, window.sources)):
            return Summary()
        return summaries.compose(memory, run.team, window, _rewriter(services, run, name) if policy.use_model else None)

    def commit(window: Window, name: str) -> Tally:
        summary = checkpoints.once(services.database, run.id, name, Summary, partial(compose, window, name))
        if not summaries.commit(memory, run.team, window, summary):
            return Tally(windows_left_alone=1)
        return Tally(summaries=len(summary.parts), archived=0 if window.level == OVERVIEW else len(window.sources))

    def learn() -> Tally:
        lessons = lessons_due(services, run.team, in_play(memory, run.team, policy, run.created_at))
        return Tally(lessons=sum(memory.add(lesson.scope, [lesson.draft]).new for lesson in lessons))

    tallies = []
    for phase in ("periods", "overviews"):
        for number, window in enumerate(context.checkpoint(phase, Windows, partial(plan, phase)).windows):
            work = partial(commit, window, f"{phase}/text/{number}")
            tallies.append(context.checkpoint(f"{phase}/done/{number}", Tally, work))
    tallies.append(context.checkpoint("lessons/done/0", Tally, learn))
    return {field: sum(getattr(each, field) for each in tallies) for field in Tally.model_fields}


def migration(context: StageContext) -> dict[str, int]:
    """Copy, verify and switch. Every process has been writing to both places since the run was created."""
    services, run = context.services, context.run
    memory = routed_memory(services, Payer(team=run.team, run_id=run.id))
    with services.database.read() as connection:
        move = next(each for each in routing.moves(connection) if each.run_id == run.id)
    source, target = memory.at(move.source), memory.at(move.target)

    def checked(cursor: str | None) -> Page:
        if (page := verify(source, target, cursor)).faults:
            backfill(source, target, cursor)  # A writer died between the two places.
            page = verify(source, target, cursor)
        if page.faults:
            raise RunError(
                f"{len(page.faults)} memories differ in {move.target.name} after being copied twice, so memory "
                "has not been switched. Check what else writes there, then resume this run."
            )
        return page

    def pages(phase: str, work: Callable[[str | None], Page]) -> list[Page]:
        done: list[Page] = []
        while not done or done[-1].cursor is not None:
            done.append(
                context.checkpoint(f"{phase}/{len(done)}", Page, partial(work, done[-1].cursor if done else None))
            )
        return done

    pages("backfill", partial(backfill, source, target))
    seen = sum(page.seen for page in pages("verify", checked))
    fault_point("switch:begun")
    with services.database.write() as connection:
        routing.switch(connection, run.id)
    return {"verified": seen}


PIPELINES = {
    learning.LEARNING: learning.PIPELINE,
    CONSOLIDATION: Pipeline(name=CONSOLIDATION, stages=[archivist], consults=[ARCHIVIST]),
    MIGRATION: Pipeline(name=MIGRATION, stages=[migration]),
}


def in_play(memory: Memory, team: str, policy: Policy, now: datetime) -> list[Record]:
    """What a consolidation must read: after a review that left nothing over, only the last weeks and the summaries."""
    start = planning.earliest_needed(policy, now)
    return memory.backend.since(team, start) if start else memory.backend.of_team(team)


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
        stages = {stage.name for stage in (*run.stages, *run.delegates) if stage.persona}
        if stage := next((step.key.stage for step in reversed(steps) if step.key.stage in stages), None):
            persona, own = services.persona(run, stage), [step for step in steps if step.key.stage == stage]
            tools = [reference.rpartition(":")[2] for reference in persona.tools]
            lessons += reflection.from_failure(team, persona.name, tools, own)
    return reflection.unlearned(lessons, records)


def _rewriter(services: Services, run: Run, name: str) -> Rewrite | None:
    persona, turns = services.persona(run, ARCHIVIST), itertools.count(1)

    def rewrite(lines: Sequence[str]) -> str | None:
        task = Message(role="user", text=quoted("The notes", [{"note": line} for line in lines]))
        prompt = Prompt(messages=(Message(role="system", text=persona.instructions), task))
        key = StepKey(run_id=run.id, stage=name, turn=next(turns))
        try:
            reply = reply_of(ask_model(services, run, ARCHIVIST, key, prompt, {}))
        except BudgetError:
            return None  # Extraction is free, and memory should not grow for want of money.
        return reply.text if reply.stop == "done" or not reply.text else None

    return rewrite if persona.model in services.settings.llms else None
