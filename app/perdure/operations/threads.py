"""Shows and erases threads, and lists and cancels timers."""

import builtins
from contextlib import suppress
from datetime import datetime

from perdure.core.errors import NotFoundError
from perdure.core.model import Attached, Frozen
from perdure.erasure import forgetting
from perdure.erasure.forgetting import Receipt
from perdure.erasure.target import Target
from perdure.llm.messages import ToolCall
from perdure.memory.record import checked
from perdure.operations.base import PAGE, Count, Moment, Operations, Search, operation
from perdure.store import runs, threads, timers
from perdure.store.runs import Run
from perdure.store.threads import Role, Thread
from perdure.store.timers import Timer


class ThreadMessage(Frozen):
    number: int
    role: Role
    text: str
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    attachments: tuple[Attached, ...] = ()
    run_id: str
    created_at: datetime


class Transcript(Frozen):
    name: str
    user: str | None
    summary: str | None
    """What a model is told in place of the messages up to the one numbered `summarised_through`."""
    summarised_through: int
    messages: list[ThreadMessage]


class ThreadOperations(Operations):
    @operation("GET", "/threads", for_users=True)
    def list(
        self,
        user: str | None = None,
        before: Moment | None = None,
        limit: Count = PAGE,
        *,
        search: Search = "",
        offset: Count = 0,
    ) -> builtins.list[Thread]:
        """The most lately used first. For the next page, give the last one's `updated_at` as `before`."""
        with self._database.read() as connection:
            return threads.listing(
                connection,
                self._team,
                self._caller.user(user),
                before=before,
                limit=limit,
                search=search,
                offset=offset,
            )

    @operation("GET", "/threads/{name:path}", for_users=True)
    def show(self, name: str, user: str | None = None, after: Count = 0, limit: Count = 10**9) -> Transcript:
        """Its messages, whole and in order: all of them, or `limit` of those `after` that number."""
        user = self._caller.user(user)
        with self._database.read() as connection:
            threads.get(connection, self._team, user, name)
            thread = threads.id_of(self._team, user, name)
            summary, entries = (
                threads.summary(connection, thread),
                threads.entries(connection, thread, after=after, most=limit),
            )
        shown = ThreadMessage.model_fields
        messages = [
            ThreadMessage(**{key: value for key, value in (each._asdict() | each.details).items() if key in shown})
            for each in entries
        ]
        return Transcript(
            name=name, user=user, summary=summary.text or None, summarised_through=summary.through, messages=messages
        )

    @operation("POST", "/threads/{name:path}/erase", for_users=True, query=("user",))
    def erase(self, name: str, user: str | None = None) -> Receipt:
        """Erase it for good, with its runs' text, its timers and what was remembered from it."""
        erase = forgetting.forget if self._caller.erases else forgetting.request
        return erase(self._services, self.target(name, user))

    def length(self, name: str, user: str | None) -> int:
        """The number of its latest message. It is 0 until a worker has taken up its first run."""
        with self._database.read() as connection, suppress(NotFoundError):
            return threads.get(connection, self._team, self._caller.user(user), name).messages
        return 0

    def runs(self, name: str, user: str | None) -> builtins.list[Run]:
        """Its runs that have not ended, and its latest run, from the oldest."""
        with self._database.read() as connection:
            return runs.open_in_thread(connection, self._team, self._caller.user(user), name)

    def target(self, name: str, user: str | None) -> Target:
        user = self._caller.user(user)
        with self._database.read() as connection:
            threads.get(connection, self._team, user, name)
        return checked(Target, {"team": self._team, "user": user, "thread": name}, "The thread")


class TimerOperations(Operations):
    @operation("GET", "/timers", for_users=True)
    def list(
        self, user: str | None = None, thread: str | None = None, agent: str | None = None
    ) -> builtins.list[Timer]:
        """Those that have not fired, the soonest first."""
        with self._database.read() as connection:
            return timers.pending(connection, self._team, user=self._caller.user(user), thread=thread, agent=agent)

    @operation("POST", "/timers/{timer_id}/cancel", for_users=True)
    def cancel(self, timer_id: str) -> Timer:
        """Keep it from firing."""
        with self._database.write() as connection:
            return timers.cancel(connection, self._team, timer_id, self._caller.grant.user)
