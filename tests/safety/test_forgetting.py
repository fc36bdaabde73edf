"""Erasure takes all that came from its target, and nothing else."""

import json

import pytest

from tests.safety.shop import agent, persona, results_in
from tests.support.command import wait_for
from tests.support.scripted_model import Say, call

EVERYDAY = "Please call me back tomorrow morning."
SHARED = "The supplier of tamarind paste gives a discount in March."


def share(shop):
    shop.remember({"text": SHARED, "user": "ann", "is_shared": True})


def test_anothers_waiting_event_with_the_same_sentence_is_left_whole(shop, perdure):
    perdure.apply(persona(), agent())
    shop.run(EVERYDAY, "--user", "ann")
    shop.send("south", f"{EVERYDAY} It is about the narwhal.")
    shop.forget("--user", "ann")
    with shop.up():
        shop.wait_for_runs("completed", "completed")
    assert f"{EVERYDAY} It is about the narwhal." in shop.model.requests[-1].text


def test_a_users_waiting_event_goes_with_them(shop, perdure):
    perdure.apply(persona(), agent())
    shop.send("ann@example.com", "I hate marzipan.", "--user", "ann", "--id", "ann@example.com/1")
    shop.send("south", "Hello.")
    assert shop.forget("--user", "ann")["events"] == 1
    assert not shop.holds("marzipan") and not shop.holds("ann@example")
    with shop.up():
        shop.wait_for_runs("completed")
    assert len(shop.model.requests) == 1


def test_a_subject_is_forgotten_with_its_events_memories_and_files(shop, perdure):
    perdure.apply(persona(memory={"files": {"desk": "read-write"}}), agent(deliver=[{"folder": "inbox"}]))
    for subject, word in (("northwind", "kumquat"), ("southgate", "narwhal")):
        shop.plan(word, call("file_write", store="desk", path="a.md", text=word, version=0), f"A {word} is wanted.")
        shop.send(subject, word)
    with shop.up():
        shop.wait_for_runs("completed", "completed")
    shop.forget("--subject", "northwind")
    assert not shop.holds("kumquat") and not shop.holds("northwind")
    assert shop.found("wanted", "--agent", "clerk") == ["A narwhal is wanted."]


@pytest.fixture
def desk(shop, perdure, fiction):
    """Two notes and their digest."""
    perdure.configure(edgar=str(fiction))
    perdure.apply({"kind": "agent", "name": "desk", "pipeline": "coverage", "subjects": ["QUILL", "MARLO"]})
    with shop.up():
        perdure.run("agents", "trigger", "desk")
        wait_for(lambda: perdure.sql("SELECT 1 FROM rounds WHERE closed_at IS NOT NULL"), "the digest")

    def published():
        notes = {each["ticker"]: each["headline"] for each in perdure.json("notes", "list")}
        return notes, perdure.json("agents", "digest", "desk")["digest"]

    return published


def test_notes_and_digests_that_share_a_phrase_with_a_user_stay(shop, desk):
    before = desk()
    shop.remember(*({"text": headline, "user": "ann"} for headline in before[0].values()))
    assert shop.forget("--user", "ann")["memories"] == 2
    assert desk() == before


def test_a_ticker_is_cut_from_a_digest_and_its_memories_do_not_return(shop, perdure, desk):
    headlines, _ = desk()
    erased = shop.found("results", "--ticker", "QUILL")
    shop.forget("--ticker", "QUILL")
    left, digest = desk()
    assert (list(left), "QUILL" in digest, "**MARLO**" in digest) == (["MARLO"], False, True)
    assert not shop.holds(headlines["QUILL"])
    perdure.run("cover", "QUILL")
    assert erased and not set(erased) & set(shop.found("results", "--ticker", "QUILL"))


def test_a_run_that_recalled_a_shared_memory_loses_only_that_and_the_preview_says_so(shop, perdure):
    perdure.apply(persona())
    share(shop)
    shop.plan("hangar", "Your zeppelin hangar is booked. By the way, tamarind is cheap.")
    first = shop.run("Book my zeppelin hangar.", "--user", "bob", "--thread", "t")
    second = shop.run("Anything else?", "--user", "bob", "--thread", "t")
    assert SHARED in shop.model.requests[0].text

    said = " ".join(perdure.run("memory", "forget", "--user", "ann", "--dry-run").stdout.split())
    assert "of others' 2 runs, 1 memories, only the words that came from those" in said
    preview = perdure.json("memory", "forget", "--user", "ann", "--dry-run")
    assert preview.items() <= shop.forget("--user", "ann").items()
    assert not shop.holds("tamarind") and not shop.holds("supplier")

    left = "Your zeppelin hangar is booked. By the way, [erased] is cheap."
    shown = perdure.json("runs", "show", first["run_id"])
    assert (shown["input"], shown["output"], shown["steps"][0]["reply"]["text"]) == (
        "Book my zeppelin hangar.",
        left,
        left,
    )
    assert left in json.dumps(perdure.json("runs", "show", second["run_id"])["steps"])
    assert left in shop.found("hangar", "--user", "bob")


@pytest.mark.parametrize("user", ["ann", "bob"])
def test_a_model_call_in_flight_does_not_write_the_text_back(shop, perdure, user):
    def slowly(asked):
        shop.model.release.wait(60)
        return "Buy tamarind in spring." if "tamarind" in asked.text else "I know of no offer."

    perdure.apply(persona())
    share(shop)
    shop.plan("offer", slowly)
    running = perdure.spawn("run", "clerk", "Is there an offer?", "--user", user, "--json")
    wait_for(lambda: shop.model.requests, "the call")
    forgetting = perdure.spawn("memory", "forget", "--user", "ann", "--yes")
    wait_for(lambda: forgetting.poll() is not None, "the erasure", 20)
    shop.model.release.set()
    [result] = json.loads(perdure.finish(running, int(user == "ann")).stdout)
    assert result["output"] == (None if user == "ann" else "I know of no offer.")
    assert not shop.holds("tamarind")


def test_a_tool_in_flight_does_not_write_it_back_and_a_cut_call_is_not_made(shop, perdure):
    shop.tools("""
    def order(item: str) -> str:
        log("order")
        wait_for_file("go")
        return f"Ordered {item}."

    def post(item: str) -> str:
        log("post")
        return "Posted."
    """)
    perdure.apply(persona(tools=["shop:order", "shop:post"], autonomy={"approve_tools": ["post"]}))
    share(shop)
    shop.plan("Buy", Say(calls=[("order", {"item": "tamarind"}), ("post", {"item": "tamarind"})]))
    running = perdure.spawn("run", "clerk", "Buy what is on offer.", "--user", "bob")
    wait_for(lambda: shop.log and perdure.sql("SELECT 1 FROM approvals"), "both calls")
    shop.forget("--user", "ann")
    shop.touch("go")
    running.communicate()
    assert perdure.json("approvals", "list") == []
    perdure.run("resume")
    assert (shop.statuses(), shop.log, shop.holds("tamarind")) == (["completed"], ["order"], False)
    assert ["erased" in each for each in results_in(shop.model.requests[-1])] == [True, True]


def test_only_a_users_lines_leave_a_shared_file_and_those_who_read_it(shop, perdure):
    perdure.apply(persona(memory={"files": {"board": "shared"}, "capture": False}))
    anns, bobs = "Ann will bring marzipan on Monday.\n", "Bob will bring the zeppelin on Monday.\n"
    shop.plan("Start", call("file_write", store="board", path="rota.md", text=anns, version=0))
    edit = call("file_edit", store="board", path="rota.md", old=anns, new=anns + bobs, version=1)
    shop.plan("Add", call("file_read", store="board", path="rota.md"), edit)
    shop.run("Start the rota.", "--user", "ann")
    shop.run(f"Add this: {bobs}", "--user", "bob")
    shop.forget("--user", "ann")
    assert not shop.holds("marzipan")
    assert perdure.json("memory", "files", "history", "board", "rota.md", "--version", 2)["text"] == bobs
