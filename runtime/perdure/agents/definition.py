"""An agent: a pipeline with its subjects, what wakes it, what it may spend and where its results go."""

import re
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, field_validator, model_validator

from perdure.agents.cron import Schedule
from perdure.budget.caps import Budget
from perdure.core.model import Frozen
from perdure.core.names import Name

FORMAT = 1
FILING_EVENTS = "dev.perdure.edgar."

MessageKind = Literal["digest", "result", "alert"]


def _from_the_environment(value: str) -> str:
    if not re.fullmatch(r"\$\{\w+\}", value):
        raise ValueError(
            "this is a secret, and agents are stored and shown. Write `${NAME}`, and export NAME for `perdure up`"
        )
    return value


def _web_address(value: str) -> str:
    if not re.fullmatch(r"\$\{\w+\}|https?://[^\s/@]+(/\S*)?", value):
        raise ValueError("give an http(s) URL with no password in it, or `${NAME}` for one that is secret")
    return value


def _as_list(value: object) -> object:
    if isinstance(value, list | tuple) and any(isinstance(each, bool) for each in value):
        raise ValueError("YAML reads a bare ON, OFF, YES or NO as true or false. Put it in quotes")
    return [value] if isinstance(value, str) else value


Secret = Annotated[str, AfterValidator(_from_the_environment)]
Line = Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,200}$", coerce_numbers_to_str=True)]
Lines = Annotated[tuple[Line, ...], BeforeValidator(_as_list)]


class OnEvent(Frozen):
    event: Line = Field(description="A CloudEvents type. In this and the next two, `*` stands for anything.")
    subject: Line = "*"
    source: Line = "*"
    debounce_seconds: float = Field(default=0, ge=0, le=86_400, description="Gather a subject's events for this long.")

    def matches(self, kind: str, subject: str, source: str) -> bool:
        pairs = ((kind, self.event), (subject, self.subject), (source, self.source))
        return all(fnmatchcase(value, pattern.replace("[", "[[]")) for value, pattern in pairs)


class OnEarnings(Frozen):
    earnings: Literal[True] = Field(description="Watch EDGAR for the subjects' releases, reports and amendments.")
    poll_seconds: float = Field(default=120, ge=0.1, le=86_400, description="The pause between polls.")


class Target(Frozen):
    only: tuple[MessageKind, ...] = Field(default=("digest", "result", "alert"), description="What is sent here.")


class Folder(Target):
    folder: str = Field(min_length=1, description="A Markdown file for each message.")


class Webhook(Target):
    webhook: Annotated[str, AfterValidator(_web_address)] = Field(description="Gets each message as a CloudEvent.")
    secret: Secret = Field(description="Signs it.")


class Slack(Target):
    slack: Secret = Field(description="An incoming webhook's URL.")


class Smtp(Target):
    smtp: Line = Field(description="The mail server's host.")
    port: int = Field(default=587, gt=0, lt=65_536)
    security: Literal["starttls", "tls", "none"] = "starttls"
    sender: Line
    to: Lines = Field(min_length=1)
    username: Line | None = None
    password: Secret | None = None


def _by_key(what: str, *keys: str) -> Discriminator:
    def tag(value: Any) -> str | None:
        given = value if isinstance(value, dict) else getattr(value, "__dict__", {})
        return next((f"[{key}]" for key in keys if key in given), None)

    return Discriminator(
        tag, custom_error_type=what, custom_error_message=f"a {what} has one of the keys {', '.join(keys)}"
    )


Trigger = Annotated[
    Annotated[Schedule, Tag("[cron]")] | Annotated[OnEvent, Tag("[event]")] | Annotated[OnEarnings, Tag("[earnings]")],
    _by_key("trigger", "cron", "event", "earnings"),
]
Delivery = Annotated[
    Annotated[Folder, Tag("[folder]")]
    | Annotated[Webhook, Tag("[webhook]")]
    | Annotated[Slack, Tag("[slack]")]
    | Annotated[Smtp, Tag("[smtp]")],
    _by_key("delivery", "folder", "webhook", "slack", "smtp"),
]


class Agent(Frozen):
    kind: Literal["agent"] = "agent"
    format: int = Field(default=FORMAT, ge=1, le=FORMAT, description="The version of this format.")
    name: Name = Field(description="Unique in its team.")
    pipeline: Lines = Field(min_length=1, description="Persona names, or `coverage`.")
    subjects: Lines = Field(
        default=(), max_length=20_000, description="Each gets runs of its own. Tickers, for coverage."
    )
    watchlist: str | None = Field(default=None, description="A file of more subjects, read when the agent is applied.")
    edgar: str | None = Field(default=None, description="A folder or URL to read filings from. Default: the setting.")
    input: str = Field(default="", max_length=100_000, description="What each run is asked, before why it woke.")
    triggers: tuple[Trigger, ...] = Field(default=(), max_length=100, description="With none, only a person wakes it.")
    budget: Budget = Budget()
    deliver: tuple[Delivery, ...] = Field(
        default=(), max_length=20, description="Where digests, results and alerts go."
    )
    concurrency: int = Field(default=8, ge=1, le=100, description="Runs at once.")
    wakeups_per_hour: int = Field(default=3600, ge=1, description="Runs that events may start. Further events wait.")
    chain_depth: int = Field(
        default=5, ge=0, description="How many agents' runs may lie behind an event that wakes it."
    )
    digest_seconds: float = Field(
        default=1800, gt=0, le=86_400, description="The digest leaves this long after a tick at the latest."
    )

    @model_validator(mode="before")
    @classmethod
    def _without_empty_keys(cls, values: Any) -> Any:
        return (
            {key: value for key, value in values.items() if value is not None} if isinstance(values, dict) else values
        )

    @field_validator("subjects")
    @classmethod
    def _distinct(cls, subjects: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(subjects))

    @property
    def schedules(self) -> list[Schedule]:
        return [trigger for trigger in self.triggers if isinstance(trigger, Schedule)]

    @property
    def poll_seconds(self) -> float | None:
        return min((each.poll_seconds for each in self.triggers if isinstance(each, OnEarnings)), default=None)

    @property
    def listeners(self) -> list[OnEvent]:
        filings = [OnEvent(event=f"{FILING_EVENTS}*")] if self.poll_seconds else []
        return [trigger for trigger in self.triggers if isinstance(trigger, OnEvent)] + filings

    @property
    def is_coverage(self) -> bool:
        return self.pipeline == ("coverage",)

    def definition(self) -> dict[str, Any]:
        return {"kind": self.kind, "format": self.format, **self.model_dump(mode="json", exclude_defaults=True)}
