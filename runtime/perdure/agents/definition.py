"""An agent: a pipeline with its subjects, what wakes it, what it may spend and where its results go."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self, Union

from pydantic import Field, ModelWrapValidatorHandler, PrivateAttr, Tag, create_model, field_validator, model_validator

from perdure.agents.cron import Schedule
from perdure.budget.caps import Budget
from perdure.core import applications
from perdure.core.errors import InputError
from perdure.core.model import Frozen, Line, Lines, by_key
from perdure.core.names import Name
from perdure.delivery.targets import Delivery
from perdure.engine import pipelines
from perdure.engine.pipelines import Pipeline
from perdure.engine.services import Services
from perdure.personas.persona import Persona
from perdure.store.runs import Run
from perdure.tools.references import Reference, is_importable

FORMAT = 1


class OnEvent(Frozen):
    event: Line = Field(description="A CloudEvents type. In this and the next two, `*` stands for anything.")
    subject: Line = Field(default="*", description="The subjects of the events that it hears.")
    source: Line = Field(default="*", description="Their sources.")
    debounce_seconds: float = Field(default=0, ge=0, le=86_400, description="Gather a subject's events for this long.")

    def matches(self, kind: str, subject: str, source: str) -> bool:
        pairs = ((kind, self.event), (subject, self.subject), (source, self.source))
        return all(fnmatchcase(value, pattern.replace("[", "[[]")) for value, pattern in pairs)


class PolledTrigger(Frozen):
    """The base of an event source's trigger. The first key that a subclass adds is the one that names it."""

    poll_seconds: float = Field(
        default=120, ge=0.1, le=86_400, description="From one poll to the next. At least half of it is a pause."
    )


class Occurrence(NamedTuple):
    """Something that a poll finds. It becomes an event the first time that its `key` is found."""

    key: str
    type: str
    data: Any = None
    at: datetime | None = None
    """The latest that it can have happened. With a feed, what came before a subject was watched is no news."""


class Changes(NamedTuple):
    """What a look at a feed finds."""

    subjects: Mapping[str, Sequence[str]]
    """Those to poll, most urgent first, each with the keys that its poll should show."""
    cursor: Any
    """JSON, which the next look is given."""
    failures: Sequence[str] = ()
    """What could not be read. The cursor must not have passed it, unless a later look will make up for it."""


class Findings(NamedTuple):
    """What the poll of a subject that a feed has named finds."""

    occurrences: Iterable[Occurrence]
    missing: Sequence[str] = ()
    """Those of the announced keys that the source does not show yet."""
    again: bool = False
    """Whether more is awaited, which the feed will not announce."""


@dataclass(frozen=True, kw_only=True)
class Feed:
    """Tells which subjects have changed, so that only those are polled."""

    read: Callable[[Services, Run, "Agent", Any], Changes | None]
    """Takes the last cursor, which is None at first. Returns None to have every subject polled instead."""
    poll: Callable[[Services, Run, Sequence[str]], Findings]
    """As the source's own `poll`, and is also given the keys that were announced."""


@dataclass(frozen=True, kw_only=True)
class EventSource:
    """Something outside that an application polls, for each subject of each agent that has its trigger."""

    name: str
    """The `source` of its events."""
    trigger: type[PolledTrigger]
    types: str
    """A pattern that the types of its events match, such as `com.example.shop.*`."""
    poll: Callable[[Services, Run], Iterable[Occurrence]]
    """Given the run that a subject would get, returns what is recent. A subject's first poll raises no event."""
    looks_for: str = "news"
    """What an alert says that the agent could not check for."""
    feed: Feed | None = None

    @property
    def key(self) -> str:
        return next(name for name in self.trigger.model_fields if name not in PolledTrigger.model_fields)


class AgentKeys(Frozen):
    """An application's own keys of an agent. Each needs a default."""

    run_options: ClassVar[tuple[str, ...]] = ()
    """The keys whose values go into the options of the agent's runs."""

    def resolve(
        self, services: Services, folder: Path, at: Callable[[str], AbstractContextManager[None]]
    ) -> dict[str, Any]:
        """The keys to change as the agent, which is `self`, is applied from `folder`.

        An InputError that is raised under `at(key)` gives that key's line.
        """
        return {}


_TRIGGERS = Field(default=(), max_length=100, description="With none, only a person wakes it.")


class Agent(Frozen):
    """A pipeline that starts its own runs. It takes the keys of an agent's YAML, with those that applications add.

    In Python, `pipeline` may hold Personas and functions themselves.
    """

    _personas: tuple[Persona, ...] = PrivateAttr(default=())

    kind: Literal["agent"] = "agent"
    format: int = Field(default=FORMAT, ge=1, le=FORMAT, description="The version of this format.")
    name: Name = Field(description="Unique in its team.")
    pipeline: Lines = Field(
        min_length=1,
        max_length=pipelines.MOST_STAGES,
        description="Persona names and `module:function`s, or an application's pipeline.",
    )
    import_paths: tuple[str, ...] = Field(
        default=(), description="Where the functions' modules are. Default: beside the file."
    )
    subjects: Lines = Field(default=(), max_length=20_000, description="Each gets runs of its own.")
    input: str = Field(default="", max_length=100_000, description="What each run is asked, before why it woke.")
    triggers: tuple[Schedule | OnEvent | PolledTrigger, ...] = _TRIGGERS
    budget: Budget = Field(default=Budget(), description="Its caps.")
    deliver: tuple[Delivery, ...] = Field(
        default=(), max_length=20, description="Where digests, results and alerts go."
    )
    concurrency: int = Field(default=8, ge=1, le=100, description="Runs at once.")
    wakeups_per_hour: int = Field(default=3600, ge=1, description="Runs that events may start. Further events wait.")
    chain_depth: int = Field(
        default=5, ge=0, description="How many agents' runs may lie behind an event that wakes it."
    )
    silent_after_seconds: float | None = Field(
        default=None, ge=1, le=400 * 86_400, description="Alert if nothing has woken it for this long."
    )
    digest_seconds: float = Field(
        default=1800, gt=0, le=86_400, description="The digest leaves this long after a tick at the latest."
    )

    def __new__(cls, /, **_keys: Any) -> Self:
        """An instance is of the subclass that has the installed applications' keys too."""
        return super().__new__(agent_type() if cls is Agent else cls)  # type: ignore[return-value]

    @classmethod
    def model_validate(cls, obj: Any, **options: Any) -> Self:
        return super(Agent, agent_type()).model_validate(obj, **options)  # type: ignore[return-value]

    @model_validator(mode="wrap")
    @classmethod
    def _from_objects(cls, values: Any, build: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(values, dict):
            return build(values)
        values = {key: value for key, value in values.items() if value is not None}
        given = values.get("pipeline")
        stages = [given] if callable(given) or isinstance(given, Persona) else given
        if not isinstance(stages, list | tuple):
            return build(values)
        names = [_name_of(each) for each in stages]
        folders = [each.folder for each in names if isinstance(each, Reference) and each.folder]
        if folders:
            values["import_paths"] = list(dict.fromkeys([*values.get("import_paths", ()), *folders]))
        agent = build(values | {"pipeline": names})
        agent._personas = tuple(each for each in stages if isinstance(each, Persona))
        return agent

    @field_validator("subjects")
    @classmethod
    def _distinct(cls, subjects: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(subjects))

    @property
    def schedules(self) -> list[Schedule]:
        return [trigger for trigger in self.triggers if isinstance(trigger, Schedule)]

    @property
    def personas(self) -> tuple[Persona, ...]:
        """Those that were given whole in `pipeline`, and are applied with it."""
        return self._personas

    @property
    def poll_seconds(self) -> float | None:
        return min((each.poll_seconds for each in self.triggers if isinstance(each, PolledTrigger)), default=None)

    @property
    def sources(self) -> list[EventSource]:
        known = applications.provided("event_sources")
        return [source for source in known if any(isinstance(each, source.trigger) for each in self.triggers)]

    @property
    def listeners(self) -> list[OnEvent]:
        polled = [OnEvent(event=source.types) for source in self.sources]
        return [trigger for trigger in self.triggers if isinstance(trigger, OnEvent)] + polled

    @property
    def named_pipeline(self) -> Pipeline | None:
        return pipelines.find(self.pipeline)

    @property
    def reads_only_subjects(self) -> bool:
        """If so, its runs have no text and no user."""
        return bool(self.named_pipeline and self.named_pipeline.subject)

    @property
    def options(self) -> dict[str, Any]:
        """What it sets of its runs' options."""
        keys = [key for each in applications.provided("agent_keys") for key in each.run_options]
        return self.model_dump(mode="json", include=set(keys), exclude_none=True)

    def subjects_named(self, name: str) -> Sequence[str]:
        """Those of its subjects that are `name` in any case."""
        return _by_name(self.subjects).get(name.casefold(), ())

    def definition(self) -> dict[str, Any]:
        return {"kind": self.kind, "format": self.format, **self.model_dump(mode="json", exclude_defaults=True)}


@cache
def agent_type() -> type[Agent]:
    """`Agent`, with the keys and triggers of every installed application."""
    kinds: dict[str, type[Frozen]] = {"cron": Schedule, "event": OnEvent}
    kinds |= {source.key: source.trigger for source in applications.provided("event_sources")}
    members: Any = tuple(Annotated[kind, Tag(f"[{key}]")] for key, kind in kinds.items())
    trigger: Any = Annotated[Union[members], by_key("trigger", *kinds)]  # noqa: UP007
    bases = (Agent, *applications.provided("agent_keys"))
    return create_model("Agent", __base__=bases, __module__=__name__, triggers=(tuple[trigger, ...], _TRIGGERS))


@lru_cache(maxsize=1024)
def _by_name(subjects: tuple[str, ...]) -> Mapping[str, Sequence[str]]:
    found: dict[str, list[str]] = {}
    for subject in subjects:
        found.setdefault(subject.casefold(), []).append(subject)
    return found


def _name_of(stage: object) -> object:
    if isinstance(stage, Persona):
        return stage.name
    if not callable(stage):
        return stage
    if not is_importable(reference := Reference.to(stage)):
        raise InputError(
            f"`{reference}` is a closure or a method, and an agent's runs are done by `perdure up`. "
            "Use a function at the top level of a module."
        )
    return reference
