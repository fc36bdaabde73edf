"""A conversation in the terminal. Replies go to standard output as they come, and all else to standard error."""

import asyncio
import secrets
import sys
from contextlib import aclosing
from dataclasses import replace
from functools import partial

from perdure.agents.firing import fire_timers
from perdure.cli.foreground import INTERRUPTED
from perdure.core.errors import InputError
from perdure.core.names import MAIN_BRANCH
from perdure.core.text import one_line, printable, storable
from perdure.core.threads import blocking
from perdure.engine import starting
from perdure.engine.following import follow
from perdure.engine.lifecycle import adopt
from perdure.engine.results import Result
from perdure.llm.messages import Message
from perdure.operations import chat
from perdure.operations.base import Caller
from perdure.operations.runs import ApprovalOperations
from perdure.plugin.commands import tell
from perdure.store import approvals, run_events, runs, threads
from perdure.store.runs import Run
from perdure.worker.runner import Worker, start_worker

LOOK_SECONDS = 0.5
SHOWN_AGAIN = 4


def converse(caller: Caller, persona: str, user: str | None, thread: str | None) -> int:
    """Returns the exit status: 1 if a message got no reply."""
    thread = thread or f"chat-{secrets.token_hex(3)}"
    starting.check_inputs([persona], ["."], user=user, thread=thread)
    starting.check_pipeline(caller.services, caller.grant.team, [persona])
    sys.stdin.reconfigure(encoding="utf-8-sig", errors="replace")  # type: ignore[union-attr]

    async def talk() -> int:
        async with start_worker(caller.services) as worker:
            return await worker.guarded(_Conversation(caller, worker, persona, user, thread).run())

    try:
        return asyncio.run(talk())
    except KeyboardInterrupt:
        tell(f"\nInterrupted. `perdure chat {persona} --thread {thread}` goes on from here.")
        return INTERRUPTED


class _Conversation:
    def __init__(self, caller: Caller, worker: Worker, persona: str, user: str | None, thread: str) -> None:
        self._caller, self._services, self._worker = replace(caller, queue=worker.queue), caller.services, worker
        self._persona, self._user, self._thread = persona, user, thread
        self._is_typed = sys.stdin.isatty()
        self._heard: dict[str, int] = {}  # By run, the last event that has been shown.
        self._status = 0

    async def run(self) -> int:
        tell(f"Talking to {self._persona} in the thread {self._thread}. Ctrl-D leaves.")
        await blocking(self._recap)
        while line := await self._next_line():
            if not (text := storable(line).strip()):
                continue
            message, whose = Message(role="user", text=text), {"user": self._user, "thread": self._thread}
            try:
                run, given = await blocking(partial(chat.send, self._caller, self._persona, [message], {}, **whose))  # type: ignore[arg-type]
            except InputError as error:
                self._fail(str(error))
                continue
            self._heard[run.id] = max(given.after, self._heard.get(run.id, 0))
            await self._hear(run)
        return self._status

    def _recap(self) -> None:
        """Show where an earlier conversation left off."""
        with self._services.database.read() as connection:
            thread = threads.id_of(self._caller.grant.team, self._user, self._thread)
            said = [each for each in threads.entries(connection, thread, most=20, newest=True) if each.role != "tool"]
            earlier = self._runs()
            heads = run_events.heads(connection, [run.id for run in earlier if run.status != "running"])
            asked = [approvals.open_question(connection, run.id) for run in earlier if run.cause == "question"]
        self._heard = {run_id: head.number for run_id, head in heads.items()}
        for entry in [each for each in said if each.text][-SHOWN_AGAIN:]:
            tell(f"  {entry.role}: {one_line(entry.text, 200)}")
        for question in filter(None, asked[:1]):
            tell(f"  It is waiting for your answer: {question.detail}")

    async def _next_line(self) -> str:
        """Meanwhile, show what the persona says unasked, as when a timer wakes it."""
        reading = None
        while True:
            for run in await blocking(self._news):
                self._write("\n" * (reading is not None and self._is_typed))
                await self._hear(run, may_ask=reading is None)
                self._prompt("> " * (reading is not None))
            if reading is None:
                self._prompt("> ")
                reading = asyncio.ensure_future(blocking(sys.stdin.readline))
            if (await asyncio.wait([reading], timeout=LOOK_SECONDS))[0]:
                return reading.result()

    def _news(self) -> list[Run]:
        fire_timers(self._services)
        return [
            run
            for run in reversed(self._runs())
            if run.id not in self._heard or run.status == "running" or (run.is_resuming and not run.agent)
        ]

    def _runs(self) -> list[Run]:
        """The thread's latest, newest first."""
        with self._services.database.read() as connection:
            whose = {"team": self._caller.grant.team, "thread": self._thread, "branch": MAIN_BRANCH}
            return [run for run in runs.listing(connection, limit=20, **whose) if run.user == self._user]  # type: ignore[arg-type]

    async def _hear(self, run: Run, *, may_ask: bool = True) -> None:
        result = await self._listen(run)
        while result and result.cause == "approval" and may_ask and self._is_typed and await self._decide(run):
            result = await self._listen(run)
        if result and result.cause == "budget":
            self._fail(await blocking(partial(chat.refusal_for_money, self._services, result)))
        elif result and chat.last_words(result) is None:
            self._fail(f"Run {run.id} {result.status}: {result.reason}")
        elif result and result.reason and result.cause != "question":
            tell(result.reason)

    async def _listen(self, run: Run) -> Result | None:
        def current() -> Run:
            with self._services.database.read() as connection:
                found = runs.get(connection, run.id)
            return adopt(self._services, found, self._worker.queue) if found.is_resuming else found

        working = asyncio.ensure_future(self._worker.drive(await blocking(current)))
        speech, result, is_open = await blocking(partial(chat.Speech, self._services, run)), None, False
        try:
            async with aclosing(follow(self._services, run.id, self._heard.get(run.id, 0))) as events:
                async for event in events:
                    assert event is not None
                    self._heard[run.id], result = event.id, event.result
                    is_asked_here = result and result.cause == "approval" and self._is_typed
                    if text := "" if is_asked_here else speech.more(event):
                        self._write(text if is_open else text.lstrip("\n"))
                        is_open = True
                    if is_open and (event.tool_calls or result):
                        self._write("\n")
                        is_open = False
                    for call in event.tool_calls or ():
                        tell(f"  [{call.name} {one_line(call.arguments, 100)}]")
        finally:
            working.cancel()
            await asyncio.gather(working, return_exceptions=True)
        return result

    async def _decide(self, run: Run) -> bool:
        """Whether the person at the terminal has decided all that the run waits for."""
        operations = ApprovalOperations(self._caller)
        waiting = [
            each for each in await blocking(operations.list) if each.run_id == run.id and each.kind != "question"
        ]
        for approval in waiting:
            self._prompt(f"Allow {approval.question} {approval.detail}? [y/n] ")
            if (said := (await blocking(sys.stdin.readline)).strip().lower()) not in ("y", "yes", "n", "no"):
                return False
            await blocking(partial(operations.decide, approval.id, approve=said.startswith("y")))
        return bool(waiting)

    def _write(self, text: str) -> None:
        sys.stdout.write(printable(text))
        sys.stdout.flush()

    def _prompt(self, text: str) -> None:
        if self._is_typed:
            sys.stderr.write(printable(text))
            sys.stderr.flush()

    def _fail(self, why: str) -> None:
        tell(f"Error: {why}")
        self._status = 1
