"""`StageContext`: all that a Python stage can know of its run, and do in it."""

import inspect
import json
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import replace
from datetime import date
from functools import cached_property, partial, wraps
from typing import Any, Literal, NamedTuple, TypeVar, cast, overload

from pydantic import BaseModel, RootModel
from sqlalchemy import select

from perdure.core.cloudevents import Event
from perdure.core.errors import InputError, RunError, StepError, UnavailableError
from perdure.core.faults import fault_point
from perdure.core.keys import digest
from perdure.core.model import Frozen
from perdure.core.text import storable
from perdure.engine import delegation, loop, recall, signatures, state
from perdure.engine.delegation import MOST_DEPTH
from perdure.engine.execution import Execution
from perdure.engine.gateway import Gateway
from perdure.engine.services import Services
from perdure.engine.signatures import StageFunction
from perdure.engine.step_runner import Stamp, StepRunner, Work
from perdure.engine.thread_history import plain_history
from perdure.engine.tool_calls import ToolStep
from perdure.engine.tool_results import keep_attachments
from perdure.engine.waiting_steps import Duration, WaitingSteps, as_timedelta
from perdure.llm.attachments import Attachable, Attachment, attachments_of
from perdure.llm.messages import ToolCall, ToolSpec
from perdure.personas import conversation
from perdure.personas.conversation import ToolResult
from perdure.personas.persona import ModelSchema, Persona
from perdure.store import checkpoints, journal, notes, runs
from perdure.store.agent_tables import events, wakeups
from perdure.store.attachments import load as load_attachment
from perdure.store.journal import Step, StepKey
from perdure.store.notes import Note
from perdure.store.runs import Run
from perdure.tools.functions import Tool, ToolContext, awaited, options_of, tool

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)
F = TypeVar("F", bound=Callable[..., Any])

MAX_TEXT_CHARACTERS = 200_000

_Arguments = RootModel[dict[str, Any]]


class Recalled(Frozen):
    """A memory, as `context.memory.search` finds it."""

    text: str
    date: str
    origin: str
    source: str | None = None
    stale: bool = False
    """True if it rests on something that has since been replaced or corrected."""


class Task(NamedTuple):
    """What `context.consult` asks of the stage's persona."""

    text: str
    output: dict[str, Any] | None = None
    """A JSON Schema that the answer must fit."""
    recall: str = ""
    """What to search its memory for."""


class StageWork:
    """What a stage shares with the functions that it delegates to."""

    def __init__(self, execution: Execution, stage: str, earlier: dict[str, Any], changes: state.Changes) -> None:
        """`earlier` has the results of the stages before it, and `changes` what they did to the state."""
        self.execution, self.stage, self.earlier, self.changes = execution, stage, earlier, changes
        self.waits = WaitingSteps(execution, stage)
        self.calls = Counter[str]()
        self.warning: str | None = None
        self.failures: list[tuple[BaseException, StepKey]] = []
        """Each exception that a step has raised in the stage, with that step."""
        self.coroutines: list[Coroutine[Any, Any, Any]] = []
        """One for each call on a context."""

    @cached_property
    def runner(self) -> StepRunner:
        with self.execution.database.read() as connection:
            return StepRunner(self.execution, journal.of_function(connection, self.execution.run.id, self.stage))

    @cached_property
    def snapshot(self) -> dict[str, Any]:
        return state.load(self.execution.database, self.execution.run)

    @cached_property
    def state(self) -> dict[str, Any]:
        return self.changes.applied_to(self.snapshot)

    def check_awaited(self) -> None:
        """A call that was never awaited was never made, so the stage must not pass for finished."""
        forgotten = [each for each in self.coroutines if inspect.getcoroutinestate(each) == inspect.CORO_CREATED]
        for each in forgotten:
            each.close()
        if forgotten:
            name = getattr(forgotten[0], "__name__", "")
            raise TypeError(f"`{name}` was called and not awaited. Put `await` before it, in an `async def`.")

    def call(self, function: StageFunction, given: Any, path: str, depth: int = 0) -> Any:
        """Call a stage's function with what its parameters ask for."""
        context, hints, arguments = StageContext(self, path, given, depth), signatures.hints_of(function), {}
        for each in signatures.parameters_of(function):
            if signatures.takes_context(function, each):
                arguments[each.name] = context
            else:
                text = signatures.encode(given, "The input")
                arguments[each.name] = signatures.decode(text, hints.get(each.name, Any))
        bound = inspect.BoundArguments(inspect.signature(function), arguments)
        return function(*bound.args, **bound.kwargs)


def _to_be_awaited(method: F) -> F:
    @wraps(method)
    def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._work.coroutines.append(coroutine := method(self, *args, **kwargs))
        return coroutine

    return cast(F, call)


class StageContext:
    """Given to a function that is a stage of a pipeline.

    After a crash, a wait or a slice of time, the function runs again from its first line, and each call below that has
    finished returns what it returned before. So whatever has an effect, or may differ next time, belongs in a `step`.
    """

    def __init__(self, work: StageWork, path: str, given: Any, depth: int) -> None:
        self._work, self._path, self._depth = work, path, depth
        self._execution, self._stage = work.execution, work.stage
        run = work.execution.run
        self.input: Any = given
        """The last stage's result, or the run's text."""
        self.subject: str = run.subject or ""
        """What the run is about. Empty if it has no subject."""
        self.run_id: str = run.id
        self.team: str = run.team
        self.user: str | None = run.user
        self.thread: str | None = run.thread
        self.as_of: date | None = run.request.as_of
        """The day as of which the run sees the world, if it has one."""
        self.memory = StageMemory(work, partial(self._call, built_in=True))
        """Long-term memory in the run's scope, as a `StageMemory`."""

    @property
    def state(self) -> dict[str, Any]:
        """JSON that is kept for the pipeline or agent, the subject and the user. It is saved if the run ends well."""
        return self._work.state

    @cached_property
    def attachments(self) -> list[Attachment]:
        """The images and PDFs that the run was given."""
        with self._execution.database.read() as connection:
            given = self.run.request.attachments
            return [Attachment(load_attachment(connection, self.run_id, each.digest)) for each in given]

    @cached_property
    def history(self) -> list[dict[str, str]]:
        """The thread's latest messages before this run, oldest first, each with a `role` and its `content`."""
        return plain_history(self._execution)

    @cached_property
    def events(self) -> list[Event]:
        """Those that woke the agent for this run, oldest first."""
        query = select(events.c.envelope).join(wakeups, wakeups.c.event == events.c.key)
        with self._execution.database.read() as connection:
            first = [self.run, *runs.ancestors(connection, self.run)][-1]
            found = connection.scalars(query.where(wakeups.c.run_id == first.id).order_by(events.c.received_at))
            return [Event.model_validate(envelope) for envelope in found if envelope]

    @overload
    async def step(self, function: Callable[..., Awaitable[T]], /, *args: Any, **kwargs: Any) -> T: ...
    @overload
    async def step(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T: ...
    @_to_be_awaited
    async def step(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call a plain or async function once, and return its result on every later try.

        It is a tool in all else: it takes `@tool`'s options, and a `ToolContext` if it has such a parameter. Its
        arguments and result pass through JSON, and the result comes back as its annotated type. What it raises is
        raised here. Raises StepError if it has no result, as when a person will not have it started again.
        """
        return await self._call(function, args, kwargs)

    @_to_be_awaited
    async def delegate(
        self, persona: Persona | str | StageFunction, text: Any, *, attachments: Sequence[Attachable] = ()
    ) -> Any:
        """The persona's answer: text, JSON if its `output` is a schema, or an instance if that is a pydantic model.

        Its steps and spend are this run's. A stage function can be a delegate too, with `text` as its input.
        """
        if callable(persona):
            return await self._delegate_to_function(persona, text)
        if not isinstance(persona, Persona | str):
            raise InputError("`context.delegate` takes a Persona, a persona's name, or a stage function.")
        text = storable(text) if isinstance(text, str) else signatures.encode(text, "The delegate's text")
        if len(text) > MAX_TEXT_CHARACTERS:
            raise InputError(f"A delegate is given at most {MAX_TEXT_CHARACTERS:,} characters. Give it less.")
        attached = attachments_of(attachments)
        name = persona if isinstance(persona, str) else persona.name
        key = self._key(name, "delegate", text, *(each.reference.digest for each in attached))
        execution = self._execution

        def play() -> Any:
            keep_attachments(execution.database, self.run_id, attached)
            assignment = loop.ordinary(execution, key.label, text, attached=[each.reference for each in attached])
            return loop.play(execution, key.label, assignment).value

        def work(stamp: Stamp) -> Step:
            return delegation.record(
                execution, key, name, delegation.consult(execution, key.label, persona, play), stamp
            )

        answer = await self._take(key, work)
        if isinstance(persona, Persona) and isinstance(persona.output, ModelSchema):
            return persona.output.model.model_validate_json(answer)
        return json.loads(answer)

    @_to_be_awaited
    async def sleep(self, duration: Duration) -> None:
        """Wait for that many seconds, or that timedelta. No process has to be running meanwhile."""
        span = as_timedelta(duration, "`context.sleep`")
        key = self._key("sleep")  # Not its length, which may have been worked out from the time.
        await self._take(key, partial(self._work.waits.sleep, key, span))

    @_to_be_awaited
    async def wait_for(self, type: str, timeout: Duration | None = None) -> Event | None:
        """The next event of that type for the run's subject, counted from when the run began. None at the timeout."""
        span = None if timeout is None else as_timedelta(timeout, "The timeout of `context.wait_for`")
        if not (isinstance(type, str) and type.isprintable() and 0 < len(type) <= 500):
            raise InputError("`context.wait_for` takes an event's type, such as com.example.paid.")
        key = self._key("wait_for", type)
        envelope = json.loads(await self._take(key, partial(self._work.waits.wait_for, key, type, span)))
        return Event.model_validate(envelope) if envelope else None

    @_to_be_awaited
    async def ask_user(self, question: str) -> str:
        """A person's answer. The run is `paused` meanwhile. Raises StepError if they decline."""
        if not (isinstance(question, str) and question.strip() and len(question) <= MAX_TEXT_CHARACTERS):
            raise InputError(f"`context.ask_user` takes a question of 1 to {MAX_TEXT_CHARACTERS:,} characters.")
        key = self._key("ask_user", question)
        answer: str = json.loads(await self._take(key, partial(self._work.waits.ask_user, key, storable(question))))
        return answer

    def gateway(self, model: str | None = None) -> Gateway:
        """`async with context.gateway() as g` gives `g.url` and `g.key`, for any framework's OpenAI client.

        Its calls are this run's steps, within its caps, and a finished one is not paid for again. The agent's own tools
        do run again after a crash or a wait, unless they go through `step`. `model` is a name under `llms`. Without it,
        a request gets the one that it names, or else `main`.
        """
        return Gateway(self._execution, self._stage, self._path, self._work.calls, model)

    def warn(self, text: str) -> None:
        """Give the run this as its `reason`, though it completes."""
        self._work.warning = text

    # The rest is for an application's stages. Each blocks until it is done.

    @property
    def services(self) -> Services:
        """For an application: the process's settings, store and memory."""
        return self._execution.services

    @property
    def run(self) -> Run:
        """For an application: the stored run."""
        return self._execution.run

    def checkpoint(self, name: str, kind: type[M], work: Callable[[], M]) -> M:
        """The run's checkpoint of that name, made by `work` if there is none. `work` must be safe to repeat.

        It is no step, and counts towards no cap. A fork keeps it if `name` is an earlier stage's, or `stage/part`.
        """

        def as_a_step() -> M:
            self._execution.check_slice()
            value = work()
            self._execution.after_step()
            return value

        self._execution.clear_suspicion()
        return checkpoints.once(self._execution.database, self.run_id, name, kind, as_a_step)

    def find_checkpoint(self, name: str, kind: type[M]) -> M | None:
        """The run's checkpoint of that name, or None."""
        with self._execution.database.read() as connection:
            return checkpoints.get(connection, self.run_id, name, kind)

    def consult(
        self,
        task: Callable[[], Task] | None = None,
        *,
        review: Callable[[Any], str | None] | None = None,
        edit: Callable[[Any], Any] | None = None,
    ) -> Any:
        """The answer of the stage's own persona. With no `task`, it works as it would as a stage by itself.

        `review` says what is wrong with an answer, which is then sent back once. `edit` gives the answer to keep.
        Unlike a delegate, it raises PausedError when it must wait, so that the stage can act first and raise it again.
        """
        self._execution.clear_suspicion()
        run, stage = self.run, self._stage
        assignment = loop.ordinary(
            self._execution, stage, run.request.text, lambda: self._work.earlier, run.request.attachments
        )

        def brief() -> conversation.Brief:
            assert task is not None
            text, output, query = task()
            today = loop.date_of(run)
            parts = [text, *recall.background(self.services, run, stage, query)]
            return conversation.brief_for(self.services.persona(run, stage), "\n\n".join(parts), output, today)

        if task:
            assignment = loop.Assignment(brief)
        if review:
            assignment = replace(assignment, review=review)
        if edit:
            accept = assignment.accept
            assignment = replace(assignment, accept=lambda answer: accept(loop.Answer(value=edit(answer.value))))
        try:
            return loop.play(self._execution, stage, assignment).value
        except UnavailableError as error:
            raise self._execution.retry_or_give_up(error) from None

    def answers(self) -> dict[str, Any]:
        """By stage, what the run's personas have answered so far."""
        with self._execution.database.read() as connection:
            found = {each.name: loop.answer_of(connection, self.run_id, each.name) for each in self.run.stages}
        return {name: answer.value for name, answer in found.items() if answer}

    def publish(self, note: Note, *, as_stage: str | None = None) -> None:
        """Save the note and make it the run's output, once a person approves if that stage's persona needs it."""
        database = self._execution.database
        loop.await_publishing(self.services, self.run, as_stage or self._stage, note.markdown)
        with database.write() as connection:
            runs.set_output(connection, self.run_id, {"note": note.id})
            notes.save(connection, note)
        fault_point("note:saved")
        if database.is_sqlite:
            notes.export(note, self.services.settings.home)

    async def _call(
        self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], *, built_in: bool = False
    ) -> Any:
        name = getattr(function, "__name__", "")
        if not (callable(function) and name.isidentifier()):
            raise InputError(
                "`context.step` takes a function that has a name, and then its arguments: `context.step(fetch, url)`."
            )
        hints = signatures.hints_of(function)
        for_context = [each for each, hint in hints.items() if hint is ToolContext and each != "return"]
        shown, bind = signatures.arguments_for(function, args, kwargs, for_context)
        text = signatures.encode(shown, f"An argument of `{name}`")

        def call(_arguments: object, context: ToolContext) -> str:
            return signatures.encode(awaited(bind(context)), f"The result of `{name}`")

        spec = ToolSpec(name=name, description=name, parameters={})
        as_tool = Tool(spec, _Arguments, call, built_in=built_in, **options_of(function))
        arguments = json.loads(text)
        key, wanted = self._key(name, arguments), ToolCall(id="", name=name, arguments=text)

        def work(stamp: Stamp) -> Step:
            step = ToolStep(self._execution, self._stage, key, wanted, self.run.created_at, stamp=stamp)
            return step.take_for_stage(as_tool, _Arguments(arguments))

        return signatures.decode(await self._take(key, work), hints.get("return", Any))

    async def _delegate_to_function(self, function: StageFunction, given: Any) -> Any:
        if self._depth >= MOST_DEPTH:
            raise RunError(f"Delegates may be nested {MOST_DEPTH} deep, and `{function.__name__}` would be deeper.")
        signatures.check_stage(function)
        key = self._key(function.__name__, "delegate", signatures.encode(given, "The delegate's input"))
        result = self._work.call(function, given, key.label, self._depth + 1)
        return await result if inspect.isawaitable(result) else result

    def _key(self, name: str, *arguments: object) -> StepKey:
        """The name, a digest of the arguments, and how many such calls came before."""
        path = f"{self._path}/{name}" + (f":{digest(*arguments)[:16]}" if arguments else "")
        self._work.calls[path] += 1
        return StepKey(run_id=self.run_id, stage=path, turn=self._work.calls[path], call=1)

    async def _take(self, key: StepKey, work: Work) -> str:
        """The step's result, as JSON."""
        step = await self._work.runner.take(key, work)
        result = ToolResult.model_validate(step.result)
        if result.failed:
            said = f"`{step.name}` gave no result: {result.text.removeprefix('Error: ')}"
            error = signatures.revive(result.raised) if result.raised else StepError(said)
            self._work.failures.append((error, key))
            raise error
        if result.text == journal.ERASED_RESULT:
            raise StepError(f"`{step.name}` ended, and its result was erased. Start a new run.")
        return result.text


class StageMemory:
    """Long-term memory, within the run's team, user and subject. Each call is a step."""

    def __init__(self, work: StageWork, step: Callable[..., Awaitable[Any]]) -> None:
        self._work, self._step = work, step

    @_to_be_awaited
    async def search(self, query: str, top_k: int = 5) -> list[Recalled]:
        """The best matches first."""
        if not (isinstance(query, str) and isinstance(top_k, int) and 0 < top_k <= 100):
            raise InputError("`context.memory.search` takes text, and a `top_k` from 1 to 100.")
        services, run, stage = self._work.execution.services, self._work.execution.run, self._work.stage

        @tool(read_only=True)
        def memory_search(query: str, top_k: int) -> list[Recalled]:
            found = recall.recall(services, run, stage, query, top_k=top_k)
            shown = ("text", "date", "origin", "source")
            return [Recalled(**{name: each[name] for name in shown}, stale="stale" in each) for each in found]

        memories: list[Recalled] = await self._step(memory_search, (query, top_k), {})
        return memories

    @_to_be_awaited
    async def write(self, text: str, *, about: str | None = None, kind: Literal["fact", "event"] = "fact") -> str:
        """Remember `text`, and say what became of it. A newer memory `about` the same matter replaces an older."""
        if not (isinstance(text, str) and isinstance(about, str | None) and kind in ("fact", "event")):
            raise InputError("`context.memory.write` takes text, `about` as text, and a `kind` of `fact` or `event`.")
        services, run, stage = self._work.execution.services, self._work.execution.run, self._work.stage

        @tool(idempotent=True)
        def memory_write(text: str, about: str | None, kind: Literal["fact", "event"], context: ToolContext) -> str:
            return recall.write(services, run, stage, text, subject=about, ticker=None, kind=kind, key=context.key)

        said: str = await self._step(memory_write, (text, about, kind), {})
        return said
