"""HMAC signatures in the Standard Webhooks scheme, for what Perdure sends and for what it is sent."""

import base64
import hmac
import time
from collections.abc import Mapping

REPLAY_WINDOW_SECONDS = 300


def sign(secret: str, message_id: str, body: bytes, timestamp: int | None = None) -> dict[str, str]:
    stamp = str(int(time.time()) if timestamp is None else timestamp)
    key = base64.b64decode(secret.removeprefix("whsec_") + "==") if secret.startswith("whsec_") else secret.encode()
    mac = hmac.digest(key, f"{message_id}.{stamp}.".encode() + body, "sha256")
    return {
        "webhook-id": message_id,
        "webhook-timestamp": stamp,
        "webhook-signature": f"v1,{base64.b64encode(mac).decode()}",
    }


def is_signed(secret: str, headers: Mapping[str, str], body: bytes) -> bool:
    stamp = headers.get("webhook-timestamp", "")
    if not (stamp.isdecimal() and len(stamp) < 12 and abs(time.time() - int(stamp)) <= REPLAY_WINDOW_SECONDS):
        return False
    expected = sign(secret, headers.get("webhook-id", ""), body, int(stamp))["webhook-signature"].encode()
    return any(hmac.compare_digest(expected, given.encode()) for given in headers.get("webhook-signature", "").split())
