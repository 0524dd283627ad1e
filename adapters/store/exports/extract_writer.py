"""Writing an extract: chosen events, with the hashes that link each to the next signed head."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, takewhile
from typing import IO

from tasktrail.adapters.store.exports import extract_format
from tasktrail.adapters.store.exports.extract_checks import Contents, ExtractReport
from tasktrail.adapters.store.exports.other_work import OtherWork
from tasktrail.adapters.store.exports.records import blob_line, does_not_verify, event_line
from tasktrail.adapters.store.log import EventLog
from tasktrail.domain.log import chain
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.heads import SignedHead
from tasktrail.domain.log.reader import Row
from tasktrail.domain.wire import times
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Message, Tags, Time
from tasktrail.projections.audit.verification import Broken, ChainCheck
from tasktrail.projections.engine.generations import Progress

_SKIPPED_IN_A_LINE = 1000
_PROGRESS_COMMITS = 500


class Selection(Message):
    """Events with all these tags, from `since` and before `until`."""

    tags: Tags | None = None
    since: Time | None = None
    until: Time | None = None

    def matches(self, row: Row) -> bool:
        envelope = chain.stored_envelope(row[4])
        return (
            (self.tags or {}).items() <= envelope.get("tags", {}).items()
            and (self.since is None or envelope["at"] >= times.from_datetime(self.since))
            and (self.until is None or envelope["at"] < times.from_datetime(self.until))
        )


def write_extract(
    log: EventLog,
    selection: Selection,
    heads: Sequence[SignedHead],
    out: IO[bytes],
    progress: Progress | None = None,
    withheld: Callable[[int], None] = lambda position: None,
) -> ExtractReport:
    """Write the events that match. It fails if one of them is newer than the last of `heads`.

    `heads` must be in log order. An event that matches but names someone else's work is left out,
    and `withheld` is called with its position.
    """
    first_signed = {head.position: head for head in reversed(heads)}
    writer, others = _Writer(log, out), OtherWork(selection.tags or {}, log.blob)
    unsigned, first_unsigned_at = 0, 0
    for rows, seal in _verified_commits(log, heads, progress):
        others.read_commit(rows)
        chosen = set()
        for row in filter(selection.matches, rows):
            if others.is_named_in(row):
                withheld(row[0])
            else:
                chosen.add(row[0])
        if seal.position <= heads[-1].position:
            writer.add(rows, chosen, seal, first_signed.get(seal.position))
        elif chosen:
            if not unsigned:
                first_unsigned_at = min(chain.stored_envelope(row[4])["at"] for row in rows)
            unsigned += len(chosen)
    if unsigned:
        message = (
            f"{unsigned:,} matching events are newer than the newest signed head, which is from "
            f"{heads[-1].signed_at}; wait for the server to sign again, or leave them out with "
            f"--until {times.rfc3339(first_unsigned_at)}"
        )
        raise TasktrailError("conflict", message, "heads", "unsigned_events")
    return writer.finish()


def _verified_commits(
    log: EventLog, heads: Sequence[SignedHead], progress: Progress | None
) -> Iterator[tuple[list[Row], Event]]:
    total = log.size()
    # Only the blobs that go into the extract are read, and they are checked on the way.
    check = ChainCheck(log.log_id, lambda digest: True, signed=heads)
    rows: list[Row] = []
    try:
        check.begin()
        for row in takewhile(lambda row: row[0] <= total, log.rows()):
            check.add(row)
            if check.seal and check.seal.position == row[0]:
                yield rows, check.seal
                rows = []
                if progress and check.seal.version % _PROGRESS_COMMITS == 0:
                    progress(row[0], total)
            else:
                rows.append(row)
        check.finish()
    except Broken as broken:
        raise does_not_verify(broken) from None


class _Writer:
    def __init__(self, log: EventLog, out: IO[bytes]) -> None:
        self._log = log
        self._out = out
        self._contents = Contents()
        self._previous_hash = chain.GENESIS
        self._in_stretch = False
        self._skipped: list[str] = []
        self._last_head: SignedHead | None = None

    def add(self, rows: list[Row], chosen: set[int], seal: Event, head: SignedHead | None) -> None:
        body = seal.body_as(chain.Sealed)
        if chosen:
            self._begin_commit()
            self._write_events(rows, chosen)
            self._write(
                extract_format.Commit(
                    epoch=body.epoch, number=seal.version, position=seal.position, at=seal.at
                )
            )
        elif self._in_stretch:
            digests = [chain.digest(*row) for row in rows]
            commit = chain.commit_hash(
                body.log_id, body.epoch, seal.version, seal.position, seal.at, digests
            )
            self._skipped.append(commit.hex())
            if len(self._skipped) == _SKIPPED_IN_A_LINE:
                self._write_skipped()
        if head and self._in_stretch:
            self._write_skipped()
            self._write(extract_format.Signed(head=head))
            self._in_stretch, self._last_head = False, head
        self._previous_hash = body.hash

    def finish(self) -> ExtractReport:
        if self._last_head is None:
            message = "no event matches, and an extract cannot prove that there is none"
            raise TasktrailError("not_found", message)
        self._write(extract_format.End(events=self._contents.events))
        return self._contents.report(self._last_head)

    def _begin_commit(self) -> None:
        """Write whatever must come before a commit that has chosen events."""
        if not self._contents.events:
            self._write(
                extract_format.Header(
                    format_version=extract_format.VERSION, log_id=self._log.log_id
                )
            )
        if not self._in_stretch:
            self._write(extract_format.Start(hash=self._previous_hash))
            self._in_stretch = True
        self._write_skipped()

    def _write_events(self, rows: list[Row], chosen: set[int]) -> None:
        for shown, run in groupby(rows, lambda row: row[0] in chosen):
            if shown:
                for row in run:
                    self._write_event(row)
            else:
                self._write(
                    extract_format.Hidden(digests=[chain.digest(*row).hex() for row in run])
                )

    def _write_event(self, row: Row) -> None:
        position, _, _, _, state = row
        for digest in chain.named_blobs(state):
            if digest not in self._contents.blobs:
                data = self._log.blob(digest) or b""
                if hashlib.sha256(data).hexdigest() != digest:
                    problem = f"position {position}: its blob {digest} is missing or was changed"
                    raise does_not_verify(problem)
                self._out.write(blob_line(digest, data))
        self._out.write(event_line(row))
        self._contents.add(state)

    def _write_skipped(self) -> None:
        if self._skipped:
            self._write(extract_format.Skipped(commits=self._skipped))
            self._skipped = []

    def _write(self, record: Message) -> None:
        self._out.write(extract_format.record_line(record))
