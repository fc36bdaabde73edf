"""Erasure takes all that came from its target, and nothing else."""

import json
from pathlib import Path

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


def test_what_a_tool_echoed_is_cut_though_a_fast_clock_dated_its_call_later(shop, perdure):
    shop.tools('def echo(word: str) -> str:\n    "Echo."\n    return f"Looked at {word}."')
    perdure.apply(persona(tools=["shop:echo"]))
    share(shop)
    shop.plan("discount", call("echo", word="tamarind"), "Done.")
    shop.run("Who gives a discount?", "--user", "bob")
    perdure.sql("UPDATE steps SET finished_at = '2999-01-01 00:00:00.000000' WHERE kind = 'model'")
    shop.forget("--user", "ann")
    assert not shop.holds("tamarind")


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
    assert "drops 1 actions" in " ".join(perdure.run("memory", "forget", "--user", "ann", "--dry-run").stdout.split())
    shop.forget("--user", "ann")
    shop.touch("go")
    running.communicate()
    assert perdure.json("approvals", "list") == []
    perdure.run("resume")
    assert (shop.statuses(), shop.log, shop.holds("tamarind")) == (["completed"], ["order"], False)
    assert "`post` was not made" in perdure.json("runs", "list")[0]["reason"]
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


def test_second_hand_copies_do_not_vouch_for_each_other(shop, perdure):
    perdure.apply(persona(), persona("brief", memory={"recall": 2}))
    share(shop)
    for number, answer in enumerate(["Pickles want tamarind.", "Chutney needs tamarind too."]):
        shop.plan(f"Question {number}", answer)
        shop.run(f"Question {number}: who gives a discount?", "--user", "bob")
    shop.plan("pickles", "Yes, tamarind.")
    shop.run("What do pickles and chutney need?", "--user", "bob", who="brief")
    assert shop.model.requests[-1].text.count("tamarind") == 2 and SHARED not in shop.model.requests[-1].text
    shop.forget("--user", "ann")
    assert not shop.holds("tamarind")


def test_what_a_run_also_had_from_another_source_or_worked_out_stays(shop, perdure):
    perdure.apply(persona())
    anns = {"text": "Ann thinks the refund policy is 30 days, and lunch costs 250.", "user": "ann", "is_shared": True}
    shop.remember(anns, {"text": "The refund policy is 30 days."})
    answer = "The refund policy is 30 days.\nYou get 250 back."
    shop.plan("return", answer)
    result = shop.run("Can I return half of my order of 500?", "--user", "bob")
    shop.forget("--user", "ann")
    assert (perdure.json("runs", "show", result["run_id"])["output"], shop.holds("lunch")) == (answer, False)


def test_a_line_that_a_user_changed_goes_back_and_their_files_name_goes(shop, perdure):
    perdure.apply(persona(memory={"files": {"board": "shared"}, "capture": False}))
    shop.plan("Start", call("file_write", store="board", path="rota.md", text="Bob brings bread", version=0))
    edit = call("file_edit", store="board", path="rota.md", old="bread", new="bread, and Ann marzipan", version=1)
    shop.plan("Add", edit, call("file_write", store="board", path="Annabel.md", text="Out on Friday.", version=0))
    shop.plan("List", call("file_list", store="board"))
    for text, user in (("Start.", "bob"), ("Add.", "ann"), ("List.", "bob")):
        shop.run(text, "--user", user)
    shop.forget("--user", "ann")
    assert not shop.holds("marzipan") and not shop.holds("Annabel")
    assert perdure.json("memory", "files", "history", "board", "rota.md", "--version", 2)["text"] == "Bob brings bread"


def test_a_consolidation_loses_only_the_users_summary(shop, perdure):
    def summarise(asked):
        return (
            "Three marzipan orders were shipped." if "marzipan" in asked.text else "Three zeppelin orders were shipped."
        )

    shop.model.script = summarise
    for user, word in (("ann", "marzipan"), ("bob", "zeppelin")):
        texts = [f"An order of {word} was shipped to {town}." for town in ("Ghent", "Leeds", "Porto")]
        shop.remember(*({"id": text, "text": text, "user": user, "time": "2024-01-02"} for text in texts))
    [consolidation] = perdure.json("memory", "consolidate", "--imported")
    assert consolidation["output"]["summaries"] == 2
    shop.forget("--user", "ann")
    assert not shop.holds("marzipan")
    assert "zeppelin orders" in json.dumps(perdure.json("runs", "show", consolidation["run_id"])["steps"])
    assert "zeppelin orders" in shop.found("orders", "--user", "bob")[0]


def test_a_note_and_a_question_that_drew_on_a_shared_memory_keep_all_else(shop, perdure, fiction):
    def comment(asked):
        view = [{"text": "A shortage of tamarind may weigh on it.", "evidence": ["E1"]}]
        return json.dumps({"claims": view if "tamarind" in asked.text else []})

    shop.model.script = comment
    perdure.apply(persona("synthesis", memory={"recall": 50, "recall_tokens": 9000, "capture": False}))
    tip = "Quill (QUILL) is short of tamarind, and its revenue and margin will suffer."
    shop.remember({"text": tip, "user": "ann", "is_shared": True, "ticker": "QUILL", "time": "2020-01-01"})
    [covered] = perdure.json("cover", "QUILL", "--edgar", fiction)
    perdure.run("ask", "QUILL", "What is it short of?", "--edgar", fiction)
    before = Path(covered["note"]).read_text().splitlines()
    assert shop.forget("--user", "ann")["cut_notes"] == 1
    assert not shop.holds("tamarind")
    after = Path(covered["note"]).read_text().splitlines()
    assert {old for old, new in zip(before, after, strict=True) if old != new} == {
        each for each in before if "tamarind" in each
    }
    assert perdure.json("cover", "QUILL", "--edgar", fiction)[0]["status"] == "unchanged"


def test_the_reasoning_of_a_run_that_was_shown_erased_text_goes_whole(shop, perdure, model):
    answer = model.answer

    def thinking(asked):
        reply = answer(asked)
        reply["choices"][0]["message"]["reasoning_content"] = "So that sour fruit is cheap in spring."
        return reply

    model.answer = thinking
    perdure.apply(persona(tools=["memory_search"]))
    share(shop)
    shop.plan("discount", call("memory_search", query="tamarind discount"), "Noted.")
    shop.run("Any discount on tamarind?", "--user", "bob")
    assert shop.holds("sour fruit")
    shop.forget("--user", "ann")
    assert not shop.holds("sour fruit")
