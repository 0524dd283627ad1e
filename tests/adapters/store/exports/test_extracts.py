import io
import json
import re
from contextlib import closing
from hashlib import sha256
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from tasktrail import TasktrailError
from tasktrail.adapters.store.database import Store
from tasktrail.adapters.store.exports.extract_checks import check_extract
from tasktrail.adapters.store.exports.extract_writer import Selection, write_extract
from tasktrail.adapters.store.exports.heads import signed_head
from tasktrail.domain.log import chain
from tasktrail.domain.log.heads import SignedHead
from tasktrail.domain.wire import times
from tasktrail.domain.wire.messages import parse
from tasktrail.projections.audit import verification
from tests.support.bare_writer import BareWriter, request
from tests.support.database import on_log
from tests.support.expecting import refused

KEY = Ed25519PrivateKey.from_private_bytes(bytes(range(32)))
ACME, RIVAL = {"customer": "acme"}, {"customer": "rival"}
FORMAT = (Path(__file__).parents[4] / "docs" / "log-format.md").read_text()
[VECTOR] = [text.encode() for text in re.findall(r"^```jsonl\n(.*?)^```", FORMAT, re.S | re.M)]


class Shop:
    """A writer whose heads are signed on request."""

    def __init__(self, writer):
        self.writer = writer
        self.heads = []

    def order(self, *customers, input="an order"):
        spawns = (request("job.spawn", handler="h", tags=tags, input=input) for tags in customers)
        return [answer["job_id"] for answer in self.writer.batch(*spawns)]

    def listener(self, tags, judge=None):
        task = {"name": "n", "description": "d", "entrypoint": "h", "tags": tags}
        trigger = {"medium": "email", "judge": judge}
        return self.writer.send("task.create", **task, trigger=trigger)["task_id"]

    def receive(self, tags):
        message = {"medium": "email", "source_ref": "m1", "content": "Dear shop", "tags": tags}
        return self.writer.send("inbound.receive", **message)["candidates"]

    def sign(self):
        seal = self.writer.events("log.sealed")[-1]
        self.heads.append(SignedHead.sign(seal, "default", KEY, self.writer.now))

    def extract(self, **selection):
        out, chosen, self.withheld = io.BytesIO(), parse(Selection, selection), []
        with Store(self.writer.db) as store:
            self.report = write_extract(
                store.log, chosen, self.heads, out, None, self.withheld.append
            )
        return out.getvalue()

    def verify(self):
        with Store(self.writer.db) as store:
            return verification.verify(store.log, store.log.log_id, 0, signed=self.heads)

    def rewrite(self, old, new):
        """Edits events and recomputes every seal, as whoever can write to the database can."""
        log, seal, digests = self.writer.store.log, None, []
        for position, stream, version, name, state in list(log.rows()):
            if stream == chain.SEALS:
                was = chain.decode(position, stream, version, name, state)
                seal = chain.seal(seal, digests, log.log_id, was.body.epoch, was.at)
                state, digests = seal.state, []
            else:
                state = state.replace(old, new)
                digests.append(chain.digest(position, stream, version, name, state))
            update = "UPDATE events SET state = :state WHERE notification_id = :position"
            on_log(self.writer.db, update, state=state, position=position)


@pytest.fixture
def shop(sqlite_db):
    with closing(BareWriter(sqlite_db)) as writer:
        yield Shop(writer)


def check(extract, key=KEY):
    return check_extract(io.BytesIO(extract), [key.public_key()])


def passes(extract):
    try:
        check(extract)
    except TasktrailError:
        return False
    return True


def records(extract, kind=None):
    found = map(json.loads, extract.splitlines())
    return [record for record in found if kind in (None, record["record"])]


def job_ids(extract):
    return [event["stream"].removeprefix("job/") for event in records(extract, "event")]


def test_an_extract_holds_one_customer_and_nothing_of_the_others(writer):
    shop = Shop(writer)
    before, first, after = shop.order(RIVAL, ACME, RIVAL)
    [between] = shop.order(RIVAL, input="a secret" * 40_000)
    second, third = shop.order(ACME | {"rush": "yes"}, ACME, input="large é" * 40_000)
    shop.sign()

    extract = shop.extract(tags=ACME)

    report = check(extract)
    assert report == shop.report and (report.events, report.blobs, report.tags) == (3, 1, ACME)
    assert job_ids(extract) == [first, second, third]
    [secret] = chain.named_blobs(writer.events("job.spawned")[3].state)
    for word in ("rival", before, after, between, secret):
        assert word.encode() not in extract
    assert len(records(extract, "blob")) == 1


@pytest.mark.parametrize("judge", [None, "none", "h"])
def test_a_message_is_in_its_customers_extract_without_the_tasks_of_others(shop, judge):
    own, rival, untagged = (
        shop.listener(ACME, judge),
        shop.listener(RIVAL, judge),
        shop.listener({}),
    )
    candidates = shop.receive(ACME)
    shop.writer.restart()
    assert shop.receive(ACME) == candidates
    assert {one["task_id"] for one in candidates} == {own, rival, untagged}
    for one in candidates:
        if one["task_id"] != untagged and not one["run_key"]:
            token = one["trigger_attempt_token"]
            shop.writer.send("task.execute", task_id=one["task_id"], trigger_attempt_token=token)
    shop.sign()

    extract = shop.extract(tags=ACME).decode()

    assert "Dear shop" in extract and own in extract and shop.withheld == []
    assert rival not in extract and untagged not in extract
    assert extract.count("inbound.token_used") == 1 and len(shop.writer.events("run.started")) == 2
    assert own not in shop.extract(tags=RIVAL).decode()


def test_a_message_of_format_1_is_left_out_if_it_lists_anothers_task(shop, monkeypatch):
    def as_format_1_did(unit, *event):
        return unit.emit(*event)

    monkeypatch.setattr("tasktrail.commands.tasks.receiving.record_message", as_format_1_did)
    own, rival = shop.listener(ACME, "none"), shop.listener(RIVAL, "none")
    shop.receive(ACME)
    shop.sign()

    extract = shop.extract(tags=ACME)

    assert own.encode() in extract and rival.encode() not in extract and passes(extract)
    assert shop.withheld == [shop.writer.events("inbound.received")[0].position]
    assert b"Dear shop" in shop.extract() and shop.withheld == []


def test_no_event_or_blob_names_anothers_work_though_shared_work_may_be_named(shop):
    rival, shared = shop.order(RIVAL, {})
    moved = shop.listener(ACME)
    shop.writer.send("task.update", task_id=moved, tags=RIVAL)
    shop.order(ACME, input={"after": rival})
    shop.order(ACME, input=[rival, "large" * 60_000])
    [kept] = shop.order(ACME, input=[shared, moved])
    shop.sign()

    extract = shop.extract(tags=ACME)

    assert job_ids(extract)[-1] == kept and len(shop.withheld) == 2
    assert rival.encode() not in extract and check(extract).blobs == 0


def test_a_commit_is_tied_to_the_next_head_so_that_quiet_times_take_no_room(shop):
    for customers in ([RIVAL], [RIVAL, ACME, RIVAL, RIVAL], [RIVAL] * 20, [ACME], [RIVAL]):
        for tags in customers:
            shop.order(tags)
        shop.sign()

    extract = shop.extract(tags=ACME)

    kinds = "extract start event commit skipped signed start event commit signed end"
    assert [record["record"] for record in records(extract)] == kinds.split()
    assert len(records(extract, "skipped")[0]["commits"]) == 2
    assert check(extract).signed_position == shop.heads[3].position


def test_a_long_way_to_the_head_is_written_in_bounded_lines(shop, monkeypatch):
    monkeypatch.setattr("tasktrail.adapters.store.exports.extract_writer._SKIPPED_IN_A_LINE", 2)
    for tags in (ACME, *[RIVAL] * 5):
        shop.order(tags)
    shop.sign()

    extract = shop.extract(tags=ACME)

    assert [len(line["commits"]) for line in records(extract, "skipped")] == [2, 2, 1]
    assert check(extract).events == 1


def test_since_is_inclusive_and_until_is_not(shop):
    days = []
    for _ in range(3):
        shop.writer.advance(86_400)
        days.append((times.rfc3339(shop.writer.now), shop.order(ACME)))
    shop.sign()

    assert job_ids(shop.extract(tags=ACME, since=days[1][0], until=days[2][0])) == days[1][1]
    with refused("not_found", "no event matches"):
        shop.extract(tags=RIVAL)


def test_events_that_no_head_covers_are_never_left_out_silently(shop):
    signed = shop.order(ACME)
    shop.sign()
    shop.writer.advance(1)
    shop.order(ACME, RIVAL, ACME)

    with refused("conflict", "2 matching events are newer than the newest signed head") as caught:
        shop.extract(tags=ACME)

    assert job_ids(shop.extract(tags=ACME, until=caught.value.message.split()[-1])) == signed


def test_signed_heads_show_a_log_that_was_rewritten_and_chained_again(shop):
    for order in ("pay 1", "pay 2", "pay 3"):
        shop.order(ACME, input=order)
        shop.sign()
    assert shop.verify().ok

    shop.rewrite(b"pay 2", b"pay 9")

    assert shop.writer.verify().ok
    fault = shop.verify().fault
    assert fault.position == shop.heads[1].position
    assert f"rewritten after position {shop.heads[0].position}" in fault.message
    with refused("conflict", "rewritten"):
        shop.extract(tags=ACME)


def test_a_later_signature_does_not_excuse_a_rewrite(shop):
    shop.order(ACME, input="pay 1")
    shop.sign()
    shop.rewrite(b"pay 1", b"pay 9")
    shop.sign()

    assert "rewritten" in shop.verify().fault.message


def test_signed_heads_show_a_log_that_was_cut_off_or_replaced(shop):
    for _ in range(2):
        shop.order(ACME)
        shop.sign()

    on_log(shop.writer.db, f"DELETE FROM events WHERE notification_id > {shop.heads[0].position}")
    assert shop.writer.verify().ok and "cut off" in shop.verify().fault.message
    with refused("conflict", "cut off"):
        shop.extract(tags=ACME)

    on_log(shop.writer.db, f"UPDATE meta SET value = '{'0' * 32}' WHERE name = 'log_id'")
    assert "the signed head is of log" in shop.verify().fault.message


def test_a_changed_blob_is_neither_exported_nor_accepted(shop):
    shop.order(ACME, input="x" * 300_000)
    shop.sign()
    extract = shop.extract(tags=ACME)

    with refused("invalid", "line 3: blob"):
        check(extract.replace(b"eHh4", b"eHh5", 1))
    on_log(shop.writer.db, "UPDATE blobs SET data = :junk", junk=b"junk")
    with refused("conflict", "is missing or was changed"):
        shop.extract(tags=ACME)


def test_the_vector_is_what_is_written(sqlite_db):
    log_id, at = "00112233445566778899aabbccddeeff", 1_800_000_000_000_000
    blob = sha256(b"hi").hexdigest()

    def event(position, customer, body, **more):
        envelope = {"v": 1, "at": at, "by": "ada", "command": "c", "tags": {"customer": customer}}
        lines = (json.dumps(envelope | more, separators=(",", ":")), f"{position:032x}", body)
        return position, f"job/{position}", 1, "example", "\n".join(lines).encode()

    commits = [[], [event(2, "x", '{"a":"é"}', blobs=[blob]), event(3, "y", "{}")]]
    seal, rows = None, []
    for commit in [*commits, [event(5, "y", "{}")]]:
        seal = chain.seal(seal, [chain.digest(*row) for row in commit], log_id, 1, at)
        rows += [*commit, (seal.position, seal.stream, seal.version, seal.name, seal.state)]
    line, out = signed_head(KEY, "default", seal, at), io.BytesIO()
    with Store(sqlite_db, create=True) as store:
        store.log.log_id = log_id
        store.log.recorder.insert_rows(rows)
        store.blobs.store({blob: b"hi"})
        heads = [SignedHead.model_validate_json(line)]
        write_extract(store.log, Selection(tags={"customer": "x"}), heads, out)

    assert out.getvalue() == VECTOR
    assert f"\n{line.decode()}\n" in FORMAT


def test_the_vector_verifies_by_the_documented_rules_alone():
    def u(number, size=8):
        return number.to_bytes(size, "big")

    header, start, _, event, hidden, commit, skipped, signed, _ = records(VECTOR)
    texts = [event[name].encode() for name in ("stream", "name", "envelope")]
    digest = sha256(
        b"E"
        + u(event["position"])
        + u(event["version"])
        + b"".join([*(u(len(text), 4) for text in texts), *texts])
        + sha256(f"{event['salt']}\n{event['body']}".encode()).digest()
    )
    numbers = b"".join(u(commit[name]) for name in ("epoch", "number", "position", "at"))
    digests = digest.digest() + bytes.fromhex(*hidden["digests"])
    shown = sha256(b"C" + bytes.fromhex(header["log_id"]) + numbers + digests).hexdigest()
    reached = start["hash"]
    for one in (shown, *skipped["commits"]):
        reached = sha256(b"S" + bytes.fromhex(reached + one)).hexdigest()
    *fields, signature = signed["head"].values()
    statement = "\n".join(["tasktrail signed head 1", *map(str, fields)]).encode()
    [public] = re.findall(r"public key is\s+`(\w{64})`", FORMAT)

    assert reached == signed["head"]["hash"]
    Ed25519PublicKey.from_public_bytes(bytes.fromhex(public)).verify(
        bytes.fromhex(signature), statement
    )


def test_no_byte_can_be_changed_removed_or_added():
    assert passes(VECTOR)
    for place, byte in enumerate(VECTOR):
        before, rest = VECTOR[:place], VECTOR[place:]
        others = {byte ^ 1, byte ^ 0x20, *b" \r\n"} - {byte}
        edits = [bytes([other]) + rest[1:] for other in others]
        edits += [rest[1:], b"", b" " + rest, b"\r" + rest, rest[:1] + rest]
        assert [edit[:20] for edit in edits if passes(before + edit)] == [], place


def test_no_line_can_be_removed_repeated_or_moved(shop):
    for _ in range(2):
        shop.order(RIVAL, ACME, ACME)
        shop.order(RIVAL)
        shop.sign()
    for extract in (VECTOR, shop.extract(tags=ACME)):
        lines = extract.splitlines(keepends=True)
        for place, line in enumerate(lines):
            rest = lines[:place] + lines[place + 1 :]
            moved = [[*rest[:to], line, *rest[to:]] for to in range(len(lines)) if to != place]
            for edit in (rest, [*lines[:place], line, *lines[place:]], *moved):
                assert not passes(b"".join(edit)), place


def test_another_key_does_not_verify_it():
    with refused("invalid", "line 8: the signature is wrong"):
        check(VECTOR, Ed25519PrivateKey.generate())


def test_an_editors_byte_order_mark_and_crlf_change_nothing():
    assert check(b"\xef\xbb\xbf" + VECTOR.replace(b"\n", b"\r\n")) == check(VECTOR)


@pytest.mark.parametrize(
    ("resaved", "cause"),
    [
        (b"", "the file is empty"),
        (VECTOR.rstrip(), "does not end with a line feed"),
        (VECTOR + b"\n", "line 10: a blank line"),
        (VECTOR.decode().encode("utf-16"), "not UTF-8"),
        (VECTOR.replace(b"\n", b"\r\n", 2), "some are CRLF"),
        (VECTOR.replace("é".encode(), rb"\u00e9"), "line 4: its spacing"),
        (VECTOR.replace(b'"format_version":1', b'"format_version":3'), "newer Tasktrail"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_any_other_way_of_saving_it_is_named(resaved, cause):
    with refused("invalid", cause):
        check(resaved)
