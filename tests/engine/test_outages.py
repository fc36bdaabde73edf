"""Runs wait for the store and for memory, and never take an outage for an answer."""

import asyncio
import sqlite3

import pytest
from sqlalchemy import event

from perdure.api import Persona
from perdure.core.errors import OutageError
from perdure.engine import loop
from tests.engine.test_loop import persona
from tests.support.s3vectors_server import S3VectorsServer
from tests.support.scripted_model import Refuse

pytestmark = pytest.mark.slow


async def test_a_paid_result_is_held_until_the_store_is_back(open_client, model):
    failures = []

    def refuse(*_):
        if model.requests and len(failures) < 10:
            failures.append(1)
            raise sqlite3.OperationalError("unable to open database file")

    async with open_client() as client:
        event.listen(client._backend.services.database.engine, "do_execute", refuse)
        result = await (await client.start(persona(), "go")).result()
    assert (len(failures), result.output, len(model.requests)) == (10, "Done.", 1)


async def test_a_run_waits_for_memory_and_then_recalls_what_it_holds(open_client, model, monkeypatch):
    declared = {"_type": "s3vectors_memory", "bucket": "agent-memory", "index": "research", "region": "us-east-1"}
    helper = Persona(name="helper", instructions="Help.")
    with S3VectorsServer() as s3:
        for name, value in s3.environment.items():
            monkeypatch.setenv(name, value)
        async with open_client(memory={"main": declared | {"create_if_missing": True}}, attempts=1) as client:
            await (await client.start(helper, "I am allergic to peanuts.", user="u1")).result()
            s3.down = True
            handle = await client.start(helper, "What should I eat?", user="u1")
            while "Retrying" not in ((await handle.inspect()).reason or ""):
                await asyncio.sleep(0.05)
            s3.down = False
            result = await handle.result()
    assert (result.status, "peanuts" in model.requests[1].text) == ("completed", True)


async def test_waiting_out_an_outage_uses_up_none_of_a_models_attempts(open_client, model, monkeypatch):
    outages, ask_model = [OutageError("The store is down.", retry_after=0)] * 3, loop.ask_model

    def after_the_outage(*arguments, **keywords):
        if outages:
            raise outages.pop()
        return ask_model(*arguments, **keywords)

    monkeypatch.setattr(loop, "ask_model", after_the_outage)
    model.script = lambda asked: Refuse(503)
    async with open_client(attempts=2) as client:
        result = await (await client.start(persona(), "go")).result()
    assert (result.status, len(model.requests)) == ("failed", 2)
