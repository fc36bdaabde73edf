"""One run of coverage: its checkpoints, what its personas are asked, and the note that it publishes.

Code computes each stage. A persona then makes claims about that evidence, and code checks them. If a model cannot
do its part, the computed note goes out without it.
"""

from collections.abc import Callable
from functools import cached_property

from perdure.equity import commentary, stages
from perdure.equity.settings import EquitySettings, edgar_of
from perdure.equity.stages import Analysis, Assignment, Draft, PriorNote, Research
from perdure.equity.standing import summarise
from perdure.equity.view import stored
from perdure.equity.view.model import View
from perdure.plugin import PausedError, PerdureError, RunCancelled, clock
from perdure.plugin.memory import note_use, redact
from perdure.plugin.runs import MAIN_MODEL, Run, Services, StageContext, Task, ancestors
from perdure.plugin.settings import Frozen
from perdure.plugin.store import Note, notes
from perdure.plugin.text import digest, storable

# It belongs to no stage, so a fork does not inherit it, and asks the model again.
_FAILURE = "!commentary"


class Failure(Frozen):
    """Why a model could not do its part. No later stage asks one."""

    message: str


class Coverage:
    def __init__(self, context: StageContext) -> None:
        self._context = context
        self._services, self._run = context.services, context.run

    @cached_property
    def research(self) -> Research:
        services, run = self._services, self._run

        def noted(subject: str) -> PriorNote | None:
            """A note carries some of the last one's words forward."""
            if prior := last_note_of(services, run)(subject):
                note_use(services.database, run.id, [prior.id])
            return prior

        def work() -> Research:
            edgar, memory = edgar_of(services, run), services.memory_for(run, "research")
            return stages.research(edgar, memory, assignment_of(services, run), noted)

        return self._context.checkpoint("research", Research, work)

    def analyse(self) -> Analysis:
        found = self.research

        def work() -> Analysis:
            return stages.analyse(self._services.memory_for(self._run, "analysis"), self._assignment(), found)

        return self._context.checkpoint("analysis", Analysis, work)

    def consult(self, stage: str) -> None:
        """Let the stage's model have its say. If it must wait, a computed note stands in until the run goes on."""
        if stage not in stages_with_model(self._services, self._run) or self.research.is_notice or self._failure():
            return
        found, analysis = self.research, None if stage == "research" else self.analyse()

        def task() -> Task:
            text = commentary.task_for(stage, found, analysis, self._context.answers())
            schema = commentary.schema_for(stage, found, analysis)
            return Task(text, schema, recall=f"{found.company.name} {found.company.ticker}")

        try:
            self._context.consult(task, review=lambda answer: commentary.objection(answer, found, analysis))
        except PausedError as pause:
            self._publish("synthesis/interim", setback=f"The run is paused: {str(pause).split('. ')[0]}.")
            raise
        except RunCancelled:
            raise
        except PerdureError as error:
            failure = Failure(message=redact(storable(str(error))))
            self._context.checkpoint(_FAILURE, Failure, lambda: failure)

    def publish(self) -> None:
        if (failure := self._failure()) is None:
            return self._publish("synthesis")
        # A provider's own words stay with the run: they are for the operator, and notes get forwarded.
        self._context.warn(failure.message)
        return self._publish("synthesis", setback="The model could not be used, or gave no usable answer.")

    def last_output(self) -> dict[str, str] | None:
        note = last_note_of(self._services, self._run)(self.research.subject)
        return {"note": note.id} if note else None

    def _publish(self, checkpoint: str, setback: str | None = None) -> None:
        found, analysis = self.research, self.analyse()

        def work() -> Draft:
            if setback:
                return stages.synthesise(self._assignment(), found, analysis, setback=setback)
            return stages.synthesise(self._assignment(), found, analysis, self._context.answers())

        draft = self._context.checkpoint(checkpoint, Draft, work)
        self._context.publish(_note(self._run, found, draft), as_stage="synthesis")

    def _assignment(self) -> Assignment:
        return assignment_of(self._services, self._run, self.research)

    def _failure(self) -> Failure | None:
        return self._context.find_checkpoint(_FAILURE, Failure)


def current_note(services: Services, run: Run) -> PriorNote | None:
    """The last note on the run's company, if nothing has changed since."""
    edgar = edgar_of(services, run)
    note = last_note_of(services, run)(edgar.resolve(run.subject or "").subject)
    return note if note and stages.is_unchanged(edgar, assignment_of(services, run), lambda _subject: note) else None


def stages_with_model(services: Services, run: Run) -> tuple[str, ...]:
    """With no `main` model declared, the personas that would use it have nothing to do."""
    if run.request.without_model:
        return ()
    models = {stage.name: services.persona(run, stage.name).model for stage in run.stages}
    return tuple(stage for stage, model in models.items() if model != MAIN_MODEL or model in services.settings.llms)


def assignment_of(services: Services, run: Run, found: Research | None = None) -> Assignment:
    """Once Research has `found` something, the view is the one that it read."""
    view = found.view if found else _view_of(services, run)
    personas = [services.persona(run, stage.name) for stage in run.stages]
    declared = [
        services.settings.llms.get(services.persona(run, each).model, {}) for each in stages_with_model(services, run)
    ]
    models = [each.get("model_name") or each.get("model") for each in declared]
    return Assignment(
        run_id=run.id,
        team=run.team,
        agent=run.agent,
        branch=run.branch,
        symbol=run.subject or "",
        as_of=run.request.as_of or clock.today(),
        inputs_digest=digest(
            [persona.behaviour for persona in personas],
            models,
            *([view.content] if view else []),
            *services.settings_of(EquitySettings).sources,
        ),
        sources=tuple(services.settings_of(EquitySettings).sources),
        view=view,
    )


def _view_of(services: Services, run: Run) -> View | None:
    with services.database.read() as connection:
        if not stored.has_any(connection, run.team):
            return None
    company = edgar_of(services, run).resolve(run.subject or "")
    with services.database.read() as connection:
        return stored.get(connection, run.team, company)


def last_note_of(services: Services, run: Run) -> Callable[[str], PriorNote | None]:
    def last_note(subject: str) -> PriorNote | None:
        with services.database.read() as connection:
            # A fork starts from what its original knew, which is not the original's note.
            before = min((each.created_at for each in ancestors(connection, run)), default=None)
            note = notes.latest(
                connection, run.team, subject, known_by=run.request.as_of or clock.today(), written_before=before
            )
        if note is None:
            return None
        return PriorNote(id=note.id, known_at=note.known_at, fingerprint=note.fingerprint, state=note.data["state"])

    return last_note


def _note(run: Run, found: Research, draft: Draft) -> Note:
    as_of = run.request.as_of or clock.today()
    data = draft.model_dump(mode="json", include={"format", "state", "basis", "figures"})
    return Note(
        id=digest(run.team, run.branch, found.subject, found.fingerprint, as_of),
        team=run.team,
        run_id=run.id,
        branch=run.branch,
        subject=found.subject,
        label=found.company.ticker,
        known_at=as_of,
        fingerprint=found.fingerprint,
        title=draft.title,
        headline=draft.headline,
        weight=draft.materiality,
        markdown=draft.markdown,
        data=data | {"summary": summarise(draft.state).model_dump(mode="json")},
    )
