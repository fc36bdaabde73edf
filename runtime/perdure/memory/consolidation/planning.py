"""Decides what to summarise, from the memories alone. A plan names memories and holds none of their text."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, timedelta

from pydantic import Field

from perdure.core.clock import start_of
from perdure.core.keys import digest
from perdure.core.model import Frozen
from perdure.core.names import MAIN_BRANCH
from perdure.memory import selection
from perdure.memory.consolidation.passages import NEARBY_DAYS, Passage, Routine, passages_of
from perdure.memory.record import SUMMARY_TAG, Record

# The levels of the tree, as a summary's `level` stores them.
DAYS, QUARTER, OVERVIEW = 1, 2, 3
ROUTINE = "routine"
MAX_WINDOWS = 2000
WORTHWHILE = 0.7  # If extraction keeps more than this, dates and headings take back what it saves.
OVERVIEW_CHARACTERS = 300


class Policy(Frozen):
    older_than_days: int = Field(default=7, ge=0, le=36_500)
    imported: bool = False
    """Also memories that were given an id, which a search is otherwise sure to return."""
    use_model: bool = True
    reviewed: date | None = None
    """A day on which all that was due was dealt with."""


class Window(Frozen):
    """The memories that one summary is to be made of."""

    level: int
    label: str
    sources: tuple[str, ...]
    kept: tuple[tuple[str, int], ...]
    """The sentences that say something, each as its memory's key and its number there."""
    routine: tuple[tuple[str, int], ...] = ()
    """The latest saying of each routine sentence. They are kept apart, so that they do not bury the news."""
    replaces: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return digest(self.level, self.sources)


def earliest_needed(policy: Policy, now: datetime) -> datetime | None:
    """No memory stored before this is in a window that has fallen due since the review, or is routine beside one."""
    if policy.reviewed is None:
        return None
    was, cutoff = (day - timedelta(days=policy.older_than_days) for day in (policy.reviewed, now.date()))
    first = was - timedelta(days=was.weekday())
    if _quarter(first) != _quarter(cutoff):
        first = date(first.year, (first.month - 1) // 3 * 3 + 1, 1)
    return start_of(first - timedelta(days=NEARBY_DAYS))


def periods(records: Iterable[Record], policy: Policy, now: datetime) -> list[Window]:
    """A window for each past quarter, and for each past week of the present one."""
    cutoff = now - timedelta(days=policy.older_than_days)
    windows: list[Window] = []
    for group in _groups(records, policy):
        by_period = defaultdict(list)
        for record in group:
            is_old = record.level or record.id != record.key or record.observed_at <= cutoff
            if record.status_at(None) == "active" and record.level < QUARTER and record.known_at <= cutoff and is_old:
                by_period[_period(record, cutoff.date(), whole_weeks=policy.older_than_days > 0)].append(record)
        due = {period: sources for period, sources in by_period.items() if period and len(sources) > 1}
        if due:
            routine = Routine([record for record in group if record.level < OVERVIEW])
            can_rewrite = policy.use_model and group[0].origin != "primary"
            windows += filter(None, (_window(*period, due[period], routine, can_rewrite) for period in due))
    return windows[:MAX_WINDOWS]


def overviews(records: Iterable[Record], policy: Policy) -> list[Window]:
    """The top of the tree, for each ticker whose quarters have changed. Its quarters stay active beside it."""
    windows = []
    for group in _groups(records, policy):
        quarters = [each for each in group if each.level == QUARTER and each.status_at(None) == "active"]
        if group[0].ticker and len({_quarter(each.known_at.date()) for each in quarters}) > 1:
            existing = [each for each in group if each.level == OVERVIEW]
            window = Window(
                level=OVERVIEW,
                label="overview",
                sources=tuple(each.key for each in quarters),
                kept=tuple((each.key, each.number) for each in _weightiest(quarters)),
                replaces=tuple(each.key for each in existing),
            )
            if window.kept and not any(each.data.get("window") == window.name for each in existing):
                windows.append(window)
    return windows[:MAX_WINDOWS]


def _groups(records: Iterable[Record], policy: Policy) -> Iterator[list[Record]]:
    """A summary never mixes owners, tickers, tags or kinds of authority."""
    groups = defaultdict(list)
    for record in sorted(records, key=lambda each: (each.known_at, each.observed_at, each.key)):
        if record.branch == MAIN_BRANCH and (SUMMARY_TAG in record.tags or _is_plain_episode(record, policy)):
            tags = frozenset(record.tags) - {SUMMARY_TAG}
            groups[record.scope, record.is_shared, record.ticker, record.origin, tags].append(record)
    yield from groups.values()


def _is_plain_episode(record: Record, policy: Policy) -> bool:
    """What can be replaced, go stale or expire stays whole: inside a summary it would outlive its truth."""
    changeable = record.subject or record.derived_from or record.expires_at or record.valid_from
    has_room_for_a_tag = len(record.tags) < 20 and len("".join([*record.tags, SUMMARY_TAG]).encode()) <= 400
    return (
        (record.memory_type, record.status, record.level, record.about) == ("episodic", "active", 0, None)
        and not changeable
        and has_room_for_a_tag
        and (policy.imported or record.id == record.key)
    )


def _period(record: Record, cutoff: date, *, whole_weeks: bool) -> tuple[int, str] | None:
    day = record.known_at.date()
    if _quarter(day) < _quarter(cutoff):
        return QUARTER, _quarter(day)
    monday = day - timedelta(days=day.weekday())
    if record.level or (whole_weeks and (cutoff - monday).days < 7):
        return None
    return DAYS, f"week of {monday}"


def _quarter(day: date) -> str:
    """In months, because "Q1" would be misread wherever a subject keeps a year of its own."""
    first = (day.month - 1) // 3 * 3 + 1
    return f"{day.year}-{first:02} to {day.year}-{first + 2:02}"


def _window(level: int, label: str, sources: Sequence[Record], routine: Routine, can_rewrite: bool) -> Window | None:
    said = [(passage, record.importance) for record in sources for passage in passages_of(record)]
    kept = [each for each in said if not routine.adds_nothing(*each)] or said[-1:]
    before, after = (sum(len(passage.sentence) for passage, _ in each) for each in (said, kept))
    if not can_rewrite and after > WORTHWHILE * before:
        return None
    is_usual = {(passage.key, passage.number): routine.is_usual(passage, weight) for passage, weight in kept}
    return Window(
        level=level,
        label=label,
        sources=tuple(record.key for record in sources),
        kept=tuple(place for place in is_usual if not is_usual[place]),
        routine=tuple(place for place in is_usual if is_usual[place]),
    )


def _weightiest(quarters: Sequence[Record]) -> list[Passage]:
    said = [passage for record in quarters if not record.data.get(ROUTINE) for passage in passages_of(record)]
    chosen, room = [], OVERVIEW_CHARACTERS
    for passage in sorted(said, key=lambda each: (selection.importance(each.sentence), each.day), reverse=True):
        if len(passage.sentence) <= room:
            chosen.append(passage)
            room -= len(passage.sentence)
    return sorted(chosen, key=lambda each: each.day)
