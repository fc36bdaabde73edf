"""Where an agent's messages can go."""

import re
from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import AfterValidator, AliasChoices, Field, Tag

from perdure.core import extras
from perdure.core.model import Frozen, Line, Lines, by_key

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


Secret = Annotated[str, AfterValidator(_from_the_environment)]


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
    port: int = Field(default=587, gt=0, lt=65_536, description="The mail server's port.")
    security: Literal["starttls", "tls", "none"] = Field(default="starttls", description="`starttls`, `tls` or `none`.")
    sender: Line = Field(description="The address that mail is from.")
    to: Lines = Field(min_length=1, description="The addresses that it goes to.")
    username: Line | None = Field(default=None, description="Whom to sign in as.")
    password: Secret | None = Field(default=None, description="That user's password, as `${NAME}`.")


class Notify(Target):
    notify: Secret = Field(
        validation_alias=AliasChoices("notify", "apprise"), description="An Apprise URL. The key may also be `apprise`."
    )


Delivery = Annotated[
    Annotated[Folder, Tag("[folder]")]
    | Annotated[Webhook, Tag("[webhook]")]
    | Annotated[Slack, Tag("[slack]")]
    | Annotated[Smtp, Tag("[smtp]")]
    | Annotated[Notify, Tag("[notify]")]
    | Annotated[Notify, Tag("[apprise]")],
    by_key("delivery", "folder", "webhook", "slack", "smtp", "notify", "apprise"),
]


def require_extras(targets: Iterable[Target], owner: str) -> None:
    """Raise SettingsError if a target needs a package that is missing. `owner` is such as "the agent desk"."""
    if any(isinstance(each, Notify) for each in targets):
        extras.require("notify", f"The `notify` delivery of {owner}")
