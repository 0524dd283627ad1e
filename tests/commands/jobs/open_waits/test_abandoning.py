"""A call that the handler has cancelled never runs or answers again."""

from tests.support.expecting import refused
from tests.support.manual_worker import claim_one, open_keys


def signal(writer, lease, payload, **options):
    writer.send("job.signal", job_id=lease.job_id, name="go", payload=payload, **options)


def test_an_abandoned_wait_consumes_no_signal_and_never_answers(writer, lease):
    lease.ask("first")
    lease.abandon("wait", "first")
    signal(writer, lease, "later")
    writer.restart()

    with refused("stale", field="wait_key"):
        signal(writer, lease, "late", wait_key="first")
    with refused("conflict", "abandoned"):
        lease.ask("first")
    assert lease.ask("second")["entry"]["value"] == "later"


def test_a_signal_that_an_abandoned_wait_had_taken_is_unread_again_in_its_order(writer, lease):
    lease.ask("first")
    signal(writer, lease, 1)
    signal(writer, lease, 2)
    lease.abandon("wait", "first")
    writer.restart()

    assert [lease.ask(key)["entry"]["value"] for key in ("second", "third")] == [1, 2]
    lease.abandon("wait", "first")
    assert lease.ask("fourth")["entry"] is None


def test_a_signal_that_is_given_back_answers_a_wait_that_is_open_and_whose_schema_it_fits(
    writer, lease
):
    lease.ask("first")
    lease.ask("number", payload_schema={"type": "number"})
    lease.ask("text", payload_schema={"type": "string"})
    signal(writer, lease, "words")
    lease.abandon("wait", "first")

    assert open_keys(writer.job(lease.job_id)) == ["number"]
    assert lease.ask("text", payload_schema={"type": "string"})["entry"]["value"] == "words"


def test_an_answer_to_one_question_is_not_given_back_for_another(writer, lease):
    lease.ask("keyed")
    signal(writer, lease, "by key", wait_key="keyed")
    lease.ask("bobs", senders=["bob"])
    writer.send("job.signal", "bob", job_id=lease.job_id, name="go", payload="by bob")
    lease.abandon("wait", "keyed", "bobs")

    assert lease.ask("anyone")["entry"] is None
    assert lease.ask("bob again", senders=["bob"])["entry"] is None


def test_abandoned_timers_and_joins_wake_nothing(writer, lease):
    other = writer.spawn(handler="nobody")
    lease.sleep("nap", 1)
    lease.join("join", other)
    lease.fail_step("step")
    lease.ask("ask")
    lease.abandon("wait", "nap", "join")
    lease.abandon("step", "step")
    lease.suspend()

    writer.advance(60)
    writer.send("job.cancel", job_id=other)
    job = writer.job(lease.job_id)
    assert (job["status"], open_keys(job)) == ("suspended", ["ask"])


def test_an_abandoned_step_can_neither_complete_nor_fail_under_any_lease(writer, lease):
    lease.abandon("step", "pay")
    lease("release")
    writer.restart()
    again = claim_one(writer.send)

    for report in (again.step, again.fail_step):
        with refused("conflict", "abandoned"):
            report("pay")
    again.step("pay", version="2")
    assert [event.body.version for event in writer.events("job.step_completed")] == ["2"]


def test_a_release_and_a_suspension_abandon_nothing(writer, lease):
    lease.ask("ask")
    lease("release")
    claim_one(writer.send).suspend()
    signal(writer, lease, "still wanted", wait_key="ask")
    assert claim_one(writer.send).ask("ask")["entry"]["value"] == "still wanted"
