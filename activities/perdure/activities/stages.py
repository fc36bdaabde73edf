"""A persona's part in a run: open it, take model turns, close it."""

import json
from collections.abc import Mapping
from typing import Any, Protocol

from sqlalchemy import Connection

from perdure.activities.hosting import Activities, driven, hosted
from perdure.activities.messages import Cursor, Decision, Opening, StageRef, TurnRef, WantedCall
from perdure.core import metrics
from perdure.core.errors import RunCancelled
from perdure.core.keys import digest
from perdure.core.model import Frozen
from perdure.engine import recall
from perdure.engine.model_calls import ask_model, reply_of
from perdure.engine.services import Services
from perdure.engine.toolbox import tools_of
from perdure.llm.messages import Reply
from perdure.personas import conversation
from perdure.personas.context import Context
from perdure.personas.conversation import Brief, ToolResult
from perdure.personas.persona import Persona
from perdure.store import approvals, checkpoints, journal, runs, signals
from perdure.store.journal import Step, StepKey
from perdure.store.runs import Run


class Answer(Frozen):
    value: Any

    @property
    def text(self) -> str:
        return self.value if isinstance(self.value, str) else json.dumps(self.value, ensure_ascii=False)


class Script(Protocol):
    """What a kind of pipeline asks of its personas, and what it does with their answers."""

    def brief(self, run: Run, stage: str) -> Brief: ...

    def objection(self, run: Run, stage: str, answer: Answer) -> str | None:
        """What is wrong with a well-formed answer. It is sent back once."""

    def accept(self, run: Run, stage: str, answer: Answer) -> None:
        """Act on the answer. It may be called again after a crash."""


def answer_of(services: Services, run: Run, stage: str) -> Answer | None:
    with services.database.read() as connection:
        return checkpoints.get(connection, run.id, f"{stage}/answer", Answer)


def await_publishing(services: Services, run: Run, stage: str, text: str) -> None:
    """Return once `text` may be published."""
    autonomy = services.persona(run, stage).autonomy
    if autonomy.approve_publishing:
        key, timeout = f"publish/{stage}/{digest(text)}", autonomy.approval_timeout_seconds
        if refusal := approvals.ask(
            services.database, run, key, action="publish", detail=text, timeout=timeout
        ).refusal:
            raise RunCancelled(refusal)


class Relay:
    """The script of an ordinary pipeline: each persona gets the run's input and the answers before its own."""

    def __init__(self, services: Services) -> None:
        self._services = services

    def brief(self, run: Run, stage: str) -> Brief:
        persona, parts = self._services.persona(run, stage), [run.request.text]
        before = run.stages[: run.stages.index(run.stage(stage))]
        answers = {each.name: answer_of(self._services, run, each.name) for each in before}
        if earlier := [{"stage": name, "answer": answer.value} for name, answer in answers.items() if answer]:
            parts.append(conversation.quoted("The stages before yours", earlier))
        parts += recall.background(self._services, run, stage, run.request.text)
        return conversation.brief_for(persona, "\n\n".join(parts), persona.output)

    def objection(self, run: Run, stage: str, answer: Answer) -> None:
        return None

    def accept(self, run: Run, stage: str, answer: Answer) -> None:
        await_publishing(self._services, run, stage, answer.text)
        recall.capture(self._services, run, stage, answer.text)
        if stage == run.stages[-1].name:
            with self._services.database.write() as connection:
                runs.set_output(connection, run.id, answer.value)


class Stages(Activities):
    def __init__(self, services: Services, scripts: Mapping[str, Script]) -> None:
        super().__init__(services)
        self._scripts = scripts

    @hosted
    def open_stage(self, at: StageRef) -> Opening:
        run = self.current(at)
        if answer_of(self.services, run, at.stage):
            return Opening(cursor=None)
        checkpoints.once(
            self.database, run.id, f"{at.stage}/brief", Brief, lambda: self._script(run).brief(run, at.stage)
        )
        with self.database.read() as connection:
            last = journal.last_model_call(connection, run.id, at.stage)
        return Opening(cursor=Cursor.model_validate(last.request["cursor"]) if last else Cursor())

    @hosted
    def model_step(self, turn: TurnRef) -> Decision:
        stage = turn.at.stage
        key = StepKey(run_id=turn.at.run_id, stage=stage, turn=turn.cursor.turn)
        with self.database.read() as connection:
            run, brief = driven(connection, turn.at), checkpoints.get(connection, key.run_id, f"{stage}/brief", Brief)
            recent, sent = journal.since(connection, run.id, stage, key.turn - 1), signals.of_run(connection, run.id)
        assert brief is not None
        step = next((each for each in recent if each.key == key), None)
        step = step or self._ask(run, key, brief, turn.cursor, recent, sent)
        reply = reply_of(step)
        if conversation.fault_in(reply, brief):
            return Decision(kind="malformed")
        if reply.tool_calls:
            return Decision(kind="calls", calls=_wanted(self.services, self.services.persona(run, stage), reply))
        # Read after the answer was journaled, because from then on a signal is refused.
        with self.database.read() as connection:
            if _unread(step, signals.of_run(connection, run.id)):
                return Decision(kind="overtaken")
        return Decision(kind="disputed" if self._objection(run, stage, brief, reply) else "answer")

    @hosted
    def close_stage(self, at: StageRef) -> None:
        run = self.current(at)

        def accept() -> Answer:
            brief = checkpoints.require(self.database, run.id, f"{at.stage}/brief", Brief)
            with self.database.read() as connection:
                last = journal.last_model_call(connection, run.id, at.stage)
            assert last is not None
            answer = Answer(value=conversation.value_of(reply_of(last), brief))
            self._script(run).accept(run, at.stage, answer)
            return answer

        checkpoints.once(self.database, run.id, f"{at.stage}/answer", Answer, accept)

    def _ask(self, run: Run, key: StepKey, brief: Brief, cursor: Cursor, previous: list[Step], sent: list[str]) -> Step:
        persona = self.services.persona(run, key.stage)
        room = conversation.room_for_turns(
            persona, brief, [each.spec for each in tools_of(self.services, persona, with_log=True).values()]
        )
        context = self._context_after(run, brief, previous, cursor, room, sent) if previous else Context()
        # A person's messages stand with the task, where no summary can lose them.
        if sent:
            told = "".join(f"\n\nA further message for you: {text}" for text in sent)
            brief = brief.model_copy(update={"task": brief.task + told})
        context = context.fitted(room, persona.summarise_every)
        tools = tools_of(self.services, persona, with_log=context.abridged)
        prompt = conversation.prompt_of(brief, context, [each.spec for each in tools.values()])
        state = {
            "signals": len(sent),
            "cursor": cursor.model_dump(mode="json"),
            "context": context.model_dump(mode="json", exclude_defaults=True),
        }
        return ask_model(self.services, run, key.stage, key, prompt, state)

    def _context_after(
        self, run: Run, brief: Brief, previous: list[Step], cursor: Cursor, room: int, sent: list[str]
    ) -> Context:
        call, *tool_steps = previous
        reply = reply_of(call)
        said = [fault] if (fault := conversation.fault_in(reply, brief)) else []
        if not fault and not reply.tool_calls and (objection := self._objection(run, call.key.stage, brief, reply)):
            said.append(objection)
        if not fault and not reply.tool_calls and _unread(call, sent):
            said.append("A further message came while you were answering. It is at the end of your task. Answer again.")
        if cursor.nudge:
            metrics.LOOPS.inc()
            said.append(f"You are in a loop: {cursor.nudge}. Do something else, or give your answer now.")
        results = [ToolResult.model_validate(step.result) for step in tool_steps]
        return conversation.after(
            Context.model_validate(call.request["context"]), call.key.turn, reply, results, said, room
        )

    def _objection(self, run: Run, stage: str, brief: Brief, reply: Reply) -> str | None:
        return self._script(run).objection(run, stage, Answer(value=conversation.value_of(reply, brief)))

    def _script(self, run: Run) -> Script:
        return self._scripts.get(run.pipeline) or Relay(self.services)


def has_last_word(connection: Connection, run: Run) -> bool:
    """Whether the last stage's model has answered with every signal in hand, and so would read no further one."""
    stage = run.stages[-1].name if run.stages else ""
    last = journal.last_model_call(connection, run.id, stage)
    brief = checkpoints.get(connection, run.id, f"{stage}/brief", Brief)
    if last is None or brief is None or _unread(last, signals.of_run(connection, run.id)):
        return False
    return not (reply_of(last).tool_calls or conversation.fault_in(reply_of(last), brief))


def _unread(call: Step, sent: list[str]) -> list[str]:
    return sent[call.request.get("signals", len(sent)) :]


def _wanted(services: Services, persona: Persona, reply: Reply) -> tuple[WantedCall, ...]:
    tools = tools_of(services, persona, with_log=True)
    return tuple(
        WantedCall(
            digest=digest(call.name, conversation.arguments_of(call)),
            local=(tool := tools.get(call.name)) is not None and tool.is_local,
        )
        for call in reply.tool_calls
    )
