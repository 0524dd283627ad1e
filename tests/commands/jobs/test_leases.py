import pytest

from tasktrail.domain import limits
from tasktrail.domain.wire import times
from tests.support.bare_writer import expiry, request
from tests.support.expecting import refused

ERROR = {"code": "c", "message": "m", "retryable": True}
LEASE_COMMANDS = {
    "lease.complete_step": {"key": "s", "fingerprint": "f"},
    "lease.fail_step": {"key": "t", "fingerprint": "f", "attempt": 1, "error": ERROR},
    "lease.spawn": {"handler": "x", "key": "c"},
    "lease.spawn_children": {"key": "b", "children": [{"handler": "x"}]},
    "lease.now": {"key": "n"},
    "lease.sleep": {"key": "w1", "seconds": 0},
    "lease.wait_for_signal": {"key": "w2", "name": "n", "timeout_s": 0},
    "lease.wait_for_dependencies": {"key": "w3"},
    "lease.succeed": {"output": 1},
}


def test_anything_under_a_stale_token_or_from_another_worker_is_refused(writer):
    job_id = writer.spawn()
    writer.send("role.grant", principal="other", role="worker")
    [old] = writer.claim()
    writer.batch(expiry(old))
    [new] = writer.claim("w2")
    assert new["token"] > old["token"]
    head = writer.store.log.head()
    others = {
        "lease.fail": {"error": ERROR},
        "lease.release": {},
        "lease.cancel": {"target_id": job_id},
    }
    for name, fields in (LEASE_COMMANDS | others).items():
        for principal, lease in (("local", old), ("other", new)):
            with refused("stale", reason="lease_lost"):
                writer.send(name, principal, **lease, **fields)
    assert writer.store.log.head() == head


def test_a_repeated_report_changes_nothing(writer):
    writer.spawn()
    [lease] = writer.claim()
    for name, fields in LEASE_COMMANDS.items():
        first = writer.send(name, **lease, **fields)
        writer.restart()
        assert writer.send(name, **lease, **fields) == first, name
        assert writer.commit.events == []


def test_the_first_in_the_log_wins_and_the_other_is_told(writer):
    first, second = writer.spawn(), writer.spawn()
    leases = writer.claim()
    answers = writer.batch(
        request("job.cancel", job_id=first),
        request("lease.succeed", **leases[0]),
        request("lease.succeed", **leases[1]),
        request("job.cancel", job_id=second),
        request("lease.fail", **leases[1], error=ERROR),
    )
    assert (answers[0]["status"], answers[1].code, answers[1].reason) == (
        "cancelled",
        "stale",
        "cancelled",
    )
    assert (answers[3]["status"], answers[3]["cancelled_count"]) == ("succeeded", 0)
    assert (answers[4].code, answers[4].reason) == ("stale", "succeeded")


def lose(writer, count, **how):
    for _ in range(count):
        [lease] = writer.claim()
        writer.batch(expiry(lease, **how))


def test_a_job_that_keeps_losing_its_worker_fails_unless_it_makes_progress(writer):
    job_id = writer.spawn()
    lose(writer, limits.RECOVERIES)
    [lease] = writer.claim()
    writer.send("lease.complete_step", **lease, key="s", fingerprint="f")
    writer.batch(expiry(lease))
    lose(writer, limits.RECOVERIES - 1)
    writer.restart()
    assert writer.job(job_id)["status"] == "queued"
    lose(writer, 1)
    assert writer.job(job_id)["error"]["code"] == "worker_lost"


def test_claims_that_never_arrived_and_leases_handed_back_are_not_counted(writer):
    job_id = writer.spawn()
    lose(writer, limits.RECOVERIES + 2, reached_worker=False)
    for _ in range(limits.RECOVERIES + 2):
        writer.claim()
        writer.send("worker.leave", worker_id="w")
    assert writer.job(job_id)["status"] == "queued"


def test_a_workers_slots_are_its_live_leases(writer):
    jobs = [writer.spawn() for _ in range(4)]
    assert [lease["job_id"] for lease in writer.claim(concurrency=2)] == jobs[:2]
    assert writer.claim(concurrency=2) == []
    writer.send("job.cancel", job_id=jobs[0])
    assert [lease["job_id"] for lease in writer.claim(concurrency=2)] == [jobs[2]]


def test_waiting_workers_share_new_jobs_in_the_commit_that_queues_them(writer):
    polls = [
        request("worker.claim", worker_id=name, handlers={"h": "1"}, concurrency=9) for name in "ab"
    ]
    answers = writer.batch(*polls, *(request("job.spawn", handler="h") for _ in range(4)))
    assert [len(answer["jobs"]) for answer in answers[:2]] == [2, 2]
    assert [event.name for event in writer.commit.events] == ["job.spawned"] * 4 + [
        "job.claimed"
    ] * 4 + ["log.sealed"]


def test_a_timeout_is_charged_neither_downtime_nor_a_lost_workers_silence(writer):
    writer.spawn(timeout_s=60)
    [lease] = writer.claim()
    writer.advance(10)
    writer.send("lease.release", **lease)
    writer.advance(1000)
    [lease] = writer.claim()
    writer.now += times.span(3600)
    writer.restart()
    writer.advance(35)
    writer.writer.world.downtime.add(writer.now - times.span(20), writer.now - times.span(15))
    writer.batch(expiry(lease, silent_us=times.span(10)))
    writer.claim()
    assert [claim.body.time_left_us / times.SECOND for claim in writer.events("job.claimed")] == [
        60,
        50,
        30,
    ]


def test_a_claim_that_never_arrived_does_not_pin_the_handlers_version(writer):
    unstarted, started = writer.spawn(), writer.spawn()
    leases = writer.claim()
    writer.send("lease.complete_step", **leases[1], key="s", fingerprint="f")
    writer.batch(*(expiry(lease, reached_worker=False) for lease in leases))
    assert (writer.job(unstarted)["started_at"], writer.job(started)["handler_version"]) == (
        None,
        "1",
    )
    writer.send("handler.register", name="h", version="2")
    claims = writer.send("worker.claim", worker_id="new", handlers={"h": "2"}, concurrency=9)
    assert [claim["job_id"] for claim in claims["jobs"]] == [unstarted]


@pytest.mark.parametrize("poison_first", [True, False])
def test_a_job_that_kills_its_worker_does_not_take_its_neighbours_with_it(writer, poison_first):
    jobs = [writer.spawn() for _ in range(4)]
    poison = jobs.pop(0 if poison_first else -1)
    while leases := writer.claim():
        if any(lease["job_id"] == poison for lease in leases):
            writer.batch(*map(expiry, leases))
        else:
            writer.batch(*(request("lease.succeed", **lease) for lease in leases))
    assert [writer.job(job_id)["status"] for job_id in [poison, *jobs]] == ["failed"] + [
        "succeeded"
    ] * 3


def test_a_signal_that_was_queued_while_its_deadline_passed_still_counts(writer):
    job_id = writer.spawn()
    writer.send("lease.wait_for_signal", **writer.claim()[0], key="k", name="ok", timeout_s=1)
    writer.now += times.span(5)
    writer.send("job.signal", job_id=job_id, name="ok")
    assert [event.body.outcome for event in writer.events("job.wait_resolved")] == ["signalled"]


def test_a_lost_workers_open_poll_is_not_given_its_jobs_back(writer):
    job_id = writer.spawn()
    [lease] = writer.claim("dead")
    poll = request("worker.claim", worker_id="dead", handlers={"h": "1"}, concurrency=9)
    poll.time_is_up = False
    assert writer.batch(poll, expiry(lease))[0] == {"jobs": []}
    assert writer.job(job_id)["status"] == "queued"
