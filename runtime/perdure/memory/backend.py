"""What a place to keep memories must do. `Memory` does the rest, and checks scope again on all that comes back."""

from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple, Protocol

from perdure.core.errors import SettingsError
from perdure.memory.pool import Floats, Pool
from perdure.memory.record import Filter, Record, Scope


class MissingIndexError(SettingsError):
    """The settings name an index that is not there."""


class OtherModelError(SettingsError):
    """The stored vectors are another model's."""


class Entry(NamedTuple):
    record: Record
    vectors: Floats
    """One unit vector for each chunk of the text."""


class Query(NamedTuple):
    text: str
    vector: Floats | None
    """None while the embedder is down."""
    model: str


class Candidates(NamedTuple):
    pool: Pool
    similarity: Floats
    """The mean of the cosines of a memory's first chunk and of its best."""
    load: Callable[[Sequence[str]], list[Record]]
    """Returns the records for some of the pool's keys."""


class Page(NamedTuple):
    records: list[Record]
    cursor: str | None
    """Where the next page starts, or None after the last."""


# Finds a team's records by `key`, `id`, `user_id`, `agent_id`, `subject_id`, `ticker`, `run_id`, `about` or
# `derived_from`: those in which that field has any of the values. By `id`, a key matches too.
# Records that a crash left incomplete are included.
Lineage = Callable[[str, Collection[str]], list[Record]]


class Backend(Protocol):
    def initialise(self, team_id: str, dimension: int) -> list[str]:
        """Create whatever is missing, and name what was created."""

    def check(self, team_id: str, dimension: int) -> None: ...

    def model_of(self, team_id: str) -> str | None:
        """The model that embedded the memories among which this team's are kept, if there are any."""

    def put(self, team_id: str, entries: Sequence[Entry]) -> None: ...

    def get(self, team_id: str, keys: Collection[str]) -> list[Record]: ...

    def select(self, scope: Scope, filter: Filter, now: datetime) -> list[Record]:
        """Every record that the scope sees and the filter matches."""

    def candidates(self, scope: Scope, filter: Filter, now: datetime, query: Query, at_least: int) -> Candidates | None:
        """The matching records worth ranking, or None if nothing matches."""

    def on_subjects(self, scope: Scope, subject_keys: Collection[str]) -> list[Record]: ...

    def last_in_thread(self, scope: Scope, thread_key: str) -> str | None:
        """The key of the thread's latest record."""

    def restamp(self, team_id: str, records: Sequence[Record]) -> None:
        """Store the changed status of those of these records that exist."""

    def delete(self, team_id: str, keys: Collection[str]) -> list[Record]:
        """Delete whatever there is of these records, and return it."""

    def of_team(self, team_id: str, *, torn: bool = False) -> list[Record]:
        """All of a team's records, private or not, for upkeep. `torn` adds those that a crash left incomplete."""

    def since(self, team_id: str, moment: datetime) -> list[Record]:
        """For upkeep: at least those stored since then, and every summary and lesson."""

    def lineage(self, team_id: str) -> Lineage:
        """For erasure. It need not see what is written after this call."""

    def page(self, cursor: str | None, size: int) -> Page:
        """Walk every team's records, private or not. For backups and migration only."""


def require_model(stored: str | None, *usable: str) -> None:
    """The first of `usable` is the configured model."""
    if stored and stored not in usable:
        configured = usable[0]
        raise OtherModelError(
            f"These memories were embedded with {stored}, and the configured embedder is {configured}. Vectors of two "
            "models cannot be compared: set the embedder back, or move the memories with `perdure memory migrate`."
        )


def batches(keys: Collection[str], size: int) -> Iterator[list[str]]:
    """Each key once, since a repeated key fails a whole S3 Vectors request."""
    distinct = sorted(set(keys))
    for start in range(0, len(distinct), size):
        yield distinct[start : start + size]
