"""Which of the things that an agent says are worth keeping, and for how long."""

import re
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import Literal

import numpy as np

from perdure.core import clock
from perdure.core.keys import digest
from perdure.memory import drafting, recall, screening, text
from perdure.memory.backend import Query
from perdure.memory.record import Draft, Filter, Record, Retention, Scope
from perdure.memory.service import Memory

Kind = Literal["fact", "event", "price"]

_FILLER = frozenset(
    text.terms("""
    ok okay yes yeah sure thanks thank hello hi hey bye goodbye welcome please sorry great good nice cool wow fine done
    noted understood got let know help happy glad anything else need further question problem awesome amazing sound
    nothing new report today see soon talk really much
    """)
)
_WEIGHTY = frozenset(
    text.terms("""
    decide prefer never always must deadline risk restate resign appoint acquire merger lawsuit investigation recall
    default bankruptcy breach guidance cut raise upgrade downgrade cancel approve reject fail
    """)
)
# What is kept as a `price` whatever its kind: a going price with no date of its own. One that was paid is a fact.
_UNDATED_PRICE = re.compile(
    r"(?:(?i:\b(?:share|stock) price (?:is|was))|\b(?:[A-Z]{1,5}|(?i:shares|stock))"
    r" (?:closed|opened|trades|traded|is trading) at) [$€£]\d(?!.*\b(?:19|20)\d\d\b)"
)
# In `data`, marks what a run was asked or answered.
CAPTURED = "captured"
# In `data`, names the step that wrote it, so that a second attempt at that step is not taken for a second saying.
WRITE = "write"
# Two statements may be on one matter if they share a term, or are this alike. It errs towards keeping both.
_ALIKE = 0.3
_NEAREST_COMPARED, _NEWEST_COMPARED = 10, 50


def expiry(retention: Retention, kind: Kind, said: str, known_at: datetime) -> datetime | None:
    """When something that was said stops being recalled, or None if it is kept for good."""
    is_price = len(text.sentences(said)) == 1 and _UNDATED_PRICE.search(said)
    days = getattr(retention, "price" if is_price else kind)
    return None if days is None else known_at + timedelta(days=days)


def importance(said: str) -> float:
    """0 for pleasantries. Figures, names, decisions and material events raise it, to 0.6 at most."""
    terms = set(text.terms(said))
    if terms and terms <= _FILLER:
        return 0
    has_name = any(word[0].isupper() for sentence in text.sentences(said) for word in sentence.split()[1:])
    return round(0.2 + 0.1 * bool(text.figures(said)) + 0.1 * has_name + 0.2 * bool(terms & _WEIGHTY), 2)


def as_news(memory: Memory, scope: Scope, drafts: Sequence[Draft]) -> list[Draft]:
    """Give a key of its own to each draft that returns to an earlier statement: tea, then coffee, then tea again.

    The same text is a duplicate only while it is still the newest on its matter, and then it keeps its key.
    """
    drafts = drafting.numbered([screening.screened(draft) for draft in drafts])
    keys = [record.key for record in drafting.records_for(scope, drafts, memory.embedder.model, clock.now())]
    known, together = {record.key: record for record in memory.get(scope, keys)}, [each.text for each in drafts]
    news = []
    for draft, key in zip(drafts, keys, strict=True):
        first = None if draft.id or draft.key or drafting.is_restatable(draft) else known.get(key)
        occasion = draft.data.get(WRITE)
        if first and (occasion is None or occasion != first.data.get(WRITE)):
            newer = _said_since(memory, scope, first, together)
            draft = draft.model_copy(update={"key": digest(key, occasion or newer.key)}) if newer else draft
        news.append(draft)
    return news


def _said_since(memory: Memory, scope: Scope, first: Record, ignored: Collection[str]) -> Record | None:
    """The newest other statement on the matter, if it came after the last time that `first`'s text was said."""
    query, later = first.text[:2000], Filter(known_from=first.known_at, history=True)
    embedder = memory.embedder_for(scope.team_id)
    asked = Query(query, embedder.embed_query(query), embedder.model)
    found = memory.backend.candidates(scope, later, clock.now(), asked, _NEWEST_COMPARED)
    if found is None:
        return None
    is_related = np.zeros(found.pool.size, dtype=bool)
    is_related[np.argsort(-found.similarity)[:_NEAREST_COMPARED]] = True
    is_related[found.pool.term_rows[np.isin(found.pool.terms, text.terms(first.text))]] = True
    rows = sorted(np.flatnonzero(is_related).tolist(), key=lambda row: found.pool.known_at[row])[-_NEWEST_COMPARED:]
    related = recall.filter_visible(found.load([found.pool.keys[row] for row in rows]), scope)
    # The rest of an exchange in which it was said is no change of mind.
    sayings = [each for each in (first, *related) if (each.text, each.owner) == (first.text, first.owner)]
    sayers, last = {each.run_id for each in sayings}, max(each.observed_at for each in sayings)
    others = (
        each
        for each in related
        if each.observed_at > last and each.text not in ignored and not (each.about or each.quotation)
        if not (each.data.get(CAPTURED) and each.run_id in sayers)
    )
    terms, newest = set(text.terms(first.text)), sorted(others, key=lambda each: each.observed_at, reverse=True)
    on_it = (
        each
        for each in newest
        if terms.intersection(text.terms(each.text)) or memory.likeness(query, each.text[:2000]) >= _ALIKE
    )
    return next(on_it, None)
