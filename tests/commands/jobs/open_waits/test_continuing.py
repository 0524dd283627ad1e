"""A job that starts afresh under the same id."""

from tasktrail import drafts
from tests.support.expecting import refused
from tests.support.manual_worker import claim_all, claim_one, error, started


def next_round(writer, lease, input=None):
    lease("continue", input=input)
    writer.restart()
    return claim_all(writer.send)[lease.job_id]


def test_a_new_round_has_the_new_input_no_open_wait_and_its_keys_free(writer, lease):
    lease.step("work", "old")
    lease.sleep("nap", 5)
    lease.abandon("step", "dropped")
    assert lease("patch", key="fix", applies=False)["entry"]["value"] is False
    again = next_round(writer, lease, {"n": 1})

    job = writer.job(lease.job_id)
    assert (job["round"], job["input"], job["waits"]) == (1, {"n": 1}, [])
    assert again.claim["input"] == {"n": 1}
    assert again.claim["journal_start"] == again.claim["journal_end"]
    again.step("work", "new")
    again.step("dropped")
    assert again.sleep("nap", 7)["entry"] is None
    assert again("patch", key="fix", applies=True)["entry"]["value"] is True
    assert [one.body.output for one in writer.events("job.step_completed")] == ["old", "new", None]
    with refused("stale"):
        lease("continue")


def test_each_round_has_idempotency_keys_and_trees_of_its_own(writer, lease):
    key_spaces, trees = set(), set()
    for _ in range(3):
        key_spaces.add(lease.claim["first_id"] or lease.job_id)
        trees.add(lease("append", key="t", chains=[[drafts.message("m", "user")]])["tree_id"])
        lease = next_round(writer, lease)
    assert len(key_spaces) == len(trees) == 3


def test_usage_under_one_key_counts_in_each_round(writer, lease):
    for _ in range(2):
        for _ in range(2):
            lease("record_usage", key="call", model="m", input_tokens=1)
        lease = next_round(writer, lease)
    assert len(writer.events("usage.recorded")) == 2


def test_unread_signals_carry_over_and_read_ones_do_not(writer, lease):
    for payload in (1, 2, 3):
        writer.send("job.signal", job_id=lease.job_id, name="go", payload=payload)
    read = []
    for _ in range(3):
        read.append(lease.ask("ask")["entry"]["value"])
        lease = next_round(writer, lease)
    assert (read, lease.ask("ask")["entry"]) == ([1, 2, 3], None)


def test_a_waiter_gets_the_end_of_the_last_round(writer, lease):
    waiter = writer.spawn(handler="nobody", dependencies={"it": lease.job_id})
    again = next_round(writer, lease)
    assert writer.job(waiter)["status"] == "blocked"
    again("succeed")
    assert writer.job(waiter)["status"] == "queued"


def test_children_carry_over_and_their_keys_name_new_ones(writer, lease):
    def children(parent):
        batch = parent("spawn_children", key="b", children=[{"handler": "nobody"}])
        return {parent("spawn", key="c", handler="nobody")["job_id"], batch["batch_id"]}

    old = lease("spawn", key="old", handler="nobody")["job_id"]
    before = children(lease)
    again = next_round(writer, lease)
    assert before.isdisjoint(children(again))
    assert again.join("join", old)["entry"] is None
    assert writer.send("job.cancel", job_id=lease.job_id)["cancelled_count"] == 6


def test_the_input_must_fit_the_handler_and_a_refusal_closes_no_wait(writer):
    writer.send("handler.register", name="h", input_schema={"type": "integer"})
    lease = started(writer, input=1)
    lease.ask("ask")
    with refused("invalid", field="input"):
        lease("continue", input="two")
    job = writer.job(lease.job_id)
    assert (job["status"], job["round"], job["wait_count"]) == ("running", 0, 1)


def test_each_round_has_all_its_attempts_and_any_version_may_claim_it(writer):
    started(writer, retry={"max_attempts": 2})("fail", error=error())
    writer.advance(60)
    claim_one(writer.send)("continue")
    writer.send("handler.register", name="h", version="2")
    again = claim_one(writer.send, version="2")
    assert (again.claim["attempt"], again("fail", error=error())["status"]) == (1, "suspended")


def test_a_retry_goes_on_in_the_round_that_failed(writer, lease):
    lease.step("earlier")
    again = next_round(writer, lease, "second")
    again.step("done")
    child = again("spawn", key="c", handler="nobody")["job_id"]
    again("fail", error=error(retryable=False))
    with refused("not_found", field="from_step"):
        writer.send("job.retry", job_id=lease.job_id, from_step="earlier")

    job = writer.job(writer.send("job.retry", job_id=lease.job_id)["job_id"])
    assert (job["round"], job["input"]) == (1, "second")
    retry = claim_one(writer.send)
    assert (retry.claim["input"], retry.claim["first_id"]) == ("second", again.claim["first_id"])
    kept = [one.body for one in writer.events("job.outcome_kept")]
    assert [one.key for one in kept if one.kind == "step"] == ["done"]
    assert retry("spawn", key="c", handler="nobody")["job_id"] == child
