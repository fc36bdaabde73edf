"""How each company stands: what is new in its latest note, and what needs the analyst's attention."""

from collections.abc import Iterator
from datetime import date, datetime, timedelta
from typing import Any, Literal, NamedTuple

from sqlalchemy import Connection

from perdure.equity.analysis.flags import is_stale
from perdure.equity.edgar.company import cik_in, subject_of
from perdure.equity.figures.calendar import Period
from perdure.equity.pipelines import COVERAGE
from perdure.equity.wording import uncapital
from perdure.plugin import clock
from perdure.plugin.runs import Services, Setback, setbacks
from perdure.plugin.settings import Frozen
from perdure.plugin.store import notes

NEW_FOR = timedelta(days=7)

Level = Literal["urgent", "warning"]


class Concern(Frozen):
    level: Level
    text: str


class Summary(Frozen):
    """What the list of companies shows of a note's state. It is stored beside it, since a state is slow to read."""

    name: str = ""
    reported_on: date | None = None
    is_preliminary: bool = False
    concerns: tuple[Concern, ...] = ()


class Latest(NamedTuple):
    """A company's latest note, without any text that an erasure could change, so that a process may keep it."""

    id: str
    subject: str
    ticker: str
    as_of: date
    weight: float
    summary: Summary


class Standing(NamedTuple):
    """A company whose first run failed has a `setback` and no `note`."""

    ticker: str
    note: Latest | None
    summary: Summary
    setback: Setback | None
    has_new_results: bool

    @property
    def needs_attention(self) -> bool:
        return bool(self.setback or self.summary.concerns)


def standings(services: Services, team: str) -> list[Standing]:
    """Urgent concerns come first, then stopped coverage, other concerns and new results; and then the latest notes."""
    kept: dict[str, _Known] = services.once((__name__,), dict)
    with services.database.read() as connection:
        kept[team] = known = _latest(connection, team, kept.get(team, {}))
        stopped = {_symbol(each.subject): each for each in setbacks(connection, team, COVERAGE)}
    new_since = clock.today() - NEW_FOR
    found = []
    for note in filter(None, known.values()):
        by_ticker, by_cik = stopped.pop(note.ticker, None), stopped.pop(note.subject, None)
        is_new = (note.summary.reported_on or date.min) >= new_since
        found.append(Standing(note.ticker, note, note.summary, by_ticker or by_cik, is_new))
    found += [Standing(each.subject, None, Summary(), each, False) for each in stopped.values()]
    return sorted(found, key=_rank, reverse=True)


def summarise(state: dict[str, Any]) -> Summary:
    """Of a stored `NoteState`, in which a field that an earlier release did not write is absent."""
    filed = [each["filed"] for each in state["figures"] if each.get("filed")]
    return Summary(
        name=state["company"]["name"],
        reported_on=min(filed, default=None),
        is_preliminary=state["basis"] == "preliminary",
        concerns=tuple(sorted(_concerns(state), key=lambda concern: concern.level != "urgent")),
    )


_Known = dict[tuple[str, datetime], Latest | None]
"""By a note's id and the time of its writing. None stands for another application's note."""


def _latest(connection: Connection, team: str, known: _Known) -> _Known:
    """Only the notes that are not `known` are read."""
    written = notes.latest_ids(connection, team)
    headlines = notes.headlines_of(connection, [key[0] for key in written.items() if key not in known])
    stored = dict(notes.data_of(connection, headlines, "summary"))
    summaries = {note_id: Summary.model_validate(each) for note_id, each in stored.items() if each}
    # An earlier release stored no summary.
    states = notes.data_of(connection, stored.keys() - summaries.keys(), "state")
    summaries |= {note_id: summarise(state) for note_id, state in states if state}
    latest = {key: known.get(key) for key in written.items()}
    for note_id, summary in summaries.items():
        note = headlines[note_id]
        latest[note_id, written[note_id]] = Latest(
            note_id, note.subject, note.label, note.known_at, note.weight, summary
        )
    return latest


def _symbol(typed: str) -> str:
    """A run is on a ticker or a CIK, as it was typed."""
    cik = cik_in(typed)
    return subject_of(cik) if cik else typed


def _rank(standing: Standing) -> tuple[bool, bool, bool, bool, date, float]:
    concerns, note = standing.summary.concerns, standing.note
    is_urgent = bool(concerns) and concerns[0].level == "urgent"
    as_of, weight = (note.as_of, note.weight) if note else (date.max, 0)
    return is_urgent, bool(standing.setback), bool(concerns), standing.has_new_results, as_of, weight


def _concerns(state: dict[str, Any]) -> Iterator[Concern]:
    for title in dict.fromkeys(key.rpartition(":")[0] for key in state.get("flags", ())):
        is_grave = title in state.get("grave_flags", ())
        yield Concern(level="urgent" if is_grave else "warning", text=f"Red flag: {uncapital(title)}")
    if state.get("alerts"):
        yield Concern(level="urgent", text="Your alert is triggered")
    if "weakened" in state.get("thesis", {}).values():
        yield Concern(level="urgent", text="Your thesis is weakened")
    if below := state.get("shortfalls"):
        yield Concern(level="urgent", text=f"Below your estimate: {', '.join(below)}")
    period = Period.model_validate(state["period"])
    if is_stale(period, date.fromisoformat(state["as_of"])):
        yield Concern(level="warning", text=f"Stale figures: {period.label} ended {period.end}")
    if state.get("awaiting_facts"):
        yield Concern(level="warning", text="A new report's tagged figures are not available yet")
    if state.get("missing"):
        yield Concern(level="warning", text="A filing could not be read")
