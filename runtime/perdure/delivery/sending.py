"""Sends one message to one target, once."""

import json
import smtplib
import ssl
from email.message import EmailMessage
from email.utils import format_datetime
from pathlib import Path

import httpx

from perdure.core import applications
from perdure.core.cloudevents import STRUCTURED, to_structured
from perdure.core.errors import UnavailableError
from perdure.core.files import write_atomically
from perdure.core.settings import expand
from perdure.core.text import one_line
from perdure.delivery.outbox import Message
from perdure.delivery.signatures import sign
from perdure.delivery.targets import Folder, Notify, Slack, Smtp, Webhook, require_extras

TIMEOUT_SECONDS = 10
SLACK_CHARACTERS = 12_000


def send(message: Message) -> None:
    """Raises a PerdureError whose text holds no secret. A webhook's address is one, so it is never repeated."""
    target = message.target
    if isinstance(target, Folder):
        write_atomically(file_of(message, target), message.body.encode())  # Apprise has no service for files.
    elif isinstance(target, Webhook):
        _call_webhook(message, target)
    elif isinstance(target, Slack):
        _tell_slack(message, target)
    elif isinstance(target, Notify):
        require_extras([target], "a message")
        from perdure.delivery.notifying import notify

        notify(message, target)
    else:
        _mail(message, target)


def file_of(message: Message, target: Folder) -> Path:
    return (
        Path(target.folder) / f"{message.created_at:%Y-%m-%d-%H%M%S}-{message.agent}-{message.kind}-{message.id[:8]}.md"
    )


def _call_webhook(message: Message, target: Webhook) -> None:
    """Apprise writes a body of its own, which is no CloudEvent and cannot be signed beforehand."""
    attributes = {
        "id": message.id,
        "source": f"perdure/agents/{message.agent}",
        "type": f"dev.perdure.{message.kind}",
        "time": message.created_at,
        "perduredepth": message.depth + 1,
        **({"perdureuser": message.user} if message.user else {}),
    }
    data = {"team": message.team, "run_id": message.run_id, "title": message.title, "markdown": message.body}
    body = to_structured(attributes, data)
    signed = sign(expand(target.secret, "secret"), message.id, body)
    headers = {"Content-Type": STRUCTURED, "Idempotency-Key": message.id, **signed}
    _post("The webhook", expand(target.webhook, "webhook"), body, headers)


def _tell_slack(message: Message, target: Slack) -> None:
    """Apprise posts only to Slack's own hosts, and turns an escaped mention in ready markup back into a live one."""
    from perdure.delivery.markup import for_slack

    text = for_slack(message.body, SLACK_CHARACTERS, applications.provided("trusted_links"))
    body = json.dumps({"text": text, "unfurl_links": False, "unfurl_media": False}).encode()
    _post("Slack", expand(target.slack, "slack"), body, {"Content-Type": "application/json"})


def _post(receiver: str, url: str, body: bytes, headers: dict[str, str]) -> None:
    try:
        with httpx.stream("POST", url, content=body, headers=headers, timeout=TIMEOUT_SECONDS) as response:
            status = response.status_code
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise UnavailableError(f"{receiver} cannot be reached ({type(error).__name__}). Check its address.") from None
    if not 200 <= status < 300:
        raise UnavailableError(f"{receiver} answered {status}. Check its address and its secret.")


def _mail(message: Message, target: Smtp) -> None:
    """Apprise gives each try a new Message-ID, so a repeat would look like a new mail."""
    mail = EmailMessage()
    mail["From"], mail["To"], mail["Subject"] = target.sender, ", ".join(target.to), one_line(message.title, 200)
    mail["Date"], mail["Message-ID"] = format_datetime(message.created_at), f"<{message.id}@perdure.invalid>"
    mail.set_content(message.body, cte="quoted-printable")
    try:
        if target.security == "tls":
            server: smtplib.SMTP = smtplib.SMTP_SSL(
                target.smtp, target.port, timeout=TIMEOUT_SECONDS, context=ssl.create_default_context()
            )
        else:
            server = smtplib.SMTP(target.smtp, target.port, timeout=TIMEOUT_SECONDS)
        with server:
            if target.security == "starttls":
                server.starttls(context=ssl.create_default_context())
            if target.username:
                server.login(target.username, expand(target.password or "", "password"))
            server.send_message(mail)
    except (OSError, UnicodeError) as error:
        said = (
            f"answered {error.smtp_code}"
            if isinstance(error, smtplib.SMTPResponseException)
            else f"failed ({type(error).__name__})"
        )
        raise UnavailableError(
            f"The mail server {target.smtp} {said}. Check its port, security and password."
        ) from None
