"""A conversation with a persona as a chat has it: a message goes in, and text comes out that cannot be taken back."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from sqlalchemy import Connection

from perdure.budget import reports
from perdure.control import steering
from perdure.core.clock import now
from perdure.core.errors import InputError, NotFoundError
from perdure.core.keys import digest
from perdure.core.names import DEFAULT_TEAM, MAIN_BRANCH
from perdure.core.text import suggest
from perdure.engine import pipelines, starting
from perdure.engine.following import RunEvent
from perdure.engine.results import Result
from perdure.engine.services import Services
from perdure.llm.attachments import Attachment
from perdure.llm.messages import Message, Usage
from perdure.operations.base import Caller
from perdure.operations.runs import check_room, key_of, permit_pipeline, repeated
from perdure.personas import versions
from perdure.store import approvals, attachments, request_keys, run_events, runs, teams
from perdure.store.journal import StepKey
from perdure.store.request_keys import Given
from perdure.store.runs import Run

# For this long, a client's own second try at a request is given the first try's run.
RETRY_WINDOW = timedelta(minutes=15)
BEGUN_AGAIN = "[That reply was interrupted, and begins again.]"

_WAITS = {
    "approval": "I need a person's approval before I go on, and will then finish by myself.",
    "timer": "I am waiting, and will go on by myself.",
    "event": "I am waiting for an event, and will go on by myself when it comes.",
}


def personas_for(caller: Caller) -> list[str]:
    """Those that the caller can talk to. An application's own work only in its pipelines."""
    with caller.services.database.read() as connection:
        names = {*versions.names(connection, caller.grant.team), *versions.names(connection, DEFAULT_TEAM)}
    names -= pipelines.built_in_personas().keys()
    return sorted(names.intersection(caller.grant.personas or names))


def check_persona(caller: Caller, name: str) -> None:
    """Raises NotFoundError unless the caller can talk to it."""
    if name not in (known := personas_for(caller)):
        raise NotFoundError(f"There is no persona {name[:80]!r} to talk to. {suggest(name, known)}")


def send(
    caller: Caller,
    persona: str,
    said: Sequence[Message],
    attached: Mapping[str, Attachment],
    *,
    user: str | None,
    thread: str | None,
    idempotency_key: str | None = None,
    is_retry: bool = False,
    is_remote: bool = False,
) -> tuple[Run, Given]:
    """The last message answers the question that the conversation waits on, or else starts a run.

    A `thread` has the messages before it. Without one, the caller's are used.
    """
    caller.require("operate")
    services, team, user, last = caller.services, caller.grant.team, caller.user(user), said[-1]
    if last.role != "user":
        raise InputError("The last message must be the user's. Add one.")
    text = last.text or "See the attachment." * bool(last.attachments)
    starting.check_inputs([persona], [text], user=user, thread=thread)
    # A client may change the replies that it sends back, so a conversation is known by what the user said.
    own = [each.model_dump(mode="json") for each in ([last] if thread else said) if each.role == "user"]
    asked = digest("chat", team, user, persona, thread, own)
    with services.database.write() as connection:
        teams.lock(connection, team)
        if pipelines.is_function(persona) or pipelines.find(persona):
            raise InputError(f"`{persona[:80]}` is not a persona. Name one.")
        permit_pipeline(caller, connection, (persona,))
        given = repeated(connection, team, user, idempotency_key, asked)
        if given := given or (_first_try(connection, asked, thread) if is_retry else None):
            return runs.get(connection, given.run_id), given
        before = digest("chat", team, user, persona, thread, own[:-1])
        run, after = _asking(connection, team, user, persona, thread, before, said), 0
        if run:
            after = run_events.heads(connection, [run.id])[run.id].number
            approvals.answer(connection, run.id, text, caller.grant.name)
        else:
            check_room(connection, team, user, thread)
            history = [] if thread else [one for each in said[:-1] for one in _earlier(each)]
            rest: dict[str, Any] = {"team": team, "user": user, "thread": thread, "within": connection}
            rest |= {"attached": [attached[each.digest] for each in last.attachments]}
            more = {"stream": True, "history": history, "anonymous": is_remote and user is None}
            (run,) = starting.start(services, caller.queue, [persona], [text], more=more, **rest)
            attachments.save(connection, run.id, {} if thread else {key: each.data for key, each in attached.items()})
        given = request_keys.keep(connection, asked, run.id, asked, after)
        if idempotency_key:
            request_keys.keep(connection, key_of(team, user, idempotency_key), run.id, asked, after)
    if after:
        services.hurry()
    elif run.queue == caller.queue:
        services.launch(run)
    return run, given


def usage_of(services: Services, given: Given) -> Usage:
    """What the run has used since the request."""
    with services.database.read() as connection:
        attempts = reports.attempts_of(connection, given.run_id)
    own = [each for each in attempts if each.kind == "model" and each.created_at >= given.created_at]
    return Usage(
        input_tokens=sum(each.input_tokens for each in own), output_tokens=sum(each.output_tokens for each in own)
    )


def refusal_for_money(services: Services, result: Result) -> str:
    """Whoever is told of a spent cap will ask again, so a run that has had no effect must not go on as well."""
    with services.database.read() as connection:
        run = runs.get(connection, result.run_id)
        is_dropped = run.cause == "budget" and starting.is_replaceable(connection, run)
    cap = (result.reason or "").partition("; `perdure resume`")[0].rstrip(".")
    if not is_dropped:
        return (
            f"{cap}. Run {run.id} has begun its work, and goes on by itself when there is room: do not send it again."
        )
    steering.cancel(services, run.id, reason=f"{cap}. Its caller was told so.")
    return f"{cap}. Then send the message again."


def last_words(result: Result) -> str | None:
    """What to say for a result, or None if it is an error."""
    if result.status in ("completed", "unchanged"):
        return result.as_text()
    if result.status == "paused" and result.cause != "budget":
        return result.question or f"{_WAITS.get(result.cause or '', _WAITS['approval'])} (Run {result.run_id}.)"
    return None


class Speech:
    """Turns a run's events into text that is only ever added to."""

    def __init__(self, services: Services, run: Run) -> None:
        last = run.stages[-1]
        # A typed answer may be sent back for repair, so only the one that is accepted is said.
        self._stage = last.name if last.persona and not services.persona(run, last.name).output else None
        self._attempts: dict[str | None, str] = defaultdict(str)
        self._step: str | None = None
        self._paragraph = ""
        self._has_spoken = False

    def more(self, event: RunEvent) -> str:
        if event.result:
            words = last_words(event.result)
            return self._reach(self._step, words, is_whole=True) if words else ""
        if not event.step or StepKey.of("", event.step).stage != self._stage:
            return ""
        if event.type == "text":
            self._attempts[event.attempt] += event.text or ""
            return self._reach(event.step, self._attempts[event.attempt], is_whole=False)
        if event.type == "step" and event.tool_calls:
            said = self._reach(event.step, event.text or "", is_whole=True)
            self._step, self._paragraph = None, ""
            return said
        return ""

    def _reach(self, step: str | None, text: str, *, is_whole: bool) -> str:
        """What to add so that the step's paragraph ends as `text`. A new attempt that says the same is not noticed."""
        text, before = text.strip(), self._paragraph if step == self._step else ""
        if not text or text == before or (before.startswith(text) and not is_whole):
            return ""
        if before and text.startswith(before):
            added = text[len(before) :]
        else:
            added = "\n\n" * self._has_spoken + f"{BEGUN_AGAIN}\n\n" * bool(before) + text
        self._step, self._paragraph, self._has_spoken = step, text, True
        return added


def _first_try(connection: Connection, asked: str, thread: str | None) -> Given | None:
    """In a thread the same words may be said twice, so there only a run that is still at work is taken for it."""
    given = request_keys.find(connection, asked)
    if given is None or now() - given.created_at > RETRY_WINDOW:
        return None
    run = runs.get(connection, given.run_id)
    return given if run.status == "running" or run.is_resuming or (not thread and run.status != "cancelled") else None


def _asking(
    connection: Connection,
    team: str,
    user: str | None,
    persona: str,
    thread: str | None,
    before: str,
    said: Sequence[Message],
) -> Run | None:
    """The run whose question is the last thing that the user was told."""
    if thread:
        paused = runs.listing(connection, team=team, thread=thread, status="paused", branch=MAIN_BRANCH, ordered=False)
        own = [each for each in paused if (each.user, each.pipeline) == (user, persona)]
        asking = [each for each in own if approvals.open_question(connection, each.id)]
        return max(asking, key=lambda each: each.updated_at, default=None)
    given = request_keys.find(connection, before)
    question = approvals.open_question(connection, given.run_id) if given else None
    if question and len(said) > 1 and said[-2].text.strip().endswith(question.detail.strip()):
        return runs.get(connection, question.run_id)
    return None


def _earlier(message: Message) -> list[dict[str, Any]]:
    """A caller's system prompt is the user's word, and does not take the place of the persona's."""
    if message.role == "system":
        return [
            {"role": "user", "text": f"For this conversation: {message.text}"},
            {"role": "assistant", "text": "Noted."},
        ]
    return [message.model_dump(mode="json", exclude_defaults=True)]
