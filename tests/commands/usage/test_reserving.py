"""Reservations and the lines for them, against the writer alone."""

import random

import pytest

from tasktrail import TasktrailError
from tests.support.bare_writer import expiry

DAY_S = 24 * 3600


@pytest.fixture
def db(sqlite_db):
    return sqlite_db


def budget_of(writer, tokens=100, **fields):
    return writer.send("budget.set", **{"owner": "local", "tokens": tokens, **fields})


def test_without_a_budget_that_applies_reserving_writes_nothing(writer, calls):
    lease = calls.lease()
    for _ in range(2):
        assert not calls.reserve(lease, 10)["budgeted"]
        assert writer.commit.events == []
        budget_of(writer, owner="someone-else")


def test_a_repeated_command_reserves_and_settles_once(writer, calls):
    budget, lease = budget_of(writer), calls.lease()
    assert [calls.reserve(lease, 60)["waiting"] for _ in range(2)] == [False, False]
    assert calls.figures(budget) == (0, 60, 0) and len(writer.events("job.budget_reserved")) == 1
    for _ in range(2):
        calls.settle(lease, 25)
        assert calls.figures(budget) == (25, 0, 0)


STEP = {"key": "ask", "fingerprint": "f"}
ERROR = {"code": "x", "message": "x"}
ENDINGS = {
    "complete_step": STEP,
    "fail_step": STEP | {"attempt": 1, "error": ERROR},
    "note": {"notes": [{"kind": "abandoned", "call": "step", "key": "ask"}]},
    "sleep": {"key": "nap", "seconds": 5},
    "release": {},
    "continue": {},
    "succeed": {},
    "fail": {"error": ERROR},
}


@pytest.mark.parametrize("ending", [*ENDINGS, "lost lease", "cancel"])
def test_a_reservation_ends_with_its_step_or_lease_and_the_next_goes_on(writer, calls, ending):
    budget, first, second = budget_of(writer), calls.lease(), calls.lease()
    calls.reserve(first, 60)
    assert calls.reserve(second, 70)["suspended"]
    writer.restart()
    assert calls.figures(budget) == (0, 60, 1)
    if ending == "lost lease":
        writer.batch(expiry(first))
    elif ending == "cancel":
        writer.send("job.cancel", job_id=first["job_id"])
    else:
        writer.send(f"lease.{ending}", **first, **ENDINGS[ending])
    assert calls.figures(budget) == (0, 70, 0) and calls.status(second) == ["queued"]


@pytest.mark.parametrize("ending", ["lost lease", "cancel"])
def test_a_call_that_was_sent_and_lost_is_charged_its_reservation(writer, calls, ending):
    budget, first, second = budget_of(writer), calls.lease(), calls.lease()
    calls.reserve(first, 60)
    writer.send("lease.record_request", **first, pieces=["{}"], digest="0" * 64)
    assert calls.reserve(second, 70)["suspended"]
    writer.restart()
    if ending == "lost lease":
        writer.batch(expiry(first))
    writer.send("job.cancel", job_id=first["job_id"])
    assert calls.figures(budget) == (60, 0, 0)


def test_each_loss_of_the_same_request_is_charged(writer, calls):
    budget, lease = budget_of(writer), calls.lease()
    for _ in range(2):
        calls.reserve(lease, 30)
        for _ in range(2):
            sent = writer.send("lease.record_request", **lease, pieces=["{}"], digest="0" * 64)
        writer.batch(expiry(lease))
        [lease] = writer.claim()
    assert calls.figures(budget) == (60, 0, 0) and sent["number"] == 2


def test_a_large_call_is_not_overtaken_and_only_those_that_fit_are_woken(writer, calls):
    budget = budget_of(writer)
    running, large, small, later = (calls.lease() for _ in range(4))
    calls.reserve(running, 50)
    for lease, tokens in ((large, 80), (small, 10), (later, 20)):
        assert calls.reserve(lease, tokens)["waiting"]
    writer.writer.checkpoint(force=True)
    writer.restart()
    calls.settle(running, 5)
    assert calls.status(large, small, later) == ["queued", "queued", "suspended"]
    assert calls.figures(budget) == (5, 90, 1)
    assert [
        calls.reserve(*one)["waiting"] for one in zip(writer.claim(), (80, 10), strict=True)
    ] == [False] * 2
    assert calls.figures(budget) == (5, 90, 1)


def test_a_backlog_in_a_narrow_budget_does_not_hold_up_a_wide_one(writer, calls):
    wide = budget_of(writer, 1000)
    budget_of(writer, tags={"customer": "a"})
    running, waiting = (calls.lease(tags={"customer": "a"}) for _ in range(2))
    calls.reserve(running, 100)
    assert calls.reserve(waiting, 100)["waiting"]
    assert not calls.reserve(calls.lease(), 900)["waiting"]
    assert calls.figures(wide) == (0, 1000, 0)


def test_room_is_not_kept_for_a_job_that_does_not_run(writer, calls):
    budget = budget_of(writer)
    running, paused, paused_later, unclaimed, last = (calls.lease() for _ in range(5))
    for tokens, lease in enumerate((running, paused, paused_later, unclaimed, last), 61):
        calls.reserve(lease, tokens)
    writer.send("job.pause", job_id=paused["job_id"])
    calls.settle(running, 0)
    assert calls.figures(budget) == (0, 63, 2)
    writer.send("job.pause", job_id=paused_later["job_id"])
    assert calls.figures(budget) == (0, 64, 1)
    writer.advance(60)
    assert calls.figures(budget) == (0, 65, 0)


def test_room_that_was_given_does_not_survive_a_lower_limit(writer, calls):
    budget, first, second = budget_of(writer), calls.lease(), calls.lease()
    calls.reserve(first, 60)
    calls.reserve(second, 60)
    calls.settle(first, 10)
    budget_of(writer, 50, on_exhausted="wait")
    [again] = writer.claim()
    assert calls.reserve(again, 60)["waiting"] and calls.figures(budget) == (10, 0, 1)


def test_an_exhausted_call_waits_for_the_next_day_and_lets_smaller_ones_pass(writer, calls):
    budget = budget_of(writer, per="day", on_exhausted="wait")
    calls.settle(calls.lease(), 70)
    one, two, too_large, small = (calls.lease() for _ in range(4))
    for lease, tokens in ((one, 60), (two, 60), (too_large, 101)):
        assert calls.reserve(lease, tokens)["waiting"]
    assert not calls.reserve(small, 30)["waiting"]
    wait = writer.job(one["job_id"])["waiting_for"]
    assert (wait["kind"], wait["subject"]) == ("budget", budget["budget_id"])
    assert wait["until"] == budget["resets_at"] == "2027-01-16T00:00:00.000000Z"
    assert writer.job(too_large["job_id"])["waiting_for"]["until"] is None

    writer.advance(DAY_S)
    assert calls.status(one, two, too_large) == ["queued", "suspended", "suspended"]
    assert "other calls have reserved" in writer.job(two["job_id"])["waiting_for"]["prompt"]
    assert calls.figures(budget) == (0, 90, 2)
    writer.send("budget.remove", budget_id=budget["budget_id"])
    assert calls.status(two, too_large) == ["queued", "queued"]


def test_a_month_is_a_calendar_month_and_a_change_keeps_the_count(writer, calls):
    lease = calls.lease()
    calls.settle(lease, 5, key="before")
    budget = budget_of(writer, per="month")
    calls.settle(lease, 7)
    assert budget_of(writer, 200, per="month")["spent"] == 7
    writer.advance(16 * DAY_S)
    assert calls.figures(budget) == (7, 0, 0)
    writer.advance(DAY_S)
    [listed] = calls.listed()
    assert (listed["spent"], listed["since"][:10], listed["resets_at"][:10]) == (
        0,
        "2027-02-01",
        "2027-03-01",
    )
    calls.settle(lease, 3, key="later")
    writer.send("budget.remove", owner="local")
    assert budget_of(writer, per="month")["spent"] == 0


def test_a_set_price_wins_and_a_cost_budget_needs_some_price(writer, calls):
    budget, lease = writer.send("budget.set", owner="local", cost=1), calls.lease()
    with pytest.raises(TasktrailError, match="tasktrail price set m --input") as refused:
        calls.reserve(lease, 1000)
    assert refused.value.reason == "no_price"
    calls.reserve(lease, 1000, cost=0.25)
    calls.settle(lease, 1000, key="no cost given")
    for number in range(3):
        calls.settle(lease, 1000, key=str(number), cost=0.1)
    assert calls.figures(budget) == (0.55, 0, 0)

    writer.send("price.set", model="m", input=2, output=10, cached=0.2, cache_write=2.5)
    calls.reserve(lease, 1000, output_tokens=100, cost=0.9)
    assert calls.figures(budget) == (0.55, 0.0035, 0)
    tokens = {"cached_tokens": 500, "cache_write_tokens": 100, "reasoning_tokens": 40}
    calls.settle(lease, 1000, output_tokens=50, cost=0.9, **tokens)
    assert calls.figures(budget) == (0.55165, 0, 0)
    sources = [event.body.price_source for event in writer.events("usage.recorded")]
    assert sources == ["reservation", "worker", "worker", "worker", "set"]


def test_a_lower_price_wakes_a_call_that_now_fits(writer, calls):
    writer.send("budget.set", owner="local", cost=1, on_exhausted="wait")
    lease = calls.lease()
    assert calls.reserve(lease, 1000, cost=2)["waiting"]
    writer.send("price.set", model="m", input=1, output=1)
    assert calls.status(lease) == ["queued"]


def test_in_any_order_no_limit_is_passed_and_every_call_ends(writer, calls, seed):
    chance = random.Random(seed)
    terms = {"per": "day", "on_exhausted": "wait"}
    limits = {"a": 150, "b": 200, "c": 250}
    budgets = [
        (budget_of(writer, limit, tags={name: "x"}, **terms), limit)
        for name, limit in limits.items()
    ]
    needs = {
        writer.spawn(tags=dict.fromkeys(chance.sample(sorted(limits), 2), "x")): chance.randint(
            1, 120
        )
        for _ in range(40)
    }
    asking, calling = [], []
    while needs:
        asking += writer.claim()
        if asking and (chance.random() < 0.7 or not calling):
            lease = asking.pop(chance.randrange(len(asking)))
            if not calls.reserve(lease, needs[lease["job_id"]])["waiting"]:
                calling.append(lease)
        elif calling:
            lease = calling.pop(chance.randrange(len(calling)))
            if chance.random() < 0.1:
                writer.batch(expiry(lease))
            else:
                calls.settle(lease, chance.randint(0, needs.pop(lease["job_id"]) // 2))
                writer.send("lease.succeed", **lease)
        else:
            # With no call under way, only the end of the day may hold anybody up.
            assert all(writer.job(job_id)["waiting_for"]["until"] for job_id in needs)
            writer.advance(DAY_S)
        budget, limit = chance.choice(budgets)
        assert sum(calls.figures(budget)[:2]) <= limit
    assert writer.events("engine.parked") == []
