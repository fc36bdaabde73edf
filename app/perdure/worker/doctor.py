"""Checks what Perdure depends on. No check calls a model or spends anything."""

import asyncio
import shutil
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Literal

from perdure.budget.accounts import Payer
from perdure.budget.halts import is_halted
from perdure.control.steering import interrupted
from perdure.core import applications
from perdure.core.errors import DiskFullError, PerdureError
from perdure.core.model import Frozen
from perdure.core.names import DEFAULT_TEAM
from perdure.core.settings import Settings
from perdure.engine.services import Services
from perdure.memory.screening import redact
from perdure.store.migrate import stored_revision
from perdure.worker.runner import start_worker

LOW_DISK_BYTES = 100_000_000

State = Literal["ok", "warning", "failed"]


class Check(Frozen):
    name: str
    state: State
    detail: str


def examine(load: Callable[[], Settings]) -> list[Check]:
    try:
        services = Services(load())
    except PerdureError as error:
        return [Check(name="settings and store", state="failed", detail=str(error))]
    with closing(services):
        probes: dict[str, Callable[[Services], tuple[State, str]]] = {
            "store": _store,
            "disk": _disk,
            "temporal": _temporal,
            "memory": _memory,
            **{check.__name__: check for check in applications.provided("checks")},
            **{f"model {name}": partial(_model, name) for name in services.settings.llms},
            "runs": _runs,
        }
        return [_check(name, probe, services) for name, probe in probes.items()]


def _check(name: str, probe: Callable[[Services], tuple[State, str]], services: Services) -> Check:
    try:
        state, detail = probe(services)
    except PerdureError as error:
        state, detail = "failed", str(error)
    except Exception as error:  # An application's check is another's code.
        state, detail = "failed", redact(f"The check raised {type(error).__name__}: {error}")
    return Check(name=name, state=state, detail=detail)


def _store(services: Services) -> tuple[State, str]:
    with services.database.write():
        pass
    return "ok", f"{services.database.name}, format {stored_revision(services.database)}"


def _disk(services: Services) -> tuple[State, str]:
    free = shutil.disk_usage(services.settings.home).free
    if free < LOW_DISK_BYTES:
        raise DiskFullError(f"Only {free / 1e6:.0f} MB is free for {services.settings.home}. Free some space.")
    return "ok", f"{free / 1e9:.1f} GB free for {services.settings.home}"


def _temporal(services: Services) -> tuple[State, str]:
    async def visit() -> None:
        async with start_worker(services):
            pass

    asyncio.run(visit())
    return "ok", f"{services.settings.temporal_address or 'The embedded server'} answers"


def _memory(services: Services) -> tuple[State, str]:
    memory = services.memory(Payer())
    memory.check(DEFAULT_TEAM)
    if services.settings.memory.get("main", {}).get("embedder", "local") == "local":
        memory.embedder.embed_query("doctor")
    return "ok", f"Ready, with {memory.embedder.model}"


def _model(name: str, services: Services) -> tuple[State, str]:
    return "ok", f"{services.model(name)[0].client.model_name} is declared and has a price (no request was made)"


def _runs(services: Services) -> tuple[State, str]:
    with services.database.read() as connection:
        if is_halted(connection, DEFAULT_TEAM):
            return "warning", "Paid calls are halted. `perdure halt --lift` lets them go on."
    if waiting := interrupted(services):
        return (
            "warning",
            f"{len(waiting)} interrupted or paused. `perdure runs list` says why; `perdure resume` goes on.",
        )
    return "ok", "None is interrupted or paused"
