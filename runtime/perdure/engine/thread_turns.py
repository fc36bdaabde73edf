"""A thread's runs take turns, and each adds what it was told, what it did and what it answered."""

import json
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

from sqlalchemy import Connection

from perdure.core.waiting import Suspend
from perdure.engine.following import withholds_text
from perdure.engine.services import Services
from perdure.llm.messages import Message, Reply
from perdure.personas import conversation
from perdure.store import approvals, fence, journal, runs, signals, teams, threads, workers
from perdure.store.journal import MODEL_CALL, Step, StepKey
from perdure.store.runs import Run
from perdure.store.threads import INPUT, OUTPUT, Entry
from perdure.store.waits import Waiter

# The next in line is told when its turn comes. It looks for itself in case the run ahead was cancelled or died.
NEXT_LOOKS_SECONDS = 2
OTHERS_LOOK_SECONDS = 15

_Group = tuple[datetime, list[Entry]]


def take_turn(services: Services, run: Run) -> None:
    """Raises Suspend while another run of its thread is at work, or is before it. One that has paused holds up none."""
    with services.database.read() as connection:
        if threads.holder(connection, run) == run.id:
            return
    with services.database.write() as connection:
        teams.lock(connection, run.team)
        fence.check(connection)
        line = threads.line(connection, run)
        if run.id not in line:  # It has been cancelled.
            raise Suspend
        if line[0] == run.id:
            threads.hold(connection, run)
            attached = run.request.model_dump(mode="json", include={"attachments"}, exclude_defaults=True)
            opening = Entry(INPUT, "timer" if run.request.timer else "user", run.request.text, attached)
            threads.append(connection, run, [opening])
            return
        ahead, adopted = runs.get(connection, line[0]), None
        if ahead.queue not in workers.living_queues(connection):
            adopted = runs.take_over(connection, ahead, run.queue)
    if adopted:
        services.launch(adopted)
    raise Suspend(NEXT_LOOKS_SECONDS if line[1] == run.id else OTHERS_LOOK_SECONDS)


def end_turn(services: Services, connection: Connection, run: Run) -> Waiter | None:
    """Add the messages of a run that has ended or paused, and return the next in line. The team is locked."""
    if INPUT in threads.numbers(connection, run.id):  # Otherwise it has had no turn, or has been erased.
        threads.append(connection, run, _entries(services, connection, run))
    following = next((runs.get(connection, each) for each in threads.line(connection, run)), None)
    return Waiter(following.id, following.generation) if following else None


def _entries(services: Services, connection: Connection, run: Run) -> list[Entry]:
    own = {stage.name for stage in run.stages if stage.persona}
    steps = [step for step in journal.of_run(connection, run.id) if step.key.stage in own]
    groups = [*_signals(connection, run, steps), *_calls(steps, withholds_text(services, run))]
    for asked in approvals.questions(connection, run.id):
        if not (asked.step and StepKey.of(run.id, asked.step).stage in own):  # Otherwise it is among the calls.
            answer = [Entry(f"{asked.id}/answer", "user", asked.comment or "")] * (asked.state == "approved")
            groups.append((asked.created_at, [Entry(asked.id, "assistant", asked.detail), *answer]))
    entries = [entry for _, group in sorted(groups, key=lambda group: group[0]) for entry in group]
    if run.status in ("completed", "unchanged") and run.output is not None:
        text = run.output if isinstance(run.output, str) else json.dumps(run.output, ensure_ascii=False)
        entries.append(Entry(OUTPUT, "assistant", text))
    return entries


def _signals(connection: Connection, run: Run, steps: list[Step]) -> Iterator[_Group]:
    """Each stands before the first reply that had read it."""
    for number, text in enumerate(signals.of_run(connection, run.id), 1):
        if reader := next((each for each in steps if each.request.get("signals", 0) >= number), None):
            yield reader.finished_at, [Entry(f"signal/{number}", "user", text)]


def _calls(steps: list[Step], without_text: bool) -> Iterator[_Group]:
    turns: dict[tuple[str, int], dict[int, Step]] = defaultdict(dict)
    for step in steps:
        turns[step.key.stage, step.key.turn][step.key.call] = step
    earlier: list[Message] = []
    for turn in (each for each in turns.values() if MODEL_CALL in each):
        asked = turn[MODEL_CALL]
        reply = Reply.model_validate(asked.result)
        if reply.stop != "done" or not 0 < len(reply.tool_calls) <= conversation.MAX_CALLS_PER_TURN:
            continue
        calls = conversation.mended(reply.tool_calls, asked.key.turn, earlier)
        # Some providers want it back with its calls for as long as those are shown. It is stale in any other run.
        reasoning = reply.reasoning and reply.reasoning.model_copy(update={"opening": ""})
        earlier.append(Message(role="assistant", tool_calls=tuple(calls), reasoning=reasoning))
        details = earlier[-1].model_dump(mode="json", include={"tool_calls", "reasoning"}, exclude_none=True)
        entries = [Entry(asked.key.label, "assistant", "" if without_text else reply.text, details)]
        for number, call in enumerate(calls, 1):
            if done := turn.get(number):
                attached = {key: done.result[key] for key in ("attachments",) if done.result.get(key)}
                entries.append(
                    Entry(done.key.label, "tool", done.result["text"], {"tool_call_id": call.id, **attached})
                )
        yield asked.finished_at, entries
