import base64
import json
import socket
from email import message_from_bytes, policy

import pytest
from aiosmtpd.controller import Controller
from cloudevents.core.bindings.http import HTTPMessage, from_http_event
from standardwebhooks import Webhook

from perdure.core.clock import now
from perdure.core.errors import UnavailableError
from perdure.delivery.outbox import Message
from perdure.delivery.sending import send
from tests.support.scripted_model import Refuse


def message(title="Digest", body="# Hello", **target):
    return Message(
        id="k" * 32,
        team="t",
        agent="a",
        kind="digest",
        title=title,
        body=body,
        target=target,
        next_at=now(),
        created_at=now(),
    )


def test_sending_to_a_folder_twice_leaves_one_file(tmp_path):
    sent = message(folder=str(tmp_path / "inbox"))
    send(sent)
    send(sent)
    assert [each.read_text() for each in (tmp_path / "inbox").iterdir()] == ["# Hello"]


def test_a_webhook_is_a_signed_cloudevent_and_a_repeat_has_the_same_key(model, monkeypatch):
    secret = "whsec_" + base64.b64encode(bytes(range(32))).decode()
    monkeypatch.setenv("HOOK_SECRET", secret)
    sent = message(webhook=model.url, secret="${HOOK_SECRET}")
    send(sent)
    send(sent)
    first, second = model.requests
    assert first.body == second.body
    for got in model.requests:
        body = json.dumps(got.body).encode()
        event = from_http_event(HTTPMessage(got.headers, body))
        assert got.headers["idempotency-key"] == got.headers["webhook-id"] == event.get_id() == "k" * 32
        assert (event.get_type(), event.get_time()) == ("dev.perdure.digest", sent.created_at)
        assert Webhook(secret).verify(body, got.headers)["data"]["markdown"] == "# Hello"


def test_slack_text_cannot_mention_anyone_and_an_error_hides_the_address(model, monkeypatch):
    monkeypatch.setenv("SLACK_URL", f"{model.url}/T0/secret")
    model.script = lambda asked: Refuse(500)
    with pytest.raises(UnavailableError) as failed:
        send(message(body="# Hi <!channel>", slack="${SLACK_URL}"))
    assert model.requests[0].body["text"] == "*Hi &lt;!channel&gt;*"
    assert "T0" not in str(failed.value)


def test_mail_has_a_stable_id_and_a_title_cannot_add_a_header():
    received = []

    class Inbox:
        async def handle_DATA(self, server, session, envelope):
            received.append(message_from_bytes(envelope.content, policy=policy.default))
            return "250 OK"

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = Controller(Inbox(), hostname="127.0.0.1", port=port)
    server.start()
    try:
        target = {
            "smtp": "127.0.0.1",
            "port": port,
            "security": "none",
            "sender": "a@example.com",
            "to": "b@example.com",
        }
        send(message(title="Hi\r\nBcc: c@example.com", body="−5%", **target))
    finally:
        server.stop()
    (mail,) = received
    assert (mail["Bcc"], mail["Message-ID"], mail.get_content().strip()) == (
        None,
        f"<{'k' * 32}@perdure.invalid>",
        "−5%",
    )
