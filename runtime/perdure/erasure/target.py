"""What is to be erased, and which runs, events and memories are its own."""

from pydantic import model_validator
from sqlalchemy import Connection, func, select

from perdure.core.model import Frozen
from perdure.memory import tombstones
from perdure.memory.backend import Lineage
from perdure.memory.record import Name, Phrase, Record, Scope, Subject, Ticker, Time
from perdure.store import runs
from perdure.store.agent_tables import events
from perdure.store.runs import Run


class Target(Frozen):
    """Every condition must hold, but with `ids` a user or agent only says who is looking."""

    team: Name
    user: Name | None = None
    agent: Name | None = None
    subject: Subject | None = None
    ticker: Ticker | None = None
    thread: Name | None = None
    """That thread of `user`, or the one of that name which has no user."""
    ids: tuple[Phrase, ...] = ()
    said_by: Time | None = None
    """When it first ended, if it is being repeated after a restore. Memories written since then stay."""

    @model_validator(mode="after")
    def _names_something(self) -> "Target":
        if not (self._named or self.ids):
            raise ValueError("Name an id, a user, an agent, a subject or a ticker")
        if self.thread and (self.ids or not self._named.keys() <= {"user", "thread"}):
            raise ValueError("A thread is erased whole. Name only the thread and its user")
        return self

    @property
    def _named(self) -> dict[str, str]:
        return self.model_dump(exclude={"team", "ids", "said_by"}, exclude_none=True)

    def is_only(self, kind: str) -> bool:
        """Whether it is everything of one user, agent, subject or ticker, as `kind` says."""
        return not self.ids and set(self._named) == {kind}

    @property
    def marks(self) -> list[str]:
        """What to refuse while the erasure lasts, beside the keys that it has found."""
        return [tombstones.mark(self.team, kind, value) for kind, value in self._named.items() if self.is_only(kind)]

    def runs(self, connection: Connection) -> list[Run]:
        if self.ids:
            return []
        if self.thread:
            return runs.in_thread(connection, self.team, self.user, self.thread)
        return [
            run
            for run in runs.listing(connection, team=self.team, user=self.user, subject=self.subject, ordered=False)
            if self.agent in (None, run.agent, *run.personas) and self.ticker in (None, (run.subject or "").upper())
        ]

    def events(self, connection: Connection) -> list[str]:
        """Their keys. An event is no agent's, since it may wake several."""
        if self.ids or self.agent or self.thread:
            return []
        query = select(events.c.key).filter_by(
            team=self.team, **self.model_dump(include={"user", "subject"}, exclude_none=True)
        )
        return list(
            connection.scalars(query.where(func.upper(events.c.subject) == self.ticker) if self.ticker else query)
        )

    def memories(self, lineage: Lineage) -> list[Record]:
        if self.ids:
            return [record for record in lineage("id", self.ids) if self.has_memory(record)]
        if self.thread:
            return []  # They are found through its runs.
        fields = {"user_id": self.user, "agent_id": self.agent, "ticker": self.ticker, "subject_id": self.subject}
        field, value = next((field, value) for field, value in fields.items() if value)
        return [record for record in lineage(field, [value]) if self.has_memory(record)]

    def has_memory(self, record: Record) -> bool:
        if record.about or self.ticker not in (None, record.ticker) or self.subject not in (None, record.subject_id):
            return False
        if self.said_by and record.observed_at > self.said_by:
            return False
        if self.ids:
            who = {"user_id": self.user, "agent_id": self.agent, "subject_id": record.subject_id}
            scope = Scope(team_id=self.team, branch=record.branch, **who)
            return scope.sees(record) and (record.id in self.ids or record.key in self.ids)
        return self.user in (None, record.user_id) and self.agent in (None, record.agent_id)
