"""A new statement is never dropped for resembling an old one."""

import asyncio

from perdure.api import MemoryPolicy, Persona
from tests.safety.shop import FORGETFUL, persona, results_in
from tests.support.command import wait_for
from tests.support.scripted_model import call

SEQUENCES = [
    ("The heater is on.", "The heater is off."),
    ("Take the pill before dinner.", "Take the pill after dinner."),
    ("The freezer is set to 40 degrees.", "The freezer is set to -40 degrees."),
    ("The fee is $30.", "The fee is €30."),
    ("Dana stopped eating meat.", "Dana eats meat."),
    ("Eli is eating fish.", "Eli stopped eating fish."),
    ("我不喜欢咖啡", "我喜欢咖啡"),
    ("Ich habe kein Auto.", "Ich habe Auto."),
    ("Carl's daughter is a pilot.", "Carl is a pilot."),
    ("The board may approve the merger.", "The board approved the merger."),
    ("It is on.", "It is off."),
]


def write(shop, *texts):
    shop.plan("Note", *(call("memory_write", text=text) for text in texts))
    shop.run("Note these.", "--user", "ann")
    return results_in(shop.model.requests[-1])


def test_what_differs_in_one_word_or_sign_is_kept_and_found(shop, perdure):
    perdure.apply(persona(tools=["memory_write"], memory=FORGETFUL, summarise_every=50, budget={"usd_per_run": 5}))
    texts = [text for pair in SEQUENCES for text in pair]
    assert write(shop, *texts) == ["Remembered."] * len(texts)
    assert sorted(shop.found("anything", "--user", "ann")) == sorted(texts)


def test_going_back_to_an_earlier_statement_is_news_and_repeating_the_newest_is_not(shop, perdure):
    perdure.apply(persona(tools=["memory_write"]))
    said = ["Ann prefers tea.", "Ann prefers tea.", "Ann prefers coffee.", "Ann prefers tea.", "Ann prefers tea."]
    assert [write(shop, text) == ["Remembered."] for text in said] == [True, False, True, True, False]
    exported = perdure.json("memory", "export", "--user", "ann")
    assert [each["text"] for each in exported if "prefers" in each["text"]] == [said[0], said[2], said[0]]


def test_an_import_keeps_a_line_that_returns_to_an_earlier_one_and_can_be_repeated(shop):
    lines = [{"text": text} for text in ("I drink tea.", "I drink coffee.", "I drink tea.")]
    assert [shop.remember(*lines)["added"] for _ in range(2)] == [3, 0]


def test_search_shows_both_of_two_long_statements_that_differ_in_one_word(shop):
    claim = (
        "After the review by the security team on Monday it was agreed by all of those present that for every account "
        "in the northern region, whatever its size or age, signing in with a password alone is now {}"
    )
    shop.remember(*({"id": word, "text": claim.format(word)} for word in ("enabled", "disabled")))
    assert len(shop.found("signing in with a password")) == 2


def test_correcting_an_old_memory_leaves_the_current_one(shop, perdure):
    shop.remember(
        {"id": "old", "text": "Our carrier is Slowpots.", "subject": "carrier", "time": "2024-01-05"},
        {
            "id": "new",
            "text": "Our carrier is Swiftvan.",
            "subject": "carrier",
            "time": "2024-06-01",
            "origin": "model",
        },
    )
    perdure.run("memory", "correct", "old", "Our carrier is Slowpost.")
    assert shop.found("carrier") == ["Our carrier is Swiftvan."]
    assert "Our carrier is Slowpost." in shop.found("carrier", "--history")
    perdure.run("memory", "correct", "new", "Our carrier is Swiftvan Ltd.")
    assert shop.found("carrier") == ["Our carrier is Swiftvan Ltd."]


async def test_a_signal_during_the_last_call_gets_another_turn(open_client, model):
    def script(asked):
        if "Harbour Lane" in asked.text:
            return "Sent to Harbour Lane."
        model.release.wait(60)
        return "Sent to the old address."

    model.script = script
    async with open_client() as client:
        handle = await client.start(
            Persona(name="clerk", instructions="Work.", memory=MemoryPolicy(**FORGETFUL)), "Send."
        )
        await asyncio.to_thread(wait_for, lambda: model.requests)
        await handle.signal("She has moved to Harbour Lane.")
        model.release.set()
        assert (await handle.result()).output == "Sent to Harbour Lane."
    assert model.requests[-1].messages[-1]["role"] == "user"


def test_a_signal_that_no_turn_would_read_is_refused(shop, perdure):
    perdure.apply(persona(memory=FORGETFUL, autonomy={"approve_publishing": True}))
    paused = shop.run("Write.", status=1)
    assert "already given its answer" in perdure.run("runs", "signal", paused["run_id"], "Wait.", status=2).stderr


def test_the_end_of_a_long_input_is_remembered(shop, perdure):
    perdure.apply(persona())
    shop.run("".join(f"Line {n} of my notes. " for n in range(500)) + "My blood type is AB negative.", "--user", "ann")
    shop.run("What is my blood type?", "--user", "ann")
    assert "AB negative" in shop.model.requests[-1].text
