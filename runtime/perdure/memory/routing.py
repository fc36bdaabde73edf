"""Follows moves that are recorded in the store, so that every process writes to both places and then switches."""

import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from typing import Any, Literal

from sqlalchemy import Connection, insert, select, update

from perdure.core.metering import Meter
from perdure.core.model import Frozen
from perdure.memory import tombstones
from perdure.memory.backend import Backend, MissingIndexError
from perdure.memory.embedding import Embedder
from perdure.memory.learning import queue
from perdure.memory.record import Hit, Record, Scope
from perdure.memory.service import Memory, counterparts
from perdure.memory.upkeep_tables import memory_moves
from perdure.store import fence
from perdure.store.database import Database
from perdure.store.tables import runs

_MOVES = select(memory_moves, runs.c.status).join(runs, runs.c.id == memory_moves.c.run_id).order_by(memory_moves.c.id)


class Place(Frozen):
    """Where memories are kept, in enough detail for a process whose settings do not name it. It holds no secret."""

    name: str
    config: dict[str, Any]
    embedder: dict[str, Any] | None = None


class Move(Frozen):
    run_id: str
    source: Place
    target: Place
    state: Literal["under way", "switched", "abandoned"] = "under way"


def moves(connection: Connection) -> list[Move]:
    found = []
    for row in connection.execute(_MOVES):
        state: Literal["under way", "switched", "abandoned"] = "under way"
        if row.switched:
            state = "switched"
        elif row.status == "cancelled":
            state = "abandoned"
        found.append(Move(run_id=row.run_id, source=row.source, target=row.target, state=state))
    return found


def begin_move(connection: Connection, move: Move) -> None:
    connection.execute(insert(memory_moves), move.model_dump(exclude={"state"}) | {"switched": False})


def switch(connection: Connection, run_id: str) -> None:
    connection.execute(update(memory_moves).filter_by(run_id=run_id).values(switched=True))


class Places:
    """Each place, opened once."""

    def __init__(self, home: Place, opened: Memory, open_place: Callable[[Place], Memory]) -> None:
        self.home = home
        self._open_place = open_place
        self._opened = {home.name: opened}
        self._lock = threading.Lock()

    def open(self, place: Place) -> Memory:
        with self._lock:
            if place.name not in self._opened:
                self._opened[place.name] = self._open_place(place)
            return self._opened[place.name]


class Routed(Memory):
    """Memory that has a store beside it: it honours tombstones and moves."""

    def __init__(self, places: Places, database: Database, meter: Meter | None = None) -> None:
        self._places = places
        self._database = database
        self._meter = meter

    @property
    def backend(self) -> Backend:
        return self.at(self.place).backend

    @property
    def embedder(self) -> Embedder:
        return self.at(self.place).embedder

    @property
    def place(self) -> Place:
        return self._route()[0]

    def at(self, place: Place) -> Memory:
        opened = self._places.open(place)
        return opened.metered(self._meter) if self._meter else opened

    def embedder_for(self, team_id: str) -> Embedder:
        return self.at(self.place).embedder_for(team_id)

    def metered(self, meter: Meter) -> "Routed":
        return Routed(self._places, self._database, meter)

    def search(self, scope: Scope, query: str, **options: Any) -> list[Hit]:
        # Routed once, so that a switch cannot come between embedding the query and comparing it.
        return self.at(self.place).search(scope, query, **options)

    def likeness(self, first: str, second: str) -> float:
        return self.at(self._places.home).likeness(first, second)

    def restore(self, records: Iterable[Record]) -> int:
        records = list(records)
        with self._database.read() as connection:
            fence.check(connection)
        refused = self.erased_among(records)
        records = [record for record in records if record.key not in refused]
        first = self.place
        new = self.at(first).restore(records)
        # Both checks are made again, for a move or an erasure that began while this was being written.
        for other in self._route():
            if other.name != first.name:
                # Read back, because a retry's records carry later times than those that were kept.
                self.at(other).restore(counterparts(self.at(first), records).values())
        late = self.erased_among(records)
        for team_id in {record.team_id for record in records if record.key in late}:
            self.withdraw(team_id, late)
        with self._database.read() as connection:
            is_stale = fence.is_broken(connection)
        if is_stale:
            # Those that were here before, with the times of their first writing, are for the erasure to judge.
            times = {record.key: record.observed_at for record in records}
            for record in counterparts(self.at(first), records).values():
                if record.observed_at == times[record.key]:
                    self.withdraw(record.team_id, [record.key])
            raise fence.ErasedError
        return new

    def erased_among(self, records: Sequence[Record]) -> set[str]:
        return tombstones.barred(self._database, records)

    def discard(self, team_id: str, keys: Collection[str]) -> None:
        """Copies go first: while the original remains, a repeated call can still find what to delete."""
        current = self.place
        for copy in self._copies(current):
            with suppress(MissingIndexError):  # A former index that its owner has since deleted.
                self.at(copy).discard(team_id, keys)
        self.at(current).discard(team_id, keys)
        if keys:
            with self._database.write() as connection:
                queue.drop(connection, team_id, keys)

    def _route(self) -> list[Place]:
        """The place to read, then any that is being filled from it."""
        place = self._places.home
        filling: list[Place] = []
        for move in self._moves():
            if move.source.name == place.name and move.state != "abandoned":
                place, filling = (move.target, []) if move.state == "switched" else (place, [move.target])
        return [place, *filling]

    def _copies(self, current: Place) -> list[Place]:
        named = {place.name: place for move in self._moves() for place in (move.source, move.target)}
        return [place for name, place in named.items() if name != current.name] if current.name in named else []

    def _moves(self) -> list[Move]:
        with self._database.read() as connection:
            return moves(connection)
