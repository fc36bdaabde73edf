"""Standard Webhooks signatures, for what Perdure sends and for what it is sent."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

from standardwebhooks.webhooks import EmptyWebhookSecretError, Webhook, WebhookVerificationError

from perdure.core.errors import SettingsError

_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2,4}={0,2}")


def signers(secret: str, where: str = "secret") -> list[Webhook]:
    """One for each key that the secret can stand for. Raises SettingsError, which names `where`, if there is none.

    The specification defines only `whsec_` and base64. Without the prefix, its own libraries still decode base64,
    while others take the text as the key, and nothing tells which was meant: 64 hex digits are valid as either.
    """
    try:
        if secret.startswith("whsec_"):
            return [Webhook(secret)]
        # The library skips what is not base64, which could leave a key of a byte or two from a long passphrase.
        decoded = [Webhook(secret)] if _BASE64.fullmatch(secret.strip()) else []
        return [Webhook(secret.encode()), *decoded]
    except (ValueError, EmptyWebhookSecretError):
        raise SettingsError(
            f"`{where}` is not a signing secret: base64 must follow `whsec_`. "
            'Copy it again, or make one with `echo "whsec_$(openssl rand -base64 32)"`.'
        ) from None


def sign(secret: str, message_id: str, body: bytes, timestamp: int | None = None) -> dict[str, str]:
    """The headers to send. A receiver accepts a message if any one of its signatures matches."""
    stamp = int(time.time()) if timestamp is None else timestamp
    signatures = [each.sign(message_id, datetime.fromtimestamp(stamp, UTC), body) for each in signers(secret)]
    return {"webhook-id": message_id, "webhook-timestamp": str(stamp), "webhook-signature": " ".join(signatures)}


def is_signed(secret: str, headers: Mapping[str, str], body: bytes) -> bool:
    """Whether the body was signed with this secret, within five minutes of now."""
    for each in signers(secret):
        with suppress(WebhookVerificationError):
            each.verify(body, dict(headers), json_parse=False)
            return True
    return False
