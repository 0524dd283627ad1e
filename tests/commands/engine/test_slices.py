"""Turns, and large commands in slices. A slice is two items here."""

from collections import Counter, deque
from dataclasses import replace

import pytest

from tasktrail import TasktrailError, drafts
from tasktrail.commands.jobs.spawning import NOT_IDENTITY
from tasktrail.commands.rules import RULES
from tasktrail.domain import limits
from tests.support.bare_writer import BareWriter, expiry, request
from tests.support.expecting import refused

CHILDREN = [{"handler": "h", "input": n} for n in range(7)]


@pytest.fixture(autouse=True)
def tiny_slices(monkeypatch):
    monkeypatch.setattr(limits, "SLICE_ITEMS", 2)


@pytest.fixture
def db(sqlite_db):
    return sqlite_db


@pytest.fixture
def parent(writer):
    writer.spawn()
    return writer.claim()[0]


def step(writer, *requests):
    """Runs one batch, and returns the answers that it gave."""
    commit = writer.writer.run_batch(deque(requests), writer.now)
    return {outcome.request: outcome.answer for outcome in commit.outcomes}


def begin(writer, sent):
    """Runs batches until the request has reached its commit point."""
    before = len(writer.events("chore.begun"))
    answers = step(writer, sent)
    while len(writer.events("chore.begun")) == before:
        assert not answers
        answers = step(writer)
    assert not answers
    return sent


def finish(writer):
    answers = {}
    while writer.writer.has_backlog:
        answers |= step(writer)
    return answers


def batch_of(lease, children=CHILDREN, **fields):
    return request("lease.spawn_children", **lease, key="b", children=children, **fields)


def children_of(writer, lease):
    spawns = writer.events("job.spawned")
    return [one for one in spawns if one.body.parent_id == lease["job_id"]]


def statuses(writer, lease):
    return Counter(writer.job(one.subject)["status"] for one in children_of(writer, lease))


def test_principals_take_turns_and_each_keeps_its_order(writer, monkeypatch):
    monkeypatch.setattr(limits, "TURN_EVENTS", 4)
    flood = [request("job.spawn", "ada", handler="h", input=n) for n in range(9)]
    other = request("job.spawn", "bob", handler="h")
    assert list(step(writer, *flood, other)) == [flood[0], other, *flood[1:3]]
    assert list(finish(writer)) == flood[3:]


def test_a_workers_commands_take_the_turns_of_their_jobs_owners(writer, monkeypatch):
    ids = [writer.send("job.spawn", owner, handler="h")["job_id"] for owner in ("ada", "bob")]
    leases = {lease["job_id"]: lease for lease in writer.claim()}
    monkeypatch.setattr(limits, "TURN_EVENTS", 2)
    flood = [request("lease.now", **leases[ids[0]], key=str(n)) for n in range(5)]
    other = request("lease.now", **leases[ids[1]], key="0")
    assert list(step(writer, *flood, other)) == [flood[0], other]


def test_the_servers_own_request_overtakes_nobody(writer, monkeypatch):
    monkeypatch.setattr(limits, "TURN_EVENTS", 2)
    flood = [request("job.spawn", "ada", handler="h") for _ in range(5)]
    own = request("quota.list", "@engine")
    assert list(step(writer, *flood, own) | finish(writer)) == [*flood, own]


def test_the_due_timers_of_owners_take_turns(writer, monkeypatch):
    for owner in [*["ada"] * 6, "bob"]:
        writer.send("job.spawn", owner, handler="h")
    for lease in writer.claim():
        seconds = 2 if writer.job(lease["job_id"])["owner"] == "bob" else 1
        writer.send("lease.sleep", **lease, key="s", seconds=seconds)
    monkeypatch.setattr(limits, "TURN_EVENTS", 6)
    writer.advance(2)
    assert [one.owner for one in writer.events("job.queued")] == ["ada", "bob"]


def test_a_fingerprint_in_slices_is_that_of_the_whole(monkeypatch):
    children = [*CHILDREN, {"handler": "h", "input": {"é😀": 1e21, "b": 2.0}, "priority": 0}]

    def fingerprint():
        message = batch_of({"job_id": "j", "token": 1}, children).message
        return message.content_fingerprint(without=NOT_IDENTITY)

    sliced = fingerprint()
    monkeypatch.setattr(limits, "SLICE_ITEMS", 100)
    assert sliced == fingerprint()


def test_a_bad_child_in_the_last_slice_changes_nothing(writer, parent):
    before = len(writer.events())
    bad = {"handler": "h", "input": 1, "input_schema": {"type": "string"}}
    [error] = writer.batch(batch_of(parent, [*CHILDREN, bad]))
    assert (error.code, error.field) == ("invalid", "children[7].input")
    assert len(writer.events()) == before


def test_a_batch_is_finished_through_crashes_and_a_repeat_waits_for_it(writer, parent):
    begin(writer, batch_of(parent, command_id="c", max_concurrency=3))
    writer.writer.checkpoint(force=True)
    for _ in range(2):
        writer.restart()
        step(writer)
    assert len(children_of(writer, parent)) == 6
    writer.restart()
    finish(writer)
    assert [one.body.input for one in children_of(writer, parent)] == list(range(7))
    assert statuses(writer, parent) == {"queued": 3, "blocked": 4}
    repeats = writer.batch(batch_of(parent, command_id="c", max_concurrency=3))
    repeats += writer.batch(batch_of(parent, max_concurrency=3))
    assert repeats[0] == repeats[1] and len(writer.events("job.batch_spawned")) == 1


def test_the_reply_waits_for_the_last_slice_and_others_do_not(writer, parent):
    sent = begin(writer, batch_of(parent, with_journal=True))
    signal = request("job.signal", job_id=parent["job_id"], name="s")
    parallel = request("lease.now", **parent, key="t")
    same_key = request("lease.spawn", **parent, handler="h", key="late")
    assert list(step(writer, signal, parallel, same_key)) == [signal, parallel]
    answers = finish(writer)
    assert answers[sent]["journal"][1] == writer.events("job.batch_spawned")[0].version
    assert answers[same_key]["status"] == "queued"
    assert writer.batch(batch_of(parent))[0]["after"] == answers[sent]["after"]


def test_children_that_are_still_to_come_count_against_quotas(writer, parent):
    writer.send("quota.set", owner="local", live_jobs=8)
    begin(writer, batch_of(parent))
    with refused("overloaded", "uses 8"):
        writer.spawn()
    finish(writer)
    assert writer.send("quota.set", owner="local")["live_jobs"]["used"] == 8


def test_a_parent_that_loses_its_lease_finds_its_whole_batch(writer, parent):
    children = CHILDREN * 4
    begin(writer, batch_of(parent, children))
    writer.batch(expiry(parent))
    again = writer.claim(concurrency=1)[0]
    assert again["job_id"] == parent["job_id"]
    writer.batch(batch_of(again, children))
    assert len(writer.events("job.child_spawned")) == len(children_of(writer, parent)) == 28


@pytest.mark.parametrize("parent_has_ended", [False, True])
def test_a_cancel_in_mid_batch_cancels_every_child(writer, parent, parent_has_ended):
    begin(writer, batch_of(parent, CHILDREN * 2))
    if parent_has_ended:
        writer.send("lease.succeed", **parent)
    result = writer.send("job.cancel", job_id=parent["job_id"])
    assert result["cancelled_count"] == 15 - parent_has_ended
    assert statuses(writer, parent) == {"cancelled": 14}


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_a_retry_in_mid_batch_goes_on_from_every_child(writer, parent, is_cancelled):
    children = [{"handler": "c", "input": n} for n in range(20)]
    begin(writer, batch_of(parent, children))
    failure = request("lease.fail", **parent, error={"code": "boom", "message": "m"})
    step(writer, request("job.cancel", job_id=parent["job_id"]) if is_cancelled else failure)
    writer.send("job.retry", job_id=parent["job_id"])
    [retry] = writer.claim()
    writer.batch(batch_of(retry, children[::-1]))
    first = {one.body.input: one.subject for one in children_of(writer, parent)}
    noted = [
        one.body for one in writer.events("job.child_spawned") if one.subject == retry["job_id"]
    ]
    earlier = [one.body.retry_of for one in children_of(writer, retry)]
    found = earlier if is_cancelled else [one.child_id for one in noted]
    assert found == [first[n] for n in reversed(range(20))]


def test_from_a_cancels_commit_point_no_descendant_goes_on(writer, parent):
    outside = writer.spawn(handler="other")
    writer.batch(batch_of(parent, CHILDREN * 2))
    [_, running] = [parent, *writer.claim(concurrency=2)]
    for number, dependency in enumerate([running["job_id"], outside]):
        writer.send(
            "lease.spawn", **parent, handler="h", key=str(number), dependencies={"d": dependency}
        )
    sent = begin(writer, request("job.cancel", job_id=parent["job_id"], command_id="c"))
    assert writer.events("job.cancelled")[1].subject == running["job_id"]
    writer.restart()
    repeat = request("job.cancel", job_id=parent["job_id"], command_id="c")
    assert repeat not in step(writer, repeat, request("job.cancel", job_id=outside))
    poll = request("worker.claim", worker_id="w", handlers={"h": "1"}, concurrency=9)
    answers = step(writer, poll) | finish(writer)
    assert answers[poll] == {"jobs": []} and sent not in answers
    assert answers[repeat]["cancelled_count"] == 17
    assert statuses(writer, parent) == {"cancelled": 16}
    assert {one.command for one in writer.events("job.cancelled")} == {"job.cancel"}


def test_stopping_a_run_cancels_its_jobs_in_slices(writer):
    task = writer.send("task.create", name="t", description="d", entrypoint="h")
    run_key = writer.send("task.execute", task_id=task["task_id"])["run_key"]
    [lease] = writer.claim()
    begin(writer, batch_of(lease, CHILDREN * 3))
    step(writer)
    writer.send("run.stop", run_key=run_key)
    assert [one.body.kind for one in writer.events("chore.begun")] == ["batch", "cancel"]
    assert statuses(writer, lease) == {"cancelled": 21}


@pytest.mark.parametrize("condition", ["all", "any"])
@pytest.mark.parametrize("policy", ["require_success", "all_settled"])
@pytest.mark.parametrize("ended_before", [0, 2, 5])
def test_a_large_join_is_judged_like_a_small_one(
    writer, monkeypatch, condition, policy, ended_before
):
    verdicts = []
    for items in (2, 100):
        monkeypatch.setattr(limits, "SLICE_ITEMS", items)
        for _ in range(6):
            writer.spawn()
        waiter, *leases = writer.claim()
        ends = [
            request("job.cancel", job_id=one["job_id"])
            if n % 2
            else request("lease.succeed", **one)
            for n, one in enumerate(leases)
        ]
        writer.batch(*ends[:ended_before])
        ids = [one["job_id"] for one in leases]
        join = {"condition": condition, "failure_policy": policy, "stay": True}
        dependencies = {one: one for one in reversed(ids)}
        writer.send(
            "lease.wait_for_dependencies", **waiter, key="j", dependencies=dependencies, **join
        )
        writer.batch(*ends[ended_before:])
        resolved = writer.events("job.wait_resolved")[-1]
        assert resolved.subject == waiter["job_id"]
        verdicts.append((resolved.body.outcome, [None, *ids].index(resolved.body.decided_by)))
    assert verdicts[0] == verdicts[1]


def test_an_import_in_slices_gives_the_same_tree_and_holds_other_changes(writer, monkeypatch):
    tasks = [drafts.message(str(n)) for n in range(9)]
    begin(writer, request("tree.import", tasks=tasks))
    writer.restart()
    tree_id = writer.events("tree.created")[0].subject
    writer.send("tree.append", tree_id=tree_id, chains=drafts.message("more"))
    monkeypatch.setattr(limits, "SLICE_ITEMS", 100)
    whole_id = writer.send("tree.import", tasks=tasks)["tree_id"]
    writer.send("tree.append", tree_id=whole_id, chains=drafts.message("more"))
    nodes = [one.body for one in writer.events() if one.stream.startswith("node/")]
    assert len(nodes) == 20 and nodes[:10] == nodes[10:]


def test_a_crashing_slice_is_parked_until_an_admin_retries_it(db):
    crashes = [1, 2]

    def advance(unit, chore):
        RULES.advance_chore(unit, chore)
        if chore.done == 2 and crashes:
            raise RuntimeError(crashes.pop())

    writer = BareWriter(db, replace(RULES, advance_chore=advance))
    writer.spawn()
    [parent] = writer.claim()
    [answer] = writer.batch(batch_of(parent))
    assert isinstance(answer, TasktrailError) and answer.reason == "parked"
    assert len(children_of(writer, parent)) == 2
    [parked] = writer.events("engine.parked")
    writer.send("parked.retry", parked_id=parked.position)
    finish(writer)
    assert statuses(writer, parent) == {"queued": 7}
    writer.close()


def test_a_batch_can_serve_requests_and_leave_the_chores_for_later(writer, parent):
    begin(writer, batch_of(parent))
    spawned, other = len(children_of(writer, parent)), request("job.spawn", "bob", handler="h")

    commit = writer.writer.run_batch(deque([other]), writer.now, with_chores=False)

    assert [outcome.request for outcome in commit.outcomes] == [other]
    assert len(children_of(writer, parent)) == spawned and writer.writer.has_backlog
    finish(writer)
    assert len(children_of(writer, parent)) == len(CHILDREN) > spawned
