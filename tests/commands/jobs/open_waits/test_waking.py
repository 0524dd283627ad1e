"""A job with several open waits: when it suspends, and what wakes it."""

import sys

import pytest

from tasktrail import drafts
from tasktrail.domain import limits
from tests.support.bare_writer import request
from tests.support.expecting import refused
from tests.support.manual_worker import Lease, claim_all, claim_one, error, open_keys, started

KINDS = {
    "nap": "sleep",
    "ask": "signal",
    "hurry": "signal",
    "join": "dependencies",
    "tree": "tree",
    "step": "retry",
}


def open_every_kind(writer, lease, soonest):
    """Gives a way to end each wait. Of those that time ends, only `soonest` is due in 5 s."""

    def seconds(key):
        return 5 if key == soonest else 50

    other = writer.spawn(handler="nobody")
    writer.send("tool.register", name="t")
    tree_id = writer.send("tree.append", chains=[[drafts.tool_call("t")]])["tree_id"]
    lease.sleep("nap", seconds("nap"))
    lease.ask("ask")
    lease.ask("hurry", "other", timeout_s=seconds("hurry"))
    lease.join("join", other)
    lease("wait_for_tree", key="tree", tree_id=tree_id, stay=True)
    lease.fail_step("step", seconds("step"))
    return dict.fromkeys(KINDS, lambda: writer.advance(5)) | {
        "ask": lambda: writer.send("job.signal", job_id=lease.job_id, name="go"),
        "join": lambda: writer.send("job.cancel", job_id=other),
        "tree": lambda: writer.send("tree.cancel", tree_id=tree_id),
    }


@pytest.mark.parametrize("first", KINDS)
def test_any_wait_wakes_the_job_after_a_restart_and_the_others_stay_open(writer, lease, first):
    ends = open_every_kind(writer, lease, first)
    job = writer.job(lease.job_id)
    assert (job["status"], job["wait_count"]) == ("running", len(KINDS))
    assert [(wait["key"], wait["kind"]) for wait in job["waits"]] == list(KINDS.items())
    assert job["waiting_for"]["key"] == "ask"
    assert lease.suspend()["suspended"]

    writer.restart()
    assert writer.job(lease.job_id)["status"] == "suspended"
    ends[first]()

    job = writer.job(lease.job_id)
    assert (job["status"], open_keys(job)) == ("queued", [key for key in KINDS if key != first])


def test_a_wait_that_is_sent_again_is_still_one_wait_with_its_first_deadline(writer, lease):
    lease.sleep("nap", 10)
    lease.ask("ask")
    lease("release")
    writer.advance(9)
    again = claim_one(writer.send)
    assert again.sleep("nap", 10)["entry"] is None
    assert open_keys(writer.job(lease.job_id)) == ["nap", "ask"]
    with refused("conflict", field="key"):
        again.sleep("nap", 11)
    writer.advance(1)
    assert again.sleep("nap", 10)["entry"]["outcome"] == "elapsed"


def test_a_job_does_not_suspend_past_an_outcome_that_its_worker_has_not_seen(writer, lease):
    lease.ask("a", "a")
    seen = lease.ask("b", "b")["journal_end"]
    writer.send("job.signal", job_id=lease.job_id, name="a", payload=1)

    assert not lease.suspend(seen)["suspended"]
    answer = lease.ask("a", "a")
    assert answer["entry"]["value"] == 1
    assert lease.suspend(answer["journal_end"])["suspended"]


def test_a_job_that_nothing_could_wake_does_not_suspend(writer, lease):
    lease.ask("ask")
    lease.abandon("wait", "ask")
    with refused("conflict", "no open wait"):
        lease.suspend()
    assert writer.job(lease.job_id)["status"] == "running"


def test_only_the_lease_that_suspended_a_job_wakes_it(writer, lease):
    lease.ask("ask")
    lease.suspend()
    lease("wake")
    later = claim_one(writer.send)
    later.suspend()
    lease("wake")
    job = writer.job(lease.job_id)
    assert (job["status"], open_keys(job)) == ("suspended", ["ask"])


def test_no_other_wait_cuts_the_backoff_of_the_whole_job_short(writer):
    lease = started(writer, retry={"max_attempts": 2, "initial_backoff_ms": 30_000})
    lease.sleep("nap", 5)
    lease.ask("ask")
    lease("fail", error=error())
    writer.restart()

    writer.advance(29)
    writer.send("job.signal", job_id=lease.job_id, name="go", payload="kept")
    lease("wake")
    assert writer.job(lease.job_id)["status"] == "suspended"

    writer.advance(1)
    assert claim_one(writer.send).ask("ask")["entry"]["value"] == "kept"


def test_a_paused_job_takes_its_answers_and_is_claimed_only_once_it_is_resumed(writer, lease):
    lease.ask("a", "a")
    lease.ask("b", "b")
    lease.suspend()
    writer.send("job.pause", job_id=lease.job_id)
    for name in "ba":
        writer.send("job.signal", job_id=lease.job_id, name=name)
    assert claim_all(writer.send) == {}

    writer.send("job.resume", job_id=lease.job_id)
    again = claim_one(writer.send)
    assert again.ask("b", "b")["entry"]["entry"] < again.ask("a", "a")["entry"]["entry"]


def test_the_end_of_a_job_ends_its_waits(writer, lease):
    ends = open_every_kind(writer, lease, "nap")
    lease("succeed")
    for key in ("nap", "join", "tree"):
        ends[key]()
    assert writer.job(lease.job_id)["waits"] == []
    assert writer.events("job.wait_resolved") == writer.events("engine.parked") == []


def test_one_end_resolves_each_join_that_it_decides(writer, lease):
    first, second = writer.spawn(handler="nobody"), writer.spawn(handler="nobody")
    lease.join("one", first)
    lease.join("both", first, second, failure_policy="all_settled")
    lease.join("either", first, second, condition="any", failure_policy="all_settled")
    lease.suspend()
    writer.send("job.cancel", job_id=first)
    assert open_keys(writer.job(lease.job_id)) == ["both"]
    assert len(writer.events("job.queued")) == 1


def test_a_cycle_through_any_open_join_is_refused_until_that_join_is_abandoned(writer):
    a, b, c = (started(writer) for _ in range(3))
    idle = writer.spawn(handler="nobody")
    for lease, awaited in ((a, b), (b, c)):
        lease.join("before", idle)
        lease.join("next", awaited.job_id)
        lease.join("after", idle)
    writer.restart()
    with refused("invalid", reason="cycle"):
        c.join("back", idle, a.job_id)

    b.abandon("wait", "next")
    c.join("back", idle, a.job_id)
    assert open_keys(writer.job(c.job_id)) == ["back"]


def test_a_long_list_of_waits_is_cut_and_counted_and_still_names_its_question(
    writer, lease, monkeypatch
):
    monkeypatch.setattr(limits, "LISTED_WAITS", 2)
    for key in "abc":
        lease.sleep(key, 5)
    lease.ask("ask")
    job = writer.job(lease.job_id)
    assert (open_keys(job), job["wait_count"], job["waiting_for"]["key"]) == (["a", "b"], 4, "ask")


def lines_run(work):
    """A measure of cost that no other load on the machine can disturb."""
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace if "site-packages" not in frame.f_code.co_filename else None

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(before)
    return count


def sleeping(writer, lease, keys):
    yield [lease.sleep(key, 5) for key in keys]
    writer.advance(5)


def answering_by_key(writer, lease, keys):
    yield [lease.ask(key, senders=["bob"]) for key in keys]
    answer = {"job_id": lease.job_id, "name": "go"}
    yield [request("job.signal", "bob", **answer, wait_key=key) for key in reversed(keys)]


def answering_by_name(writer, lease, keys):
    yield [lease.ask(key, key) for key in keys]
    yield [request("job.signal", job_id=lease.job_id, name=key) for key in keys]


def joining(writer, lease, keys):
    spawns = writer.batch(*(request("job.spawn", handler="nobody") for _ in keys))
    yield [lease.join(key, job["job_id"]) for key, job in zip(keys, spawns, strict=True)]
    yield [request("job.cancel", job_id=job["job_id"]) for job in spawns]


def abandoning(writer, lease, keys):
    yield [lease.ask(key) for key in keys]
    yield [lease.abandon("wait", key) for key in keys]


def giving_signals_back(writer, lease, keys):
    half = len(keys) // 2
    yield [lease.ask(key, key) for key in keys]
    yield [request("job.signal", job_id=lease.job_id, name=key) for key in keys[:half]]
    yield [lease.abandon("wait", *keys[:half])]
    yield [lease.abandon("wait", *keys[half:])]


@pytest.mark.parametrize(
    "batches",
    [
        sleeping,
        answering_by_key,
        answering_by_name,
        joining,
        abandoning,
        giving_signals_back,
    ],
)
def test_opening_and_closing_many_waits_costs_the_same_for_each(writer, batches):
    def cost(size):
        # This lease makes requests and does not send them, so that they share a commit.
        lease = Lease(request, started(writer).claim)

        def work():
            for batch in batches(writer, lease, [str(number) for number in range(size)]):
                assert all(isinstance(answer, dict) for answer in writer.batch(*batch))

        lines = lines_run(work)
        assert writer.job(lease.job_id)["wait_count"] == 0
        return lines / size

    cost(2)  # The first use of a message builds its validator.
    assert cost(200) < 1.05 * cost(25)
