"""The prompt of a call that failed is kept to explain it, and is erased and pruned as the journal is."""

import pytest

from tests.safety.shop import persona
from tests.support.scripted_model import Refuse

SHARED = "The supplier of tamarind paste gives a discount in March."
KEY = "sk-" + "a1B2" * 10


@pytest.fixture
def fail(shop, perdure):
    perdure.apply(persona(memory={"capture": False}))
    shop.model.script = lambda asked: Refuse(400, "No such model")
    return lambda text, user: shop.run(text, "--user", user, status=1)["run_id"]


def prompt_of(perdure, run_id):
    (step,) = perdure.json("runs", "show", run_id)["steps"]
    return step["prompt"] and step["prompt"]["messages"][-1]["text"]


def test_it_goes_with_its_user_and_loses_what_it_recalled_of_another(shop, perdure, fail):
    shop.remember({"text": SHARED, "user": "ann", "is_shared": True})
    own, others = fail("I hate marzipan.", "ann"), fail("Who gives a discount?", "bob")
    assert "marzipan" in prompt_of(perdure, own) and "tamarind" in prompt_of(perdure, others)
    shop.forget("--user", "ann")
    assert not shop.holds("marzipan") and not shop.holds("tamarind")
    assert prompt_of(perdure, others).startswith("Who gives a discount?")


def test_it_holds_no_secret_and_gives_way_to_the_journal(shop, perdure, fail):
    run_id = fail(f"My key is {KEY} now.", "ann")
    assert prompt_of(perdure, run_id).startswith("My key is [") and KEY not in prompt_of(perdure, run_id)
    shop.model.script = lambda asked: "Done."
    perdure.run("resume", run_id)
    assert perdure.sql("SELECT count(*) FROM failed_prompts") == [(0,)]


def test_it_is_pruned_with_the_journal(shop, perdure, fail):
    run_id = fail("Hello.", "ann")
    perdure.run("runs", "cancel", run_id)
    perdure.sql("UPDATE runs SET updated_at = '2020-01-01 00:00:00.000000'")
    perdure.configure(**shop.model.settings(), keep_journal_days=1)
    assert prompt_of(perdure, run_id) == "Hello."
    perdure.run("store", "prune")
    assert prompt_of(perdure, run_id) is None
