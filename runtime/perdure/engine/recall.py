"""A persona's memory policy: what it recalls before a stage, and what it keeps afterwards."""

from collections.abc import Collection, Sequence
from typing import Any

from perdure.budget.accounts import Payer
from perdure.core.clock import end_of, start_of
from perdure.core.errors import InputError
from perdure.core.keys import digest
from perdure.core.names import MAIN_BRANCH
from perdure.engine.file_tools import announcement
from perdure.engine.services import Services
from perdure.memory import screening, selection, statements, tombstones
from perdure.memory.attribution import attribution
from perdure.memory.learning import queue
from perdure.memory.learning.claims import own_words
from perdure.memory.record import LESSON_TAG, Draft, Filter, Hit, Record, Scope, checked
from perdure.memory.selection import Kind
from perdure.memory.text import chunks
from perdure.personas.conversation import quoted
from perdure.personas.persona import MemoryPolicy
from perdure.store import runs
from perdure.store.runs import Run

QUERY_CHARACTERS = 2000
CAPTURED_CHARACTERS = 8000
LESSONS = 3
CONFLICTS = 2


def scope_of(run: Run, stage: str) -> Scope:
    """A function has no persona, so what it keeps private stays with its agent, or else its pipeline."""
    keeper = run.stage(stage).persona or run.agent or run.pipeline.encode()[:200].decode(errors="ignore")
    return Scope(team_id=run.team, user_id=run.user, agent_id=keeper, subject_id=run.subject, branch=run.branch)


def policy_of(services: Services, run: Run, stage: str) -> MemoryPolicy:
    return services.persona(run, stage).memory if run.stage(stage).persona else MemoryPolicy()


def recall(
    services: Services,
    run: Run,
    stage: str,
    query: str,
    *,
    ticker: str | None = None,
    top_k: int | None = None,
    in_view: Collection[str] = (),
) -> list[dict[str, Any]]:
    top_k = top_k or policy_of(services, run, stage).recall or 5
    hits = _search(services, run, stage, query, top_k, in_view, ticker=ticker or None)
    return _shown(services, run, [hit for hit in hits if LESSON_TAG not in hit.record.tags])


def background(services: Services, run: Run, stage: str, query: str, in_view: Collection[str] = ()) -> list[str]:
    """What the persona is told unasked: what bears on `query`, and its file stores.

    It is not reminded of what was asked and answered in the runs `in_view`, whose messages it has before it.
    """
    policy, parts = policy_of(services, run, stage), []
    if policy.recall and query.strip():
        if found := recall(services, run, stage, query, in_view=in_view):
            parts.append(quoted("What you remember", found))
        learned = _search(services, run, stage, query, LESSONS, tags=(LESSON_TAG,))
        if lessons := [hit for hit in learned if hit.record.origin == "computed" and not hit.stale]:
            parts.append(quoted("Lessons from earlier runs", _shown(services, run, lessons)))
    return [*parts, *announcement(services, run, stage)]


def recalled_by(services: Services, run: Run) -> list[Record]:
    """The memories that the run was shown, from the newest."""
    with services.database.read() as connection:
        keys = [key for key in tombstones.used_by(connection, run.id) if len(key) == 32]
    records = services.memory(Payer(team=run.team)).backend.get(run.team, keys) if keys else []
    # A summary's sources are noted for erasure's sake, and were not shown.
    sources = {key for each in records if each.level for key in each.derived_from}
    return sorted((each for each in records if each.key not in sources), key=lambda each: each.known_at, reverse=True)


def capture(services: Services, run: Run, stage: str, answer: str) -> None:
    policy = policy_of(services, run, stage)
    if not policy.capture or run.request.anonymous:
        return
    memory, scope = services.memory_for(run, stage), scope_of(run, stage)
    data = {selection.CAPTURED: True, selection.WRITE: digest(run.id, stage)}
    common = {"is_shared": _shares(run, policy), "thread": run.thread, "data": data}
    drafts = []
    # What an event or a timer carries is no person's word, and only the first stage is the one that was asked.
    if stage == run.stages[0].name and run.agent is None and run.request.timer is None:
        drafts += [Draft(text=part, **_provenance(run), **common) for part in _parts(run.request.text)]
    said = (_said(run, policy, part, "event", **common) for part in _parts(answer))
    drafts += [each for each in said if each.importance]
    keys = memory.add(scope, selection.as_news(memory, scope, drafts)).keys
    told = [key for key, each in zip(keys, drafts, strict=True) if each.origin == "user" and own_words(each.text)]
    if told and policy.learn and run.branch == MAIN_BRANCH:
        with services.database.write() as connection:
            queue.add(connection, run.team, told)


def write(
    services: Services,
    run: Run,
    stage: str,
    text: str,
    *,
    subject: str | None,
    ticker: str | None,
    kind: Kind,
    key: str,
) -> str:
    if run.request.anonymous:
        return "That was not kept: this chat names no user, so everyone else would recall it."
    memory, scope = services.memory_for(run, stage), scope_of(run, stage)
    policy = policy_of(services, run, stage)
    fields: dict[str, Any] = {"subject": subject or None, "ticker": ticker or None, "is_shared": _shares(run, policy)}
    fields["data"] = {selection.WRITE: key}
    fields["memory_type"] = "episodic" if kind == "event" else "semantic"
    if len(text) > CAPTURED_CHARACTERS:
        raise InputError(f"A memory has at most {CAPTURED_CHARACTERS:,} characters. Write it in parts.")
    said = _said(run, policy, text, kind, **fields)
    added = memory.add(scope, selection.as_news(memory, scope, [said]))
    if not added.new:
        return "An erasure keeps that out of memory, so it was not kept." if added.erased else "That is already known."
    if why := screening.suspicion(said.text):
        return f"That text {why}, so it is held for a person to review."
    return "Remembered."


def _search(
    services: Services, run: Run, stage: str, query: str, top_k: int, in_view: Collection[str] = (), **conditions: Any
) -> list[Hit]:
    policy, as_of = policy_of(services, run, stage), run.request.as_of

    def admit(record: Record) -> bool:
        is_in_view = record.run_id in in_view and record.data.get(selection.CAPTURED)
        return not (is_in_view or statements.only_asks(record.text)) and subjects_behind(services, record) <= {
            run.subject
        }

    return services.memory_for(run, stage).search(
        scope_of(run, stage),
        query[:QUERY_CHARACTERS],
        filter=checked(Filter, conditions | {"known_by": end_of(as_of) if as_of else None}, "The search"),
        top_k=top_k,
        weights=policy.weights,
        max_tokens=policy.recall_tokens,
        admit=admit,
    )


def subjects_behind(services: Services, record: Record) -> set[str]:
    """The subjects whose runs a record of format 1 came from, unless it was shared on purpose or is a user's.

    That format did not name a subject, and a stored record is never changed.
    """
    if record.format > 1 or record.user_id or record.origin != "model":
        return set()
    if record.level:
        sources = services.memory(Payer(team=record.team_id)).backend.get(record.team_id, record.derived_from)
        return {subject for source in sources for subject in subjects_behind(services, source)}
    with services.database.read() as connection:
        writers = runs.listing(connection, id=record.run_id) if record.run_id else []
    return {
        writer.subject
        for writer in writers
        for stage in writer.stages
        if writer.subject and stage.persona == record.agent_id
        if not (record.is_shared and services.persona(writer, stage.name).memory.share)
    }


def _parts(said: str) -> list[str]:
    """A long text is kept in pieces that are small enough to be recalled."""
    pieces = [said] if len(said) <= CAPTURED_CHARACTERS else chunks(screening.redact(said))
    return [piece for piece in pieces if piece.strip()]


def _shares(run: Run, policy: MemoryPolicy) -> bool:
    return policy.share and run.user is None


def _shown(services: Services, run: Run, hits: Sequence[Hit]) -> list[dict[str, Any]]:
    """The run is noted as a reader first, so an erasure either finds it or is found here."""
    records = [each for hit in hits for each in (hit.record, *hit.conflicts)]
    # A summary may be dissolved while its sources remain.
    sources = [key for each in records if each.level for key in each.derived_from]
    tombstones.note_use(services.database, run.id, [*(each.key for each in records), *sources])
    erased = tombstones.barred(services.database, records)
    hits = [hit for hit in hits if erased.isdisjoint(each.key for each in (hit.record, *hit.conflicts))]
    return [
        _cited(hit.record)
        | ({"stale": "It rests on something that has since been replaced or corrected."} if hit.stale else {})
        | ({"conflicts_with": [_cited(each) for each in hit.conflicts[:CONFLICTS]]} if hit.conflicts else {})
        for hit in hits
    ]


def _cited(record: Record) -> dict[str, Any]:
    return {
        "text": record.text,
        **attribution(record),
        **({"true_from": f"{record.valid_from:%Y-%m-%d}"} if record.valid_from else {}),
        "origin": record.origin,
        "source": record.source,
    }


def _said(run: Run, policy: MemoryPolicy, text: str, kind: Kind, **fields: Any) -> Draft:
    """Whatever a model says has a model's authority, even if it read it in a primary source."""
    text = screening.redact(text)
    # From the end of the day, so that saying it again that day, or on a retry, is the same memory.
    expires_at = selection.expiry(policy.retention, kind, text, end_of(run.request.as_of or run.created_at.date()))
    fields |= {"text": text, "origin": "model", "importance": selection.importance(text), "expires_at": expires_at}
    return checked(Draft, fields | _provenance(run), "The memory")


def _provenance(run: Run) -> dict[str, Any]:
    return {"known_at": start_of(run.request.as_of) if run.request.as_of else None, "run_id": run.id}
