"""Follows a target through the store: empties what it owns, and cuts it out of whatever was shown any of that."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, select, update

from perdure.agents import registry
from perdure.core.model import Frozen
from perdure.erasure import files, readers, tables
from perdure.erasure.cutting import Cutter, Shown, lines_in
from perdure.erasure.memories import Remains, cut_copy
from perdure.erasure.notes import cut_digests
from perdure.erasure.target import Target
from perdure.memory import tombstones
from perdure.memory.backend import Lineage
from perdure.memory.record import Record
from perdure.store import runs, threads
from perdure.store.agent_tables import events, outbox, rounds, wakeups
from perdure.store.notes import Note
from perdure.store.runs import UNFINISHED, Run
from perdure.store.schema import ERASED
from perdure.store.tables import attempts, notes, states
from perdure.store.thread_tables import messages, thread_summaries, timers

_COUNTED = {outbox.name: "messages", messages.name: "thread_messages", timers.name: "timers"}


class Counts(Frozen):
    memories: int = 0
    derived: int = 0
    """Summaries, conclusions and answers that drew on them."""
    runs: int = 0
    cancelled_runs: int = 0
    notes: int = 0
    files: int = 0
    events: int = 0
    messages: int = 0
    """Those that were to be delivered."""
    thread_messages: int = 0
    timers: int = 0
    cut_runs: int = 0
    """These four belong to others, and lose only what they had from the target."""
    cut_memories: int = 0
    cut_notes: int = 0
    cut_digests: int = 0
    dropped_approvals: int = 0
    """Requests by those runs that held the text, and are withdrawn."""


class Sweep:
    """It remembers what it has found, so that a second pass catches what was written during the first."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._erases_names = bool(target.user or target.subject or target.thread)
        self.doomed: dict[str, Record] = {}
        self.replacements: dict[str, Record] = {}
        """By the key of a doomed memory, the part of it that stays."""
        self.own_runs: set[str] = set()
        self.changed_notes: dict[str, tuple[Note, Note | None]] = {}
        self._named: set[str] = set()
        self._own_events: set[str] = set()
        # By the key of a memory, file or note, what its readers were shown.
        self._lost: dict[str, set[Shown]] = defaultdict(set)
        self._shown: dict[str, set[Shown]] = defaultdict(set)
        self._handled: dict[str, set[Shown | str]] = defaultdict(set)
        self._cutters: dict[str, list[Cutter]] = defaultdict(list)
        self._digest_cuts: dict[str, Callable[[str], str] | None] = {}
        self._files: set[files.Place] = set()
        self._cut_runs: set[str] = set()
        self._tally = Counter[str]()
        self._threads: dict[str, list[Run]] = {}
        self._stale_summaries: set[tuple[str, int]] = set()

    @property
    def size(self) -> int:
        """It grows whenever a pass finds something."""
        found = (self.doomed, self.own_runs, self._own_events, *self._handled.values(), *self._lost.values())
        return sum(map(len, found)) + sum(len(each.text) for each in self.replacements.values())

    @property
    def counts(self) -> Counts:
        memories = [record for record in self.doomed.values() if not record.about]
        own = sum(not each.level and (each.key in self._named or each.run_id in self.own_runs) for each in memories)
        return Counts(
            memories=own,
            derived=len(memories) - own - len(self.replacements),
            runs=len(self.own_runs),
            notes=sum(left is None for _, left in self.changed_notes.values()),
            files=len(self._files),
            cut_runs=len(self._cut_runs),
            cut_memories=len(self.replacements),
            cut_notes=sum(left is not None for _, left in self.changed_notes.values()),
            **self._tally,
        )

    @property
    def remains(self) -> Remains:
        return Remains(doomed=tuple(self.doomed), replacements=self.replacements)

    def go(
        self,
        connection: Connection,
        lineage: Lineage,
        *,
        runs_too: Iterable[Run] = (),
        records_too: Iterable[Record] = (),
    ) -> None:
        """One pass. It changes the store, and only notes what is to change in memory and in the home's files."""
        target = self.target
        found = {run.id: run for run in (*target.runs(connection), *runs_too) if run.id not in self.own_runs}
        self.own_runs |= found.keys()
        for key in set(target.events(connection)) - self._own_events:
            self._own_events.add(key)
            self._empty_events(connection, events.c.key == key)
        for run_id in sorted(found):
            self._empty_run(connection, runs.count_erasure(connection, run_id))
        self._empty_the_rest(connection)
        for record in (*target.memories(lineage), *records_too):
            self._take_named(record)
        size = None
        while size != (size := self.size):
            self._follow_memories(lineage)
            self._find_readers(connection)
            for run_id in sorted(self._shown.keys() - self.own_runs):
                self._cut_run(connection, lineage, run_id)
        # Only now, since what they lost to the cuts had to be followed into the runs that read them.
        for thread, since in self._stale_summaries:
            threads.drop_summaries(connection, thread, since)
        self._threads.clear()
        self._tally["cut_digests"] += cut_digests(connection, target, self._digest_cuts)

    def _empty_run(self, connection: Connection, run: Run) -> None:
        """Spend, times and statuses stay, so that budgets and histories still add up."""
        with_names = self._erases_names
        said = threads.entries_of_run(connection, run.id) if run.thread else []
        if not (self.target.is_only("user") or self.target.thread):  # Otherwise all of its thread goes.
            self._tell_thread(connection, run, [Shown(_said_in(each.text, each.details)) for each in said])
        for key, note in connection.execute(select(timers.c.id, timers.c.note).filter_by(run_id=run.id)).all():
            self._lost[key].add(Shown(note))
        self._lose_lines(*files.cut_lines(connection, run.id, None, with_names=with_names))
        self._delete_notes(connection, notes.c.run_id == run.id)
        for key, entry in connection.execute(select(states.c.id, states.c.entry).filter_by(run_id=run.id)).all():
            self._lost[key].add(Shown("\n".join(lines_in(entry.get("value"))), is_certain=False))
        self._empty_events(connection, events.c.run_id == run.id)
        if run.status in UNFINISHED:
            self._tally["cancelled_runs"] += 1
            runs.change(connection, run.id, status="cancelled", cause=None, wake_at=None)
            registry.nudge(connection, run.team, run.agent or "")
        # A model chooses the names of the tools that it calls, real or not.
        connection.execute(update(attempts).filter_by(run_id=run.id, kind="tool").values(name=ERASED))
        for table, ownership in tables.declared():
            if ownership.run:
                count = tables.empty(connection, table, table.c[ownership.run] == run.id, with_names=with_names)
                if counted := _COUNTED.get(table.name):
                    self._tally[counted] += count
        if run.thread:
            threads.delete_if_empty(connection, threads.of_run(run))

    def _empty_events(self, connection: Connection, rows: ColumnElement[bool]) -> None:
        for event in connection.execute(select(events).where(rows)).all():
            self._tally["events"] += bool(event.envelope)
            self._tell_woken(connection, event, {})
            waiting = update(wakeups).filter_by(event=event.key, state="pending")
            connection.execute(waiting.values(state="refused", detail="Its event was erased."))
        tables.empty(connection, events, rows, with_names=self._erases_names)

    def _empty_the_rest(self, connection: Connection) -> None:
        """What the target owns that belongs to no run."""
        target = self.target
        for kind in filter(target.is_only, ("user", "subject")):
            name = getattr(target, kind)
            self._files |= files.delete_owned(connection, target.team, f"{kind}:{name}")
            waiting = update(wakeups).filter_by(team=target.team, state="pending", **{kind: name})
            connection.execute(waiting.values(state="refused"))
            for table, ownership in tables.declared():
                if column := getattr(ownership, kind):
                    rows = (table.c.team == target.team) & (table.c[column] == name)
                    tables.empty(connection, table, rows, with_names=True)
        if target.is_only("ticker"):
            self._delete_notes(connection, (notes.c.team == target.team) & (notes.c.label == target.ticker))
        if target.is_only("agent"):
            own = {"team": target.team, "agent": target.agent}
            connection.execute(
                update(rounds).filter_by(**own).where(rounds.c.digest.is_not(None)).values(digest=ERASED)
            )
            self._tally["messages"] += connection.execute(outbox.delete().filter_by(**own)).rowcount

    def _delete_notes(self, connection: Connection, rows: ColumnElement[bool]) -> None:
        for row in connection.execute(notes.delete().where(rows).returning(notes)).all():
            self.changed_notes[row.id], self._digest_cuts[row.id] = (Note(**row._mapping), None), None

    def _take_named(self, record: Record) -> None:
        self._named.add(record.key)
        self._take(record, None)
        # The run that wrote it holds the text as well. What code computed, it did not compute from memory.
        if record.run_id and record.origin in ("user", "model"):
            self._shown[record.run_id].add(Shown(record.text, is_request=record.origin == "user"))

    def _take(self, record: Record, left: Record | None, others: str = "") -> None:
        """Doom the record, and keep `left` in its place. `others` is what its spared sources say."""
        self.doomed[record.key] = record
        self.replacements.pop(record.key, None)
        if left:
            self.replacements[record.key] = left
        if not record.about:
            self._lost[record.key].add(Shown(record.text, left.text if left else others))

    def _follow_memories(self, lineage: Lineage) -> None:
        for record in lineage("run_id", self.own_runs):
            self._take(record, None)
        for record in lineage("run_id", self._cutters.keys() - self.own_runs):
            is_taken = record.key in self.doomed and record.key not in self.replacements
            if record.origin == "model" and not is_taken:
                left = cut_copy(record, self._cutters[record.run_id or ""])
                if left is not record:
                    self._take(record, left)
        for record in lineage("about", self.doomed):
            self._take(record, None)
        for record in lineage("derived_from", self.doomed):
            if record.key in self.doomed:
                continue
            sources = lineage("key", record.derived_from) if record.level else []
            others = [each.text for each in sources if each.key not in self.doomed]
            others += [shown.after for each in sources for shown in self._lost.get(each.key, ())]
            self._take(record, None, "\n".join(others))

    def _find_readers(self, connection: Connection) -> None:
        for use in tombstones.uses_of(connection, self._lost):
            if use.run_id in self.own_runs:
                continue
            if left := self.replacements.get(use.key):  # A later erasure may cut more from what is left.
                tombstones.add_uses(connection, use.run_id, [left.key], use.place)
            if use.place in (None, tombstones.IN_REQUEST):
                in_request = use.place is not None
                self._shown[use.run_id] |= {each._replace(is_request=in_request) for each in self._lost[use.key]}
            elif use.place not in self._handled[use.run_id]:
                self._handled[use.run_id].add(use.place)
                self._cut_runs.add(runs.count_erasure(connection, use.run_id).id)
                readers.drop_place(connection, use.run_id, use.place)
        if under_tickers := [record.text for record in self.doomed.values() if record.ticker and record.is_shared]:
            for use in tombstones.uses_of(connection, [tombstones.UNTRACED]):
                self._shown[use.run_id] |= {Shown(each, is_certain=False, is_request=True) for each in under_tickers}

    def _cut_run(self, connection: Connection, lineage: Lineage, run_id: str) -> None:
        # All of it together, each time: two texts that hold the same word would otherwise each vouch for the other.
        if (shown := set(self._shown[run_id])) <= self._handled[run_id]:
            return
        self._handled[run_id] |= shown
        if not runs.listing(connection, id=run_id, team=self.target.team):
            return  # An imported memory may name a run that was never here.
        for fork in runs.listing(connection, forked_from=run_id, ordered=False):
            self._shown[fork.id] |= shown
        run = runs.count_erasure(connection, run_id)
        recalled = lineage("key", tombstones.used_by(connection, run_id))
        intact = [record.text for record in recalled if record.key not in self.doomed]
        if (cut := readers.cut_run(connection, run, shown, intact)) is None:
            return
        self._tally["dropped_approvals"] += cut.withdrawn
        self._cutters[run_id].append(cut.cutter)
        self._cut_runs.add(run_id)
        self._lose_lines(*files.cut_lines(connection, run_id, cut.cutter.cut))
        lost = [
            Shown(_said_in(row.text, row.details), _said_in(new.get("text", row.text), new.get("details", row.details)))
            for row, new in cut.rows[messages.name]
        ]
        lost += [Shown(row.text, new["text"]) for row, new in cut.rows[thread_summaries.name]]
        self._tell_thread(connection, run, [each for each in lost if each.before != each.after])
        for timer, values in cut.rows[timers.name]:
            self._lost[timer.id].add(Shown(timer.note, values["note"]))
        for event, values in cut.rows[events.name]:
            self._tell_woken(connection, event, values["envelope"])
        for entry, values in cut.rows[states.name]:
            self._lost[entry.id] |= _differences(entry.entry, values["entry"])
        for note, values in cut.rows[notes.name]:
            first = self.changed_notes.get(note.id, (Note(**note._mapping), None))[0]
            self.changed_notes[note.id] = first, Note(**{**note._mapping, **values})
            self._digest_cuts[note.id] = cut.cutter.quotations()
            self._lost[note.id] |= _differences(note.data, values.get("data", note.data))

    def _lose_lines(self, places: set[files.Place], lost: dict[str, set[Shown]]) -> None:
        self._files |= places
        for key, lines in lost.items():
            self._lost[key] |= lines

    def _tell_thread(self, connection: Connection, run: Run, shown: Collection[Shown]) -> None:
        """Later runs may have been shown its messages, and a summary may have them in other words."""
        if not (run.thread and shown):
            return
        if (thread := threads.of_run(run)) not in self._threads:
            self._threads[thread] = runs.in_thread(connection, run.team, run.user, run.thread)
        self._stale_summaries.add((thread, threads.position(connection, run)))
        uncertain = {each._replace(is_certain=False) for each in shown}
        for later in (each for each in self._threads[thread] if each.created_at > run.created_at):
            self._shown[later.id] |= uncertain

    def _tell_woken(self, connection: Connection, event: Row[Any], left: dict[str, Any]) -> None:
        shown = Shown(_text(event.envelope.get("data")), _text(left.get("data")), is_certain=False, is_request=True)
        # A run that was replaced has handed its wake-up on, and is known only by its use of the event.
        self._lost[event.key].add(shown)
        for run_id in connection.scalars(select(wakeups.c.run_id).filter_by(event=event.key)).all():
            if run_id:
                self._shown[run_id].add(shown)


def _said_in(text: str, details: dict[str, Any]) -> str:
    return "\n".join([text, *(call["arguments"] for call in details.get("tool_calls", ()))])


def _differences(before: object, after: object) -> set[Shown]:
    return {Shown(*pair) for pair in zip(lines_in(before), lines_in(after), strict=True) if pair[0] != pair[1]}


def _text(value: object) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
