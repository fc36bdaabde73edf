"""Connects to Perdure: with a worker in this process, or as a client only."""

import asyncio
import base64
import os
import uuid
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing, asynccontextmanager, closing
from pathlib import Path
from typing import Any

import structlog
from pydantic import SecretStr

from perdure.agents.definition import Agent
from perdure.api import _groups
from perdure.api._backends import Backend, Driver, Local
from perdure.api._handle import Pipeline, RunHandle, stages_of
from perdure.budget.caps import Budget
from perdure.control import applying
from perdure.core.errors import InputError
from perdure.core.logs import configure_logs
from perdure.core.names import DEFAULT_TEAM, check_name
from perdure.core.settings import load_settings
from perdure.core.threads import blocking, on_loop
from perdure.engine import starting
from perdure.engine.results import Result
from perdure.engine.services import Services
from perdure.engine.starting import GivenStage
from perdure.llm.attachments import Attachable, attachments_of
from perdure.operations.definitions import PersonaOperations
from perdure.operations.runs import RunOperations, digest_of_start, key_of, repeated
from perdure.personas.persona import Persona
from perdure.personas.versions import Change
from perdure.store import request_keys, runs, teams
from perdure.store.runs import Run
from perdure.tools.nesting import refuse_inside_tool
from perdure.tools.references import Reference, is_importable, refuse_while_importing

PathLike = str | os.PathLike[str]

stand_ins: list[Callable[[str, bool], Local]] = []
"""While a test of `perdure.testing` runs, what `connect` opens, given the team and whether a worker is wanted."""


class Client:
    """What `connect` gives. Its groups, such as `client.runs`, do what the commands of the same names do."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.runs = _groups.Runs(backend)
        self.approvals = _groups.Approvals(backend)
        self.threads = _groups.Threads(backend)
        self.timers = _groups.Timers(backend)
        self.personas = _groups.Personas(backend)
        self.agents = _groups.Agents(backend)
        self.events = _groups.Events(backend)
        self.budget = _groups.Caps(backend)
        self.memory = _groups.Memories(backend)
        self.tokens = _groups.Tokens(backend)

    async def start(
        self,
        pipeline: Pipeline,
        text: str = "",
        *,
        user: str | None = None,
        thread: str | None = None,
        subject: str | None = None,
        budget: Budget | None = None,
        attachments: Sequence[Attachable] = (),
        idempotency_key: str | None = None,
    ) -> RunHandle:
        """Apply the personas, and start a run. Once this returns, no crash can lose it.

        `budget` sets this run's own `_per_run` caps, which then hold for every stage and delegate. `attachments` are
        images and PDFs. The same `idempotency_key` gives the same run. If an earlier process started this very run
        with closures or methods and left it unfinished, that run goes on instead.
        """
        refuse_inside_tool()
        backend, stages = self._backend, stages_of(pipeline)
        about: dict[str, Any] = {"user": user, "thread": thread, "subject": subject}
        starting.check_inputs(stages, [text], **about)
        attached = await blocking(lambda: attachments_of(attachments)) if attachments else []
        if isinstance(backend, Local) and backend.worker:
            rest = about | {"budget": budget, "attached": attached}
            created = await _start_here(backend, backend.worker, stages, text, idempotency_key, rest)
            return RunHandle(backend, created.id)
        names = [_portable(each) for each in stages]
        if whole := [each for each in stages if isinstance(each, Persona)]:
            await self.apply(*whole)
        folders = [each.folder for each in names if isinstance(each, Reference) and each.folder]
        started = await backend.call(
            RunOperations.start,
            list(map(str, names)),
            text,
            budget=budget,
            attachments=[base64.b64encode(each.data) for each in attached],
            import_paths=folders,
            # With a key, a request whose answer was lost can be sent again.
            idempotency_key=idempotency_key or (None if isinstance(backend, Local) else uuid.uuid4().hex),
            **about,
        )
        return RunHandle(backend, started.run_id)

    async def apply(self, *definitions: Persona | Agent) -> list[Change]:
        """Create or update personas and agents, as `perdure apply` does. `perdure up` then wakes the agents.

        A client that has no worker imports no tool or stage to check it.
        """
        backend, unfolded = self._backend, applying.unfolded(definitions)
        if isinstance(backend, Local) and backend.worker:
            return await blocking(lambda: applying.apply_objects(backend.services, definitions, backend.team))
        for tool in (tool for each in unfolded if isinstance(each, Persona) for tool in each.tools):
            _portable(tool)
        written = [each.definition() for each in unfolded]
        changes: list[Change] = await backend.call(PersonaOperations.apply, written)
        return changes

    async def get(self, run_id: str) -> RunHandle:
        """A handle on an existing run. Raises InputError if the team has none with that id."""
        report = await self._backend.call(RunOperations.show, run_id)
        return RunHandle(self._backend, report.run_id)


@asynccontextmanager
async def connect(
    url: str | None = None,
    *,
    token: str | None = None,
    worker: bool | None = None,
    team: str | None = None,
    home: PathLike | None = None,
    config: PathLike | None = None,
) -> AsyncIterator[Client]:
    """Work on runs for the length of the block. What is unfinished at its end, `perdure resume` can finish.

    With `worker=False`, or with a `url`, it is a client only: `perdure up` does the work, and this process needs no
    Temporal, no model's key and none of the tools. The `url` is a server's, with its `token`, or else a store's.
    """
    refuse_while_importing()
    refuse_inside_tool()
    if url and url.lower().startswith(("http://", "https://")):
        if worker or team or home or config:
            raise InputError("A client of a server has no worker, home or settings, and its token says its team.")
        from perdure.api._remote import Remote

        async with aclosing(Remote(url, token)) as remote:
            yield Client(remote)
        return
    if token or (url is not None and not str(url).startswith(("postgres", "sqlite:"))):
        raise InputError(
            "Give `connect` a server's URL, as http://127.0.0.1:8787, with its token; a store's; or neither."
        )
    team, has_worker = check_name(team or DEFAULT_TEAM, "team"), url is None if worker is None else worker
    if stand_ins:
        yield Client(stand_ins[-1](team, has_worker))
        return
    settings = load_settings(Path(config) if config else None, home=Path(home) if home else None)
    if url:
        settings = settings.model_copy(update={"database_url": SecretStr(url)})
    if not structlog.is_configured():
        configure_logs(settings)
    with closing(await blocking(lambda: Services(settings))) as services:
        if not has_worker:
            yield Client(Local(services, team))
            return
        from perdure.worker.runner import start_worker

        async with start_worker(services) as own:
            yield Client(Local(services, team, own))


def run(
    pipeline: Pipeline,
    text: str = "",
    *,
    team: str = DEFAULT_TEAM,
    user: str | None = None,
    thread: str | None = None,
    subject: str | None = None,
    budget: Budget | None = None,
    attachments: Sequence[Attachable] = (),
    home: PathLike | None = None,
    config: PathLike | None = None,
) -> Result:
    """Start a run and wait for it. It blocks, in a notebook too: in a server's async code, use `connect`."""
    refuse_while_importing()
    refuse_inside_tool()

    async def wait() -> Result:
        async with connect(team=team, home=home, config=config) as client:
            handle = await client.start(
                pipeline, text, user=user, thread=thread, subject=subject, budget=budget, attachments=attachments
            )
            return await handle.result()

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        waiting = on_loop("client", wait())
        try:
            return waiting.result()
        finally:
            waiting.cancel()  # If the cell was interrupted.
    return asyncio.run(wait())


async def _start_here(
    local: Local, worker: Driver, stages: list[GivenStage], text: str, key: str | None, rest: dict[str, Any]
) -> Run:
    """This process is given the stages' own functions, so they may be closures."""
    services, team, folders = local.services, local.team, [str(Path.cwd())]

    def create() -> Run:
        starting.check_pipeline(services, team, stages, folders)
        asked = digest_of_start(starting.names_of(stages), text, **rest)
        with services.database.write() as connection:
            if key:
                teams.lock(connection, team)
            if given := repeated(connection, team, rest["user"], key, asked):
                starting.hand_over(run := runs.get(connection, given.run_id), stages)
                return run
            (run,) = starting.start(
                services, worker.queue, stages, [text], team=team, folders=folders, within=connection, **rest
            )
            if key:
                request_keys.keep(connection, key_of(team, rest["user"], key), run.id, asked)
        return run

    created = await blocking(create)
    if created.status == "running" and created.queue == worker.queue:
        await worker.start(created)
    return created


def _portable(stage: GivenStage) -> str:
    """Its name, by which another process is to find it."""
    (name,) = starting.names_of([stage])
    if not is_importable(name):
        raise InputError(
            f"`{name}` is a closure or a method, which no other process can call, and this client has no worker. "
            "Use a function at the top level of a module."
        )
    return name
