"""The agent loop: ask the model, run the tools that it wants, and stop it when it goes round in circles."""

import asyncio

from temporalio import workflow

from perdure.workflows.options import Stopped, act

with workflow.unsafe.imports_passed_through():
    from perdure.activities.messages import CallRef, Cursor, Decision, Outcome, RunRef, TurnRef
    from perdure.activities.stages import Stages
    from perdure.activities.tool_steps import ToolSteps
    from perdure.budget.loops import REMEMBERED_TURNS, Trace, find_loop
    from perdure.core.keys import digest

MAX_REPAIRS = 2
# Replaying a history takes time that grows with it, so a long run starts afresh well before Temporal's own limit.
MAX_HISTORY_EVENTS = 1000


async def play(run: RunRef, stage: str) -> None:
    """Have the stage's persona work until it has an answer."""
    at = run.at(stage)
    cursor = (await act(Stages.open_stage, at)).cursor
    if cursor is None:
        return
    while True:
        turn = TurnRef(at=at, cursor=cursor)
        decision = await act(Stages.model_step, turn)
        if decision.kind == "answer" or (decision.kind == "disputed" and cursor.sent_back):
            await act(Stages.close_stage, at)
            return
        cursor = cursor.model_copy(update={"turn": cursor.turn + 1, "nudge": None})
        if decision.kind == "disputed":
            cursor = cursor.model_copy(update={"sent_back": True})
        elif decision.kind == "malformed":
            cursor = _repairing(cursor)
        elif decision.kind == "calls":
            cursor = _watching(cursor, await _call_tools(turn, decision))
        if workflow.info().get_current_history_length() > MAX_HISTORY_EVENTS:
            workflow.continue_as_new(run)


async def _call_tools(turn: TurnRef, decision: Decision) -> Trace:
    calls = [
        act(ToolSteps.tool_step, CallRef(at=turn.at, turn=turn.cursor.turn, call=index), local=call.local)
        for index, call in enumerate(decision.calls, start=1)
    ]
    # Every call is let finish, so that one which must wait for approval does not abandon the others half done.
    results = []
    for outcome in await asyncio.gather(*calls, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
        results.append(outcome.informative)
    return Trace(
        calls=digest(sorted(call.digest for call in decision.calls)),
        results=None if None in results else digest(sorted(map(str, results))),
    )


def _repairing(cursor: Cursor) -> Cursor:
    if cursor.repairs >= MAX_REPAIRS:
        raise _failed(
            f"The model gave {MAX_REPAIRS + 1} replies in a row that were empty, cut short or malformed. "
            "Raise its `max_tokens` or choose another model"
        )
    return cursor.model_copy(update={"repairs": cursor.repairs + 1})


def _watching(cursor: Cursor, trace: Trace) -> Cursor:
    trail = (*cursor.trail, trace)[-REMEMBERED_TURNS:]
    loop = find_loop(trail)
    if loop and cursor.nudged:
        raise _failed(f"Stopped in a loop: the model made {loop}, even after a warning. Mend its instructions or tools")
    return cursor.model_copy(
        update={"trail": trail, "nudge": loop, "nudged": cursor.nudged or bool(loop), "repairs": 0}
    )


def _failed(words: str) -> Stopped:
    return Stopped(
        Outcome(status="failed", cause="error", words=f"{words}, then run it again or `perdure runs fork` it.")
    )
