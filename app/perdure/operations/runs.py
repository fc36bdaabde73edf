"""Starts, shows and steers runs, and decides their approvals."""

import builtins
from collections.abc import Sequence
from typing import Annotated, Any, TypeVar

from pydantic import Base64Bytes, Field
from sqlalchemy import Connection

from perdure.agents import registry
from perdure.budget.caps import Budget
from perdure.control import steering
from perdure.control.timeline import Timeline, timeline_of
from perdure.core.errors import BusyError, ConflictError, ForbiddenError, NotFoundError
from perdure.core.keys import digest
from perdure.core.model import Frozen, Lines
from perdure.engine import pipelines, starting
from perdure.engine.following import withholds_text
from perdure.engine.recall import recalled_by
from perdure.engine.results import Result, RunReport, StepReport, report_of, results_of, step_of, summaries_of
from perdure.llm.attachments import Attachment, attachments_of
from perdure.memory.record import Record
from perdure.operations.base import PAGE, Caller, Count, IdempotencyKey, Moment, Operations, Search, operation
from perdure.store import approvals, request_keys, runs, teams
from perdure.store.approvals import Approval
from perdure.store.request_keys import Given
from perdure.store.runs import Run, Status
from perdure.store.workers import UNCLAIMED

R = TypeVar("R", bound=Result)

MOST_RUNNING = 2000
MOST_IN_LINE = 100


class Forked(Frozen):
    run_id: str


class RunOperations(Operations):
    @operation("POST", "/runs", status=202, for_users=True, headers=("idempotency_key",))
    def start(
        self,
        pipeline: Lines,
        text: str = "",
        *,
        user: str | None = None,
        thread: str | None = None,
        subject: str | None = None,
        budget: Budget | None = None,
        attachments: tuple[Base64Bytes, ...] = (),
        import_paths: tuple[str, ...] = (),
        idempotency_key: IdempotencyKey | None = None,
    ) -> Result:
        """Store a run for a worker. The same `Idempotency-Key` gives the same run."""
        caller, user = self._caller, self._caller.user(user)
        if subject is not None or budget is not None:
            caller.refuse_user("give a run a subject or a budget")
        about: dict[str, Any] = {"user": user, "thread": thread, "subject": subject}
        starting.check_inputs(pipeline, [text], **about)
        attached = attachments_of(attachments)
        asked = digest_of_start(pipeline, text, budget=budget, attached=attached, **about)
        with self._database.write() as connection:
            teams.lock(connection, self._team)
            folders = permit_pipeline(caller, connection, pipeline, import_paths)
            if given := repeated(connection, self._team, user, idempotency_key, asked):
                run = runs.get(connection, given.run_id)
            else:
                check_room(connection, self._team, user, thread)
                rest: dict[str, Any] = {
                    "budget": budget,
                    "folders": folders,
                    "attached": attached,
                    "within": connection,
                }
                rest |= {"team": self._team, "more": {"stream": True}}
                (run,) = starting.start(self._services, caller.queue, pipeline, [text], **about, **rest)
                if idempotency_key:
                    request_keys.keep(connection, key_of(self._team, user, idempotency_key), run.id, asked)
        if not given and run.queue == caller.queue:
            self._services.launch(run)
        return shown_to(caller, results_of(self._services, [run])[0])

    @operation("GET", "/runs", for_users=True)
    def list(
        self,
        status: Status | None = None,
        agent: str | None = None,
        before: Moment | None = None,
        user: str | None = None,
        thread: str | None = None,
        *,
        search: Search = "",
        offset: Count = 0,
        limit: Annotated[int, Field(ge=1, le=1000)] = PAGE,
    ) -> builtins.list[Result]:
        """Newest first. For the next page, give the last one's `created_at` as `before`, or give an `offset`.

        `search` looks in each run's id, pipeline, subject, agent, user, thread, input and reason.
        """
        if search:
            self._caller.refuse_user("search runs")  # It would give away the reasons for failures.
        equal: dict[str, Any] = {"status": status, "agent": agent, "user": self._caller.user(user), "thread": thread}
        with self._database.read() as connection:
            found = runs.listing(
                connection, team=self._team, before=before, search=search, offset=offset, limit=limit, **equal
            )
        return [shown_to(self._caller, each) for each in summaries_of(self._services, found)]

    @operation("GET", "/runs/{run_id}", for_users=True)
    def show(self, run_id: str, *, steps: bool = True) -> RunReport:
        """The run, with its steps unless `steps` is false.

        A user's token is shown no prompt, since that holds the team's instructions.
        """
        run = self.find(run_id)
        report = report_of(self._services, run.id, with_steps=steps)
        if self._caller.grant.user is None:
            return report
        replies = not withholds_text(self._services, run)
        public = [
            step.model_copy(update={"prompt": None, "attempts": [], "reply": _public(step.reply) if replies else None})
            for step in report.steps
        ]
        hidden = {
            "steps": public,
            "stages": (),
            "approvals": [each for each in report.approvals if each.kind == "question"],
        }
        return shown_to(self._caller, report.model_copy(update=hidden))

    @operation("GET", "/runs/{run_id}/timeline")
    def timeline(self, run_id: str) -> Timeline:
        """Its stages, steps, delegates and waits, each with its time and cost."""
        return timeline_of(self._services, self.find(run_id).id)

    @operation("GET", "/runs/{run_id}/step")
    def step(self, run_id: str, label: str) -> StepReport:
        """One step with its prompt and its attempts. `label` is its `key` in the timeline."""
        return step_of(self._services, self.find(run_id).id, label)

    @operation("GET", "/runs/{run_id}/recalled")
    def recalled(self, run_id: str) -> builtins.list[Record]:
        """The memories that it was shown, but for any that have been erased since."""
        return recalled_by(self._services, self.find(run_id))

    @operation("POST", "/runs/{run_id}/resume", status=204)
    def resume(self, run_id: str) -> None:
        """Have a worker take up a run that has paused or failed."""
        steering.request_resume(self._services, run_id, self._team)

    @operation("POST", "/runs/{run_id}/answer", status=204, for_users=True)
    def answer(self, run_id: str, text: str) -> None:
        """Answer the run's question, and let it go on."""
        steering.answer(self._services, self._own(run_id).id, text, by=self._caller.grant.name)

    @operation("POST", "/runs/{run_id}/signal", status=204, for_users=True, headers=("idempotency_key",))
    def signal(self, run_id: str, text: str, *, idempotency_key: IdempotencyKey | None = None) -> None:
        """Send a message that the run's model reads at its next turn."""
        steering.signal(self._services, self._own(run_id).id, text, key=idempotency_key)

    @operation("POST", "/runs/{run_id}/cancel", status=204, for_users=True)
    def cancel(self, run_id: str) -> None:
        """End the run. A call in flight finishes, and no other begins."""
        steering.cancel(self._services, self._own(run_id).id)

    @operation("POST", "/runs/{run_id}/fork", status=202, headers=("idempotency_key",))
    def fork(
        self, run_id: str, stage: str, personas: tuple[str, ...] = (), *, idempotency_key: IdempotencyKey | None = None
    ) -> Forked:
        """Do the run again from one stage. Each of `personas` is `name` or `name@version`.

        The same request with the same `Idempotency-Key` gives the same fork.
        """
        planned = steering.forked(self._services, self.find(run_id), stage, personas)
        return Forked(run_id=steering.start_fork(self._services, planned, stage, UNCLAIMED, key=idempotency_key).id)

    def find(self, run_id: str) -> Run:
        """To a user's token, another's run is as one that does not exist. It must give the whole id."""
        user = self._caller.grant.user
        with self._database.read() as connection:
            if user is None:
                return runs.find(connection, run_id, self._team)
            found = runs.listing(connection, id=run_id, team=self._team, user=user, ordered=False)
        if not found:
            raise NotFoundError(f"There is no run {run_id[:80]!r} of this token's user. Check its id.")
        return found[0]

    def _own(self, run_id: str) -> Run:
        """An agent's run is the team's work, even when it is about a user, and a fork is an operator's."""
        run = self.find(run_id)
        if run.agent or run.forked_from:
            self._caller.refuse_user("steer a run that an agent or an operator started")
        return run


class ApprovalOperations(Operations):
    @operation("GET", "/approvals")
    def list(self) -> builtins.list[Approval]:
        """The approvals and questions that wait for a person."""
        with self._database.read() as connection:
            return approvals.pending(connection, team=self._team)

    @operation("POST", "/approvals/{approval_id}")
    def decide(
        self, approval_id: str, *, approve: bool, comment: str | None = None, run: str | None = None
    ) -> Approval:
        """Approve or reject one, and let its run go on. If a `run` is named, it must be that one's."""
        with self._database.write() as connection:
            decided = approvals.decide(
                connection,
                approval_id,
                approve=approve,
                comment=comment or None,
                team=self._team,
                by=self._caller.grant.name,
            )
            if run not in (None, decided.run_id):
                raise NotFoundError(f"Approval {approval_id} belongs to run {decided.run_id}. Use that run's handle.")
        return decided


def shown_to(caller: Caller, result: R) -> R:
    """Why a run failed may be a traceback or a provider's words, which are for the team."""
    if caller.grant.user is None or result.status != "failed":
        return result
    return result.model_copy(update={"reason": "The run failed. The team's operators can see why."})


def permit_pipeline(
    caller: Caller, connection: Connection, pipeline: tuple[str, ...], import_paths: tuple[str, ...] = ()
) -> tuple[str, ...]:
    """The folders of its functions. To name one is to run it, so only an admin may name one that no agent has."""
    functions, grant = set(filter(pipelines.is_function, pipeline)), caller.grant
    if grant.personas and not set(pipeline) <= set(grant.personas):
        raise ForbiddenError(f"This token may start only {', '.join(grant.personas)}. Name one of those.")
    if not functions:
        return ()
    if not grant.personas:
        caller.refuse_user("start a function that it was not created with")
    for stored in () if import_paths else registry.listing(connection, grant.team):
        if functions <= set(stored.agent.pipeline):
            return stored.agent.import_paths
    caller.require("admin", "start a function that is in the pipeline of none of the team's agents")
    return import_paths


def digest_of_start(
    pipeline: Sequence[str], text: str, *, budget: Budget | None, attached: Sequence[Attachment], **about: str | None
) -> str:
    return digest(pipeline, text, about, budget and budget.given(), [each.reference.digest for each in attached])


def key_of(team: str, user: str | None, idempotency_key: str) -> str:
    return digest(team, user, idempotency_key)


def repeated(connection: Connection, team: str, user: str | None, key: str | None, asked: str) -> Given | None:
    """What an earlier request with that idempotency key was given. `asked` is a digest of this one."""
    given = request_keys.find(connection, key_of(team, user, key)) if key else None
    if given and given.digest != asked:
        raise ConflictError(f"That Idempotency-Key started run {given.run_id} with another request. Use a new key.")
    return given


def check_room(connection: Connection, team: str, user: str | None, thread: str | None) -> None:
    if runs.count(connection, "running", team=team) >= MOST_RUNNING:
        raise BusyError(f"The team has {MOST_RUNNING:,} runs under way. Send this one later.", retry_after=5)
    if thread and runs.count(connection, "running", team=team, user=user, thread=thread) >= MOST_IN_LINE:
        raise BusyError(f"{MOST_IN_LINE} messages are waiting in that thread. Send this one later.", retry_after=5)


def _public(reply: dict[str, Any] | None) -> dict[str, Any] | None:
    return reply and {key: reply[key] for key in ("text", "tool_calls", "failed") if key in reply}
