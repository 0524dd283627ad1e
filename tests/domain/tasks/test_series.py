from datetime import UTC, datetime, time, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from dateutil import rrule
from hypothesis import given
from hypothesis import strategies as st

from tasktrail.domain.tasks import moments
from tasktrail.domain.tasks.definition import Definition
from tasktrail.domain.tasks.series import Anchor, Series, anchor_for
from tasktrail.domain.wire import times
from tasktrail.domain.wire.messages import parse
from tests.support.expecting import refused


def definition(start_at, repeat, **fields):
    schedule = start_at and {"start_at": start_at}
    given = {"name": "n", "description": "d", "schedule": schedule, "repeat": repeat, **fields}
    return parse(Definition, given).stored()


def upcoming(start_at, repeat, after=None, count=1, timezone=None):
    stored = definition(start_at, repeat, timezone=timezone)
    since = times.from_datetime(datetime.fromisoformat(after)) if after else 0
    series = Series.from_definition(stored, anchor_for(stored, since))
    found = islice(series.preview(since), count)
    return [moments.local(at, series.zone).isoformat(timespec="minutes") for at in found]


def every(frequency, **fields):
    return {"frequency": frequency, **fields}


def at(*clocks, frequency="daily", **fields):
    return [every(frequency, time_of_day=clock, **fields) for clock in clocks]


HALF_HOURLY = every("minutely", interval=30)
MONDAYS = {"frequency": "weekly", "weekdays": ["MO"]}


@pytest.mark.parametrize(
    ("start", "repeat", "after", "expected"),
    [
        ("04-10T09:00", every("daily"), "04-12T10:00", "04-13T09:00"),
        ("05-19T09:00", every("daily"), "05-19T10:00", "05-20T09:00"),
        ("05-19T09:00", every("daily", count=1), "05-19T10:00", None),
        (
            "04-06T09:00",
            MONDAYS | {"weekdays": ["MO", "WE"], "count": 2},
            "04-06T09:01",
            "04-08T09:00",
        ),
        ("04-06T09:00", MONDAYS | {"weekdays": ["MO", "WE"], "count": 2}, "04-08T09:00", None),
        ("05-19T09:30", HALF_HOURLY, "05-19T09:31", "05-19T10:00"),
        ("05-19T09:30", HALF_HOURLY, "05-19T10:07", "05-19T10:30"),
        ("05-19T09:30", HALF_HOURLY | {"count": 1}, "05-19T09:31", None),
        ("05-19T09:30", HALF_HOURLY | {"until": "2026-05-19T09:45Z"}, "05-19T09:31", None),
        ("05-19T09:30", HALF_HOURLY | {"until": "2026-05-19T10:00Z"}, "05-19T09:31", "05-19T10:00"),
        ("05-19T09:30", every("daily", until="2026-05-20"), "05-19T09:31", "05-20T09:30"),
        ("05-19T09:30", at("09:30", "10:00", "10:30"), "05-19T09:31", "05-19T10:00"),
        ("04-06T09:00", at("09:00", "17:00", **MONDAYS), "04-06T09:00", "04-06T17:00"),
        ("04-06T09:00", [MONDAYS, every("monthly")], "05-05T09:00", "05-06T09:00"),
        ("04-01T09:17", at("00:00", "12:00"), "04-01T09:17", "04-01T12:00"),
        ("04-01T00:00", every("minutely"), "04-03T00:00", "04-03T00:01"),
        (
            "04-12T09:00",
            every("weekly", interval=2, weekdays=["MO", "SU"]),
            "04-12T09:00",
            "04-20T09:00",
        ),
        ("04-01T00:00", {"cron": "0 9 * * 7"}, "04-01T00:00", "04-05T09:00"),
        ("04-01T00:00", {"cron": "0 9 * * 0"}, "04-01T00:00", "04-05T09:00"),
        (
            "04-01T00:00",
            every("Weekly", weekdays="fri", time_of_day="9:00"),
            "04-01T00:00",
            "04-03T09:00",
        ),
        ("04-01T00:00", every("yearly", interval=1_000_000), "04-01T00:00", None),
    ],
)
def test_the_next_time(start, repeat, after, expected):
    found = upcoming(f"2026-{start}Z", repeat, f"2026-{after}Z")
    assert found == ([f"2026-{expected}+00:00"] if expected else [])


@pytest.mark.parametrize(
    "typed",
    [
        "2026-03-23 9:00",
        "2026/3/23 09:00:00",
        "23.03.2026 9:00",
        "3/23/2026 09:00",
        "23 mar 2026 09:00z",
        "March 23, 2026, 9:00",
    ],
)
def test_a_date_that_can_mean_one_day_alone_is_read(typed):
    assert upcoming(typed, None) == ["2026-03-23T09:00+00:00"]


def days(found):
    return [one[:10] for one in found]


def test_month_ends_clamp_and_do_not_drift():
    monthly = upcoming("2026-01-31T12:00Z", every("monthly"), count=4)
    assert days(monthly) == ["2026-01-31", "2026-02-28", "2026-03-31", "2026-04-30"]
    yearly = upcoming("2028-02-29T12:00Z", every("yearly", interval=2), count=3)
    assert days(yearly) == ["2028-02-29", "2030-02-28", "2032-02-29"]


@pytest.mark.parametrize(
    ("made", "repeat", "expected"),
    [
        ("2027-01-31", every("monthly"), ["2027-02-28", "2027-03-31", "2027-04-30"]),
        ("2027-01-29", at("09:00", frequency="monthly"), ["2027-02-28", "2027-03-29"]),
        (
            "2027-01-31",
            [every("monthly"), every("weekly", interval=3)],
            ["2027-02-21", "2027-02-28", "2027-03-14", "2027-03-31"],
        ),
        (
            "2028-02-29",
            [every("yearly"), every("daily", interval=300)],
            ["2028-12-25", "2029-02-28", "2029-10-21", "2030-02-28"],
        ),
        (
            "2027-01-31",
            at("09:00", frequency="monthly", interval=3),
            ["2027-02-28", "2027-05-31", "2027-08-31"],
        ),
        ("2027-02-28", every("monthly"), ["2027-03-28", "2027-04-28"]),
        ("2028-02-29", every("yearly", interval=2), ["2030-02-28", "2032-02-29"]),
    ],
)
def test_a_short_first_month_does_not_become_the_day_of_the_series(made, repeat, expected):
    assert days(upcoming(None, repeat, f"{made}T10:00Z", len(expected))) == expected


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("@hourly", "0 * * * *"),
        ("@Daily", "0 0 * * *"),
        ("@midnight", "0 0 * * *"),
        ("@weekly", "0 0 * * SUN"),
        ("@monthly", "0 0 1 * *"),
        ("@yearly", "0 0 1 JAN *"),
        ("@annually", "0 0 1 JAN *"),
        ("0 9 * * sat-sun", "0 9 * * 6,7"),
        ("0 9 * * MON-SUN", "0 9 * * *"),
        ("0 9 * * MON-SUN/2", "0 9 * * MON,WED,FRI,SUN"),
        ("0 9 * * WED,FRI-MON", "0 9 * * 0,1,3,5,6"),
        ("0 9 * * 7-2", "0 9 * * SUN,MON,TUE"),
        ("0 22-1 1 NOV-FEB *", "0 0,1,22,23 1 1,2,11,12 *"),
        ("0 9 ? * MON", "0 9 * * MON"),
        ("0 9 15 * ?", "0 9 15 * *"),
    ],
)
def test_the_usual_spellings_of_cron(typed, meant):
    def times_of(cron):
        return upcoming(None, {"cron": cron}, "2027-01-01T10:00Z", 20, "Europe/Berlin")

    assert len(times_of(typed)) == 20 and times_of(typed) == times_of(meant)


def test_two_patterns_on_one_instant_fire_once_and_centuries_cost_nothing():
    both = upcoming("2026-04-06T09:00Z", [MONDAYS, every("daily")], "2026-04-12T00:00Z", 3)
    assert days(both) == ["2026-04-12", "2026-04-13", "2026-04-14"]
    late = upcoming("1980-01-01T00:00Z", every("minutely"), "8000-01-01T00:00Z")
    assert late == ["8000-01-01T00:01+00:00"]


def test_without_a_time_to_start_at_it_is_the_patterns_next_match():
    now = "2026-04-01T10:00Z"
    assert days(upcoming(None, at("09:00", interval=3), now, 2)) == ["2026-04-02", "2026-04-05"]
    assert upcoming(None, every("hourly", interval=2), now) == ["2026-04-01T12:00+00:00"]
    assert upcoming("2026-04-04", at("09:00", **MONDAYS)) == ["2026-04-06T09:00+00:00"]
    assert upcoming("2026-04-04", {"cron": "0 0 * * *"}) == ["2026-04-04T00:00+00:00"]


@pytest.mark.parametrize("as_cron", [False, True])
@pytest.mark.parametrize(
    ("zone", "start", "expected"),
    [
        ("America/New_York", "03-07T02:30", ["03-08T03:30-04:00", "03-09T02:30-04:00"]),
        ("America/New_York", "10-31T01:30", ["11-01T01:30-04:00", "11-02T01:30-05:00"]),
        ("europe/berlin", "03-28T02:30", ["03-29T03:30+02:00", "03-30T02:30+02:00"]),
        ("Europe/Berlin", "10-24T02:30", ["10-25T02:30+02:00", "10-26T02:30+01:00"]),
        ("Europe/Berlin", "03-29T02:30", ["03-30T02:30+02:00", "03-31T02:30+02:00"]),
        ("Australia/Lord_Howe", "10-03T02:15", ["10-04T02:45+11:00", "10-05T02:15+11:00"]),
        ("Australia/Lord_Howe", "04-04T01:45", ["04-05T01:45+11:00", "04-06T01:45+10:30"]),
        ("America/Santiago", "09-05T00:30", ["09-06T01:30-03:00", "09-07T00:30-03:00"]),
        ("America/Santiago", "04-03T23:30", ["04-04T23:30-03:00", "04-05T23:30-04:00"]),
    ],
)
def test_the_wall_clock_holds_through_both_changes(zone, start, expected, as_cron):
    hour, minute = start[6:].split(":")
    repeat = {"cron": f"{minute} {hour} * * *"} if as_cron else every("daily")
    first, second = (f"2026-{one}" for one in expected)
    assert upcoming(f"2026-{start}", repeat, None, 3, zone)[1:] == [first, second]
    just_before = (datetime.fromisoformat(first) - timedelta(minutes=1)).isoformat()
    assert upcoming(f"2026-{start}", repeat, just_before, 1, zone) == [first]


@pytest.mark.parametrize("repeat", [every("hourly"), {"cron": "30 * * * *"}])
def test_hours_are_elapsed_time(repeat):
    found = upcoming("2026-10-25T01:30", repeat, None, 4, "Europe/Berlin")
    assert [one[11:] for one in found] == [
        "01:30+02:00",
        "02:30+02:00",
        "02:30+01:00",
        "03:30+01:00",
    ]


def test_even_daily_times_collapse_only_where_no_occurrence_changes():
    def patterns(start, clocks, **fields):
        return Series.from_definition(
            definition(start, at(*clocks), **fields), Anchor(start)
        ).patterns

    thirds = ["16:00", "00:00", "08:00"]
    assert patterns("2026-04-01T08:00+02:00", thirds) == [every("minutely", interval=480)]
    assert len(patterns("2026-04-01T09:00Z", thirds)) == 3
    assert len(patterns("2026-04-01T08:00", thirds, timezone="Europe/Berlin")) == 3
    assert len(patterns("2026-04-01T08:00Z", ["00:00", "08:00", "17:00"])) == 3


@st.composite
def patterns(draw):
    frequency = draw(
        st.sampled_from(["minutely", "hourly", "daily", "weekly", "monthly", "yearly"])
    )
    pattern = every(frequency, interval=draw(st.integers(1, 9)))
    if frequency == "weekly" and draw(st.booleans()):
        pattern["weekdays"] = draw(st.lists(st.sampled_from(["MO", "WE", "SA", "SU"]), min_size=1))
    if frequency not in ("minutely", "hourly") and draw(st.booleans()):
        pattern["time_of_day"] = draw(st.times()).strftime("%H:%M")
    return pattern


@given(
    st.lists(patterns(), min_size=1, max_size=3),
    st.datetimes(datetime(2020, 1, 1), datetime(2030, 1, 1)),
    st.sampled_from(["UTC", "Europe/Berlin", "America/New_York", "Asia/Kolkata"]),
    st.integers(0, 30),
)
def test_it_agrees_with_dateutil(repeat, start, zone, skipped):
    # dateutil skips a month that is too short, and so only the 28th and before can be compared.
    start = start.replace(day=min(start.day, 28), microsecond=0, tzinfo=ZoneInfo(zone))
    first = start.astimezone(UTC)
    expected = {first}
    for pattern in repeat:
        options = {"interval": pattern["interval"], "dtstart": start, "wkst": rrule.MO, "count": 41}
        if pattern["frequency"] in ("minutely", "hourly"):
            options["dtstart"] = first
        if "weekdays" in pattern:
            options["byweekday"] = [getattr(rrule, day) for day in pattern["weekdays"]]
        if "time_of_day" in pattern:
            clock = time.fromisoformat(pattern["time_of_day"])
            options |= {"byhour": clock.hour, "byminute": clock.minute, "bysecond": 0}
        rule = rrule.rrule(getattr(rrule, pattern["frequency"].upper()), **options)
        expected |= {one.astimezone(UTC) for one in rule}
    expected = sorted(times.from_datetime(one) for one in expected if one >= first)[:40]
    written = start.replace(tzinfo=None).isoformat()
    series = Series.from_definition(definition(written, repeat, timezone=zone), Anchor(written))
    assert list(islice(series.occurrences(0, 0), 40)) == expected
    assert series.next_after(expected[skipped] + 1, 0) == expected[skipped + 1]


@pytest.mark.parametrize(
    ("fields", "field", "saying"),
    [
        ({"schedule": {"start_at": "2026-02-30T09:00"}}, "schedule.start_at", "out of range"),
        ({"schedule": {"start_at": "01/02/2026"}}, "schedule.start_at", "2026-01-02 or 2026-02-01"),
        ({"deadline": "soon"}, "deadline", "write a time as"),
        ({"deadline": "9999-12-31"}, "deadline", "years"),
        ({"timezone": "Mars/Olympus"}, "timezone", "IANA"),
        ({"timezone": "../../etc/passwd"}, "timezone", "IANA"),
        ({"repeat": every("fortnightly")}, "repeat[0].frequency", "weekly"),
        ({"repeat": {"interval": 2}}, "repeat[0].frequency", "required"),
        ({"repeat": every("daily", interval=0)}, "repeat[0].interval", "1"),
        ({"repeat": every("daily", weekdays=["MO"])}, "repeat[0].weekdays", "weekly"),
        ({"repeat": every("weekly", weekdays=["XX"])}, "repeat[0].weekdays[0]", "MO, TU"),
        ({"repeat": at("09:00", frequency="hourly")}, "repeat[0].time_of_day", "hourly"),
        ({"repeat": at("9pm")}, "repeat[0].time_of_day", "24-hour"),
        ({"repeat": every("daily", cron="* * * * *")}, "repeat[0].frequency", "cron"),
        ({"repeat": {"cron": "0 * * * * *"}}, "repeat[0].cron", "six fields, which is ambiguous"),
        ({"repeat": {"cron": "0 9 * *"}}, "repeat[0].cron", "five fields"),
        ({"repeat": {"cron": "@reboot"}}, "repeat[0].cron", "the shorthands are @hourly"),
        ({"repeat": {"cron": "? 9 * * *"}}, "repeat[0].cron", "bad minute"),
        ({"repeat": {"cron": "0 9 * * 8-1"}}, "repeat[0].cron", "bad day-of-week"),
        ({"repeat": {"cron": "0 25 * * *"}}, "repeat[0].cron", "bad hour"),
        ({"repeat": {"cron": "0 0 30 2 *"}}, "repeat[0].cron", "day-of-month"),
        ({"repeat": {"cron": "0 0 */31 * 1#2"}}, "repeat[0].cron", "no date"),
        ({"repeat": every("daily", until="2025-01-01")}, "repeat[0].until", "before start_at"),
        ({"trigger": {"medium": "email"}}, "trigger", "beside schedule"),
        ({"status": "active"}, "status", "unknown field"),
    ],
)
def test_what_cannot_be_is_refused_by_its_fields_name(fields, field, saying):
    with refused("invalid", saying, field=field):
        definition("2026-01-01", **{"repeat": None} | fields)
