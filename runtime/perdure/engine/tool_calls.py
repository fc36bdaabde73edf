"""Decides whether a tool may be started. An effect happens once, or a person decides."""

import itertools
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from datetime import datetime

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from perdure.activities.hosting import Tries
from perdure.budget import starts
from perdure.budget.ledger import Overdue
from perdure.budget.prices import Cost
from perdure.budget.reservations import AlreadyStarted, Claim
from perdure.core.errors import ExhaustedError, PausedError, RunCancelled, RunError, UnavailableError
from perdure.core.keys import digest
from perdure.core.text import storable, suggest
from perdure.core.threads import in_thread
from perdure.core.yamlfile import explain_all
from perdure.engine.model_calls import ask_model, reply_of
from perdure.engine.services import Services, payer_of
from perdure.engine.toolbox import is_built_in, needs_approval, tools_of
from perdure.llm.messages import Message, Prompt, Reply, ToolCall
from perdure.memory.screening import redact
from perdure.personas.conversation import ToolResult, arguments_of
from perdure.store import approvals, journal, runs
from perdure.store.fence import ErasedError
from perdure.store.journal import Step, StepKey
from perdure.store.runs import Run
from perdure.store.schema import ERASED
from perdure.tools.functions import Tool, ToolContext

# A call is set aside once its worker has died this many times while it ran.
MOST_DEATHS = 3
# How long a call waits for an earlier one of the same tool that is past its timeout.
OVERDUE_PATIENCE_SECONDS = 60
CUT_CALL = "Part of this call has been erased, so it is not made now."
UNKNOWN = "It may or may not have happened."

_POLL_SECONDS = 0.1
# Calls that may be what kills the worker run one at a time, so that the next death points to one of them.
_suspects = threading.Lock()


class ToolCallStep:
    """One of the calls in `reply`, which the model gave at `asked_at`. What goes wrong with it is told to the model."""

    def __init__(self, services: Services, run: Run, key: StepKey, reply: Reply, asked_at: datetime) -> None:
        self._services, self._run, self._key, self._asked_at = services, run, key, asked_at
        self._call, self._calls_before = reply.tool_calls[key.call - 1], reply.tool_calls[: key.call - 1]
        self._persona = services.persona(run, key.stage)
        self._claim = Claim(payer=payer_of(run, key.stage), kind="tool", name=storable(self._call.name)[:200], step=key)
        # The step whose idempotency key it uses: an earlier one's, if it repeats a call whose outcome is unknown.
        self._keyed_by = key.label

    def take(self) -> Step:
        name, tools = self._call.name, tools_of(self._services, self._persona, with_log=True)
        if (tool := tools.get(name)) is None:
            known = tools_of(self._services, self._persona)
            return self._tell(error_result(f"There is no tool `{name}`. {suggest(name, known)}", read_only=True))
        # The built-in tools act only inside Perdure, where branches and erasures are known.
        is_outside = not is_built_in(self._services, tool)
        if is_outside and self._run.erasures and ERASED in self._call.arguments:
            return self._tell(error_result(f"{CUT_CALL} {self._doubt()}"))
        if (given := arguments_of(self._call)) is None:
            return self._tell(error_result("The arguments are not a JSON object. Call the tool again.", read_only=True))
        try:
            arguments = tool.arguments.model_validate(given)
        except ValidationError as error:
            return self._tell(error_result(explain_all(error, tool.arguments), read_only=True))
        is_forked = is_outside and self._run.forked_from is not None
        if is_forked and (original := self._original()):
            return self._tell(original)
        is_new_effect = is_forked and not tool.read_only
        if is_new_effect or needs_approval(self._services, self._persona, name):
            kind: approvals.Kind = "fork" if is_new_effect else "permission"
            if refusal := self._ask(self._key.label, kind, arguments):
                return self._tell(error_result(f"{refusal} It was not done."))
        return self._repeatable(tool, arguments) if tool.is_repeatable else self._at_most_once(tool, arguments)

    def _at_most_once(self, tool: Tool, arguments: BaseModel) -> Step:
        started, needs_decision = 0, self._repeats_unknown()
        while True:
            if needs_decision and (
                refusal := self._ask(f"{self._key.label}/after/{started}", "unknown_outcome", arguments)
            ):
                said = f"The call was started and gave no result. {UNKNOWN} It was not started again. {refusal}"
                return self._tell(error_result(said, unknown=True))
            try:
                return self._start(tool, arguments, most_starts=started + 1)
            except AlreadyStarted as earlier:
                started = earlier.starts
            except Overdue:
                started += 1
            needs_decision = True

    def _repeatable(self, tool: Tool, arguments: BaseModel) -> Step:
        # A call that was asked for before this worker began may be what ended the last one, and must leave a trace.
        if tool.is_local and self._asked_at > self._services.opened_at:
            return self._services.ledger.free_step(self._claim, lambda: self._work(tool, arguments))
        if not tool.read_only:
            self._repeats_unknown()
        try:
            # A built-in tool ends no process, however often it is caught in others' crashes.
            if is_built_in(self._services, tool) or self._lost(by=math.inf) < MOST_DEATHS - 1:
                return self._start(tool, arguments)
            with _suspects:
                self._set_aside_if_fatal()
                return self._start(tool, arguments)
        except Overdue:
            return self._tell(error_result(f"The call did not finish in {tool.timeout:g} s. {UNKNOWN}", unknown=True))

    def _start(self, tool: Tool, arguments: BaseModel, most_starts: int | None = None) -> Step:
        # Whether to start this very call again is for a person to say first.
        ignoring = self._key.label if most_starts == 1 else None
        if not (tool.read_only or self._earlier_calls_end(ignoring)):
            said = "An earlier call of this tool is still running past its timeout, so it was not started now."
            doubt = self._doubt()
            return self._tell(error_result(f"{said} {doubt}", unknown=bool(doubt)))
        claim = self._claim.model_copy(update={"most_starts": most_starts})
        return self._services.ledger.step(claim, lambda: (self._work(tool, arguments), Cost()))

    def _work(self, tool: Tool, arguments: BaseModel) -> Step:
        context = context_for(self._services, self._run, self._key, self._keyed_by)
        return run_tool(tool, arguments, context, self._step)

    def _tell(self, result: ToolResult) -> Step:
        """Give the model a result without starting the tool."""
        return self._services.ledger.free_step(self._claim, lambda: self._step(result))

    def _step(self, result: ToolResult) -> Step:
        request = {"arguments": self._call.arguments} | ({"keyed_by": self._keyed_by} if result.unknown else {})
        return Step(key=self._key, kind="tool", name=self._claim.name, request=request, result=result.model_dump())

    def _ask(self, question: str, kind: approvals.Kind, arguments: BaseModel) -> str | None:
        """Why the call may not be made, or None once a person has said that it may."""
        return approvals.ask(
            self._services.database,
            self._run,
            question,
            action=self._call.name,
            detail=arguments.model_dump_json(),
            timeout=self._persona.autonomy.approval_timeout_seconds,
            kind=kind,
            step=self._key,
        ).refusal

    def _repeats_unknown(self) -> bool:
        """Whether the model's last call with these arguments has no known outcome. If so, this one takes its key."""
        earlier = [step for step in self._alike(self._run) if step.key.turn < self._key.turn]
        if earlier and earlier[-1].result.get("unknown"):
            self._keyed_by = earlier[-1].request.get("keyed_by", earlier[-1].key.label)
        return self._keyed_by != self._key.label

    def _original(self) -> ToolResult | None:
        """For a fork's nth call with these arguments, the result of its original's nth, if that succeeded."""
        number = sum(step.key.turn < self._key.turn for step in self._alike(self._run))
        number += sum(_is_same(self._call, each) for each in self._calls_before)
        with self._services.database.read() as connection:
            ancestors = list(runs.ancestors(connection, self._run))
        for ancestor in ancestors:
            for step in self._alike(ancestor)[number : number + 1]:
                if not step.result["failed"]:
                    return ToolResult.model_validate(step.result)
        return None

    def _alike(self, run: Run) -> list[Step]:
        with self._services.database.read() as connection:
            steps = journal.tool_calls(connection, run.id, self._key.stage, self._claim.name)
        return [
            step
            for step in steps
            if _is_same(self._call, self._call.model_copy(update={"arguments": step.request["arguments"]}))
        ]

    def _earlier_calls_end(self, ignoring: str | None) -> bool:
        deadline = time.monotonic() + OVERDUE_PATIENCE_SECONDS
        while True:
            with self._services.database.read() as connection:
                if not starts.overdue(connection, self._run.id, self._claim.name) - {ignoring}:
                    return True
            if time.monotonic() > deadline:
                return False
            self._services.ledger.pause(_POLL_SECONDS)

    def _doubt(self) -> str:
        with self._services.database.read() as connection:
            was_started = self._key.label in starts.tool_steps(connection, self._run.id)
        return f"It was started before. {UNKNOWN}" if was_started or self._keyed_by != self._key.label else ""

    def _lost(self, *, by: float) -> int:
        with self._services.database.read() as connection:
            return starts.lost(connection, self._key, by=by)

    def _set_aside_if_fatal(self) -> None:
        while (deaths := self._lost(by=time.time())) < self._lost(by=math.inf):
            self._services.ledger.pause(_POLL_SECONDS)  # The last attempt may be alive in another worker.
        if deaths >= MOST_DEATHS:
            with self._services.database.write() as connection:
                starts.write_off(connection, self._key)
            raise RunError(
                f"The worker died at least {deaths} times while the tool `{self._claim.name}` ran, so this run is set "
                "aside. Look in the tool for an exit, a crash or too much memory, then run "
                f"`perdure resume {self._run.id}`."
            )


def _is_same(one: ToolCall, other: ToolCall) -> bool:
    return one.name == other.name and arguments_of(one) == arguments_of(other)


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
