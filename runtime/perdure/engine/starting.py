"""Creates runs. Each is in the store before Temporal hears of it, so none can be lost between the two."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from datetime import date
from typing import Any

from sqlalchemy import Connection

from perdure.budget import starts
from perdure.budget.caps import RUN_DEFAULTS, Budget
from perdure.core import applications
from perdure.core.clock import today
from perdure.core.errors import InputError
from perdure.core.keys import digest
from perdure.core.names import DEFAULT_TEAM, LABEL_RULE, is_label
from perdure.core.text import storable
from perdure.engine import lifecycle, pipelines, signatures
from perdure.engine.services import Services
from perdure.engine.signatures import StageFunction
from perdure.engine.toolbox import check_persona, check_tools
from perdure.llm.attachments import Attachment
from perdure.personas import bindings, versions
from perdure.personas.persona import MAIN_MODEL, Persona
from perdure.store import approvals, attachments, journal, runs, signals, teams, workers
from perdure.store.runs import OWN_WAITS, UNFINISHED, Request, Run, Stage
from perdure.tools import references
from perdure.tools.references import Reference

MAX_INPUT_CHARACTERS = 200_000
MAX_RUNS = 10_000

GivenStage = Persona | StageFunction | str
"""Text is a persona's name, `module:function`, or the name of an application's pipeline."""

# By store, team and name, the persona that this process applied last. A later run may give only its name.
_applied: dict[tuple[str, str, str], Persona] = {}


def check_pipeline(services: Services, team: str, pipeline: Sequence[GivenStage], folders: Sequence[str] = ()) -> None:
    """Refuse, before anything is started, what would fail in every run: a missing model, price, tool or function."""
    names = names_of(pipeline)
    if known := pipelines.find(names):
        with services.database.write() as connection:
            pinned = [each for each in pipelines.pin(connection, team, names) if each.persona]
            personas = {each.name: _stored(services, connection, team, each) for each in pinned}
        for stage, persona in personas.items():
            # A stage that consults its persona can tell that there is no model, and do without.
            if stage not in known.consults or persona.model != MAIN_MODEL or MAIN_MODEL in services.settings.llms:
                _check_usable(services, persona, team)
        return
    for given, name in zip(pipeline, names, strict=True):
        if isinstance(given, Persona):
            check_persona(services, given, team)
            for each in (*given.delegates, given):
                _check_usable(services, each, team)
        elif pipelines.is_function(name):
            signatures.check_stage(references.load_stage(name, folders))
        else:
            with services.database.write() as connection:
                persona = _stored(services, connection, team, pipelines.pin_persona(connection, team, name, name))
            _check_usable(services, persona, team)


def check_inputs(
    pipeline: Sequence[GivenStage],
    texts: Sequence[str],
    *,
    user: str | None = None,
    thread: str | None = None,
    subject: str | None = None,
) -> None:
    if not 0 < len(texts) <= MAX_RUNS:
        raise InputError(f"There are {len(texts):,} inputs. Give from 1 to {MAX_RUNS:,}.")
    names = names_of(pipeline)
    known = pipelines.find(names)
    if known and known.subject and (subject is None or any(texts) or user or thread):
        raise InputError(known.usage or f"`{known.name}` takes a subject, and no text, user or thread. Give only that.")
    needs_text = subject is None and not pipelines.is_function(names[0])
    for text in texts:
        if text or needs_text:
            check_text(text)
    for name, value in (("user", user), ("thread", thread), ("subject", subject)):
        if value is not None and not (isinstance(value, str) and is_label(value)):
            raise InputError(f"A {name} is named by {LABEL_RULE}.")


def check_text(text: str) -> None:
    if not (isinstance(text, str) and text.strip() and len(text) <= MAX_INPUT_CHARACTERS):
        raise InputError(f"An input must have 1 to {MAX_INPUT_CHARACTERS:,} characters. Let a tool fetch a longer one.")


def start(
    services: Services,
    queue: str,
    pipeline: Sequence[GivenStage],
    texts: Sequence[str],
    *,
    team: str = DEFAULT_TEAM,
    user: str | None = None,
    thread: str | None = None,
    subject: str | None = None,
    budget: Budget | None = None,
    folders: Sequence[str] = (),
    attached: Sequence[Attachment] = (),
    more: Mapping[str, Any] | None = None,
    within: Connection | None = None,
) -> list[Run]:
    """One new run for each text, once `check_inputs` and `check_pipeline` have passed.

    Personas that are given whole are applied and pinned in one transaction, so that no other caller's can take their
    place. That is `within`, if the caller has one. `folders` hold the modules of functions that are given by name, and
    `more` has other fields of the runs' requests.

    No other program can resume a run that has a closure or a method. So if its own left one unfinished, that goes on.
    """
    names, caps = names_of(pipeline), budget.given() if budget else {}
    if not caps.keys() <= RUN_DEFAULTS.given().keys():
        raise InputError("A run has only the caps that end in `_per_run`. Set the others on a persona or the team.")
    if (known := pipelines.find(names)) and known.subject:
        if attached:
            raise InputError(f"`{known.name}` reads only its subject. Leave the attachments out.")
        return start_on_subjects(services, queue, known.name, [subject or ""], team=team, caps=caps, within=within)
    with nullcontext(within) if within else services.database.write() as connection:
        stages, given = _pin(services, connection, team, pipeline, names, folders)
        common: dict[str, Any] = {
            "team": team,
            "user": user,
            "thread": thread,
            "subject": subject,
            "caps": caps,
            "queue": queue,
        }
        common["generation"] = int(queue != workers.UNCLAIMED)
        asked = {"options": options_for(services), "fingerprints": bindings.fingerprints(given), **(more or {})}
        references, started = tuple(each.reference for each in attached), []
        for text in texts:
            day = today() if known and known.dated else None
            request = Request(text=storable(text), as_of=day, attachments=references, **asked)
            about = (names, text, user, thread, subject, [each.digest for each in references])
            key = None if more else bindings.request_key(given, *about)
            run = _left_unfinished(connection, team, key, queue) if key else None
            if run is None:
                fresh = Run(pipeline=pipelines.name_of(names), stages=stages, request=request, **common)
                run = runs.create(connection, fresh.model_copy(update={"request_key": key}) if key else fresh)
                attachments.save(connection, run.id, {each.reference.digest: each.data for each in attached})
            if queue != workers.UNCLAIMED:
                bindings.bind(run.id, given)
            started.append(run)
    return started


def start_on_subjects(
    services: Services,
    queue: str,
    pipeline: str,
    subjects: Sequence[str],
    *,
    team: str = DEFAULT_TEAM,
    as_of: date | None = None,
    options: Mapping[str, Any] | None = None,
    without_model: bool = False,
    caps: Mapping[str, Any] | None = None,
    within: Connection | None = None,
) -> list[Run]:
    """One run of an application's pipeline for each subject. One that the same request left unfinished goes on."""
    known = pipelines.named()[pipeline]
    spelt = dict.fromkeys((known.subject or str)(storable(each)) for each in subjects)
    chosen, day = options_for(services, options), as_of or (today() if known.dated else None)
    request, started = Request(as_of=day, options=chosen, without_model=without_model), []
    with nullcontext(within) if within else services.database.write() as connection:
        teams.lock(connection, team)
        lifecycle.release_dead_workers(connection)
        stages, living = pipelines.pin(connection, team, [pipeline]), workers.living_queues(connection)
        for subject in spelt:
            key = digest(pipeline, subject, *chosen.values(), as_of, without_model)
            run = next(iter(runs.listing(connection, team=team, request_key=key, statuses=UNFINISHED, limit=1)), None)
            if run and (run.status != "running" or run.queue not in living):
                if run.request.as_of == day:
                    run = runs.take_over(connection, run, queue)
                else:
                    if is_replaceable(connection, run):
                        runs.change_if(connection, run, status="cancelled", reason="Replaced by a later day's run.")
                    run = None
            asked = {"subject": subject, "request": request, "request_key": key, "caps": caps or {}}
            fresh = Run(team=team, pipeline=pipeline, stages=stages, queue=queue, **asked)
            started.append(run or runs.create(connection, fresh))
    return started


def hand_over(run: Run, pipeline: Sequence[GivenStage]) -> None:
    """Give a run that another process began the functions of this pipeline."""
    names = names_of(pipeline)
    if pipelines.find(names) and pipelines.name_of(names) == run.pipeline:
        return
    if names != [stage.function or stage.persona for stage in run.stages]:
        raise InputError(f"Run {run.id} is of the pipeline {run.pipeline}. Give the one that it was started with.")
    given = [each if isinstance(each, Persona) else name for each, name in zip(pipeline, names, strict=True)]
    pairs = zip(run.stages, given, strict=True)
    bindings.bind(run.id, {stage.name: each for stage, each in pairs if isinstance(each, Persona | Reference)})


def options_for(services: Services, given: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """A new run's options: what the applications' settings say, and over that what is `given`."""
    options: dict[str, Any] = {}
    for kind in applications.provided("settings"):
        options |= kind.run_options(services.settings)
    return options | {name: value for name, value in (given or {}).items() if value is not None}


def is_replaceable(connection: Connection, run: Run) -> bool:
    """Whether a new run could do this one's work without repeating an effect, or losing what a person gave it."""
    if run.cause in OWN_WAITS or approvals.were_asked(connection, run.id) or signals.of_run(connection, run.id):
        return False
    calls = {step.key.label: step.result for step in journal.of_run(connection, run.id) if step.kind == "tool"}
    return starts.tool_steps(connection, run.id) <= calls.keys() and all(each["read_only"] for each in calls.values())


def _left_unfinished(connection: Connection, team: str, key: str, queue: str) -> Run | None:
    """Takes over the oldest run with that key whose program has gone. One that can only fail again is left."""
    teams.lock(connection, team)
    found = runs.listing(connection, team=team, request_key=key, statuses=UNFINISHED, ordered=False)
    # A long-running worker may have adopted it, only to find that it cannot call its functions.
    living = workers.living_queues(connection) - {workers.SHARED_QUEUE} if found else set()
    for run in sorted(found, key=lambda run: run.created_at):
        if run.queue not in living and run.cause != "error":
            lifecycle.release_dead_workers(connection)
            return runs.take_over(connection, run, queue)
    return None


def names_of(pipeline: Sequence[GivenStage]) -> list[str]:
    if not 0 < len(pipeline) <= pipelines.MOST_STAGES:
        raise InputError(f"A pipeline has 1 to {pipelines.MOST_STAGES} stages. Name a persona or a function.")
    names = []
    for each in pipeline:
        if isinstance(each, Persona):
            names.append(each.name)
        elif callable(each):
            names.append(Reference.to(each))
        elif isinstance(each, str):
            names.append(each)
        else:
            raise InputError(f"A `{type(each).__name__}` cannot be a stage. Use a Persona, its name, or a function.")
    return names


def _pin(
    services: Services,
    connection: Connection,
    team: str,
    pipeline: Sequence[GivenStage],
    names: Sequence[str],
    folders: Sequence[str],
) -> tuple[tuple[Stage, ...], dict[str, bindings.Given]]:
    """The stages, and by stage the objects that this process has for them."""
    whole = {place: each for place, each in enumerate(pipeline) if isinstance(each, Persona)}
    applied = {place: versions.save_with_delegates(connection, team, each).version for place, each in whole.items()}
    for persona in (one for each in whole.values() for one in (*each.delegates, each)):
        _applied[services.database.name, team, persona.name] = persona
    stages, given = list(pipelines.pin(connection, team, names, folders)), dict[str, bindings.Given]()
    for place, stage in enumerate(stages):
        if place in whole:
            stages[place], given[stage.name] = stage.model_copy(update={"version": applied[place]}), whole[place]
        elif stage.persona:
            given[stage.name] = _stored(services, connection, team, stage)
        elif stage.function and isinstance(name := names[place], Reference):
            given[stage.name] = name
    return tuple(stages), given


def _check_usable(services: Services, persona: Persona, team: str) -> None:
    check_tools(services, persona, team)
    for name in filter(None, (persona.model, persona.fallback)):
        services.model(name)


def _stored(services: Services, connection: Connection, team: str, stage: Stage) -> Persona:
    found = versions.get(connection, team, stage.persona or "", stage.version)
    owner = DEFAULT_TEAM if found.origin == versions.BORROWED else team
    applied = _applied.get((services.database.name, owner, found.persona.name))
    return applied if applied and applied.definition() == found.persona.definition() else found.persona
