"""Makes one tool call, on a thread and within its timeout. An effect happens once, or a person decides."""

import itertools
import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from datetime import datetime, timedelta
from typing import Any

from pydantic import BaseModel, ValidationError

from perdure.budget import starts
from perdure.budget.accounts import accounts_of
from perdure.budget.ledger import LEASE_SECONDS, Overdue
from perdure.budget.prices import Cost
from perdure.budget.reservations import AlreadyStarted, Claim
from perdure.core.clock import now, today
from perdure.core.errors import InputError, PausedError, RunCancelled, RunError, UnavailableError
from perdure.core.keys import digest
from perdure.core.text import storable, suggest
from perdure.core.threads import in_thread
from perdure.core.waiting import Suspend, may_suspend
from perdure.core.yamlfile import explain_all
from perdure.engine import signatures
from perdure.engine.execution import MOST_DEATHS, Execution, suspects
from perdure.engine.gateway import Gateway
from perdure.engine.model_calls import ask_until_answered, reply_of
from perdure.engine.services import payer_of
from perdure.engine.tool_results import keep_attachments, shown
from perdure.engine.toolbox import needs_approval, tools_of
from perdure.engine.waiting_steps import answer_to
from perdure.llm.messages import Message, Prompt, ToolCall
from perdure.memory.screening import redact
from perdure.personas.conversation import ToolResult, arguments_of
from perdure.personas.persona import Autonomy
from perdure.store import approvals, journal, runs, teams, waits
from perdure.store.journal import Step, StepKey
from perdure.store.runs import Run
from perdure.store.schema import ERASED
from perdure.tools.functions import Tool, ToolContext

# How long a call waits for an earlier one of the same tool that is past its timeout.
OVERDUE_PATIENCE_SECONDS = 60
MAX_RESULT_CHARACTERS = 16_000_000
CUT_CALL = "Part of this call has been erased, so it is not made now."
UNKNOWN = "It may or may not have happened."


class ToolStep:
    """One call of a tool by a model, or of a function by a Python stage. What goes wrong with it is its result."""

    def __init__(
        self,
        execution: Execution,
        stage: str,
        key: StepKey,
        call: ToolCall,
        asked_at: datetime,
        *,
        stamp: Callable[[], datetime] = now,
    ) -> None:
        """`stamp` gives the time at which it ended, and is called just before it is journaled."""
        self._execution, self._services, self._run = execution, execution.services, execution.run
        self._stage, self._key = stage, key
        self._call, self._asked_at, self._stamp = call, asked_at, stamp
        self._claim = Claim(payer=payer_of(self._run, stage), kind="tool", name=storable(call.name)[:200], step=key)
        self._is_a_functions = key.stage != stage
        # The step whose idempotency key it uses: an earlier one's, if it repeats a call whose outcome is unknown.
        self._keyed_by = key.label

    def take_for_model(self, calls_before: Sequence[ToolCall], consult: Callable[[str, str], ToolResult]) -> Step:
        """`calls_before` come before it in the same reply. `consult` has a persona do a task."""
        persona, name, team = self._services.persona(self._run, self._stage), self._call.name, self._run.team
        if (tool := tools_of(self._services, persona, team, with_log=True).get(name)) is None:
            known = tools_of(self._services, persona, team)
            return self._tell(_error(f"There is no tool `{name}`. {suggest(name, known)}", read_only=True))
        if refused := self._refuse_if_cut(tool):
            return refused
        if (given := arguments_of(self._call)) is None:
            return self._tell(_error("The arguments are not a JSON object. Call the tool again.", read_only=True))
        try:
            arguments = tool.parse(given)
        except ValidationError as error:
            return self._tell(_error(explain_all(error, tool.arguments), read_only=True))
        is_guarded = needs_approval(self._services, persona, name, team)
        if tool.asks_user or tool.delegate:
            if is_guarded and (refusal := self._ask(f"{self._key.label}/permission", "permission", arguments)):
                return self._tell(_error(f"{refusal} It was not done."))
            (text,) = map(storable, arguments.model_dump().values())
            database = self._services.database
            result = consult(tool.delegate, text) if tool.delegate else answer_to(database, self._run, self._key, text)
            return self._tell(result.model_copy(update={"read_only": True}))
        number = 0
        if self._run.forked_from:
            number += sum(step.key.turn < self._key.turn for step in self._alike(self._run))
            number += sum(_is_same(self._call, each) for each in calls_before)
        return self._take(tool, arguments, number, is_guarded)

    def take_for_stage(self, tool: Tool, arguments: BaseModel) -> Step:
        return self._refuse_if_cut(tool) or self._take(tool, arguments, self._key.turn - 1, is_guarded=False)

    def _take(self, tool: Tool, arguments: BaseModel, number: int, is_guarded: bool) -> Step:
        """`number` counts the run's earlier calls with the same arguments."""
        is_forked = self._run.forked_from is not None and not tool.built_in
        if is_forked and (original := self._original(number)):
            return self._tell(original)
        is_new_effect = is_forked and not tool.read_only
        if is_new_effect or is_guarded:
            kind: approvals.Kind = "fork" if is_new_effect else "permission"
            if refusal := self._ask(self._key.label, kind, arguments):
                return self._tell(_error(f"{refusal} It was not done."))
        return self._repeatable(tool, arguments) if tool.is_repeatable else self._at_most_once(tool, arguments)

    def _refuse_if_cut(self, tool: Tool) -> Step | None:
        if self._run.erasures and not tool.built_in and ERASED in self._call.arguments:
            return self._tell(_error(f"{CUT_CALL} {self._doubt()}"))
        return None

    def _at_most_once(self, tool: Tool, arguments: BaseModel) -> Step:
        started, needs_decision = 0, self._repeats_unknown()
        while True:
            if needs_decision and (
                refusal := self._ask(f"{self._key.label}/after/{started}", "unknown_outcome", arguments)
            ):
                said = f"The call was started and gave no result. {UNKNOWN} It was not started again. {refusal}"
                return self._tell(_error(said, unknown=True))
            try:
                return self._start(tool, arguments, most_starts=started + 1)
            except AlreadyStarted as earlier:
                started = earlier.starts
            except Overdue:
                started += 1
            needs_decision = True

    def _repeatable(self, tool: Tool, arguments: BaseModel) -> Step:
        # A call that was asked for before this worker began may be what ended the last one, and must leave a trace.
        if tool.is_quick and self._asked_at > self._services.opened_at:
            return self._services.ledger.free_step(self._claim, lambda: self._work(tool, arguments))
        if not tool.read_only:
            self._repeats_unknown()
        try:
            if tool.built_in or self._lost(by=math.inf) < MOST_DEATHS - 1:
                return self._start(tool, arguments)
            with suspects:
                self._set_aside_if_fatal()
                return self._start(tool, arguments)
        except Overdue:
            return self._tell(_error(f"The call did not finish in {tool.timeout:g} s. {UNKNOWN}", unknown=True))

    def _start(self, tool: Tool, arguments: BaseModel, most_starts: int | None = None) -> Step:
        # Whether to start this very call again is for a person to say first.
        ignoring = self._key.label if most_starts == 1 else None
        if not (tool.read_only or self._earlier_calls_have_ended(ignoring)):
            said = "An earlier call of this tool is still running past its timeout, so it was not started now."
            doubt = self._doubt()
            return self._tell(_error(f"{said} {doubt}", unknown=bool(doubt)))
        claim = self._claim.model_copy(update={"most_starts": most_starts})
        return self._services.ledger.step(claim, lambda: (self._work(tool, arguments), Cost()))

    def _work(self, tool: Tool, arguments: BaseModel) -> Step:
        """Raises Overdue if a tool that writes is still running at its timeout, since a thread cannot be stopped."""
        context = self._context()

        def invoke() -> object:
            may_suspend.set(False)
            return tool.invoke(arguments, context)

        calling = in_thread(invoke)
        if wait([calling], tool.timeout).done:
            return self._step(self._result(tool, calling))
        if tool.read_only:
            return self._step(_error(f"the call did not finish in {tool.timeout:g} s.", read_only=True))
        raise Overdue(lambda: self._step(self._result(tool, calling)))

    def _context(self) -> ToolContext:
        run, questions, hosted = self._run, itertools.count(1), Counter[str]()

        def ask(question: str) -> str:
            key = StepKey(run_id=run.id, stage=self._key.label, turn=next(questions))
            prompt = Prompt(messages=(Message(role="user", text=question),))
            return reply_of(ask_until_answered(self._services, run, self._stage, key, prompt)).text

        return ToolContext(
            run_id=run.id,
            team=run.team,
            user=run.user,
            stage=self._stage,
            subject=run.subject,
            as_of=run.request.as_of,
            key=digest(run.id, self._keyed_by),
            ask=ask,
            gateway=lambda model=None: Gateway(self._execution, self._stage, self._key.label, hosted, model),
        )

    def _result(self, tool: Tool, calling: Future[object]) -> ToolResult:
        error = calling.exception()
        if isinstance(error, PausedError | RunCancelled | UnavailableError):
            raise error  # These concern the run. An outage, above all, must not reach the model as an answer.
        if error is not None and self._execution.interruption:
            raise self._execution.interruption  # It may have failed for that, which is no result to keep.
        if error is not None:
            result = _error(f"{type(error).__name__}: {error}", read_only=tool.read_only)
            if self._is_a_functions and isinstance(error, Exception):
                return result.model_copy(update={"raised": _redacted(signatures.describe(error))})
            return result
        try:
            text, attached = shown(calling.result())
        except (ValueError, InputError) as unfit:
            return _error(f"The call ended, but its result cannot be shown: {unfit}", read_only=tool.read_only)
        keep_attachments(self._services.database, self._run.id, attached)
        references = tuple(each.reference for each in attached) or None
        return ToolResult(text=storable(text[:MAX_RESULT_CHARACTERS]), read_only=tool.read_only, attachments=references)

    def _tell(self, result: ToolResult) -> Step:
        """Give a result without starting the tool."""
        return self._services.ledger.free_step(self._claim, lambda: self._step(result))

    def _step(self, result: ToolResult) -> Step:
        request = {"arguments": self._call.arguments} | ({"keyed_by": self._keyed_by} if result.unknown else {})
        stored = result.model_dump(exclude_none=True)
        return Step(
            key=self._key, kind="tool", name=self._claim.name, request=request, result=stored, finished_at=self._stamp()
        )

    def _ask(self, question: str, kind: approvals.Kind, arguments: BaseModel) -> str | None:
        """Why the call may not be made, or None once a person has said that it may."""
        has_persona = self._run.stage(self._stage).persona is not None
        autonomy = self._services.persona(self._run, self._stage).autonomy if has_persona else Autonomy()
        return approvals.ask(
            self._services.database,
            self._run,
            question,
            action=self._call.name,
            detail=arguments.model_dump_json(by_alias=True),
            timeout=autonomy.approval_timeout_seconds,
            kind=kind,
            step=self._key,
        ).refusal

    def _repeats_unknown(self) -> bool:
        """Whether the last call with these arguments has no known outcome. If so, this one takes its key."""
        earlier = [step for step in self._alike(self._run) if step.key.turn < self._key.turn]
        if earlier and earlier[-1].result.get("unknown"):
            self._keyed_by = earlier[-1].request.get("keyed_by", earlier[-1].key.label)
        return self._keyed_by != self._key.label

    def _original(self, number: int) -> ToolResult | None:
        """For a fork's nth call with these arguments, the result of its original's nth, if that succeeded."""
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

    def _earlier_calls_have_ended(self, ignoring: str | None) -> bool:
        """Suspends the stage while a call of the same tool is running past its timeout, for a minute at most."""
        run, database = self._run, self._services.database
        with database.read() as connection:
            if not starts.overdue(connection, run.id, self._claim.name) - {ignoring}:
                return True
        with database.write() as connection:
            teams.lock(connection, run.team)
            if not starts.overdue(connection, run.id, self._claim.name) - {ignoring}:
                return True
            topic = accounts_of(self._claim.payer, today())[0].key
            patience = now() + timedelta(seconds=OVERDUE_PATIENCE_SECONDS)
            deadline = waits.subscribe(connection, run.team, run.id, self._key.label, topic, patience) or patience
        if deadline > now():
            raise Suspend(min((deadline - now()).total_seconds(), LEASE_SECONDS))
        return False

    def _doubt(self) -> str:
        with self._services.database.read() as connection:
            was_started = self._key.label in starts.tool_steps(connection, self._run.id)
        return f"It was started before. {UNKNOWN}" if was_started or self._keyed_by != self._key.label else ""

    def _lost(self, *, by: float) -> int:
        with self._services.database.read() as connection:
            return starts.lost(connection, self._key, by=by)

    def _set_aside_if_fatal(self) -> None:
        if (deaths := self._lost(by=time.time())) < self._lost(by=math.inf):
            raise Suspend(LEASE_SECONDS)  # The last attempt may be alive in another worker.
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


def _error(why: str, *, read_only: bool = False, unknown: bool = False) -> ToolResult:
    return ToolResult(text=f"Error: {redact(storable(why)).strip()}", failed=True, read_only=read_only, unknown=unknown)


def _redacted(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _redacted(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_redacted, value))
    return redact(storable(value)) if isinstance(value, str) else value
