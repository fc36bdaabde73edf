"""Checks what Perdure depends on. Each model and embedder gets a small call, under the default team's caps."""

import asyncio
import secrets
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
from perdure.engine.mcp_tools import check_server, offers_of
from perdure.engine.model_calls import ask_outside_runs
from perdure.engine.services import Services
from perdure.engine.toolbox import selection_in
from perdure.llm.messages import ToolSpec
from perdure.memory.screening import redact
from perdure.personas import conversation, versions
from perdure.personas.context import Context
from perdure.personas.conversation import Brief, ToolResult
from perdure.store.migrate import stored_revision
from perdure.worker.delivery import check_targets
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
            "memory": _memory,
            **{check.__name__: check for check in applications.provided("checks")},
            **{f"model {name}": partial(_model, name) for name in services.settings.llms},
            **{f"mcp {name}": partial(check_server, name=name) for name in services.settings.mcp_servers},
            "personas": _personas,
            "delivery": _delivery,
            "runs": _runs,
            "temporal": _temporal,  # Last, since a worker that stops lets no further call begin.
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
    # Text that no cache has, so that the embedder is really called.
    embedder = memory.embedder_for(DEFAULT_TEAM)
    embedder.embed_query(f"doctor {secrets.token_hex(4)}")
    return "ok", f"Ready, with {embedder.model}"


def _model(name: str, services: Services) -> tuple[State, str]:
    """One tool call, and then its result sent back, since that is where most faults show."""
    code, model_name = secrets.token_hex(3), services.model(name)[0].model_name
    brief = Brief(system="Call `read_code` once, then reply with the code alone.", task="What is the code?")
    tools = [ToolSpec(name="read_code", description="Read the code.", parameters={"type": "object", "properties": {}})]
    reply = ask_outside_runs(services, name, conversation.prompt_of(brief, Context(), tools))
    if reply.stop == "length":
        return "failed", f"{model_name} ran out of tokens on a one-line task. Raise its `max_tokens`."
    if not reply.tool_calls:
        return "warning", (
            f"{model_name} answers, but did not call its tool. Enable tool calls on the server, set "
            "`native_tools: false`, or give it no tools."
        )
    context = conversation.after(Context(), 1, reply, [ToolResult(text=code)] * len(reply.tool_calls), [], 10_000)
    reply = ask_outside_runs(services, name, conversation.prompt_of(brief, context, tools))
    if code not in reply.text:
        return "warning", f"{model_name} called its tool, but did not use the result. Check the server's chat template."
    if reply.usage is None:
        return "warning", f"{model_name} reports no usage, so each call counts at its worst case. Set its `max_tokens`."
    return "ok", f"{model_name} called a tool and used its result"


def _personas(services: Services) -> tuple[State, str]:
    """`apply` starts no MCP server, so a misspelt tool would otherwise be found only by a run."""
    with services.database.read() as connection:
        personas = [versions.get(connection, DEFAULT_TEAM, name) for name in versions.names(connection, DEFAULT_TEAM)]
    for persona in (each.persona for each in personas):
        for reference in persona.tools:
            try:
                if selection := selection_in(services, reference):
                    offers_of(services, selection, reference)
            except PerdureError as error:
                return "failed", f"The persona `{persona.name}` cannot run. {error}"
    return "ok", "Every MCP tool that the default team's personas name is there"


def _delivery(services: Services) -> tuple[State, str]:
    check_targets(services.database)
    return "ok", "No agent or persona delivers by an extra that is missing"


def _runs(services: Services) -> tuple[State, str]:
    with services.database.read() as connection:
        if is_halted(connection, DEFAULT_TEAM):
            return "warning", "Paid calls are halted. `perdure halt --lift` lets them go on."
    if waiting := interrupted(services):
        return (
            "warning",
            f"{len(waiting)} interrupted, paused or failed in an outage. `perdure runs list` says why; "
            "`perdure resume` goes on.",
        )
    return "ok", "None is interrupted or paused"
