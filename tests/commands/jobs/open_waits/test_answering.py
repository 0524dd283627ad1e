"""Which wait a signal answers, and what its sender sees."""

from tests.support.expecting import refused
from tests.support.manual_worker import claim_one, open_keys


def signal(writer, lease, sender="local", **fields):
    writer.send("job.signal", sender, job_id=lease.job_id, **{"name": "go", **fields})


def test_signals_answer_the_oldest_wait_of_their_name_unless_they_name_one(writer, lease):
    for key in "abc":
        lease.ask(key)
    signal(writer, lease, payload="named", wait_key="b")
    signal(writer, lease, payload=1)
    signal(writer, lease, payload=2)
    assert [lease.ask(key)["entry"]["value"] for key in "abc"] == [1, "named", 2]


def test_a_second_copy_of_an_answer_does_not_answer_the_second_question(writer, lease):
    lease.ask("first")
    signal(writer, lease, wait_key="first")
    with refused("stale", "not delivered", field="wait_key"):
        signal(writer, lease, wait_key="first")
    assert lease.ask("second")["entry"] is None
    with refused("stale", field="wait_key"):
        signal(writer, lease, wait_key="first")
    assert open_keys(writer.job(lease.job_id)) == ["second"]


def test_a_key_that_is_no_open_wait_for_that_signal_is_stale_and_nothing_is_kept(writer, lease):
    lease.sleep("nap", 50)
    lease.ask("other name", "other")
    lease.ask("timed out", timeout_s=1)
    writer.advance(1)
    for key in ("nap", "other name", "timed out", "not yet"):
        with refused("stale", field="wait_key"):
            signal(writer, lease, wait_key=key)
    lease("succeed")
    with refused("stale", field="wait_key"):
        signal(writer, lease, name="other", wait_key="other name")
    assert writer.events("job.signalled") == []


def test_an_answer_of_one_round_does_not_reach_the_same_key_in_the_next(writer, lease):
    lease.ask("ask")
    first = writer.job(lease.job_id)["waiting_for"]["position"]
    signal(writer, lease, wait_key="ask", wait_position=first)
    lease("continue")
    again = claim_one(writer.send)
    again.ask("ask")

    with refused("stale"):
        signal(writer, lease, wait_key="ask", wait_position=first)
    with refused("invalid", "wait_key"):
        signal(writer, lease, wait_position=first)
    second = writer.job(lease.job_id)["waiting_for"]["position"]
    signal(writer, lease, wait_key="ask", wait_position=second, payload=2)
    assert again.ask("ask")["entry"]["value"] == 2


def test_a_senders_second_answer_is_never_kept_for_a_later_wait(writer, lease):
    writer.send("team.add_member", team="ops", principal="bob")
    lease.ask("first", senders=["local", "team:ops"])
    signal(writer, lease, "bob")
    writer.restart()
    for sender in ("bob", "local"):
        with refused("stale"):
            signal(writer, lease, sender)
    assert lease.ask("second", senders=["local", "team:ops"])["entry"] is None


def test_of_two_early_answers_from_a_sender_the_second_is_not_taken_later(writer, lease):
    signal(writer, lease, payload=1)
    signal(writer, lease, payload=2)
    assert lease.ask("first", senders=["local"])["entry"]["value"] == 1
    assert lease.ask("second", senders=["local"])["entry"] is None


def test_a_sender_sees_and_answers_only_the_waits_that_ask_them(writer, lease):
    lease.ask("carols", senders=["carol"], prompt="a secret")
    lease.sleep("nap", 5)
    lease.ask("owners", prompt="a secret")
    lease.ask("bobs", senders=["bob"])

    seen = writer.send("job.wait", "bob", job_id=lease.job_id)
    assert (open_keys(seen), seen["wait_count"], "secret" in str(seen)) == (["bobs"], 1, False)
    for key in ("carols", "owners", "no such key"):
        with refused("stale"):
            signal(writer, lease, "bob", wait_key=key)
    with refused("forbidden", "only bob"):
        signal(writer, lease, wait_key="bobs")
    with refused("not_found"):
        signal(writer, lease, "stranger", wait_key="owners")

    signal(writer, lease, "bob")
    assert open_keys(writer.job(lease.job_id)) == ["carols", "nap", "owners"]
    with refused("not_found"):
        writer.send("job.wait", "bob", job_id=lease.job_id)


def test_a_payload_is_checked_by_the_schema_of_the_wait_that_it_names(writer, lease):
    lease.ask("number", payload_schema={"type": "number"})
    lease.ask("text", payload_schema={"type": "string"})
    with refused("invalid", field="payload"):
        signal(writer, lease, payload=1, wait_key="text")
    signal(writer, lease, payload="one", wait_key="text")
    assert open_keys(writer.job(lease.job_id)) == ["number"]
