"""Creates runs. Each is in the store before Temporal hears of it, so none can be lost between the two."""

from collections.abc import Sequence
from datetime import date

from perdure.activities.messages import COVERAGE
from perdure.agents.scheduler import is_replaceable
from perdure.core.clock import today
from perdure.core.errors import InputError
from perdure.core.keys import digest
from perdure.core.names import DEFAULT_TEAM, LABEL_RULE, is_label
from perdure.core.text import storable
from perdure.engine.pipelines import cast, pipeline_name
from perdure.engine.services import Services
from perdure.engine.toolbox import tools_of
from perdure.personas import versions
from perdure.personas.persona import MAIN_MODEL, Persona
from perdure.store import runs, teams, workers
from perdure.store.runs import UNFINISHED, Request, Run

MAX_INPUT_CHARACTERS = 200_000
MAX_RUNS = 10_000


def check_pipeline(services: Services, team: str, pipeline: Sequence[str]) -> None:
    """Refuse now, before anything is started, what would fail in every run: a missing model, price or tool."""
    if not pipeline:
        raise InputError("A pipeline needs at least one persona.")
    with services.database.write() as connection:
        personas = [versions.get(connection, team, each.persona).persona for each in cast(connection, team, pipeline)]
    for persona in personas:
        if list(pipeline) != [COVERAGE] or persona.model != MAIN_MODEL or MAIN_MODEL in services.settings.llms:
            check_usable(services, persona)


def check_usable(services: Services, persona: Persona) -> None:
    tools_of(services, persona)
    for name in filter(None, (persona.model, persona.fallback)):
        services.model(name)


def check_inputs(texts: Sequence[str], *, user: str | None, thread: str | None) -> None:
    if not 0 < len(texts) <= MAX_RUNS:
        raise InputError(f"There are {len(texts):,} inputs. Give from 1 to {MAX_RUNS:,}.")
    if not all(text.strip() and len(text) <= MAX_INPUT_CHARACTERS for text in texts):
        raise InputError(f"An input must have 1 to {MAX_INPUT_CHARACTERS:,} characters. Let a tool fetch a longer one.")
    for name, value in (("user", user), ("thread", thread)):
        if value is not None and not is_label(value):
            raise InputError(f"A {name} is named by {LABEL_RULE}.")


def start_pipeline(
    services: Services,
    queue: str,
    pipeline: Sequence[str],
    texts: Sequence[str],
    *,
    team: str = DEFAULT_TEAM,
    user: str | None = None,
    thread: str | None = None,
) -> list[Run]:
    """One new run for each text."""
    with services.database.write() as connection:
        common = {"team": team, "pipeline": pipeline_name(pipeline), "user": user, "thread": thread, "queue": queue}
        stages, source = cast(connection, team, pipeline), services.source(None)
        requests = [Request(text=storable(text), source=source) for text in texts]
        return [runs.create(connection, Run(**common, stages=stages, request=each)) for each in requests]


def start_coverage(
    services: Services,
    queue: str,
    symbols: Sequence[str],
    *,
    source: str | None,
    as_of: date | None = None,
    team: str = DEFAULT_TEAM,
    without_model: bool = False,
) -> list[Run]:
    """One run for each symbol. Where the same command left one unfinished, that one goes on instead."""
    request, started = Request(as_of=as_of or today(), source=source, without_model=without_model), []
    with services.database.write() as connection:
        teams.lock(connection, team)
        stages, living = cast(connection, team, [COVERAGE]), workers.living_queues(connection)
        for symbol in dict.fromkeys(storable(each).strip().upper()[:100] for each in symbols):
            key = digest(COVERAGE, symbol, source, as_of, without_model)
            run = next(iter(runs.listing(connection, team=team, request_key=key, statuses=UNFINISHED, limit=1)), None)
            if run and (run.status != "running" or run.queue not in living):
                if run.request.model_copy(update={"traceparent": None}) == request:
                    run = runs.take_over(connection, run, queue)
                else:
                    if is_replaceable(connection, run):
                        runs.change_if(connection, run, status="cancelled", reason="Replaced by a later day's run.")
                    run = None
            fresh = Run(
                team=team,
                pipeline=COVERAGE,
                stages=stages,
                subject=symbol,
                request=request,
                request_key=key,
                queue=queue,
            )
            started.append(run or runs.create(connection, fresh))
    return started
