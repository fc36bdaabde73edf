"""What a memory is, whose it is, and how a caller asks for some."""

from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, Field, JsonValue, StrictStr, ValidationError, field_validator
from pydantic_core import to_json

from perdure.core.errors import InputError, NewerFormatError
from perdure.core.keys import digest
from perdure.core.model import Frozen
from perdure.core.names import DEFAULT_TEAM, MAIN_BRANCH

FORMAT = 2
EVERYONE = "team"
MAX_TEXT = 200_000
SUMMARY_TAG = "perdure:summary"
STATUS_TAG = "perdure:status"
LESSON_TAG = "perdure:lesson"
FACT_TAG = "perdure:fact"
QUOTATION = "quotation"  # In the `data` of a learned fact, the user's words that it rests on.
EXACT_FILTERS = ("agent_id", "user_id", "ticker", "memory_type", "is_shared")

M = TypeVar("M", bound=BaseModel)


def _label(max_bytes: int) -> AfterValidator:
    def check(value: str) -> str:
        if not value.strip() or len(value.encode()) > max_bytes or any(letter < " " for letter in value):
            raise ValueError(f"must be 1 to {max_bytes} bytes of text on one line")
        return value

    return AfterValidator(check)


def _in_utc(moment: datetime) -> datetime:
    if not 1000 <= moment.year <= 9000:
        raise ValueError("must be between the years 1000 and 9000")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


# These limits keep every record inside S3 Vectors' 2 KB of filterable and 40 KB of total metadata, so that whatever
# one back end accepts can move to another.
Name = Annotated[StrictStr, _label(200)]
ShortName = Annotated[StrictStr, _label(64)]
Ticker = Annotated[ShortName, AfterValidator(str.upper)]
Phrase = Annotated[StrictStr, _label(1000)]
Subject = Annotated[StrictStr, Field(min_length=1, max_length=500)]
Time = Annotated[datetime, AfterValidator(_in_utc)]
MemoryType = Literal["episodic", "semantic", "procedural"]
Origin = Literal["correction", "primary", "computed", "user", "model"]
Status = Literal["active", "archived", "stale", "quarantined", "retracted"]
_RECALLED = ("active", "stale")


class Scope(Frozen):
    """The caller's identity. A fork's branch reads `main` and its own, and writes only its own."""

    team_id: Name = DEFAULT_TEAM
    user_id: Name | None = None
    agent_id: Name | None = None
    subject_id: Subject | None = None
    """What the caller's run is about, such as an account. With no user, what it keeps private stays with that."""
    branch: ShortName = MAIN_BRANCH

    sees_every_subject: ClassVar[bool] = False

    @property
    def owners(self) -> list[str]:
        """Whose memories this caller may read."""
        user = [f"user:{self.user_id}"] if self.user_id else []
        agent = [f"agent:{self.agent_id}"] if self.agent_id else []
        subject = [_subject_owner(self.agent_id, self.subject_id)] if self.subject_id else []
        return [EVERYONE, *user, *agent, *subject]

    @property
    def branches(self) -> list[str]:
        return sorted({MAIN_BRANCH, self.branch})

    def sees(self, record: "Record") -> bool:
        is_overseen = self.sees_every_subject and record.subject_id is not None and record.agent_id == self.agent_id
        is_own = record.owner in self.owners or is_overseen
        return record.team_id == self.team_id and is_own and record.branch in self.branches


class Overview(Scope):
    """An operator who looks at an agent's private memories, whichever subjects they belong to."""

    sees_every_subject: ClassVar[bool] = True


def _subject_owner(agent_id: str | None, subject_id: str) -> str:
    return f"subject:{digest(agent_id, subject_id)}"


class Content(Frozen):
    """What a draft and a stored record have in common."""

    text: Annotated[StrictStr, Field(max_length=MAX_TEXT)]
    memory_type: MemoryType = "episodic"
    ticker: Ticker | None = None
    tags: Annotated[tuple[ShortName, ...], Field(max_length=20)] = ()
    subject: Phrase | None = None
    """What the fact is about. A newer memory with the same subject and ticker replaces this one."""
    thread: Phrase | None = None
    """A conversation or document. Its memories, in the order written, give each other context."""

    valid_from: Time | None = None
    """When it became true, if that is not `known_at`."""
    expires_at: Time | None = None

    source: Annotated[StrictStr, _label(2000)] | None = None
    origin: Origin = "user"
    """Sets its authority: a person's correction, primary evidence, code's result, a person's word, a model's."""
    verification: Literal["unverified", "verified", "disputed"] = "unverified"
    importance: Annotated[float, Field(ge=0, le=1)] = 0.5

    derived_from: Annotated[tuple[ShortName, ...], Field(max_length=200)] = ()
    """The keys of the memories that this one was drawn from."""
    level: Annotated[int, Field(ge=0, le=100)] = 0
    """0 for an observation, and one more for each round of summary."""
    status: Status = "active"
    about: ShortName | None = None
    """Set on a record that only changes the status of the record with this key."""
    run_id: ShortName | None = None
    """The run that wrote it."""

    data: dict[str, JsonValue] = Field(default_factory=dict)
    """The caller's own values, stored and returned but never searched."""

    @field_validator("text")
    @classmethod
    def _says_something(cls, text: str) -> str:
        if not text.strip():
            raise ValueError("must not be blank")
        return text

    @field_validator("tags")
    @classmethod
    def _tags_fit(cls, tags: tuple[str, ...]) -> tuple[str, ...]:
        if len("".join(tags).encode()) > 400:
            raise ValueError("must be at most 400 bytes together")
        return tuple(dict.fromkeys(tags))

    @field_validator("data")
    @classmethod
    def _data_fits(cls, data: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if len(to_json(data)) > 12_000:
            raise ValueError("must be at most 12,000 bytes as JSON")
        return data


class Draft(Content):
    """A memory to write. The same draft from the same scope is the same memory, however often it is written."""

    id: Phrase | None = None
    """The caller's own name for it, which search returns."""
    key: Phrase | None = None
    """Identifies the write in place of its content: of drafts with one key, the first is kept."""
    known_at: Time | None = None
    """When it was published, or the as-of time of the run that concluded it. The default is now."""
    is_shared: bool | None = None
    """By default a memory is private to the scope's user or subject if it has one, and the whole team's if not."""

    def is_shared_in(self, scope: Scope) -> bool:
        return not (scope.user_id or scope.subject_id) if self.is_shared is None else self.is_shared


class Record(Content):
    """A stored memory: self-contained. What it says is never changed."""

    format: int = FORMAT
    key: Annotated[StrictStr, Field(pattern=r"^[0-9a-f]{32}$")]
    id: Phrase
    team_id: Name
    user_id: Name | None = None
    agent_id: Name | None = None
    subject_id: Subject | None = None
    """Set only on a memory that is private to that subject."""
    branch: ShortName = MAIN_BRANCH
    is_shared: bool
    known_at: Time
    observed_at: Time
    """When it was written here."""
    previous: ShortName | None = None
    """The key of the memory before it in its thread."""
    model: str
    """The embedding model that made its vectors."""
    changed_to: Status | None = None
    changed_at: Time | None = None
    """These two are copied from the latest status record about it, so that an index can filter on them."""

    @classmethod
    def load(cls, fields: dict[str, Any], what: str = "A stored memory") -> "Record":
        found = fields.get("format", FORMAT)
        if isinstance(found, int) and found > FORMAT:
            raise NewerFormatError(what, found, FORMAT)
        return checked(cls, fields, what)

    def dump(self) -> dict[str, Any]:
        return {"format": self.format, **self.model_dump(mode="json", exclude_defaults=True)}

    @property
    def scope(self) -> Scope:
        """Who wrote it."""
        return Scope(**{name: getattr(self, name) for name in Scope.model_fields})

    @property
    def owner(self) -> str:
        if self.is_shared:
            return EVERYONE
        if self.user_id:
            return f"user:{self.user_id}"
        return _subject_owner(self.agent_id, self.subject_id) if self.subject_id else f"agent:{self.agent_id or ''}"

    @property
    def subject_key(self) -> str | None:
        return digest(self.ticker, " ".join(self.subject.casefold().split())) if self.subject else None

    @property
    def thread_key(self) -> str | None:
        return digest(self.owner, self.thread) if self.thread else None

    @property
    def true_from(self) -> tuple[datetime, datetime]:
        """Orders the statements on one matter."""
        return self.valid_from or self.known_at, self.known_at

    @property
    def quotation(self) -> str | None:
        found = self.data.get(QUOTATION) if FACT_TAG in self.tags else None
        return found if isinstance(found, str) else None

    @property
    def words(self) -> str:
        """What was really said. A learned fact's text is a model's wording of it."""
        return self.quotation or self.text

    @property
    def speaks_as(self) -> Origin:
        return "user" if self.quotation else self.origin

    @property
    def is_recallable(self) -> bool:
        """At some time: until `recalled_until`, if it has one."""
        return self.about is None and (self.status in _RECALLED or self.changed_to in (*_RECALLED, "archived"))

    @property
    def recalled_until(self) -> datetime | None:
        retired_at = None if self.changed_to in _RECALLED else self.changed_at
        return min(filter(None, (self.expires_at, retired_at)), default=None)

    def status_at(self, moment: datetime | None) -> Status:
        pending = moment is not None and self.changed_at is not None and moment < self.changed_at
        return self.status if pending else self.changed_to or self.status


class Filter(Frozen):
    """Narrows what a scope may see; it can never widen it. Every condition that is given must hold."""

    agent_id: Name | None = None
    user_id: Name | None = None
    ticker: Ticker | None = None
    memory_type: MemoryType | None = None
    is_shared: bool | None = None
    tags: Annotated[tuple[ShortName, ...], Field(max_length=20)] = ()
    known_from: Time | None = None
    known_by: Time | None = None
    """Answer as of this time: nothing later is returned, replaces anything, or has expired."""
    history: bool = False
    """Also return what has been replaced, has expired or is no longer active."""

    def matches(self, record: Record, now: datetime) -> bool:
        expired = (until := record.recalled_until) is not None and until <= (self.known_by or now)
        return (
            all(getattr(self, name) in (None, getattr(record, name)) for name in EXACT_FILTERS)
            and set(self.tags) <= set(record.tags)
            and (self.known_from is None or record.known_at >= self.known_from)
            and (self.known_by is None or record.known_at <= self.known_by)
            and (self.history or (record.is_recallable and not expired))
        )


class Weights(Frozen):
    """What each quality adds to a score at its best. A good match has 3 to 10 for its relevance."""

    recency: Annotated[float, Field(ge=0, le=100)] = 0.2
    importance: Annotated[float, Field(ge=0, le=100)] = 1.0
    authority: Annotated[float, Field(ge=0, le=100)] = 1.0
    half_life_days: Annotated[float, Field(gt=0)] = 90


class Retention(Frozen):
    """Days until what a persona says stops being recalled. None is for ever."""

    price: Annotated[float, Field(gt=0, le=36_500)] | None = 5
    event: Annotated[float, Field(gt=0, le=36_500)] | None = None
    fact: Annotated[float, Field(gt=0, le=36_500)] | None = None


class Hit(Frozen):
    record: Record
    score: float
    parts: dict[str, float]
    """What the score is the sum of."""
    stale: bool = False
    """Something that it was drawn from has since been replaced or retracted."""
    conflicts: tuple[Record, ...] = ()
    """What else stands on its subject, where time does not settle which is right."""

    def plus(self, part: str, value: float) -> "Hit":
        return self.model_copy(update={"score": self.score + value, "parts": self.parts | {part: value}})


def checked(model: type[M], fields: object, what: str) -> M:
    """Validate what came from outside. The error names the fields and not their values, which may be secret."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        faults = [
            ": ".join(filter(None, [".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")]))
            for fault in error.errors()[:3]
        ]
        raise InputError(f"{what} cannot be used. {'; '.join(faults)}. Correct it and try again.") from None
