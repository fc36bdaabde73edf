from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perdure.agents import ticks
from perdure.agents.cron import Schedule, preview
from perdure.core.errors import InputError

NEW_YORK = "America/New_York"


def times(cron, after, count, zone=NEW_YORK, calendar=None):
    return [f"{each:%m-%d %H:%M%z}" for each in preview(cron, zone, calendar, datetime.fromisoformat(after), count)]


@pytest.mark.parametrize(
    ("cron", "after", "expected"),
    [
        ("30 2 * * *", "2026-03-07", ["03-07 02:30-0500", "03-08 03:00-0400", "03-09 02:30-0400"]),
        ("0,30 2,3 * * *", "2026-03-08", ["03-08 03:00-0400", "03-08 03:30-0400", "03-09 02:00-0400"]),
        ("30 1 * * *", "2026-10-31", ["10-31 01:30-0400", "11-01 01:30-0400", "11-02 01:30-0500"]),
        ("30 1 * * *", "2026-11-01T01:10-05:00", ["11-02 01:30-0500"]),
        ("30 * * * *", "2026-11-01T01:00", ["11-01 01:30-0400", "11-01 01:30-0500", "11-01 02:30-0500"]),
        ("30 * * * *", "2026-03-08T01:00", ["03-08 01:30-0500", "03-08 03:30-0400"]),
        ("0 9 13 * 5", "2026-01-10", ["01-13 09:00-0500", "01-16 09:00-0500"]),
        ("0 9 * * 5#3", "2026-01-01", ["01-16 09:00-0500", "02-20 09:00-0500"]),
        ("0 0 29 2 *", "2026-01-01", ["02-29 00:00-0500"]),
    ],
)
def test_ticks(cron, after, expected):
    assert times(cron, after, len(expected)) == expected


def test_a_half_hour_change_of_the_clocks():
    assert times("15 2 * * *", "2026-10-04", 1, "Australia/Lord_Howe") == ["10-04 02:30+1100"]


def test_a_calendar_skips_holidays_and_weekends():
    assert times("0 7 * * *", "2025-12-24", 3, calendar="XNYS") == [
        "12-24 07:00-0500",
        "12-26 07:00-0500",
        "12-29 07:00-0500",
    ]


@given(
    st.sampled_from(["*/20 * * * *", "30 1 * * *", "15 1-3 * * *"]),
    st.sampled_from([(3, 8), (11, 1)]),
    st.integers(0, 600),
)
def test_asking_again_from_each_tick_gives_the_same_ticks(cron, day, minutes):
    schedule = Schedule(cron=cron, timezone=NEW_YORK)
    run = [
        each.astimezone(UTC)
        for each in islice(schedule.ticks_after(datetime(2026, *day, tzinfo=UTC) + timedelta(minutes=minutes)), 8)
    ]
    assert all(next(schedule.ticks_after(one)).astimezone(UTC) == following > one for one, following in pairwise(run))


@pytest.mark.parametrize(
    ("cron", "zone", "calendar", "said"),
    [
        ("0 0 30 2 *", "UTC", None, "never fire"),
        ("0 7 * * 6", "UTC", "XNYS", "never fire on a trading day"),
        ("61 * * * *", "UTC", None, "minute, hour, day"),
        ("0 7 * * *", "New York", None, "not a time zone"),
        ("0 7 * * *", "UTC", "NOPE", "not an exchange calendar"),
    ],
)
def test_what_cannot_fire_is_refused(cron, zone, calendar, said):
    with pytest.raises(InputError, match=said):
        preview(cron, zone, calendar, None, 1)


@pytest.mark.parametrize(("missed", "fired"), [("once", 1), ("all", 10), ("none", 0)])
def test_sleeping_through_ten_ticks(missed, fired):
    asleep = datetime(2026, 1, 1, 0, 30, tzinfo=UTC)
    due = ticks.due(Schedule(cron="0 * * * *", missed=missed), asleep, asleep + timedelta(hours=10))
    assert len(due.fire) == fired
    assert "Missed 10 tick(s)" in due.missed


@pytest.mark.parametrize(
    ("cron", "remedy"),
    [
        ("0 0 7 * * *", "write `0 7 * * *`."),
        ("0 30 9 * * 1-5", "write `30 9 * * 1-5`. Here Monday is 1"),
        ("0 */5 * * * *", "write `*/5 * * * *`."),
        ("*/10 * * * * *", "write `* * * * * */10`."),
        ("5 0 7 * * *", "write `0 7 * * * 5` with `seconds_last: true`."),
        ("0 0 7 * * * *", "write `0 7 * * *`."),
        ("0 0 12 * * ?", "write `0 12 * * *`."),
        ("0 15 10 ? * MON-FRI *", "write `15 10 * * MON-FRI`."),
        ("0 7 ? * MON-FRI *", "write `0 7 * * MON-FRI`."),
    ],
)
def test_a_line_from_another_scheduler_is_refused_with_the_way_to_write_it(cron, remedy):
    with pytest.raises(InputError) as refused:
        preview(cron, "UTC", None, None, 1)
    assert remedy in str(refused.value)


@pytest.mark.parametrize(
    ("cron", "first"),
    [
        ("* * * * * */3", "00:00:03"),
        ("* * * * * *", "00:00:01"),
        ("0 7 * * 1-5 30", "07:00:30"),
        ("0 7 * * MON-FRI 0", "07:00:00"),
        ("0 7 * * * 30 2026-2099", "07:00:30"),
        ("0 7 ? * THU", "07:00:00"),
    ],
)
def test_a_line_with_one_reading_is_taken(cron, first):
    (tick,) = preview(cron, "UTC", None, datetime(2026, 1, 1, tzinfo=UTC), 1)
    assert tick.isoformat() == f"2026-01-01T{first}+00:00"


def test_preview_takes_an_ambiguous_line_once_its_order_is_stated(perdure):
    words = ["schedule", "preview", "0 7 * * * 5", "--after", "2026-01-01", "--count", "1"]
    assert "ambiguous" in perdure.run(*words, status=2).stderr
    assert perdure.json(*words, "--seconds-last") == ["2026-01-01T07:00:05+00:00"]
