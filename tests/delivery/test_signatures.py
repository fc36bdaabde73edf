import base64
import hmac
import time
from datetime import UTC, datetime

import pytest
from standardwebhooks import Webhook

from perdure.core.errors import SettingsError
from perdure.delivery.signatures import is_signed, sign

KEY = base64.b64encode(bytes(range(200, 232))).decode()
BODY = b'{"a": 1}'


def headers_from(signer):
    moment = datetime.now(UTC)
    signature = signer.sign("m1", moment, BODY)
    return {"webhook-id": "m1", "webhook-timestamp": str(int(moment.timestamp())), "webhook-signature": signature}


@pytest.mark.parametrize("ours", [f"whsec_{KEY}", KEY, KEY.rstrip("="), f"{KEY}\n"])
@pytest.mark.parametrize("theirs", [f"whsec_{KEY}", KEY])
def test_the_official_library_agrees_in_both_directions_with_or_without_the_prefix(ours, theirs):
    assert Webhook(theirs).verify(BODY, sign(ours, "m1", BODY)) == {"a": 1}
    assert is_signed(ours, headers_from(Webhook(theirs)), BODY)
    assert not is_signed(ours, headers_from(Webhook(theirs)), BODY + b" ")
    assert not is_signed(ours, headers_from(Webhook(b"another key")), BODY)


def test_a_prefixed_secret_gives_one_signature_of_the_specified_content():
    mac = hmac.digest(base64.b64decode(KEY), b"m1.1700000000." + BODY, "sha256")
    assert (
        sign(f"whsec_{KEY}", "m1", BODY, 1_700_000_000)["webhook-signature"] == f"v1,{base64.b64encode(mac).decode()}"
    )


@pytest.mark.parametrize("secret", ["correct horse, battery!", "pässword", "abcde", "0f" * 32])
def test_a_secret_with_no_prefix_is_also_a_key_as_text(secret):
    assert Webhook(secret.encode()).verify(BODY, sign(secret, "m1", BODY)) == {"a": 1}
    assert is_signed(secret, headers_from(Webhook(secret.encode())), BODY)


def test_a_passphrase_is_not_reduced_to_its_base64_characters():
    assert not is_signed("!@#$%^&*()-ab", headers_from(Webhook("ab")), BODY)


@pytest.mark.parametrize("secret", ["whsec_", "whsec_!!!", "whsec_abcde", "whsec_é"])
def test_a_prefixed_secret_that_is_not_base64_is_refused(secret):
    with pytest.raises(SettingsError, match="base64 must follow"):
        sign(secret, "m1", BODY)


@pytest.mark.parametrize("skew", [-310, 310])
def test_a_signature_from_another_time_is_refused(skew):
    assert not is_signed(KEY, sign(KEY, "m1", BODY, int(time.time()) + skew), BODY)


@pytest.mark.parametrize("name", ["webhook-id", "webhook-timestamp", "webhook-signature"])
@pytest.mark.parametrize("value", ["", "nan", "é", "9" * 400, "v1,"], ids=range(5))
def test_a_malformed_header_is_no_signature(name, value):
    assert not is_signed(KEY, sign(KEY, "m1", BODY) | {name: value}, BODY)
