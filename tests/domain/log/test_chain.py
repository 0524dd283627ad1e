"""The stored format, pinned. The expected hashes are also worked out from docs/log-format.md."""

from hashlib import sha256

from tasktrail.domain import catalog
from tasktrail.domain.jobs.events import StepCompleted
from tasktrail.domain.log import chain
from tasktrail.domain.log.events import _BODIES, Body, Event, event_types, load_body
from tests.support.expecting import refused

LOG_ID = "00112233445566778899aabbccddeeff"
AT = 1_800_000_000_000_000
ENVELOPE = (
    b'{"v":1,"at":1800000000000000,"by":"ada","command":"lease.complete_step",'
    b'"cause":7,"owner":"team:ops","tags":{"customer":"x"}}'
)
SALT = b"000102030405060708090a0b0c0d0e0f"
BODY = (
    '{"key":"é","version":"1","attempt":1,"fingerprint":"f","output":{"b":null,"a":"\\u0000"}}'
).encode()
DIGEST = "528a33db45ae1ae6e98e13e70aa6219bf47aa0d11df26f57653dbc7faaf09df6"
HASHES = [
    "5661878788eb381e67568f1ec87c61c06e38b1dd74f38e1ac57aa673776b4f76",
    "21a6e61407c9ce8a7213722093e60a99a1a3b349c9e79c7cc500de9d7daf57ea",
]


def u(number, size):
    return number.to_bytes(size, "big")


def test_an_event_is_stored_as_three_lines():
    body = StepCompleted(
        key="é", version="1", attempt=1, fingerprint="f", output={"b": None, "a": "\0"}
    )
    event = Event(
        2,
        "job/j",
        3,
        body,
        AT,
        "ada",
        "lease.complete_step",
        None,
        7,
        "team:ops",
        {"customer": "x"},
    )
    event.state = chain.encode(event, bytes(range(16)))
    assert event.state == b"\n".join([ENVELOPE.replace(b'"v":1', b'"v":2'), SALT, BODY])
    assert chain.decode(2, "job/j", 3, "job.step_completed", event.state) == event
    older = chain.decode(2, "job/j", 3, "job.step_completed", b"\n".join([ENVELOPE, SALT, BODY]))
    assert older.body == body


def test_the_digest_of_an_event():
    lengths = u(5, 4) + u(18, 4) + u(len(ENVELOPE), 4)
    salted_body = sha256(SALT + b"\n" + BODY).digest()
    by_hand = sha256(
        b"E"
        + u(2, 8)
        + u(3, 8)
        + lengths
        + b"job/j"
        + b"job.step_completed"
        + ENVELOPE
        + salted_body
    )
    digest = chain.digest(2, "job/j", 3, "job.step_completed", b"\n".join([ENVELOPE, SALT, BODY]))
    assert digest.hex() == by_hand.hexdigest() == DIGEST


def test_seals_chain():
    first = chain.seal(None, [], LOG_ID, 1, AT)
    second = chain.seal(first, [bytes.fromhex(DIGEST)], LOG_ID, 1, AT)
    previous, by_hand = bytes(32), []
    for number, position, digests in ((1, 1, b""), (2, 3, bytes.fromhex(DIGEST))):
        numbers = u(1, 8) + u(number, 8) + u(position, 8) + u(AT, 8)
        commit = sha256(b"C" + bytes.fromhex(LOG_ID) + numbers + digests).digest()
        previous = sha256(b"S" + previous + commit).digest()
        by_hand.append(previous.hex())
    assert [first.body.hash, second.body.hash] == by_hand == HASHES
    assert (second.position, second.stream, second.version, second.name) == (
        3,
        "seal",
        2,
        "log.sealed",
    )
    assert second.state.decode() == (
        '{"v":1,"at":1800000000000000,"by":"@engine","command":"commit"}\n\n'
        f'{{"log_id":"{LOG_ID}","epoch":1,"hash":"{HASHES[1]}","marks":"{DIGEST[:8]}"}}'
    )


def test_stored_names_are_stable():
    kinds = """
        access activation author budget call chore contacts file forgetting function handler hold
        inbound job node
        outbound parking part price quota rate receipt replay request retention run task thread
        tree usage
    """
    assert sorted(catalog.AGGREGATES) == kinds.split()
    names = """
        access.member_added access.member_removed access.role_granted access.role_revoked
        access.token_added access.token_revoked activation.fired author.key_registered
        author.key_revoked budget.charged budget.removed budget.set
        call.prepared chore.advanced chore.begun chore.doomed chore.ended chore.overruled
        chore.part_stored command.accepted contact.erased contact.removed contact.saved
        data.forgotten data.purged engine.parked engine.unparked erasure.begun erasure.finished
        file.registered function.stored handler.registered
        handler.rolled_back handler.withdrawn hold.released hold.set
        inbound.offered inbound.received inbound.token_used
        job.admitted job.attempt_failed job.batch_spawned job.budget_reserved
        job.call_abandoned job.call_begun
        job.call_placed job.call_refused job.cancel_requested job.cancelled job.child_spawned
        job.claimed job.command_sent job.continued job.debounced job.failed job.file_used
        job.lease_expired job.moved
        job.outcome_kept job.patch_decided job.paused job.queued job.released
        job.reservation_ended job.resumed
        job.send_ended job.send_reserved job.signalled job.spawned job.step_completed
        job.step_failed job.step_input_recorded job.succeeded job.suspended job.time_recorded
        job.timeout_fired job.wait_resolved job.wait_started log.sealed node.appended
        outbound.recorded outbound.reserved price.removed price.set
        quota.set rate.place_freed rate.place_taken replay.call_made replay.ended replay.started
        replay.turn_begun replay.turn_compared replay.turn_planned
        request.recorded retention.removed retention.set run.ended run.interjected run.paused
        run.resumed run.started task.activated task.armed task.cancelled task.created task.deleted
        task.entrypoint_attached task.evidence_submitted task.instance_ended task.mode_changed
        task.paused task.rearmed task.restated task.resumed
        task.review_ended task.review_opened task.skipped
        task.updated thread.appended thread.created
        tree.call_asked tree.call_ended tree.call_finished tree.call_opened
        tree.call_stalled tree.call_started tree.configured tree.created tree.finished tree.grew
        tree.outcomes_told tree.overtaken tree.paused
        tree.resumed tree.turn_ended tree.turn_queued tree.turn_started usage.recorded
    """
    assert sorted(event_types()) == names.split()


def test_an_old_body_is_upcast_and_a_newer_one_is_refused():
    class Renamed(Body, event="test.renamed"):
        upcasters = (lambda fields: {"new": fields["old"]},)
        new: int

    try:
        assert load_body("test.renamed", 1, {"old": 5}) == load_body("test.renamed", 2, {"new": 5})
        with refused("conflict", "newer Tasktrail"):
            load_body("test.renamed", 3, {"new": 5})
    finally:
        del _BODIES["test.renamed"]
    with refused("conflict", "newer Tasktrail"):
        load_body("test.renamed", 1, {})
