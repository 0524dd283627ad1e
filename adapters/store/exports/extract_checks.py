"""Checking an extract, with a public key and no database.

An extract is a row of stretches. Each begins at the hash of some seal, goes through consecutive
commits, and must arrive at the hash in a signed head. Nothing in it is believed before that.
"""

import codecs
from collections.abc import Iterable, Iterator, Sequence

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from tasktrail.adapters.store.exports import extract_format as f
from tasktrail.adapters.store.exports.records import BlobRecord, EventRecord
from tasktrail.domain.log import chain
from tasktrail.domain.log.heads import SignedHead
from tasktrail.domain.log.reader import Row
from tasktrail.domain.wire import times
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Message, Result

_IN_COMMIT = (BlobRecord, EventRecord, f.Hidden)
_FOLLOWERS: dict[type | None, tuple[type, ...]] = {
    None: (f.Header,),
    f.Header: (f.Start,),
    f.Start: _IN_COMMIT,
    BlobRecord: (BlobRecord, EventRecord),
    EventRecord: (*_IN_COMMIT, f.Commit),
    f.Hidden: (BlobRecord, EventRecord, f.Commit),
    f.Commit: (*_IN_COMMIT, f.Skipped, f.Signed),
    f.Skipped: (*_IN_COMMIT, f.Skipped, f.Signed),
    f.Signed: (f.Start, f.End),
    f.End: (),
}


class ExtractReport(Result):
    """What the events themselves say. `tags` are those that all of them have."""

    log_id: str
    namespace: str
    events: int
    blobs: int
    tags: dict[str, str]
    first_at: str | None
    last_at: str | None
    signed_position: int
    signed_at: str


class Contents:
    """Sums up the events of an extract."""

    def __init__(self) -> None:
        self.events = 0
        self.blobs: set[str] = set()
        self._tags: dict[str, str] = {}
        self._times: list[int] = []

    def add(self, state: bytes) -> None:
        envelope = chain.stored_envelope(state)
        tags = envelope.get("tags", {})
        if self.events:
            tags = {name: text for name, text in self._tags.items() if tags.get(name) == text}
        seen = [*self._times, envelope["at"]]
        self._tags, self._times = tags, [min(seen), max(seen)]
        self.blobs.update(envelope.get("blobs", ()))
        self.events += 1

    def report(self, last_head: SignedHead) -> ExtractReport:
        return ExtractReport(
            log_id=last_head.log_id,
            namespace=last_head.namespace,
            events=self.events,
            blobs=len(self.blobs),
            tags=self._tags,
            first_at=times.rfc3339(self._times[0]),
            last_at=times.rfc3339(self._times[1]),
            signed_position=last_head.position,
            signed_at=last_head.signed_at,
        )


def check_extract(lines: Iterable[bytes], keys: Sequence[Ed25519PublicKey]) -> ExtractReport:
    check, number = _Check(keys), 0
    for number, line in enumerate(_as_exported(lines), 1):
        try:
            check.add(f.read_record(line), number)
        except (TasktrailError, ValueError) as error:
            raise _failure(f"at line {number}: {error}") from None
    if check.report is None:
        problem = f"it is cut short after line {number}" if number else "the file is empty"
        raise _failure(f"to reach an end record: {problem}")
    return check.report


def _failure(message: str) -> TasktrailError:
    return TasktrailError("invalid", f"the extract fails {message}", reason="unproven")


def _as_exported(lines: Iterable[bytes]) -> Iterator[bytes]:
    """Without an editor's byte-order mark, or the CRLF that it gave every line."""
    crlf = None
    for line in lines:
        if crlf is None:
            line, crlf = line.removeprefix(codecs.BOM_UTF8), line.endswith(b"\r\n")
        elif crlf and line.endswith(b"\n") and not line.endswith(b"\r\n") and line.strip():
            raise _failure("on its line endings: some are CRLF, and some are not")
        yield line[:-2] + b"\n" if crlf and line.endswith(b"\r\n") else line


class _Check:
    def __init__(self, keys: Sequence[Ed25519PublicKey]) -> None:
        self._keys = keys
        self._previous: type | None = None
        self._contents = Contents()
        self._log_id = self._hash = ""
        self._start_line = self._position = 0
        self._digests: list[bytes] = []
        self._new_blobs: list[str] = []
        self._head: SignedHead | None = None
        self.report: ExtractReport | None = None

    def add(self, record: Message, line_number: int) -> None:
        if type(record) not in _FOLLOWERS[self._previous]:
            raise ValueError("this record cannot stand here: a line was added, removed or moved")
        self._previous = type(record)
        match record:
            case f.Header():
                self._log_id = record.log_id
            case f.Start():
                self._hash, self._start_line = record.hash, line_number
            case BlobRecord():
                self._new_blobs.append(record.digest)
            case EventRecord():
                self._add_event(record.row())
            case f.Hidden():
                self._digests += map(bytes.fromhex, record.digests)
            case f.Commit(epoch=epoch, number=number, position=position, at=at):
                commit = chain.commit_hash(self._log_id, epoch, number, position, at, self._digests)
                self._hash, self._digests = chain.link(self._hash, commit), []
            case f.Skipped():
                for skipped in record.commits:
                    self._hash = chain.link(self._hash, bytes.fromhex(skipped))
            case f.Signed():
                self._meet(record.head)
            case f.End():
                self._end(record.events)

    def _add_event(self, row: Row) -> None:
        position, _, _, _, state = row
        if position <= self._position:
            raise ValueError("the event is repeated, or out of order")
        self._position = position
        try:
            named = [one for one in chain.named_blobs(state) if one not in self._contents.blobs]
            self._contents.add(state)
        except (ValueError, TypeError, KeyError, AttributeError):
            raise ValueError("the event was edited, and can no longer be read") from None
        if named != self._new_blobs:
            raise ValueError("the blobs before this event are not those that it names")
        self._new_blobs = []
        self._digests.append(chain.digest(*row))

    def _meet(self, head: SignedHead) -> None:
        head.check_signature(self._keys)
        if (head.log_id, head.hash) != (self._log_id, self._hash):
            raise ValueError(
                f"the lines from {self._start_line} on do not lead to this signed head: "
                "something in them was changed"
            )
        self._head, self._position = head, head.position

    def _end(self, events: int) -> None:
        assert self._head
        if events != self._contents.events:
            raise ValueError(f"it counts {events} events, and there are {self._contents.events}")
        self.report = self._contents.report(self._head)
