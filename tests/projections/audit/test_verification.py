import pytest

from tasktrail.domain.log import chain
from tests.support.bare_writer import request
from tests.support.database import on_log
from tests.support.expecting import refused

MOVE = "UPDATE events SET notification_id = {} WHERE notification_id {}"
INSERT = (
    "INSERT INTO events SELECT {}, 'job/x', 1, topic, state FROM events WHERE notification_id = 6"
)

# Three commits come first. Commit 4 holds positions 6 to 9 and its seal at 10; commit 5 holds 11
# and its seal at 12.
TAMPERINGS = {
    "edited body": (
        ["UPDATE events SET state = :edited WHERE notification_id = 7"],
        4,
        7,
        "edited",
    ),
    "edited sender": (
        ["UPDATE events SET state = :resent WHERE notification_id = 7"],
        4,
        7,
        "edited",
    ),
    "edited name": (
        ["UPDATE events SET topic = 'job.failed' WHERE notification_id = 8"],
        4,
        8,
        "edited",
    ),
    "edited stream": (
        ["UPDATE events SET originator_id = 'job/x' WHERE notification_id = 9"],
        4,
        9,
        "edited",
    ),
    "edited version": (
        ["UPDATE events SET originator_version = -1 WHERE notification_id = 9"],
        4,
        9,
        "edited",
    ),
    "unreadable seal": (
        ["UPDATE events SET state = :junk WHERE notification_id = 10"],
        4,
        10,
        "edited",
    ),
    "edited seal": (
        ["UPDATE events SET state = :resealed WHERE notification_id = 10"],
        4,
        10,
        "seal",
    ),
    "deleted": (["DELETE FROM events WHERE notification_id = 8"], 4, 8, "deleted"),
    "deleted commit": (
        ["DELETE FROM events WHERE notification_id BETWEEN 6 AND 10"],
        4,
        6,
        "deleted",
    ),
    "deleted, and the gap closed": (
        [
            "DELETE FROM events WHERE notification_id = 8",
            MOVE.format("notification_id + 99", "> 8"),
            MOVE.format("notification_id - 100", "> 99"),
        ],
        4,
        8,
        "deleted",
    ),
    "inserted": (
        [
            MOVE.format("notification_id + 101", ">= 8"),
            MOVE.format("notification_id - 100", "> 99"),
            INSERT.format(8),
        ],
        4,
        8,
        "inserted",
    ),
    "inserted at the end": ([INSERT.format(13)], 6, 13, "inserted"),
    "inserted at the start": ([INSERT.format(0)], 1, 0, "inserted"),
    "reordered": (
        [MOVE.format(99, "= 7"), MOVE.format(7, "= 9"), MOVE.format(9, "= 99")],
        4,
        7,
        "not in its place",
    ),
    "edited blob": (["UPDATE blobs SET data = :junk"], 5, 11, "blob"),
    "deleted blob": (["DELETE FROM blobs"], 5, 11, "blob"),
}


@pytest.fixture
def events(writer):
    writer.batch(*(request("job.spawn", handler="h", input=f"pay {n}") for n in range(4)))
    writer.spawn(input="x" * 300_000)
    report = writer.verify()
    assert (report.ok, report.events, report.commits, report.blobs) == (True, 12, 5, 1)
    return {event.position: event for event in writer.events()}


@pytest.mark.parametrize("tampering", TAMPERINGS)
def test_verify_names_the_place(writer, events, tampering):
    statements, commit, position, saying = TAMPERINGS[tampering]
    replacements = {
        "edited": events[7].state.replace(b"pay 1", b"pay 9"),
        "resent": events[7].state.replace(b'"by":"local"', b'"by":"alice"'),
        "resealed": events[10].state.replace(b'"epoch":1', b'"epoch":2'),
        "junk": b"junk",
    }
    on_log(writer.db, *statements, **replacements)
    report = writer.verify()
    assert (report.ok, report.fault.commit, report.fault.position) == (False, commit, position)
    assert saying in report.fault.message


def test_only_a_kept_head_shows_that_the_tail_was_cut_off(writer, events):
    head = writer.verify().head
    writer.spawn()
    assert writer.verify(f" {head.upper()}\r\n").ok
    on_log(writer.db, "DELETE FROM events WHERE notification_id > 10")
    assert writer.verify().ok
    fault = writer.verify(head).fault
    assert fault.position == 11 and "cut off" in fault.message

    on_log(writer.db, "DELETE FROM events")
    assert "cut off" in writer.verify(head).fault.message


def test_only_a_kept_head_shows_that_the_chain_was_recomputed(writer, events):
    head = writer.verify().head
    forged = events[11].state.replace(b'"by":"local"', b'"by":"alice"')
    digest = chain.digest(11, events[11].stream, 1, "job.spawned", forged)
    seal = chain.seal(events[10], [digest], writer.store.log.log_id, 1, events[12].at)
    for position, state in ((11, forged), (12, seal.state)):
        on_log(
            writer.db,
            "UPDATE events SET state = :state WHERE notification_id = :at",
            state=state,
            at=position,
        )
    assert writer.verify().ok
    assert "rewritten" in writer.verify(head).fault.message


def test_a_head_of_another_log_or_no_head_at_all_is_not_accepted(writer, events):
    assert (
        "kept head is of log" in writer.verify("0" * 32 + writer.verify().head[32:]).fault.message
    )
    with refused("invalid", field="head"):
        writer.verify("abc")
