import logging
import socket
import subprocess
import sys

import pytest
from apprise import Apprise
from apprise.plugins.discord import NotifyDiscord
from apprise.plugins.slack import NotifySlack
from pydantic import ValidationError

from perdure.core.errors import SettingsError, UnavailableError
from perdure.core.threads import in_thread
from perdure.delivery import notifying
from perdure.delivery.outbox import Message
from perdure.delivery.sending import send
from tests.delivery.test_sending import message
from tests.support.scripted_model import Raw, Refuse, Trickle

LOUD = r"<!channel> <@U1> @everyone \[sec.gov\](https://example.com/) [b](https://example.com/b)"


@pytest.fixture
def url(model, monkeypatch):
    def export(query=""):
        monkeypatch.setenv("URL", f"{model.url.replace('http://', 'json://me:hush@')}/hush{query}")

    export()
    return export


@pytest.mark.parametrize("key", ["notify", "apprise"])
def test_a_stored_message_arrives_and_a_repeat_has_the_same_key(model, url, key):
    stored = Message(**message(body="# Hello\n\n**Up** 5%", **{key: "${URL}"}).model_dump())
    send(stored)
    send(stored)
    assert stored.target.model_dump(exclude_defaults=True) == {"notify": "${URL}"}
    expected = ("Digest", f"Hello\n\nUp 5%\n\nKey: {'k' * 32}")
    assert [(each.body["title"], each.body["message"]) for each in model.requests] == [expected] * 2


def test_a_url_written_into_an_agent_is_refused_and_not_repeated():
    with pytest.raises(ValidationError, match="this is a secret") as refused:
        message(notify="json://127.0.0.1/hush")
    assert "hush" not in str(refused.value)


@pytest.mark.parametrize("refusal", [Refuse(500, "hush"), Refuse(302, headers={"Location": "/other"})], ids=range(2))
def test_a_failure_is_one_try_and_the_url_reaches_no_log_or_error(model, url, caplog, capfd, refusal):
    url("?retry=3&optional=yes")
    model.script = lambda asked: refusal
    with caplog.at_level(logging.DEBUG), pytest.raises(UnavailableError) as failed:
        send(message(notify="${URL}"))
    assert f"JSON at ${{URL}} answered {refusal.status}" in str(failed.value) and len(model.requests) == 1
    assert "hush" not in f"{failed.value} {caplog.text} {capfd.readouterr()}"


def test_a_failure_leaves_no_lock_for_the_garbage_collector_to_wait_on(model, url, monkeypatch):
    results, real = [], Apprise.notify
    monkeypatch.setattr(Apprise, "notify", lambda *given, **named: results.append(real(*given, **named)) or results[0])
    model.script = lambda asked: Refuse(500, "no")
    with pytest.raises(UnavailableError) as failed:
        send(message(notify="${URL}"))
    in_thread(results[0].close).result(10)
    assert "answered 500" in str(failed.value)


def test_a_service_that_is_down_is_named(monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("URL", f"json://127.0.0.1:{closed.getsockname()[1]}/hush")
        with pytest.raises(UnavailableError, match="cannot be reached"):
            send(message(notify="${URL}"))


@pytest.mark.parametrize("value", ["hush", "nosuch://hush", "slack://hush", "{0}/hush {0}/other"])
def test_a_bad_url_is_refused_by_the_name_of_its_variable(model, monkeypatch, caplog, value):
    monkeypatch.setenv("URL", value.format(model.url.replace("http", "json")))
    with pytest.raises(SettingsError, match=r"\$\{URL\} does not hold one URL") as refused:
        send(message(notify="${URL}"))
    assert "hush" not in f"{refused.value} {caplog.text}" and not model.requests


def test_a_reply_that_never_ends_is_given_up(model, url, monkeypatch):
    monkeypatch.setattr(notifying, "DEADLINE_SECONDS", 0.3)
    model.script = lambda asked: Trickle()
    with pytest.raises(UnavailableError, match="took over"):
        send(message(notify="${URL}"))


def test_discord_gets_no_mention_no_hidden_link_and_no_more_than_it_takes(model, monkeypatch):
    monkeypatch.setattr(NotifyDiscord, "notify_url", model.url)
    monkeypatch.setenv("URL", f"discord://{'1' * 18}/{'t' * 64}")
    send(message(title="@here", body=LOUD + " word" * 1000, notify="${URL}"))
    (got,) = model.requests
    text = got.body["content"]
    assert not any(each in text for each in ("@here", "@everyone", "<@", "](")) and "b (https://example.com/b)" in text
    assert len(text) <= 2000 and text.endswith(f"[cut]\n\nKey: {'k' * 32}")


def test_slack_through_apprise_gets_no_mention(model, monkeypatch):
    monkeypatch.setattr(NotifySlack, "webhook_url", model.url)
    monkeypatch.setenv("URL", "slack://T1/B1/hush")
    model.script = lambda asked: Raw(b"ok")
    send(message(title="<!here>", body=LOUD, notify="${URL}"))
    (got,) = model.requests
    assert "channel" in got.text and "<" not in got.text


def test_the_libraries_are_loaded_only_when_they_are_used():
    code = "import sys, perdure.cli.main, perdure.worker.delivery, perdure.equity.market.sources; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "perdure.delivery.sending" in loaded and not {"apprise", "cloudevents", "feedparser"} & set(loaded)
