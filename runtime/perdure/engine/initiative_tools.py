"""The tools by which a persona asks a person, and wakes itself later."""

from datetime import UTC, datetime, timedelta
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import Field

from perdure.core import clock
from perdure.core.errors import InputError
from perdure.core.names import MAIN_BRANCH
from perdure.core.text import storable
from perdure.engine.toolsets import Toolset
from perdure.engine.waiting_steps import LONGEST_WAIT
from perdure.memory import tombstones
from perdure.personas.conversation import quoted
from perdure.store import timers
from perdure.store.runs import Run
from perdure.tools.functions import ToolContext, tool

ASK_USER = "ask_user"
NOTE_CHARACTERS = 4000
QUESTION_CHARACTERS = 20_000

_LATE = timedelta(minutes=1)  # A time that has only just passed is taken for now.


class InitiativeTools(Toolset):
    def ask_user(self, question: Annotated[str, Field(pattern=r"\S", max_length=QUESTION_CHARACTERS)]) -> str:
        """Ask the user, when you cannot go on without their answer. You get it as the result, perhaps days later."""
        raise InputError("Only a persona's run can wait for a person's answer. Try it in a run.")

    @tool(idempotent=True)
    def wake_me(
        self,
        note: Annotated[str, Field(pattern=r"\S", max_length=NOTE_CHARACTERS, description="What you are to do then.")],
        context: ToolContext,
        in_seconds: Annotated[float | None, Field(ge=0, le=LONGEST_WAIT.total_seconds())] = None,
        at: Annotated[str | None, Field(description="ISO 8601, such as 2030-01-31T09:00:00-05:00.")] = None,
    ) -> str:
        """Be woken once, later, with your note, in this same conversation. Give either `in_seconds` or `at`."""
        run, stage = self.place(context)
        if bool(at) == (in_seconds is not None) and not (at and in_seconds == 0):
            raise InputError("Give either `in_seconds` or `at`.")
        if run.status == "completed":
            raise InputError("Only a persona's run can set a timer. Try it in a run.")
        due_at = _moment(at, run) if at else clock.now() + timedelta(seconds=in_seconds or 0)
        if run.branch != MAIN_BRANCH or run.looks_back:
            return "No timer was set, since this run is a fork or is as of an earlier day."
        with self.services.database.write() as connection:
            timer = timers.add(connection, run, stage, context.key, storable(note), due_at)
        return f"Timer {timer.id} wakes you at {_local(timer.due_at, run)}."

    @tool(read_only=True)
    def list_timers(self, context: ToolContext) -> str:
        """List the timers that you have set in this conversation, and that have not fired."""
        run, _ = self.place(context)
        with self.services.database.write() as connection:
            found = timers.within_reach(connection, run)
            tombstones.add_uses(connection, run.id, [each.id for each in found])
        listed = [{"timer": each.id, "at": _local(each.due_at, run), "note": each.note} for each in found]
        return quoted("Your timers", listed) if listed else "No timer is set."

    @tool(idempotent=True)
    def cancel_timer(self, timer: str, context: ToolContext) -> str:
        """Cancel one of your timers, by its id."""
        run, _ = self.place(context)
        if run.branch != MAIN_BRANCH:
            return "Nothing was cancelled, since this run is a fork."
        with self.services.database.write() as connection:
            if timer not in (each.id for each in timers.within_reach(connection, run)):
                return "No such timer is waiting."
            timers.cancel(connection, run.team, timer)
        return "Cancelled."


def _zone(run: Run) -> ZoneInfo | None:
    """The one that the prompt names: its agent's, or else the worker's."""
    return ZoneInfo(run.request.timezone) if run.request.timezone else None


def _local(moment: datetime, run: Run) -> str:
    return moment.astimezone(_zone(run)).isoformat(timespec="seconds")


def _moment(written: str, run: Run) -> datetime:
    try:
        moment = datetime.fromisoformat(written.strip())
        moment = (moment if moment.tzinfo else moment.replace(tzinfo=_zone(run))).astimezone(UTC)
    except (ValueError, OverflowError, OSError):
        raise InputError("`at` is not a time. Write it as 2030-01-31T09:00:00-05:00.") from None
    if not -_LATE <= moment - clock.now() <= LONGEST_WAIT:
        raise InputError(f"`at` must be within the next ten years. It is now {_local(clock.now(), run)}.")
    return moment
