"""What a run for a user or a subject learns stays with that user or subject."""

import httpx

from tests.safety.shop import EVENT, agent, persona, results_in
from tests.support.command import wait_for
from tests.support.scripted_model import call

NORTH = "The north account disputes 40 crates of kumquats."


def handle(shop, subject, said, *options):
    done = shop.statuses()
    shop.send(subject, said, *options)
    shop.wait_for_runs(*done, "completed")
    return shop.model.requests[-1].text


def test_a_subjects_details_reach_neither_another_subject_nor_a_user(shop, perdure):
    perdure.apply(persona(tools=["memory_write", "memory_search"]), agent())
    shop.plan("complaint", call("memory_write", text=NORTH), "North is unhappy about the kumquats.")
    shop.plan("status", call("memory_search", query="account disputes"))
    with shop.up():
        handle(shop, "north", "complaint")
        assert "kumquat" not in handle(shop, "south", "status")
        assert handle(shop, "north", "status").count("kumquat") >= 2
    shop.run("What is the status of the accounts?", "--user", "ann")
    assert "kumquat" not in shop.model.requests[-1].text
    assert NORTH in shop.found("disputes", "--agent", "clerk")
    assert NORTH in shop.found("disputes", "--agent", "clerk", "--subject", "north")
    assert NORTH not in shop.found("disputes", "--agent", "clerk", "--subject", "south")


def test_memory_write_is_shared_only_if_the_persona_shares(shop, perdure):
    perdure.apply(persona(tools=["memory_write"]), persona("crier", tools=["memory_write"], memory={"share": True}))
    shop.plan("private", call("memory_write", text="The safe is behind the map."))
    shop.plan("public", call("memory_write", text="The shop opens at nine."))
    shop.run("private")
    shop.run("public", who="crier")
    found = shop.found("the safe and the shop")
    assert ("The shop opens at nine." in found, "The safe is behind the map." in found) == (True, False)


def test_an_event_names_its_user_and_is_never_folded_with_anothers(shop, perdure):
    perdure.apply(persona(), agent())
    shop.remember(
        {"text": "Ann is allergic to marzipan.", "user": "ann"}, {"text": "Bob flies a zeppelin.", "user": "bob"}
    )
    shop.send("orders", "Ann's hamper", "--user", "ann")
    shop.send("orders", "Bob's hamper", "--user", "bob")
    with shop.up() as api:
        event = {"specversion": "1.0", "id": "1", "source": "shop", "type": EVENT, "data": "Ann again"}
        httpx.post(f"{api}/v1/events", json=event | {"perdureuser": "ann"}).raise_for_status()
        assert httpx.post(f"{api}/v1/events", json=event | {"id": "2", "perdureuser": " "}).status_code == 400
        shop.wait_for_runs(*["completed"] * 3)
    for cue, own, others in (
        ("Ann's", "marzipan", "Bob"),
        ("Ann again", "marzipan", "Bob"),
        ("Bob's", "zeppelin", "Ann"),
    ):
        [asked] = shop.requests(cue)
        assert (own in asked.text, others in asked.text) == (True, False)


def test_the_user_goes_along_when_one_agent_wakes_another(shop, perdure):
    follower = agent("follower", triggers=[{"event": "dev.perdure.run.completed", "source": "perdure/agents/accounts"}])
    perdure.apply(persona(), agent(), follower)
    shop.plan("hamper", "Ann's hamper holds marzipan.")
    shop.send("orders", "hamper", "--user", "ann")
    with shop.up():
        shop.wait_for_runs("completed", "completed")
        assert wait_for(lambda: shop.holds("marzipan"))
        shop.forget("--user", "ann")
        assert not shop.holds("marzipan")


def test_a_file_stays_with_the_user_who_wrote_it_unless_the_store_is_shared(shop, perdure):
    perdure.apply(persona(memory={"files": {"desk": "read-write", "board": "shared"}}))
    (perdure.folder / "desk").mkdir()
    (perdure.folder / "desk/notes.md").write_text("Be polite.\n")
    perdure.run("memory", "files", "import", "desk", "desk")
    shop.plan(
        "Write",
        call("file_edit", store="desk", path="notes.md", old="polite.", new="polite.\nAnn hates marzipan.", version=1),
        call("file_write", store="desk", path="marzipan.md", text="More on that.", version=0),
        call("file_write", store="board", path="news.md", text="The shop shuts on Friday.", version=0),
    )
    shop.plan(
        "Read",
        call("file_read", store="desk", path="notes.md"),
        call("file_search", store="desk", query="Ann hates"),
        call("file_read", store="board", path="news.md"),
    )
    shop.run("Write", "--user", "ann")
    for who, is_anns in ((("--user", "bob"), False), ((), False), (("--user", "ann"), True)):
        shop.run("Read", *who)
        notes, _, news = results_in(asked := shop.model.requests[-1])
        assert ("marzipan" in asked.text, "Be polite." in notes, "Friday" in news) == (is_anns, True, True)
    listed = [(each["path"], each["owner"]) for each in perdure.json("memory", "files", "list", "desk")]
    assert listed == [("notes.md", "team"), ("marzipan.md", "user:ann"), ("notes.md", "user:ann")]
