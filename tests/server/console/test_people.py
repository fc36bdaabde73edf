"""Signing in, a first visit, talking to a persona, and what is remembered of people. Each test runs at both widths."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import check_page
from tests.support.scripted_model import call

FIRST_STEPS = {
    "/": "perdure init",
    "/inbox": "set autonomy in its persona",
    "/agents": "perdure apply FILE",
    "/runs": "perdure run PERSONA TEXT",
    "/chat": "perdure apply FILE",
    "/spend": "check the caps",
    "/personas": "perdure apply FILE",
    "/memory": "perdure memory import FILE",
}


def counted(tab, what):
    return tab.get_by_role("row").filter(has=tab.get_by_text(what, exact=True)).locator("td.number")


def test_every_page_of_an_empty_home_says_what_to_do_first(tab, team):
    # Between them the two widths cover both palettes, and the other tests have the light one at both.
    tab.emulate_media(color_scheme="dark" if tab.viewport_size["width"] > 400 else "light")
    for path, words in FIRST_STEPS.items():
        team.open(path)
        expect(tab.get_by_role("main")).to_contain_text(words)
        check_page(tab)
    tab.keyboard.press("Tab")
    expect(tab.get_by_role("link", name="Skip to the content")).to_be_in_viewport()
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("main")).to_be_focused()


def test_a_link_from_another_site_opens_its_page_before_and_after_signing_in(tab, team):
    wanted = f"{team.address}/runs?status=failed&q=a+b"
    elsewhere = team.address.replace("127.0.0.1", "localhost") + "/mail"
    html = f'<a href="{wanted}">The run</a>'
    html += f'<form method="post" action="{team.address}/spend/halt"><button>Halt</button></form>'
    tab.route(elsewhere, lambda route: route.fulfill(content_type="text/html", body=html))

    def follow(name="The run"):
        tab.goto(elsewhere)
        with tab.expect_navigation() as navigation:
            tab.get_by_text(name).click()
        return navigation.value

    tab.context.clear_cookies()
    follow()
    expect(tab.get_by_label("Token")).to_be_focused()
    check_page(tab)
    tab.keyboard.type(team.token("mail", "operate"))
    tab.keyboard.press("Enter")
    expect(tab).to_have_url(wanted)
    assert (follow().url, tab.get_by_role("heading", level=1).inner_text()) == (wanted, "Runs")
    assert (follow("Halt").status, team.get("/budget")["halted"]) == (403, False)


def test_a_persona_version_of_25_digits_is_not_found(tab, team):
    team.persona()
    team.persona(instructions="Look again.")
    team.open(f"/runs/{team.run('completed')}")
    tab.get_by_label("Persona version").fill(f"scout@{'9' * 25}")
    with tab.expect_navigation() as navigation:
        tab.keyboard.press("Enter")
    assert navigation.value.status == 404
    assert team.open(f"/personas/scout?version={'9' * 25}").status == 404
    expect(tab.get_by_role("alert")).to_contain_text("Choose from 1 to 2")
    check_page(tab)
    team.open("/personas")
    check_page(tab)
    tab.get_by_role("link", name="scout").click()
    expect(tab.get_by_text("+instructions: Look again.")).to_be_visible()
    check_page(tab)


def test_a_chat_shows_its_thread_its_timers_and_what_it_recalled(tab, team, model):
    replies = iter(
        [call("wake_me", note="Water the ferns", in_seconds=3600), "I will remind <you>.", "You are welcome."]
    )
    model.script = lambda asked: model.release.wait() and next(replies)
    team.persona("aide", tools=["wake_me"], memory={"capture": False})
    team.post("/memory", text="Ada keeps ferns on her balcony.", user="ada")
    team.open("/chat")
    tab.get_by_label("User").fill("ada")
    tab.get_by_label("Thread", exact=True).fill("plants & pots/1")
    tab.get_by_label("Message").fill("Remind me about my ferns.")
    tab.keyboard.press("Control+Enter")
    expect(tab.locator("#unanswered")).to_contain_text("running")
    expect(tab.get_by_label("Message", exact=True)).to_be_focused()
    tab.keyboard.type("Thank")
    model.release.set()
    expect(tab.get_by_role("log")).to_contain_text("I will remind <you>.")
    expect(tab.get_by_role("region", name="Timers")).to_contain_text("Water the ferns")
    tab.keyboard.type("s.")
    tab.get_by_text("What it recalled").click()
    expect(tab.get_by_role("log")).to_contain_text("Ada keeps ferns on her balcony.")
    check_page(tab)

    tab.get_by_role("button", name="Send").click()
    expect(tab.get_by_role("log")).to_contain_text(re.compile(r"Thanks\..*You are welcome\.", re.S))
    tab.get_by_role("button", name="Cancel the timer").click()
    expect(tab.get_by_role("region", name="Timers")).to_contain_text("None is set")
    tab.get_by_role("link", name="All threads").click()
    expect(tab.get_by_role("row", name="plants & pots/1")).to_contain_text("ada")
    check_page(tab)
    team.open(f"/runs/{team.get('/runs')[-1]['run_id']}/recalled")
    expect(tab.get_by_role("main")).to_contain_text("Ada keeps ferns on her balcony.")
    check_page(tab)


def test_a_private_memory_is_found_opened_corrected_and_forgotten(tab, team):
    team.post("/memory", text="Ada lives in Berlin.", user="ada")
    team.open("/memory?q=Where+does+Ada+live")
    expect(tab.get_by_text("Nothing matches")).to_be_visible()
    tab.get_by_label("As user").fill("ada")
    tab.keyboard.press("Enter")
    expect(tab.get_by_text("private to ada")).to_be_visible()
    check_page(tab)
    tab.get_by_role("link", name="Open").click()
    tab.get_by_label("What is right").fill("Ada lives in Lisbon.")
    tab.get_by_role("button", name="Correct").click()
    expect(tab.get_by_role("definition").get_by_text("correction")).to_be_visible()
    check_page(tab)
    tab.get_by_role("button", name="Preview").click()
    expect(counted(tab, "Memories")).to_have_text("1")
    assert len(team.get("/memory", query="Ada", user="ada")) == 1
    tab.get_by_role("button", name="Erase").click()
    expect(tab.get_by_role("status")).to_contain_text("Erased at")
    assert team.get("/memory", query="Ada", user="ada") == []
    check_page(tab)


@pytest.mark.parametrize(("kind", "owner"), [("user", "user"), ("ticker", "subject")])
def test_forgetting_gives_a_preview_and_then_a_receipt(tab, team, kind, owner):
    team.persona()
    doomed, spared = (
        team.run("completed", "A secret.", **{owner: "ACME"}),
        team.run("completed", "Mine.", **{owner: "ZED"}),
    )
    team.open("/memory/forget")
    tab.get_by_label("Forget").select_option(kind)
    tab.get_by_label("named").fill("ACME")
    tab.keyboard.press("Enter")
    expect(counted(tab, "Runs that lose their text")).to_have_text("1")
    assert team.get(f"/runs/{doomed}")["input"] == "A secret."
    if kind == "user":
        check_page(tab)
    tab.get_by_role("button", name="Erase").click()
    expect(tab.get_by_role("status")).to_contain_text("Erased at")
    expect(counted(tab, "Runs that lose their text")).to_have_text("1")
    assert [team.get(f"/runs/{each}")["input"] for each in (doomed, spared)] == ["[erased]", "Mine."]
    tab.get_by_role("link", name="All receipts").click()
    expect(tab.locator("a.id")).to_have_text([team.get("/memory/receipts")[0]["id"]])
    if kind == "user":
        check_page(tab)
