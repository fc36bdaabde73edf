"""Runs a tool's function: on a thread, within its timeout, and with what it may know of its run."""

import itertools
from collections.abc import Callable
from concurrent.futures import Future, wait

from pydantic_core import to_json

from perdure.activities.asking import ask_model, reply_of
from perdure.activities.hosting import Tries
from perdure.activities.services import Services
from perdure.budget.ledger import Overdue
from perdure.core.errors import ExhaustedError, PausedError, RunCancelled, UnavailableError
from perdure.core.keys import digest
from perdure.core.text import storable
from perdure.core.threads import in_thread
from perdure.llm.messages import Message, Prompt
from perdure.memory.screening import redact
from perdure.personas.conversation import ToolResult
from perdure.personas.tools import Tool, ToolContext
from perdure.store.fence import ErasedError
from perdure.store.journal import Step, StepKey
from perdure.store.runs import Run

MAX_RESULT_CHARACTERS = 16_000_000
_LONGEST_BACKOFF_SECONDS = 10


def run_tool(tool: Tool, arguments: object, context: ToolContext, as_step: Callable[[ToolResult], Step]) -> Step:
    """Raises Overdue if a tool that writes is still running at its timeout, since a thread cannot be stopped."""
    calling = in_thread(lambda: tool.invoke(arguments, context))
    if wait([calling], tool.timeout).done:
        return as_step(_result(tool, calling))
    if tool.read_only:
        return as_step(error_result(f"the call did not finish in {tool.timeout:g} s.", read_only=True))
    raise Overdue(lambda: as_step(_result(tool, calling)))


def error_result(why: str, *, read_only: bool = False, unknown: bool = False) -> ToolResult:
    return ToolResult(text=f"Error: {redact(storable(why)).strip()}", failed=True, read_only=read_only, unknown=unknown)


def context_for(services: Services, run: Run, key: StepKey, keyed_by: str) -> ToolContext:
    questions = itertools.count(1)

    def ask(question: str) -> str:
        inner = StepKey(run_id=run.id, stage=key.label, turn=next(questions))
        return _answer(services, run, key.stage, inner, Prompt(messages=(Message(role="user", text=question),)))

    return ToolContext(
        run_id=run.id,
        team=run.team,
        user=run.user,
        stage=key.stage,
        subject=run.subject,
        as_of=run.request.as_of,
        key=digest(run.id, keyed_by),
        ask=ask,
    )


def _answer(services: Services, run: Run, stage: str, key: StepKey, prompt: Prompt) -> str:
    """The request is tried again here, because trying the tool again would repeat whatever it has already done."""
    tries, backoff = Tries(), 0.5
    while True:
        try:
            return reply_of(ask_model(services, run, stage, key, prompt, {})).text
        except ErasedError:
            raise
        except UnavailableError as error:
            if not tries.allow_another(services.settings, error):
                raise ExhaustedError(str(error)) from None
            services.ledger.pause(backoff if error.retry_after is None else error.retry_after)
            backoff = min(2 * backoff, _LONGEST_BACKOFF_SECONDS)


def _result(tool: Tool, calling: Future[object]) -> ToolResult:
    error = calling.exception()
    if isinstance(error, PausedError | RunCancelled | UnavailableError):
        raise error  # These concern the run. An outage, above all, must not reach the model as an answer.
    if error is None:
        try:
            value = calling.result()
            text = value if isinstance(value, str) else to_json(value, fallback=str, bytes_mode="base64").decode()
            return ToolResult(text=storable(text[:MAX_RESULT_CHARACTERS]), read_only=tool.read_only)
        except ValueError as unwritable:
            return error_result(f"The call ended, but its result is not JSON: {unwritable}", read_only=tool.read_only)
    return error_result(f"{type(error).__name__}: {error}", read_only=tool.read_only)
