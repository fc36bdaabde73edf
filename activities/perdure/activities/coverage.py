"""The stages of coverage. `perdure.equity` is imported late, so that workflows and other pipelines do not load it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from perdure.activities.hosting import Activities, hosted, reason_for
from perdure.activities.messages import Found, Publication, RunRef
from perdure.activities.stages import Answer, answer_of, await_publishing
from perdure.core.clock import today
from perdure.core.faults import fault_point
from perdure.core.keys import digest
from perdure.engine import recall
from perdure.engine.services import Services, payer_of
from perdure.memory import tombstones
from perdure.personas.conversation import Brief, brief_for
from perdure.personas.persona import MAIN_MODEL
from perdure.store import checkpoints, notes, runs
from perdure.store.notes import Note
from perdure.store.runs import Run

if TYPE_CHECKING:
    from perdure.equity.stages import Analysis, Assignment, Draft, PriorNote, Research
    from perdure.equity.view.model import View


class Coverage(Activities):
    @hosted
    def research(self, ref: RunRef) -> Found:
        from perdure.equity.stages import Research, research

        run = self.current(ref)
        last_note = last_note_of(self.services, run)

        def noted(subject: str) -> "PriorNote | None":
            """A note carries some of the last one's words forward."""
            if prior := last_note(subject):
                tombstones.note_use(self.database, run.id, [prior.id])
            return prior

        def work() -> Research:
            edgar, memory = self.services.edgar(run.request.source), self.services.memory(payer_of(run, "research"))
            return research(edgar, memory, assignment_of(self.services, run), noted)

        found = checkpoints.once(self.database, run.id, "research", Research, work)
        if found.unchanged and (standing := last_note(found.subject)):
            with self.database.write() as connection:
                runs.change(connection, run.id, output={"note": standing.id})
        return Found(
            unchanged=found.unchanged, with_model=() if found.is_notice else stages_with_model(self.services, run)
        )

    @hosted
    def analyse(self, ref: RunRef) -> None:
        from perdure.equity.stages import Analysis, analyse

        run = self.current(ref)

        def work() -> Analysis:
            memory = self.services.memory(payer_of(run, "analysis"))
            found = _research(self.services, run)
            return analyse(memory, assignment_of(self.services, run, found), found)

        checkpoints.once(self.database, run.id, "analysis", Analysis, work)

    @hosted
    def synthesise(self, publication: Publication) -> None:
        from perdure.equity.stages import Draft, synthesise

        run, setback = self.current(publication.run), publication.setback
        found = _research(self.services, run)

        def work() -> Draft:
            with self.database.read() as connection:
                why = reason_for(connection, run.id, setback) if setback else None
            assignment, analysis = assignment_of(self.services, run, found), _analysis(self.services, run)
            if setback:
                return synthesise(assignment, found, analysis, setback=_for_readers(why, setback.status == "paused"))
            return synthesise(assignment, found, analysis, _answers(self.services, run))

        # A note that stands in while the run is paused must not be taken for the stage's result when it goes on.
        name = "synthesis/interim" if setback and setback.status == "paused" else "synthesis"
        draft = checkpoints.once(self.database, run.id, name, Draft, work)
        await_publishing(self.services, run, "synthesis", draft.markdown)
        note = _note(run, found, draft)
        with self.database.write() as connection:
            runs.set_output(connection, run.id, {"note": note.id})
            notes.save(connection, note)
        fault_point("note:saved")
        if self.database.is_sqlite:
            notes.export(note, self.services.settings.home)


class Commentary:
    """The script of coverage: each persona makes claims about evidence, and code checks them."""

    def __init__(self, services: Services) -> None:
        self._services = services

    def brief(self, run: Run, stage: str) -> Brief:
        from perdure.equity.commentary import schema_for, task_for

        found, analysis = self._evidence(run, stage)
        task = task_for(stage, found, analysis, _answers(self._services, run))
        recalled = recall.background(self._services, run, stage, f"{found.company.name} {found.company.ticker}")
        persona = self._services.persona(run, stage)
        return brief_for(persona, "\n\n".join([task, *recalled]), schema_for(stage, found, analysis))

    def objection(self, run: Run, stage: str, answer: Answer) -> str | None:
        from perdure.equity.commentary import objection

        return objection(answer.value, *self._evidence(run, stage))

    def accept(self, run: Run, stage: str, answer: Answer) -> None:
        """Nothing: the answers are verified again, and used, when the note is written."""

    def _evidence(self, run: Run, stage: str) -> tuple["Research", "Analysis | None"]:
        return _research(self._services, run), None if stage == "research" else _analysis(self._services, run)


def stages_with_model(services: Services, run: Run) -> tuple[str, ...]:
    """With no `main` model declared, the personas that would use it have nothing to do."""
    if run.request.without_model:
        return ()
    models = {stage.name: services.persona(run, stage.name).model for stage in run.stages}
    return tuple(stage for stage, model in models.items() if model != MAIN_MODEL or model in services.settings.llms)


def assignment_of(services: Services, run: Run, found: "Research | None" = None) -> "Assignment":
    """Once Research has `found` something, the view is the one that it read."""
    from perdure.equity.stages import Assignment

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
        as_of=run.request.as_of or today(),
        inputs_digest=digest(
            [persona.behaviour for persona in personas],
            models,
            *([view.content] if view else []),
            *services.settings.sources,
        ),
        sources=tuple(services.settings.sources),
        view=view,
    )


def _view_of(services: Services, run: Run) -> "View | None":
    from perdure.equity.view import stored

    with services.database.read() as connection:
        if not stored.has_any(connection, run.team):
            return None
    company = services.edgar(run.request.source).resolve(run.subject or "")
    with services.database.read() as connection:
        return stored.get(connection, run.team, company)


def last_note_of(services: Services, run: Run) -> Callable[[str], "PriorNote | None"]:
    from perdure.equity.stages import PriorNote

    def last_note(subject: str) -> PriorNote | None:
        with services.database.read() as connection:
            # A fork starts from what its original knew, which is not the original's note.
            before = min((each.created_at for each in runs.ancestors(connection, run)), default=None)
            note = notes.latest(
                connection, run.team, subject, known_by=run.request.as_of or today(), written_before=before
            )
        if note is None:
            return None
        return PriorNote(id=note.id, known_at=note.known_at, fingerprint=note.fingerprint, state=note.data["state"])

    return last_note


def _research(services: Services, run: Run) -> "Research":
    from perdure.equity.stages import Research

    return checkpoints.require(services.database, run.id, "research", Research)


def _analysis(services: Services, run: Run) -> "Analysis":
    from perdure.equity.stages import Analysis

    return checkpoints.require(services.database, run.id, "analysis", Analysis)


def _answers(services: Services, run: Run) -> dict[str, Any]:
    return {stage.name: answer.value for stage in run.stages if (answer := answer_of(services, run, stage.name))}


def _for_readers(reason: str | None, paused: bool) -> str:
    """A provider's own words stay with the run: they are for the operator, and notes get forwarded."""
    if paused:
        return f"The run is paused: {(reason or 'it is waiting').split('. ')[0]}."
    return "The model could not be used, or gave no usable answer."


def _note(run: Run, found: "Research", draft: "Draft") -> Note:
    as_of = run.request.as_of or today()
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
        data=draft.model_dump(mode="json", include={"format", "state", "basis", "figures"}),
    )
