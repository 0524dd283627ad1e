"""Checking an extract, with a public key and no database.

An extract has one or more stretches of consecutive commits. Each stretch starts from the hash of a
seal, and hashing its commits must give the hash in a signed head. That proves its events.
"""

import codecs
from collections.abc import Callable, Iterable, Iterator, Sequence

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from tasktrail.adapters.store.exports import extract_format
from tasktrail.adapters.store.exports.extract_requests import Requests
from tasktrail.adapters.store.exports.records import BlobRecord, EventRecord
from tasktrail.adapters.store.exports.stamp_checks import StampCheck
from tasktrail.domain.log import chain, forgetting
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.heads import SignedHead
from tasktrail.domain.log.reader import Row
from tasktrail.domain.wire import times
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Message, Result

_IN_COMMIT = (BlobRecord, EventRecord, extract_format.Hidden)
# The kinds of record that may come after each kind. `None` is the start of the file.
_MAY_FOLLOW: dict[type | None, tuple[type, ...]] = {
    None: (extract_format.Header,),
    extract_format.Header: (extract_format.Start,),
    extract_format.Start: _IN_COMMIT,
    BlobRecord: (BlobRecord, EventRecord),
    EventRecord: (*_IN_COMMIT, extract_format.Request, extract_format.Commit),
    extract_format.Request: (*_IN_COMMIT, extract_format.Commit),
    extract_format.Hidden: (BlobRecord, EventRecord, extract_format.Commit),
    extract_format.Commit: (*_IN_COMMIT, extract_format.Skipped, extract_format.Signed),
    extract_format.Skipped: (*_IN_COMMIT, extract_format.Skipped, extract_format.Signed),
    extract_format.Signed: (extract_format.Start, extract_format.End),
    extract_format.End: (),
}


class CertifiedErasure(Result):
    """What an `erasure.finished` in an extract says."""

    erasure_id: int
    reason: str
    requested_by: str
    begun_at: str | None
    finished_at: str | None
    events: int
    counts: dict[str, int]


def _certified(event: Event) -> CertifiedErasure:
    fields = event.body_as(forgetting.Finished).model_dump()
    span = {"begun_at": times.rfc3339(fields["begun_at"]), "finished_at": times.rfc3339(event.at)}
    return CertifiedErasure.model_validate(fields | span)


class ExtractReport(Result):
    """A summary of an extract's events. `tags` has the tags that all of them share."""

    log_id: str
    namespace: str
    events: int
    blobs: int
    requests: int
    """How many requests to models can be rebuilt from the extract alone."""
    incomplete_requests: int
    tags: dict[str, str]
    first_at: str | None
    last_at: str | None
    signed_position: int
    signed_at: str
    stamped_heads: int
    erasures: list[CertifiedErasure]


class Contents:
    """Sums up the events of an extract."""

    def __init__(self, requests: Requests | None = None) -> None:
        self.requests = requests or Requests()
        self.stamped_heads = 0
        self.events = 0
        self.blobs: set[str] = set()
        self._tags: dict[str, str] = {}
        self._erasures: list[CertifiedErasure] = []
        self._first_at = 0
        self._last_at = 0

    def add(self, row: Row) -> None:
        _, stream, _, name, state = row
        if (stream, name) == (forgetting.STREAM, forgetting.Finished.event_name):
            self._erasures.append(_certified(chain.decode(*row)))
        envelope = chain.stored_envelope(state)
        tags, at = envelope.get("tags", {}), envelope["at"]
        if self.events == 0:
            self._tags, self._first_at, self._last_at = tags, at, at
        else:
            self._tags = {name: text for name, text in self._tags.items() if tags.get(name) == text}
            self._first_at = min(self._first_at, at)
            self._last_at = max(self._last_at, at)
        self.blobs.update(envelope.get("blobs", ()))
        self.events += 1

    @property
    def format_version(self) -> int:
        return extract_format.VERSION if self.requests.supplied or self.stamped_heads else 1

    def report(self, last_head: SignedHead) -> ExtractReport:
        return ExtractReport(
            log_id=last_head.log_id,
            namespace=last_head.namespace,
            events=self.events,
            blobs=len(self.blobs),
            requests=self.requests.complete,
            incomplete_requests=self.requests.incomplete,
            stamped_heads=self.stamped_heads,
            erasures=self._erasures,
            tags=self._tags,
            first_at=times.rfc3339(self._first_at),
            last_at=times.rfc3339(self._last_at),
            signed_position=last_head.position,
            signed_at=last_head.signed_at,
        )


def check_extract(
    lines: Iterable[bytes],
    keys: Sequence[Ed25519PublicKey] | None,
    *,
    stamps: StampCheck | None = None,
    requests: Requests | None = None,
    on_event: Callable[[Row], None] = lambda row: None,
) -> ExtractReport:
    """If `keys` is None, all but the signatures is checked. `requests` is filled on the way."""
    check, number = _Check(keys, stamps, Contents(requests), on_event), 0
    for number, line in enumerate(_as_exported(lines), 1):
        try:
            check.add(extract_format.read_record(line), number)
        except (TasktrailError, ValueError) as error:
            raise _failure(f"at line {number}: {error}") from None
    if check.report is None:
        problem = f"it is cut short after line {number}" if number else "the file is empty"
        raise _failure(f"to reach an end record: {problem}")
    return check.report


def _failure(message: str) -> TasktrailError:
    return TasktrailError("invalid", f"the extract fails {message}", reason="unproven")


def _as_exported(lines: Iterable[bytes]) -> Iterator[bytes]:
    """Undo what an editor may do on saving: add a byte-order mark, or end every line with CRLF."""
    crlf = None
    for line in lines:
        if crlf is None:
            line, crlf = line.removeprefix(codecs.BOM_UTF8), line.endswith(b"\r\n")
        elif crlf and line.endswith(b"\n") and not line.endswith(b"\r\n") and line.strip():
            raise _failure("on its line endings: some are CRLF, and some are not")
        yield line[:-2] + b"\n" if crlf and line.endswith(b"\r\n") else line


class _Check:
    """Takes the records in order, and recomputes the chain of hashes from them."""

    def __init__(
        self,
        keys: Sequence[Ed25519PublicKey] | None,
        stamps: StampCheck | None,
        contents: Contents,
        on_event: Callable[[Row], None],
    ) -> None:
        self._keys = keys
        self._stamps = stamps
        self._contents = contents
        self._on_event = on_event
        self._previous: type | None = None
        self._version = 0
        self._log_id = ""
        self._hash = ""
        self._start_line = 0
        self._position = 0
        self._digests: list[bytes] = []
        self._new_blobs: list[BlobRecord] = []
        self._head: SignedHead | None = None
        self.report: ExtractReport | None = None

    def add(self, record: Message, line_number: int) -> None:
        if type(record) not in _MAY_FOLLOW[self._previous]:
            raise ValueError("this record cannot stand here: a line was added, removed or moved")
        self._previous = type(record)
        match record:
            case extract_format.Header():
                self._log_id, self._version = record.log_id, record.format_version
            case extract_format.Start():
                self._hash, self._start_line = record.hash, line_number
            case BlobRecord():
                self._new_blobs.append(record)
            case EventRecord():
                self._add_event(record.row())
            case extract_format.Request():
                self._contents.requests.supply(self._position, record.pieces)
            case extract_format.Hidden():
                self._digests += map(bytes.fromhex, record.digests)
            case extract_format.Commit(epoch=epoch, number=number, position=position, at=at):
                commit = chain.commit_hash(self._log_id, epoch, number, position, at, self._digests)
                self._hash, self._digests = chain.link(self._hash, commit), []
            case extract_format.Skipped():
                for skipped in record.commits:
                    self._hash = chain.link(self._hash, bytes.fromhex(skipped))
            case extract_format.Signed():
                self._check_head(record.head)
            case extract_format.End():
                self._end(record)

    def _add_event(self, row: Row) -> None:
        position, _, _, _, state = row
        if position <= self._position:
            raise ValueError("the event is repeated, or out of order")
        self._position = position
        try:
            named = [one for one in chain.named_blobs(state) if one not in self._contents.blobs]
            self._contents.add(row)
            self._contents.requests.add(row, {one.digest: one.content for one in self._new_blobs})
            self._on_event(row)
            if self._stamps:
                self._stamps.add_event(row)
        except (ValueError, TypeError, LookupError, AttributeError):
            raise ValueError("the event was edited, and can no longer be read") from None
        if named != [one.digest for one in self._new_blobs]:
            raise ValueError("the blobs before this event are not those that it names")
        self._new_blobs = []
        self._digests.append(chain.digest(*row))

    def _check_head(self, head: SignedHead) -> None:
        if self._keys is not None:
            head.check_signature(self._keys)
        if (head.log_id, head.hash) != (self._log_id, self._hash):
            raise ValueError(
                f"the lines from {self._start_line} on do not lead to this signed head: "
                "something in them was changed"
            )
        self._contents.stamped_heads += head.stamp is not None
        if self._stamps:
            self._stamps.add_head(head)
            # Nothing links a stretch to the next, so a later stamp says nothing about this one.
            self._stamps.end_chain()
        self._head, self._position = head, head.position

    def _end(self, end: extract_format.End) -> None:
        assert self._head
        contents = self._contents
        if end.events != contents.events:
            raise ValueError(f"it counts {end.events} events, and there are {contents.events}")
        if (counted := end.requests or 0) != (supplied := contents.requests.supplied):
            raise ValueError(f"it counts {counted} request records, and there are {supplied}")
        if self._version != contents.format_version:
            raise ValueError(f"its records are not those of format version {self._version}")
        self.report = self._contents.report(self._head)
