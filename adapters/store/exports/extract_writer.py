"""Writing an extract: chosen events, with the hashes that link each to the next signed head."""

import hashlib
import shutil
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from tempfile import SpooledTemporaryFile
from typing import IO

from tasktrail.adapters.store.exports import extract_format
from tasktrail.adapters.store.exports.commits import Commit, digest_of, verified_commits
from tasktrail.adapters.store.exports.extract_checks import Contents, ExtractReport
from tasktrail.adapters.store.exports.extract_supplies import RecipeReader, Supplier
from tasktrail.adapters.store.exports.other_work import OtherWork
from tasktrail.adapters.store.exports.records import blob_line, does_not_verify, event_line
from tasktrail.adapters.store.log import EventLog
from tasktrail.domain.log import chain, forgetting
from tasktrail.domain.log.heads import SignedHead
from tasktrail.domain.log.positions import Positions
from tasktrail.domain.log.reader import Remnant, Row
from tasktrail.domain.wire import times
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Message, Tags, Time
from tasktrail.projections.audit.verification import Broken, ChainCheck
from tasktrail.projections.engine.generations import Progress

_SKIPPED_IN_A_LINE = 1000
_PROGRESS_COMMITS = 500
_BYTES_IN_MEMORY = 16 * 1024 * 1024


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


class OneEvent(Selection):
    position: int

    def matches(self, row: Row) -> bool:
        return row[0] == self.position


def write_extract(
    log: EventLog,
    selection: Selection,
    heads: Sequence[SignedHead],
    out: IO[bytes],
    progress: Progress | None = None,
    withheld: Callable[[int], None] = lambda position: None,
    read_recipe: RecipeReader = lambda job_id: None,
) -> ExtractReport:
    """Write the events that match. It fails if one of them is newer than the last of `heads`.

    `heads` must be in log order. An event that matches but names someone else's work is left out,
    and `withheld` is called with its position. `read_recipe` rebuilds the requests of format 1.
    """
    # The first line has the version, which is known only at the end.
    with SpooledTemporaryFile(_BYTES_IN_MEMORY) as records:
        others, contents = OtherWork(selection.tags or {}, log.blob), Contents()
        supplier = Supplier(log, contents.requests, read_recipe)
        writer = _Writer(log, records, contents, supplier, others, withheld)
        _write_commits(_verified_commits(log, heads, progress), selection, heads, writer)
        report = writer.finish()
        header = extract_format.Header(format_version=contents.format_version, log_id=log.log_id)
        out.write(extract_format.record_line(header))
        records.seek(0)
        shutil.copyfileobj(records, out)
    return report


def _closing_heads(heads: Sequence[SignedHead]) -> dict[int, SignedHead]:
    """The heads that end a stretch, by position. One without a stamp yields to a later stamp."""
    stamped = [head for head in heads if head.stamp]
    rest = [head for head in heads if not stamped or head.position > stamped[-1].position]
    return {head.position: head for head in reversed([*stamped, *rest])}


def _write_commits(
    commits: Iterator[Commit], selection: Selection, heads: Sequence[SignedHead], writer: "_Writer"
) -> None:
    closing = _closing_heads(heads)
    unsigned, first_unsigned_at = 0, 0
    for commit in commits:
        rows = commit.rows
        chosen = writer.choose(rows, selection)
        if commit.position <= heads[-1].position:
            writer.add(commit, chosen, closing.get(commit.position))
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


def _forgotten(log: EventLog) -> Positions:
    """Every position that a listing names. Another process may not have deleted its row yet."""
    bodies = (event.body for event in log.stream(forgetting.STREAM))
    listings = (body for body in bodies if isinstance(body, forgetting.Listing))
    return Positions(one for listing in listings for one in listing.positions)


def _erased_meanwhile() -> TasktrailError:
    message = "some of the events were erased during the export; export again"
    return TasktrailError("conflict", message, reason="erasure_under_way")


def _verified_commits(
    log: EventLog, heads: Sequence[SignedHead], progress: Progress | None
) -> Iterator[Commit]:
    total = log.size()
    # Only the blobs that go into the extract are read, and they are checked on the way.
    check = ChainCheck(log.log_id, lambda position, digest: True, signed=heads)
    try:
        check.begin()
        # The check goes on past `total`, where the listing of a gap may have come meanwhile.
        for commit in verified_commits(log.stored(), check, _forgotten(log)):
            if commit.position <= total:
                yield commit
                if progress and check.tip.number % _PROGRESS_COMMITS == 0:
                    progress(commit.position, total)
        check.finish()
    except Broken as broken:
        raise does_not_verify(broken) from None


class _Writer:
    def __init__(
        self,
        log: EventLog,
        out: IO[bytes],
        contents: Contents,
        supplier: Supplier,
        others: OtherWork,
        withheld: Callable[[int], None],
    ) -> None:
        self._log = log
        self._out = out
        self._contents = contents
        self._supplier = supplier
        self._others = others
        self._withheld = withheld
        self._supplies: dict[int, extract_format.Request] = {}
        self._blobs_taken: set[str] = set()
        self._shown = Positions()
        self._in_stretch = False
        self._skipped: list[str] = []
        self._last_head: SignedHead | None = None

    def choose(self, rows: list[Row], selection: Selection) -> set[int]:
        """The positions to show. Call this for each commit in order, before `add`."""
        self._others.read_commit(rows)
        self._supplies = {}
        chosen = set()
        for row in filter(selection.matches, rows):
            if self._others.is_named_in(row) or not self._take_request(row):
                self._withheld(row[0])
            else:
                chosen.add(row[0])
        return chosen

    def _take_request(self, row: Row) -> bool:
        """Note the request that the event stands for, if any. False if it names others' work."""
        position, requests = row[0], self._contents.requests
        new_blobs = {
            digest: partial(self._blob, position, digest)
            for digest in chain.named_blobs(row[4])
            if digest not in self._blobs_taken
        }
        body = self._supplier.missing_body(row, new_blobs)
        if body is not None and self._others.is_named_in_text(body):
            return False
        self._blobs_taken.update(new_blobs)
        requests.add(row, new_blobs)
        if body is not None:
            pieces = self._supplier.pieces_of(row, body)
            requests.supply(position, pieces)
            self._supplies[position] = extract_format.Request(pieces=pieces)
        return True

    def add(self, commit: Commit, chosen: set[int], head: SignedHead | None) -> None:
        if chosen:
            self._begin_commit(commit)
            self._write_events(commit, chosen)
            self._write(commit.closing_record())
        elif self._in_stretch:
            self._skipped.append(commit.hash.hex())
            if len(self._skipped) == _SKIPPED_IN_A_LINE:
                self._write_skipped()
        if head and self._in_stretch:
            self._write_skipped()
            self._write(extract_format.Signed(head=head))
            self._contents.stamped_heads += head.stamp is not None
            self._in_stretch, self._last_head = False, head

    def finish(self) -> ExtractReport:
        if self._last_head is None:
            message = "no event matches, and an extract cannot prove that there is none"
            raise TasktrailError("not_found", message)
        forgotten = _forgotten(self._log)
        if any(position in forgotten for position in self._shown):
            raise _erased_meanwhile()
        supplied = self._contents.requests.supplied or None
        self._write(extract_format.End(events=self._contents.events, requests=supplied))
        return self._contents.report(self._last_head)

    def _begin_commit(self, commit: Commit) -> None:
        """Write whatever must come before a commit that has chosen events."""
        if not self._in_stretch:
            self._write(extract_format.Start(hash=commit.previous_hash))
            self._in_stretch = True
        self._write_skipped()

    def _write_events(self, commit: Commit, chosen: set[int]) -> None:
        for shown, run in groupby(commit.events, lambda event: event[0] in chosen):
            if shown:
                for event in run:
                    assert not isinstance(event, Remnant)
                    self._write_event(event)
            else:
                self._write(extract_format.Hidden(digests=[digest_of(one).hex() for one in run]))

    def _write_event(self, row: Row) -> None:
        position, _, _, _, state = row
        for digest in chain.named_blobs(state):
            if digest not in self._contents.blobs:
                self._out.write(blob_line(digest, self._blob(position, digest)))
        self._out.write(event_line(row))
        self._contents.add(row)
        self._shown.append(position, position)
        if position in self._supplies:
            self._write(self._supplies[position])

    def _blob(self, position: int, digest: str) -> bytes:
        data = self._log.blob(digest) or b""
        if hashlib.sha256(data).hexdigest() != digest:
            if position in _forgotten(self._log):
                raise _erased_meanwhile()
            problem = f"position {position}: its blob {digest} is missing or was changed"
            raise does_not_verify(problem)
        return data

    def _write_skipped(self) -> None:
        if self._skipped:
            self._write(extract_format.Skipped(commits=self._skipped))
            self._skipped = []

    def _write(self, record: Message) -> None:
        self._out.write(extract_format.record_line(record))
