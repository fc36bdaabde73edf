import asyncio
import json
from contextlib import closing

import httpx
import pytest

from perdure.agents import events
from perdure.core.cloudevents import MAX_BYTES, STRUCTURED
from perdure.core.errors import InputError
from perdure.core.listening import Address
from perdure.core.settings import load_settings
from perdure.delivery.signatures import sign
from perdure.engine.services import Services
from perdure.server.app import create_app
from perdure.server.up import up
from perdure.store import tokens

EVENT = {"specversion": "1.0", "id": "1", "source": "test", "type": "com.example.alert"}


def poster(services):
    transport = httpx.ASGITransport(create_app(services, "127.0.0.1", asyncio.Event()))

    async def post(body=EVENT, headers=None):
        async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
            content = body if isinstance(body, bytes) else json.dumps(body).encode()
            return await client.post(
                "/v1/events", content=content, headers={"content-type": STRUCTURED, **(headers or {})}
            )

    return post


def stored(services, team="default"):
    with services.database.read() as connection:
        return [(each.id, each.subject) for each in events.listing(connection, team, unmatched=False, limit=10)]


async def test_both_modes_carry_the_same_event(services):
    post = poster(services)
    binary = {f"ce-{name}": value for name, value in EVENT.items()} | {
        "ce-subject": "caf%C3%A9",
        "content-type": "text/plain",
    }
    first, second = await post(b"hello", binary), await post()
    assert [(each.status_code, each.json()["duplicate"]) for each in (first, second)] == [(202, False), (202, True)]
    assert stored(services) == [("1", "café")]


@pytest.mark.parametrize(
    ("body", "status", "said"),
    [
        (b"{not json", 400, "not valid JSON"),
        (b"[]", 400, "not a CloudEvent"),
        ({"specversion": "1.0", "id": "1", "source": "s"}, 400, "`type` is missing"),
        (b'{"data": "\\ud800"}', 400, "not valid JSON"),
        (b"[" * 100_000, 400, "32 levels"),
        (b"[" * 40 + b"]" * 40, 400, "32 levels"),
        (b" " * (MAX_BYTES + 1), 413, "limited to"),
    ],
    ids=range(7),
)
async def test_a_bad_event_is_refused_with_its_cause(services, body, status, said):
    refused = await poster(services)(body)
    assert (refused.status_code, stored(services)) == (status, [])
    assert said in refused.json()["detail"]


async def test_a_token_reaches_only_its_team_and_closes_the_open_door(services):
    post = poster(services)
    assert (await post(headers={"host": "evil.example"})).status_code == 400
    with services.database.write() as connection:
        made = [
            tokens.create(connection, tokens.Grant(team="red", name=role, role=role)) for role in ("read", "operate")
        ]
    sent = [await post(headers={"authorization": f"Bearer {token}"}) for token in ("wrong", *made)]
    assert [each.status_code for each in (await post(), *sent)] == [401, 401, 403, 202]
    assert (stored(services, "red"), stored(services)) == ([("1", None)], [])


async def test_a_signature_is_checked_and_a_flood_is_told_to_wait(tmp_path):
    (tmp_path / "perdure.yaml").write_text("event_secrets: {blue: s3cret}\nevents_per_minute: 1")
    with closing(Services(load_settings(home=tmp_path))) as services:
        post, body = poster(services), json.dumps(EVENT).encode()
        signed = sign("s3cret", "m1", body)
        answers = [
            await post(body + b" ", signed),
            await post(body, sign("s3cret", "m1", body, 1)),
            await post(body, signed),
            await post(body, signed),
        ]
        assert [each.status_code for each in answers] == [401, 401, 202, 429]
        assert int(answers[-1].headers["retry-after"]) > 0
        assert stored(services, "blue") == [("1", None)]


async def test_no_address_but_loopback_is_served_without_authentication(services):
    with pytest.raises(InputError, match="needs authentication"):
        await up(services, print, api=Address("0.0.0.0", 0))


async def test_a_secret_that_can_verify_nothing_stops_the_server_from_starting(tmp_path):
    (tmp_path / "perdure.yaml").write_text("event_secrets: {blue: whsec_hushh}")
    with closing(Services(load_settings(home=tmp_path))) as services, pytest.raises(InputError) as refused:
        await up(services, print, api=Address("127.0.0.1", 0))
    assert "`event_secrets.blue` is not a signing secret" in str(refused.value) and "hushh" not in str(refused.value)
