"""An agent that watches through EDGAR's feed. Its looks are made by hand, so Temporal is not needed."""

from collections import Counter
from datetime import UTC, date, datetime, timedelta

import pytest
import yaml
from sqlalchemy import event, select

from perdure.agents import feeds, polling, scheduler
from perdure.control.applying import apply_paths
from perdure.core import clock, faults
from perdure.core.errors import InputError
from perdure.equity import filers, watch
from perdure.equity.checkpoints import PriorNote
from perdure.equity.edgar import transport
from perdure.equity.edgar.latest import read_latest
from perdure.store import notes
from perdure.store.agent_tables import events, outbox
from tests.support.edgar_server import Fault
from tests.support.market_server import FIRST_CIK, MarketServer
from tests.support.shared import EDGAR, needs_shared
from tests.support.stores import on_both

pytestmark = pytest.mark.slow

# A Tuesday, at noon in New York. It is the last day of a quarter.
START = datetime(2026, 6, 30, 16, tzinfo=UTC)
FEED, STRANGER = "browse-edgar", 9000


class Desk:
    def __init__(self, services, edgar):
        self.services, self.edgar = services, edgar

    def apply(self, count=60, *, name="desk", more=(), edgar=None, **trigger):
        agent = {"kind": "agent", "name": name, "pipeline": "coverage", "edgar": edgar or self.edgar.url}
        agent |= {"subjects": [*self.edgar.tickers[:count], *more], "deliver": [{"folder": "out"}]}
        path = self.edgar.folder / "desk.yaml"
        path.write_text(yaml.safe_dump(agent | {"triggers": [{"earnings": True, **trigger}]}))
        apply_paths(self.services, [path], "default")

    def look(self, name="desk", **wait):
        """Returns the companies that it raised events for, by number, with one for each event."""
        clock.skipped += timedelta(**wait or {"minutes": 1})
        before = self.events()
        self.edgar.requests.clear()
        polling.poll(self.services, "default", name)
        return sorted(int(subject[1:]) for subject, _ in (self.events() - before).elements())

    def events(self):
        with self.services.database.read() as connection:
            return Counter(map(tuple, connection.execute(select(events.c.subject, events.c.type))))

    def alerts(self):
        with self.services.database.read() as connection:
            return "\n".join(connection.scalars(select(outbox.c.body)))

    def polls(self):
        return self.edgar.count("/submissions/")


@pytest.fixture
def edgar(tmp_path, monkeypatch):
    monkeypatch.setattr(clock, "skipped", START - datetime.now(UTC))
    monkeypatch.setattr(transport, "REQUESTS_PER_SECOND", 10_000)
    with MarketServer(tmp_path / "edgar", 70) as running:
        running.file(STRANGER, ago=timedelta(hours=2))
        yield running


@pytest.fixture
def desk(services, edgar):
    watching = Desk(services, edgar)
    watching.apply()
    assert watching.look() == [] and watching.polls() == 0
    return watching


@on_both
def test_only_those_who_filed_news_are_polled_and_each_filing_is_raised_once(desk, edgar):
    edgar.file(1)
    edgar.file(2, 3, STRANGER, form="10-Q")
    edgar.file(4, form="10-K/A")
    edgar.file(5, items="4.02")
    edgar.file(6, items="7.01")
    edgar.file(7, form="10-D")
    edgar.file(65)
    assert desk.look() == [1, 2, 3, 4, 5] and desk.polls() == 5
    assert desk.events()["T00004", watch.AMENDMENT] == desk.events()["T00005", watch.FLAG] == 1
    assert desk.look() == [] and len(edgar.requests) == len(filers.FORMS)
    assert desk.look(days=1) == [] and edgar.count("master.20260630") == 1
    assert desk.alerts() == ""


def test_rarer_forms_are_read_at_every_fifth_look(desk, edgar):
    edgar.file(1, form="20-F")
    edgar.file(2, form="NT 10-Q")
    assert [desk.look() for _ in range(filers.RARER_EVERY)] == [[], [], [], [], [1, 2]]


def test_pages_are_followed_while_entries_shift_between_them(desk, edgar):
    for number in range(25):
        for _ in range(9):
            edgar.file(STRANGER)
        edgar.file(number)

    def shift(form, start):
        if (form, start) == ("8-K", 90):
            del edgar.filed[-10:-1]
        if (form, start) == ("8-K", 180):
            edgar.file(30)

    edgar.before_page = shift
    assert desk.look() == list(range(25))
    edgar.before_page = lambda _form, _start: None
    assert desk.look() == [30] and desk.polls() == 1


def test_an_entry_that_appears_after_later_ones_is_found(desk, edgar):
    edgar.file(1, ago=timedelta(minutes=5))
    edgar.file(2, ago=timedelta(hours=1))
    assert desk.look() == [1]
    assert desk.look(days=1) == [2]


def test_the_index_closes_a_gap_over_a_new_quarter_a_holiday_and_a_weekend(desk, edgar):
    edgar.feed_depth = 0
    edgar.file(1)
    assert desk.look(hours=13) == [1]  # The new quarter has no folder yet, and asking for it would get a 403.
    edgar.unpublished = {date(2026, 7, 3), date(2026, 7, 6)}
    for number, days in ((2, 1), (3, 4), (4, 1)):
        clock.skipped += timedelta(hours=2)
        edgar.file(number)
        clock.skipped += timedelta(days=days)
    assert desk.look() == [2, 3]
    edgar.unpublished.remove(date(2026, 7, 6))
    assert desk.look(hours=1) == [4]
    assert desk.alerts() == ""


def test_a_feed_that_has_scrolled_past_the_cursor_says_so_until_the_index_has_the_rest(desk, edgar):
    edgar.feed_depth = 120
    edgar.file(1)
    for _ in range(130):
        edgar.file(STRANGER)
    edgar.file(2)
    assert desk.look() == [2] and "no longer reaches back" in desk.alerts()
    assert desk.look(days=1) == [1]


def test_a_feed_that_ends_just_before_the_last_look_has_dropped_nothing(desk, edgar):
    edgar.feed_depth = 120
    for _ in range(130):
        edgar.file(STRANGER, ago=timedelta(minutes=1))
    edgar.file(2)
    assert desk.look() == [2] and desk.alerts() == ""


def test_a_list_that_lags_the_feed_is_asked_again_and_reported_if_it_goes_on(desk, edgar):
    brief, lasting = edgar.file(1), edgar.file(2)
    edgar.lagging = {brief, lasting}
    assert desk.look() == []
    edgar.lagging = {lasting}
    assert desk.look() == [1] and desk.alerts() == ""
    assert desk.look(hours=2) == [] and lasting in desk.alerts()
    desk.look(days=8), desk.look(days=8)
    assert desk.look(days=1) == [] and desk.polls() == 0


@pytest.mark.parametrize(
    ("part", "fault"),
    [
        ("type=8-K", Fault(503)),
        ("type=8-K", Fault(404)),
        ("type=8-K", Fault(body=b"<html><body>Down for maintenance</body></html>")),
        ("type=8-K", Fault(body=b'<feed xmlns="http://www.w3.org/2005/Atom"><updated>2026-06-30T12:00:00Z</updated>')),
        ("CIK0005000001", Fault(502)),
    ],
)
def test_what_could_not_be_checked_is_reported_and_found_later(desk, edgar, part, fault):
    edgar.file(1), edgar.file(2, form="10-Q")
    edgar.fail(part, fault)
    assert desk.look() == [2] and "could not check" in desk.alerts()
    assert desk.look(hours=1) == [1]
    assert ("has recovered" in desk.alerts()) == part.startswith("type=")  # One company's failure is no incident.


def test_a_damaged_index_is_read_again(desk, edgar):
    edgar.feed_depth = 0
    edgar.file(1)
    edgar.fail("master.", Fault(body=b"1|A|4|20260630|edgar/data/1/0000000001-00-000001.txt\n5000001|CAF"))
    assert desk.look(days=1) == [] and "is truncated" in desk.alerts()
    assert desk.look() == [1]


@pytest.mark.parametrize("point", ["feed:read", "feed:polled"])
def test_a_crash_in_a_look_loses_and_repeats_nothing(desk, edgar, monkeypatch, point):
    def crash(name, _about):
        if name == point:
            raise KeyboardInterrupt

    edgar.file(1)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(faults, "observers", [crash])
        desk.look()
    edgar.feed_depth = 0
    desk.look()
    assert desk.events() == {("T00001", watch.EARNINGS): 1}


def test_moving_between_the_feed_and_polling_loses_and_repeats_nothing(desk, edgar):
    edgar.file(1)
    assert desk.look() == [1]
    edgar.file(2)
    desk.apply(5)
    assert desk.look() == [2] and (desk.polls(), edgar.count(FEED)) == (5, 0)
    edgar.file(3)
    edgar.feed_depth = 0
    desk.apply(5, feed=True)
    assert desk.look() == [3]
    assert desk.look() == [] and desk.polls() == 0


def test_another_agents_first_poll_does_not_swallow_a_filing(desk, edgar):
    edgar.file(1)
    desk.apply(2, name="small")
    assert desk.look("small") == [1] and desk.look() == []


def test_an_added_subject_replays_nothing_from_before_its_day(desk, edgar):
    edgar.file(61), edgar.file(62)
    clock.skipped += timedelta(days=1)
    desk.apply(63)
    assert desk.look() == []
    edgar.file(62, form="10-Q")
    assert desk.look() == [62]


def test_an_unknown_ticker_is_reported_and_caught_up_with_once_it_is_listed(desk, edgar):
    desk.apply(more=["X777"])
    assert desk.look() == [] and "Unknown ticker X777" in desk.alerts()
    edgar.file(777)
    edgar.list_tickers(X777=FIRST_CIK + 777)
    assert desk.look(hours=1) == [777]


def test_a_backlog_does_not_keep_news_waiting(desk, edgar, monkeypatch):
    monkeypatch.setattr(feeds, "MOST_POLLED", 2)
    for number in range(4):
        edgar.file(number)
        clock.skipped += timedelta(seconds=1)
    assert desk.look() == [0, 1]
    edgar.file(9)
    assert [desk.look(), desk.look()] == [[2, 9], [3]]


def test_a_note_that_awaits_figures_is_followed_until_they_come(desk, monkeypatch):
    note = PriorNote(id="note", known_at=clock.today(), fingerprint="", state={})
    current = [note]
    for module in (filers, watch):
        monkeypatch.setattr(module, "awaiting_note", lambda *_: note)
    monkeypatch.setattr(watch, "current_note", lambda *_: current[0])
    monkeypatch.setattr(watch, "pin_stages", lambda *_: ())
    with monkeypatch.context() as patch:
        patch.setattr(notes, "subjects_since", lambda *_: [f"{FIRST_CIK + 1:010}"])
        assert desk.look() == []
    current[0] = None
    assert desk.look(hours=1) == [1] and desk.events() == {("T00001", watch.FACTS): 1}


def test_a_source_without_a_feed_is_polled_and_a_folder_refuses_one(services, edgar):
    desk = Desk(services, edgar)
    with pytest.raises(InputError, match="A folder has no feed"):
        desk.apply(edgar=str(edgar.folder), feed=True)
    edgar.fail(FEED, Fault(404), times=100)
    desk.apply(51)
    assert desk.look() == [] and desk.polls() == 51 and desk.alerts() == ""


def test_no_look_event_or_turn_reads_the_list_of_subjects_again(desk, edgar, services):
    statements = []
    event.listen(services.database.engine, "before_cursor_execute", lambda *given: statements.append(given[2]))
    edgar.file(1)
    assert desk.look() == [1] and edgar.count("company_tickers") == 0
    assert [run.subject for run in scheduler.advance(services, "default", "desk").runs] == ["T00001"]
    assert statements and not [each for each in statements if "agents.definition" in each]


@needs_shared
def test_a_page_of_the_real_feed_is_read_whole(open_at, server):
    page = (EDGAR / "feeds" / "getcurrent-2026-01-12.atom").read_bytes()
    server.fail("start=0", Fault(body=page))
    reading = read_latest(open_at(server.url).transport, "", datetime(2026, 1, 12, 16, 3, tzinfo=UTC))
    assert len(reading.entries) == 98 and not reading.is_cut_short
    ((cik, filing),) = (each for each in reading.entries if each.filing.form == "8-K")
    assert (cik, filing.accession, filing.items) == (1935979, "0001935979-26-000005", ("7.01", "9.01"))
