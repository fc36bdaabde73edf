"""An operator follows runs, and deals with those that fail, wait or reach a cap. Each test runs at both widths."""

import csv
import re
import threading
from urllib.parse import parse_qsl

from playwright.sync_api import expect

from tests.support.browser import SIZES, check_page
from tests.support.command import wait_for
from tests.support.scripted_model import Refuse, Say, call

DECIDED = r"by olga at \d{4}-\d\d-\d\d \d\d:\d\d:\d\d"


def status(tab):
    return tab.get_by_role("heading", level=1).get_by_role("status")


def lines(tab):
    return tab.get_by_role("list", name="Timeline").get_by_role("listitem")


def tile(tab, title):
    return tab.locator(".tile").filter(has=tab.get_by_text(title, exact=True)).locator("strong")


def test_a_run_that_failed_on_500s_shows_its_prompt_and_the_providers_error(tab, team, model):
    model.script = lambda asked: Refuse(500, "The upstream shard is on fire", {"Retry-After": "0"})
    team.persona(model=next(name for name, size in SIZES.items() if size == tab.viewport_size))
    run_id = team.run("failed", "Where is order <b>17</b>?")
    team.open(f"/runs/{run_id}")
    expect(tab.locator("#reason")).to_contain_text(re.compile("being rested.*answered 500.*shard is on fire"))
    step = lines(tab).nth(1)
    step.scroll_into_view_if_needed()
    expect(step.get_by_text("Where is order <b>17</b>?")).to_be_visible()
    expect(step.get_by_role("row").filter(has_text="shard is on fire")).to_have_count(5)
    check_page(tab)


def test_a_run_is_halted_resumed_told_something_and_approved(tab, team, model):
    replies = iter([Refuse(400), call("refund", order=17), "Done."])
    model.script = lambda asked: next(replies)
    team.persona(tools=["shop:refund"], autonomy={"approve_tools": ["refund"]})
    run_id = team.run("failed")
    team.sign_in("root", "admin")
    team.open("/spend/caps")
    tab.get_by_role("button", name="Halt paid calls").click()
    expect(tab.get_by_text("Paid calls are halted")).to_be_visible()
    team.open(f"/runs/{run_id}")
    tab.get_by_role("button", name="Resume").click()
    expect(lines(tab).last).to_contain_text("For room under a cap waiting")
    tab.get_by_label("A message for the model").fill("Be quick.")
    tab.keyboard.press("Enter")
    expect(tab.get_by_text("The message is sent")).to_be_visible()

    with tab.context.new_page() as other:
        other.goto(team.address)
        with other.expect_navigation():
            other.get_by_role("button", name="Lift the halt").click()
    expect(tab.get_by_role("button", name="Approve")).to_be_visible()
    check_page(tab)
    tab.get_by_role("button", name="Approve").click()
    expect(status(tab)).to_have_text("completed")
    _stage, retried, wait, *_ = team.get(f"/runs/{run_id}/timeline")["entries"]
    assert retried["began_at"] < wait["began_at"] < wait["ended_at"] < retried["ended_at"]
    team.open(f"/runs/{run_id}/step?label=scout/1/0")
    expect(tab.get_by_text("A further message for you: Be quick.")).to_be_visible()
    check_page(tab)


def test_a_live_page_keeps_typed_text_the_focus_and_opened_details(tab, team, model):
    second, rest = threading.Event(), model.release

    def pieces():
        yield "The first half"
        rest.wait()
        yield ", and the second."

    def script(asked):
        if asked.turn == 1:
            return call("refund", order=17)
        second.wait()
        return Say(pieces=pieces())

    model.script = script
    team.persona(tools=["shop:refund"])
    run_id = team.start()
    team.open(f"/runs/{run_id}")
    expect(lines(tab)).to_have_count(4)
    lines(tab).nth(2).locator("summary").press("Enter")
    lines(tab).nth(2).scroll_into_view_if_needed()
    expect(tab.get_by_text("Refunded.")).to_be_visible()
    tab.get_by_label("Persona version").fill("scout@1")
    tab.get_by_label("A message for the model").fill("Half a thou")
    tab.evaluate("window.setTimeout = (wait => (work, ms) => ms < 1000 && wait(work, ms))(setTimeout.bind(window))")
    second.set()  # With no long timers left, only the event stream can tell the page of this.
    expect(lines(tab).last).to_contain_text("The first half")
    expect(lines(tab).last).to_contain_text("$0.10 reserved")
    rest.set()
    expect(status(tab)).to_have_text("completed")
    tab.keyboard.type("ght")
    expect(tab.get_by_label("A message for the model")).to_have_value("Half a thought")
    expect(tab.get_by_label("Persona version")).to_have_value("scout@1")
    expect(tab.get_by_text("Refunded.")).to_be_visible()
    assert not tab.page_errors()


def test_a_timeline_has_stages_delegates_and_waits_with_their_time_and_cost(tab, team):
    team.persona()
    team.persona("editor")
    run_id = team.start("Survey.", ["shop:gather", "editor"])
    team.open(f"/runs/{run_id}")
    tab.get_by_label("Your answer").fill("The north")
    expect(lines(tab).last).to_contain_text("stage editor not begun")
    tab.keyboard.press("Tab")
    tab.keyboard.press("Enter")
    expect(status(tab)).to_have_text("completed")
    expected = [
        ("stage gather done", "0.10"),
        ("delegate scout done", "0.10"),
        ("model main done", "0.10"),
        ("wait sleep done", "0.00"),
        ("wait For an answer answered", "0.00"),
        ("stage editor done", "0.10"),
        ("model main done", "0.10"),
    ]
    expect(lines(tab)).to_have_text([re.compile(rf"{what}.*\d m?s\s+\${usd}", re.S) for what, usd in expected])
    assert [each["depth"] for each in team.get(f"/runs/{run_id}/timeline")["entries"]] == [0, 1, 2, 1, 1, 0, 1]
    check_page(tab)


def test_a_form_that_is_sent_twice_starts_its_work_once(tab, team):
    team.persona()
    team.agent("lookout")
    run_id = team.run("completed")

    def press_and_repeat(path, button):
        """A double click, and then the same request again, as when the browser has sent both clicks."""
        if path:
            team.open(path)
        with tab.expect_request(lambda request: request.method == "POST") as sent, tab.expect_navigation():
            tab.get_by_role("button", name=button).dblclick()
        repeated = tab.request.post(sent.value.url, form=dict(parse_qsl(sent.value.post_data)))
        assert (repeated.status, repeated.url) == (200, tab.url)

    press_and_repeat(f"/runs/{run_id}", "Fork")
    expect(tab.locator("#facts")).to_contain_text(f"Fork of{run_id}")
    team.open("/chat")
    tab.get_by_label("Message").fill("Hello.")
    press_and_repeat(None, "Send")
    assert len(team.get("/runs")) == 3
    press_and_repeat("/agents/lookout", "Wake now")
    assert len(team.get("/agents/lookout/wakeups")) == 1
    team.runs(4, status="completed")


def test_the_inbox_holds_all_that_waits_and_a_rejection_shows_who_and_when(tab, team, model):
    calls = {
        "Refund.": call("refund", order=17),
        "Ask.": call("ask_user", question="Which?"),
        "Wire.": call("wire", dollars=5),
    }
    model.script = lambda asked: (
        calls.get(asked.messages[1]["content"], Refuse(400, "No such thing")) if asked.turn == 1 else "Done."
    )
    team.persona(tools=["shop:refund", "shop:wire", "ask_user"], autonomy={"approve_tools": ["refund"]})
    refunding, *_ = [team.run("paused", text) for text in calls]
    team.run("failed", "Fail.")
    team.open("/approvals")
    titles = ["Approve refund?", "A question", "The outcome of wire is unknown", "A run has failed"]
    expect(tab.get_by_role("heading", level=2)).to_have_text(titles)
    check_page(tab)

    tab.get_by_label("Comment").first.fill("It was <i>paid</i> already")
    with tab.expect_navigation():
        tab.get_by_role("button", name="Reject").click()
    tab.get_by_role("link", name="Approvals (0)").click()
    expect(tab.get_by_text("Nothing of this kind is waiting")).to_be_visible()
    tab.get_by_role("link", name="Show all that is").click()
    for button in ("Decline", "Go on without it", "Cancel the run"):
        with tab.expect_navigation():
            tab.get_by_role("button", name=button).click()
    expect(tab.get_by_text("Nothing is waiting for you")).to_be_visible()
    team.runs(3, status="completed")

    said = re.compile(f"Rejected {DECIDED}.*It was <i>paid</i> already")
    tab.get_by_role("link", name="History").click()
    expect(tab.get_by_role("row").filter(has_text="refund")).to_contain_text(said)
    expect(tab.get_by_role("row").filter(has_text="Which?")).to_contain_text(re.compile(f"Declined {DECIDED}"))
    check_page(tab)
    tab.get_by_role("link", name=refunding).click()
    expect(lines(tab).filter(has_text="tool refund")).to_contain_text("rejected")
    expect(lines(tab).filter(has_text="For approval of refund")).to_contain_text(said)


def test_spend_lists_first_each_cap_that_paused_a_run_and_raises_it(tab, team, model):
    model.script = lambda asked: call("refund", order=1) if asked.turn == 1 else "Done."
    for name, budget in {"scout": {}, "thrifty": {"usd_per_day": 0.15}, "brief": {"steps_per_run": 1}}.items():
        team.persona(name, tools=["shop:refund"], budget=budget)
    team.agent("lookout", budget={"usd_per_month": 0.05})
    team.post("/agents/lookout/trigger")
    team.start(pipeline=["thrifty"])
    by_steps, by_dollars = team.start(pipeline=["brief"]), team.start(budget={"usd_per_run": 0.1})
    team.runs(4, status="paused")
    team.open("/spend")
    expect(tab.get_by_role("heading", level=2).first).to_contain_text("has paused 1 run")
    expect(tab.locator("section", has_text="persona thrifty")).to_contain_text("limit is $0.15, with $0.10 spent")
    check_page(tab)
    thrifty = tab.locator("section", has_text="persona thrifty")
    expect(thrifty).to_contain_text("it must be at least $0.20")
    expect(thrifty.get_by_label("New limit")).to_have_value("0.4")
    thrifty.get_by_label("New limit").fill("0.16")
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("alert")).to_contain_text("would stay paused")
    team.open(f"/runs/{by_steps}")
    expect(tab.locator("#reason code").last).to_have_text("perdure resume")
    caps = ["usd_per_month of agent lookout", "usd_per_day of persona thrifty"]
    caps += [f"steps_per_run of run {by_steps}", f"usd_per_run of run {by_dollars}"]
    for number, cap in enumerate(caps, 1):
        team.open("/spend")
        tab.get_by_label(f"New limit for {cap}").fill("5")
        with tab.expect_navigation():
            tab.keyboard.press("Enter")
        team.runs(number, status="completed")
        team.runs(len(caps) - number, status="paused")
    team.open(f"/runs/{by_dollars}")
    expect(lines(tab).filter(has_text="For room")).to_have_count(1)  # The other caps' changes did not wake it.

    team.post("/budget/set", caps={"usd_per_day": 0.5})
    team.run("paused")
    team.open("/spend")
    expect(tab.locator("section", has_text=f"usd_per_day of team {team.name}")).to_contain_text("Only an admin")
    team.sign_in("root", "admin")
    tab.reload()
    tab.get_by_role("button", name="Raise it and go on").click()
    team.runs(5, status="completed")


def test_spent_reserved_and_unconfirmed_are_apart_on_the_page_and_in_its_exports(tab, team, model):
    replies = iter(["Done.", "Done.", Refuse(500, headers={"Retry-After": "0"}), "Done."])
    model.script = lambda asked: next(replies, None) or (model.release.wait() and "Done.")
    team.persona()
    for _ in range(3):
        team.run("completed", subject="=cmd|[x](y)")
    team.start(), team.start()
    wait_for(lambda: len(model.requests) == 6, "two calls in flight")
    team.open("/spend?by=subject")
    for title, usd in {"Spent": "$0.30", "Reserved": "$0.20", "Unconfirmed": "$0.10"}.items():
        expect(tile(tab, title)).to_have_text(usd)
    expect(tab.get_by_role("img", name="Dollars a day").locator("rect")).to_have_count(3)
    check_page(tab)

    def exported(kind):
        with tab.expect_download() as download:
            tab.get_by_role("link", name=f"Export as {kind}").click()
        return download.value.path().read_text("utf-8-sig")

    assert list(csv.reader(exported("CSV").splitlines())) == [
        ["subject", "model_calls", "tokens", "spent_usd", "reserved_usd", "unconfirmed_usd"],
        ["'=cmd|[x](y)", "4", str(team.get("/budget/spend", by="subject")["=cmd|[x](y)"]["tokens"]), "0.3", "0", "0.1"],
        ["(none)", "2", str(team.get("/budget/spend", by="subject")["(none)"]["tokens"]), "0", "0.2", "0"],
    ]
    assert r"| =cmd\|\[x\](y) | 4 |" in exported("Markdown")
    team.open("/spend/caps?q=scout+usd_per_day")
    expect(tab.locator("td.number")).to_have_text(["$0.30", "$0.20", "$0.10", "$20.00"])
    check_page(tab)
    team.open("/")
    expect(tile(tab, "Spent today (UTC)")).to_have_text("$0.30")


def test_agents_show_their_failures_and_runs_keep_both_filters(tab, team, model):
    model.script = lambda asked: Refuse(400, "No such model") if "Fail." in asked.text else "Done."
    team.persona()
    team.agent("lookout", input="Fail.")
    team.post("/agents/lookout/trigger")
    team.start("Fail."), team.start("Find the heron.")
    team.runs(2, status="failed")
    (own,) = team.runs(1, agent="lookout")
    team.open("/agents")
    expect(tab.get_by_role("row", name="lookout")).to_contain_text(re.compile("failing.*1 failed", re.S))
    check_page(tab)
    tab.get_by_role("link", name="lookout").click()
    expect(tab.get_by_role("group", name="Runs")).to_contain_text("No such model")
    check_page(tab)

    tab.get_by_role("link", name="Its runs").click()
    tab.get_by_role("link", name="Failed", exact=True).click()
    expect(tab).to_have_url(f"{team.address}/runs?agent=lookout&status=failed")
    expect(tab.locator("a.id")).to_have_text([own["run_id"]])
    tab.get_by_label("Agent").select_option("")
    tab.get_by_role("button", name="Search").click()
    expect(tab.locator("a.id")).to_have_count(2)
    check_page(tab)
    tab.get_by_label("Agent").select_option("lookout")
    tab.get_by_role("link", name="All", exact=True).click()
    expect(tab.locator("a.id")).to_have_text([own["run_id"]])
    team.open("/runs?q=HERON")
    expect(tab.locator("a.id")).to_have_count(1)
    team.open("/")
    expect(tile(tab, "Failed runs")).to_have_text("2")
    check_page(tab)
