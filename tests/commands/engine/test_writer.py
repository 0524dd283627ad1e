from collections import deque
from contextlib import closing
from dataclasses import replace

import pytest

from tasktrail.commands import timers
from tasktrail.commands.engine.requests import Decision, Request
from tasktrail.commands.engine.retrying_log import Deposed
from tasktrail.commands.jobs import reactions, workers
from tasktrail.commands.reactions import REACTIONS
from tasktrail.commands.rules import RULES
from tasktrail.domain import limits
from tasktrail.domain.jobs import events as e
from tasktrail.domain.wire.errors import TasktrailError
from tests.support.bare_writer import BareWriter, request
from tests.support.database import on_log
from tests.support.expecting import refused


def test_a_batch_is_one_commit_and_a_refusal_does_not_disturb_it(writer):
    before = writer.store.log.head().version
    answers = writer.batch(
        request("job.spawn", handler="h", key="k", input=1),
        request("job.spawn", handler="h", key="k", input=2),
        request("job.cancel", job_id="nope"),
        request("job.spawn", handler="h", key="k", input=1),
    )
    assert (answers[1].code, answers[2].code, answers[3]) == ("conflict", "not_found", answers[0])
    assert [event.name for event in writer.commit.events] == ["job.spawned", "log.sealed"]
    assert writer.store.log.head().version == before + 1
    assert [event.position for event in writer.events()] == list(
        range(1, writer.store.log.size() + 1)
    )


def test_a_batch_closes_at_its_budget(writer, monkeypatch):
    monkeypatch.setattr(limits, "BATCH_EVENTS", 3)
    queue = deque(request("job.spawn", handler="h", input=n) for n in range(5))
    commits = [writer.writer.run_batch(queue, writer.now) for _ in range(2)]
    assert [[event.body.input for event in commit.events[:-1]] for commit in commits] == [
        [0, 1, 2],
        [3, 4],
    ]


def test_a_command_id_gives_the_first_result_and_no_new_event_across_restarts(writer):
    fields = {"handler": "h", "input": {"a": 1, "b": 2}, "command_id": "c"}
    first, repeated = writer.batch(request("job.spawn", **fields), request("job.spawn", **fields))
    position = writer.commit.outcomes[0].position
    writer.send("job.cancel", job_id=first["job_id"])
    writer.advance(30 * 86400)
    writer.restart()

    assert writer.send("job.spawn", **fields | {"input": {"b": 2, "a": 1}}) == first == repeated
    assert (writer.commit.events, writer.commit.outcomes[0].position) == ([], position)
    with refused("conflict", field="command_id"):
        writer.send("job.spawn", **fields | {"input": 3})
    with refused("conflict", field="command_id"):
        writer.send("job.cancel", job_id=first["job_id"], command_id="c")
    assert writer.send("job.spawn", "alice", **fields)["job_id"] != first["job_id"]


def test_a_command_that_changed_nothing_has_a_receipt_too(writer):
    job_id = writer.spawn()
    writer.send("job.resume", job_id=job_id, command_id="r")
    writer.send("job.pause", job_id=job_id)
    writer.restart()
    writer.send("job.resume", job_id=job_id, command_id="r")
    assert writer.job(job_id)["paused"]
    with refused("conflict"):
        writer.send("job.pause", job_id=job_id, command_id="r")


def test_of_two_writers_only_the_later_can_commit(writer, db):
    with closing(BareWriter(db)) as second:
        with pytest.raises(Deposed):
            writer.spawn(input="from the first")
        second.spawn(input="from the second")
        assert [event.body.input for event in second.events("job.spawned")] == ["from the second"]
        assert second.store.log.head().body.epoch == 2
        assert second.verify().ok


@pytest.mark.parametrize("lands", ["before the error", "after the error", "never"])
def test_a_commit_whose_outcome_is_lost_is_neither_dropped_nor_doubled(writer, monkeypatch, lands):
    insert, tries = writer.store.log.recorder.insert_rows, []

    def unreliable(rows):
        tries.append(rows)
        if (lands, len(tries)) in (("before the error", 1), ("after the error", 2)):
            insert(tries[0])
        if len(tries) <= 2:
            raise TasktrailError("unavailable", "the connection broke")
        insert(rows)

    monkeypatch.setattr(writer.store.log.recorder, "insert_rows", unreliable)
    job_ids = [writer.spawn(), writer.spawn()]
    assert tries[0] == tries[1] == tries[2]
    assert [event.subject for event in writer.events("job.spawned")] == job_ids
    assert writer.verify().ok


def test_a_command_that_crashes_half_way_leaves_no_trace(writer):
    old = writer.spawn()

    def half_way(unit, job_ids):
        for job_id in job_ids():
            unit.record(unit.job(job_id), e.Cancelled())
        raise RuntimeError("a secret detail")

    def live_jobs():
        return [
            job.id for job in writer.writer.world.state.live.values() if hasattr(job, "handler")
        ]

    answers = writer.batch(
        request("job.spawn", handler="h"),
        request("job.signal", job_id=old, name="kept"),
        Request(Decision("crash", None, None, half_way), "local", live_jobs),
        request("job.spawn", handler="h"),
    )
    assert answers[2].code == "internal" and "secret" not in answers[2].message
    assert [event.name for event in writer.commit.events[:-1]] == [
        "job.spawned",
        "job.signalled",
        "job.spawned",
    ]
    leases = writer.claim()
    assert [lease["job_id"] for lease in leases] == [
        old,
        answers[0]["job_id"],
        answers[3]["job_id"],
    ]
    assert writer.send("lease.wait_for_signal", **leases[0], key="k", name="kept")["entry"]
    assert writer.verify().ok


def parked(writer):
    writer.send("parked.list")
    entries = writer.writer.world.state.live["parking"].entries
    return {parked_id: (entry.kind, entry.stream) for parked_id, entry in entries.items()}


def test_a_reaction_that_keeps_crashing_is_parked_and_harms_nothing_else(writer, monkeypatch):
    sick, well = writer.spawn(), writer.spawn()
    dependants = [writer.spawn(dependencies={"it": job_id}) for job_id in (sick, well)]
    settle = reactions.settle_join

    def settle_or_crash(unit, job, *wait):
        settle(unit, job, *wait)
        assert job.id != dependants[0], "a bug"

    monkeypatch.setattr(reactions, "settle_join", settle_or_crash)
    answers = writer.batch(*(request("lease.succeed", **lease) for lease in writer.claim()))
    assert answers == [{"status": "succeeded"}] * 2
    assert [writer.job(job_id)["status"] for job_id in dependants] == ["blocked", "queued"]
    writer.restart()
    [(parked_id, what)] = parked(writer).items()
    assert what == ("reaction", f"job/{sick}")
    with refused("forbidden"):
        writer.send("parked.retry", "alice", parked_id=parked_id)
    with refused("internal"):
        writer.send("parked.retry", parked_id=parked_id)

    monkeypatch.undo()
    writer.send("parked.retry", parked_id=parked_id)
    assert (writer.job(dependants[0])["status"], parked(writer)) == ("queued", {})
    assert writer.verify().ok


def test_a_reaction_that_crashes_once_is_simply_run_again(db):
    crashes = [RuntimeError()]

    def hiccup(unit, event):
        if crashes:
            raise crashes.pop()

    rules = replace(RULES, reactions={**REACTIONS, e.Spawned: [hiccup]})
    with closing(BareWriter(db, rules)) as writer:
        writer.spawn()
        assert [event.name for event in writer.commit.events] == ["job.spawned", "log.sealed"]


def test_a_reaction_that_always_crashes_cannot_stop_a_cancel(db):
    rules = replace(RULES, reactions={e.Cancelled: [lambda unit, event: 1 / 0]})
    with closing(BareWriter(db, rules)) as writer:
        parent = writer.spawn()
        writer.send(
            "lease.spawn_children", **writer.claim()[0], key="b", children=[{"handler": "x"}] * 50
        )
        assert writer.send("job.cancel", job_id=parent)["cancelled_count"] == 51
        assert len(parked(writer)) == 51


@pytest.mark.parametrize(
    ("kind", "module", "function"), [("timer", timers, "resolve"), ("claim", workers, "claim_job")]
)
def test_a_timer_or_claim_that_keeps_crashing_is_parked(
    writer, monkeypatch, kind, module, function
):
    cancelled, retried, well = jobs = [writer.spawn() for _ in range(3)]
    for lease in writer.claim():
        writer.send("lease.sleep", **lease, key="nap", seconds=1)
    real = getattr(module, function)

    def buggy(unit, *given, **about):
        result = real(unit, *given, **about)
        assert well == (about.get("job_id") or given[0].id), "a bug"
        return result

    monkeypatch.setattr(module, function, buggy)
    writer.advance(1)
    assert [lease["job_id"] for lease in writer.claim()] == [well]
    monkeypatch.undo()
    writer.restart()
    assert writer.claim() == []
    assert list(parked(writer).values()) == [(kind, f"job/{job_id}") for job_id in jobs[:2]]

    assert writer.send("job.cancel", job_id=cancelled)["status"] == "cancelled"
    for parked_id in parked(writer):
        writer.send("parked.retry", parked_id=parked_id)
    assert [lease["job_id"] for lease in writer.claim()] == [retried]


def history_with_a_checkpoint(writer):
    for _ in range(3):
        writer.spawn()
    done, long_lived, sleeper = writer.claim()
    for n in range(40):
        writer.send("lease.complete_step", **long_lived, key=str(n), fingerprint="f")
    writer.send("lease.sleep", **sleeper, key="nap", seconds=10)
    writer.writer.checkpoint(force=True)
    writer.send("lease.succeed", **done)
    writer.send("lease.succeed", **long_lived, output="long")
    writer.writer.checkpoint(force=True)
    checkpointed = writer.store.log.head().position
    writer.spawn()
    return checkpointed, long_lived["job_id"]


def test_a_start_reads_only_the_checkpoint_and_the_tail(writer):
    checkpointed, long_lived = history_with_a_checkpoint(writer)
    live = dict(writer.writer.world.state.live)
    writer.close()
    unreadable = (
        "UPDATE events SET state = :junk WHERE notification_id < :position "
        "AND topic = 'job.step_completed' AND originator_version > 35"
    )
    on_log(writer.db, unreadable, junk=b"junk", position=checkpointed)
    writer.restart()
    assert writer.writer.world.state.checkpointed == checkpointed
    assert writer.writer.world.state.live == live
    assert writer.job(long_lived)["output"] == "long"


@pytest.mark.parametrize(
    "damage",
    [
        "DROP TABLE snapshots",
        "DELETE FROM writer_checkpoint",
        "DELETE FROM snapshots WHERE stream LIKE 'job/%'",
        "UPDATE snapshots SET state = :junk",
    ],
)
def test_snapshots_are_disposable(writer, damage):
    _, long_lived = history_with_a_checkpoint(writer)
    live = dict(writer.writer.world.state.live)
    writer.close()
    on_log(writer.db, damage, junk=b"junk")
    writer.restart()
    assert writer.writer.world.state.live == live
    assert writer.job(long_lived)["output"] == "long"


def test_a_deposed_writers_checkpoint_is_ignored(writer, db):
    writer.spawn()
    with closing(BareWriter(db)):
        writer.writer.checkpoint(force=True)
        writer.close()
        assert on_log(db, "SELECT count(*) FROM snapshots") == [(0,)]


def test_ended_jobs_leave_memory_and_come_back_when_asked_for(writer, monkeypatch):
    monkeypatch.setattr(limits, "CACHED_AGGREGATES", 2)
    monkeypatch.setattr(limits, "CACHED_EVENTS", 2)
    jobs = [writer.spawn(key=str(n)) for n in range(6)]
    writer.batch(
        *(request("lease.succeed", **lease, output=lease["job_id"]) for lease in writer.claim())
    )
    state = writer.writer.world.state
    assert (sorted(state.live), len(state._ended)) == (["access", "handler/h"], 2)
    assert [writer.job(job_id)["output"] for job_id in jobs] == jobs
    assert writer.spawn(key="0") == jobs[0]
