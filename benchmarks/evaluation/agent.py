"""The agent that every arm runs: search memory, read the document if no note is on the subject, and answer."""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, date, datetime
from typing import Any

import httpx
from nat.data_models.intermediate_step import IntermediateStepPayload, StreamEventData, UsageInfo
from nat.data_models.optimizable import OptimizableField, OptimizableMixin, SearchSpace
from nat.data_models.token_usage import TokenUsageBaseModel
from nat.plugin_api import (
    Builder,
    Context,
    FunctionBaseConfig,
    FunctionInfo,
    LLMRef,
    MemoryEditor,
    MemoryItem,
    MemoryRef,
    register_function,
)

from benchmarks.evaluation.records import Note, Outcome, Task
from perdure.core.errors import InputError, RunError, UnavailableError
from perdure.llm.declarations import declared
from perdure.llm.messages import Message, Prompt, Reply
from perdure.llm.model import Model

NO_MEMORY = "none"
_INSTRUCTIONS = "Give the exact figure in one short sentence, from the evidence. Later notes replace earlier ones."
_MODEL_ATTEMPTS = 4


class AgentConfig(FunctionBaseConfig, OptimizableMixin, name="replay_agent"):
    llm_name: LLMRef
    memory: MemoryRef
    faults_url: str
    top_k: int = OptimizableField(default=5, space=SearchSpace(values=[1, 3, 5]))


@register_function(config_type=AgentConfig)
async def replay_agent(config: AgentConfig, builder: Builder) -> AsyncIterator[FunctionInfo]:
    llm = builder.get_llm_config(config.llm_name)
    entry = llm.model_dump(exclude_unset=True) | {"_type": llm.static_type()}
    model = Model(config.llm_name, declared(config.llm_name, {config.llm_name: entry}))
    memory = None if config.memory == NO_MEMORY else await builder.get_memory_client(config.memory)
    agent = Agent(model, memory, config)

    async def answer(task: str) -> str:
        return (await agent.run(Task.model_validate_json(task))).model_dump_json()

    yield FunctionInfo.from_fn(answer, description="Answers one question of the replay.")


class Agent:
    def __init__(self, model: Model, memory: MemoryEditor | None, config: AgentConfig) -> None:
        self._model = model
        self._memory = memory
        self._config = config
        self._position = 0
        # The optimiser's trials share a store, and one must not find the future that the last left there.
        self._replay = uuid.uuid4().hex

    async def run(self, task: Task) -> Outcome:
        if task.position != self._position:
            raise InputError("The replay is out of order. Keep max_concurrency and --reps at 1.")
        self._position += 1
        recalled, error = await self._recall(self._memory, task) if self._memory else ([], None)
        if any(task.subject in (None, item.metadata.get("subject")) for item in recalled):
            evidence = "\n".join(item.memory for item in sorted(recalled, key=lambda item: item.metadata["known_at"]))
        elif task.document:
            with _step("TOOL", "read_document", task.document):
                evidence = task.document
        else:
            evidence = "None."
        answer = await self._ask(task.question, evidence)
        if self._memory and task.written_after:
            with _step("TOOL", "write_memory", task.ticker):
                await self._write(self._memory, task.written_after)
        texts = tuple(item.memory for item in recalled)
        return Outcome(
            answer=answer, evidence=evidence, recalled=texts, has_memory=bool(self._memory), memory_error=error
        )

    async def _recall(self, memory: MemoryEditor, task: Task) -> tuple[list[MemoryItem], str | None]:
        await self._write(memory, task.written_before)
        if task.erased_user:
            await memory.remove_items(user_id=self._user(task.erased_user))
        scope = {"user_id": self._user(task.user), "ticker": task.ticker, "known_by": _moment(task.day)}
        with self._fault(task.fault), _step("TOOL", "search_memory", task.question):
            try:
                return await memory.search(task.question, top_k=self._config.top_k, **scope), None
            except Exception as error:  # The providers' errors have no common base.
                if not task.fault:
                    raise
                return [], type(error).__name__

    async def _write(self, memory: MemoryEditor, notes: Sequence[Note]) -> None:
        if notes:
            await memory.add_items([self._item(note) for note in notes])

    def _item(self, note: Note) -> MemoryItem:
        """Mem0's editor stores the `conversation`, and the others the `memory`."""
        metadata = {"ticker": note.ticker, "known_at": _moment(note.day)}
        metadata |= {"subject": note.subject} if note.subject else {}
        metadata |= {"expires_at": _moment(note.expires)} if note.expires else {}
        said = [{"role": "assistant", "content": note.text}]
        return MemoryItem(user_id=self._user(note.user), memory=note.text, conversation=said, metadata=metadata)

    def _user(self, name: str) -> str:
        return f"{name}-{self._replay}"

    @contextmanager
    def _fault(self, name: str | None) -> Iterator[None]:
        if name:
            httpx.post(self._config.faults_url, json={"fault": name}).raise_for_status()
        yield
        if name and httpx.post(self._config.faults_url, json={"fault": None}).json()["unmet"]:
            raise RunError(f"The search never met the fault `{name}`, so the case would show nothing.")

    async def _ask(self, question: str, evidence: str) -> str:
        text = f"Evidence:\n{evidence}\n\n{question}"
        messages = (Message(role="system", text=_INSTRUCTIONS), Message(role="user", text=text))
        with _step("LLM", self._model.model_name, text) as end:
            reply = await asyncio.to_thread(self._send, Prompt(messages=messages))
            if (used := reply.usage) is None:
                raise RunError("The model's server reports no token counts. Use one that does.")
            tokens = TokenUsageBaseModel(
                prompt_tokens=used.input_tokens,
                cached_tokens=used.cache_read_tokens,
                completion_tokens=used.output_tokens,
                total_tokens=used.input_tokens + used.output_tokens,
            )
            end.update(data=StreamEventData(input=text, output=reply.text), usage_info=UsageInfo(token_usage=tokens))
        return reply.text

    def _send(self, prompt: Prompt) -> Reply:
        for attempt in range(_MODEL_ATTEMPTS - 1):
            try:
                return self._model.send(self._model.prepare(prompt))
            except UnavailableError as error:
                time.sleep(2**attempt if error.retry_after is None else error.retry_after)
        return self._model.send(self._model.prepare(prompt))


def _moment(day: date) -> str:
    return datetime(day.year, day.month, day.day, tzinfo=UTC).isoformat()


@contextmanager
def _step(kind: str, name: str, given: str) -> Iterator[dict[str, Any]]:
    """A step of NAT's trajectory, which its profiler and the evaluators read. Yields the fields of its end."""
    steps = Context.get().intermediate_step_manager
    fields = {"name": name, "UUID": str(uuid.uuid4()), "data": StreamEventData(input=given)}
    start = IntermediateStepPayload(event_type=f"{kind}_START", **fields)
    steps.push_intermediate_step(start)
    try:
        yield fields
    finally:
        end = IntermediateStepPayload(event_type=f"{kind}_END", span_event_timestamp=start.event_timestamp, **fields)
        steps.push_intermediate_step(end)
