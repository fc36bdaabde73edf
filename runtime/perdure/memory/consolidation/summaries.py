"""Writes a window's summaries, checks them against their sources, and only then archives those."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby

from perdure.core.faults import fault_point
from perdure.core.keys import digest
from perdure.core.model import Frozen
from perdure.memory import screening, text
from perdure.memory.consolidation.passages import lines_of, passages_of
from perdure.memory.consolidation.planning import OVERVIEW, ROUTINE, Window
from perdure.memory.record import SUMMARY_TAG, Draft, Record
from perdure.memory.service import Memory

SUMMARY_CHARACTERS = 400
ROUTINE_IMPORTANCE = 0.1
_ASKED_CHARACTERS = 2500  # With a date on each line, this is fewer lines than a memory may have sources.
_LEAST_COVERAGE = 0.25
_AMOUNT = re.compile(r"([$€£]?)(\d+(?:,\d{3})*(?:\.\d+)?) ?(%|(?:percent|thousand|[mb]illion|trillion|bn|[kmb])\b)?")
_CLAUSE_BREAK = re.compile(r"[,;] | (?:and|but|while) ")
_UNITS = {"percent": "%", "thousand": "k", "million": "m", "billion": "b", "bn": "b"}

# Given dated lines, returns a shorter text; or None, to have them kept as they are.
Rewrite = Callable[[Sequence[str]], str | None]
Line = tuple[str, str]


class Part(Frozen):
    text: str
    sources: tuple[str, ...]
    by_model: bool = False
    is_routine: bool = False


class Summary(Frozen):
    parts: tuple[Part, ...] = ()


def compose(memory: Memory, team: str, window: Window, rewrite: Rewrite | None) -> Summary:
    """With no parts if the summariser returned nothing, or if a source has gone since the plan was made."""
    sources = _sources(memory, team, window)
    if sources is None:
        return Summary()
    said = {(each.key, each.number): each for record in sources.values() for each in passages_of(record)}
    lines = lines_of([said[place] for place in window.kept], SUMMARY_CHARACTERS)
    # A primary source's words are only ever extracted: in a model's they would lose their authority.
    if window.level == OVERVIEW or any(each.origin == "primary" for each in sources.values()):
        rewrite = None
    parts: list[Part] = []
    # A summary cites one document at most, so that it can still be quoted with its source.
    for _, cited in groupby(lines, lambda line: sources[line[0]].source):
        for batch in _packed(cited, _ASKED_CHARACTERS):
            given = [line for _, line in batch]
            reply = rewrite(given) if rewrite and len(given) > 1 else None
            if reply is not None and not reply.strip():
                return Summary()
            if reply is not None and is_faithful(reply, "\n".join(given)):
                written = _packed((("", each) for each in text.sentences(reply)), SUMMARY_CHARACTERS)
                parts += [Part(text=_joined(each), sources=_keys(batch), by_model=True) for each in written]
            else:
                parts += [Part(text=_joined(each), sources=_keys(each)) for each in _packed(batch, SUMMARY_CHARACTERS)]
    usual = _packed(lines_of([said[place] for place in window.routine], text.CHUNK), text.CHUNK)
    return Summary(parts=(*parts, *(Part(text=_joined(each), sources=_keys(each), is_routine=True) for each in usual)))


def is_faithful(summary: str, sources: str) -> bool:
    """Shorter, about the same things, free of instructions, and with each amount said of what the sources say it of."""
    theirs = set(text.terms(sources))
    return (
        len(summary) <= len(sources)
        and all(_keeps_its_amounts(clause, sources) for clause in _clauses(summary))
        and len(theirs & set(text.terms(summary))) >= _LEAST_COVERAGE * len(theirs)
        and screening.suspicion(summary) is None
    )


def commit(memory: Memory, team: str, window: Window, summary: Summary) -> bool:
    """Safe to repeat after a crash at any point. Returns whether the summary stands."""
    found = {record.key: record for record in memory.backend.get(team, window.sources)}
    if not summary.parts or not found:
        return False
    first = next(iter(found.values()))
    drafts = [_draft(window, number, part, found, first) for number, part in enumerate(summary.parts)]
    keys = memory.add(first.scope, drafts).keys
    fault_point("summary:written")
    stored = [record for record in memory.get(first.scope, keys) if record.status == "active"]
    is_whole = len(stored) == len(keys)
    if is_whole and window.level != OVERVIEW and _sources(memory, team, window):
        memory.set_status(found.values(), "archived")
    fault_point("summary:archived")
    # Whoever deleted or corrected a source just now may have looked for its summaries before they were written.
    if not is_whole or _sources(memory, team, window) is None:
        remaining = memory.backend.get(team, window.sources)
        memory.set_status([each for each in remaining if each.status_at(None) == "archived"], "active")
        memory.withdraw(team, keys)
        return False
    memory.withdraw(team, set(window.replaces) - set(keys))
    return True


def _sources(memory: Memory, team: str, window: Window) -> dict[str, Record] | None:
    found = memory.backend.get(team, window.sources)
    usable = {record.key: record for record in found if record.status_at(None) in ("active", "archived")}
    return usable if len(usable) == len(window.sources) else None


def _draft(window: Window, number: int, part: Part, found: dict[str, Record], first: Record) -> Draft:
    sources = [found[key] for key in part.sources if key in found] or [first]
    return Draft(
        key=digest(window.name, number),
        text=f"{', '.join(filter(None, [first.ticker, window.label]))}\n{part.text}",
        memory_type="semantic",
        ticker=first.ticker,
        tags=tuple(dict.fromkeys([*first.tags, SUMMARY_TAG])),
        source=sources[0].source if len({each.source for each in sources}) == 1 else None,
        origin="model" if part.by_model else first.origin,
        importance=ROUTINE_IMPORTANCE if part.is_routine else max(each.importance for each in sources),
        derived_from=part.sources,
        level=window.level,
        known_at=max(each.known_at for each in sources),
        is_shared=first.is_shared,
        data={"window": window.name, ROUTINE: part.is_routine},
    )


def _keeps_its_amounts(clause: str, sources: str) -> bool:
    """Each amount must be in a clause of the sources, and no clause with other amounts may fit the words better."""
    words = set(text.terms(_AMOUNT.sub(" ", clause.lower())))
    fits = [(len(words.intersection(text.terms(each))), _amounts(each)) for each in _clauses(sources)]
    for amount in _amounts(clause):
        own = [fit for fit, amounts in fits if amount in amounts]
        # Only amounts in one currency and unit are rivals. A bare number may be a day, which stands apart in a line.
        rivals = [fit for fit, amounts in fits if any((sign, unit) == amount[::2] for sign, _, unit in amounts)]
        if not own or (any(amount[::2]) and max(own) < max(rivals)):
            return False
    return True


def _clauses(said: str) -> list[str]:
    return [clause for sentence in text.sentences(said) for clause in _CLAUSE_BREAK.split(sentence)]


def _amounts(said: str) -> set[tuple[str, float, str]]:
    found = _AMOUNT.findall(said.lower())
    return {(sign, float(figure.replace(",", "")), _UNITS.get(unit, unit)) for sign, figure, unit in found}


def _packed(lines: Iterable[Line], width: int) -> Iterator[list[Line]]:
    batch: list[Line] = []
    for line in lines:
        if batch and len(_joined([*batch, line])) > width:
            yield batch
            batch = []
        batch.append(line)
    if batch:
        yield batch


def _joined(lines: Sequence[Line]) -> str:
    return "\n".join(line for _, line in lines)


def _keys(lines: Sequence[Line]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(key for key, _ in lines))
