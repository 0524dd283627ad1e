"""Recomputing the hash chain from stored bytes. It trusts no projection and decodes only seals
and listings.
"""

import hashlib
import re
import struct
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NoReturn

from tasktrail.domain.audit.views import Fault, LogReport
from tasktrail.domain.log import chain, forgetting
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.heads import SignedHead
from tasktrail.domain.log.positions import Positions, Range
from tasktrail.domain.log.reader import Log, Remnant, Row
from tasktrail.domain.wire.errors import TasktrailError, shorten
from tasktrail.projections.engine.generations import Progress

_PROGRESS_EVERY = 5000


@dataclass(frozen=True)
class KeptHead:
    kind: ClassVar[str] = "kept head"

    log_id: str
    position: int
    hash: str

    @classmethod
    def parse(cls, text: str) -> "KeptHead":
        found = re.fullmatch(r"([0-9a-f]{32}):([0-9]{1,18}):([0-9a-f]{64})", text.strip().lower())
        if not found:
            message = (
                f"head {shorten(text)!r} is not LOG_ID:POSITION:HASH, as `audit head` gives it"
            )
            raise TasktrailError("invalid", message, "head")
        return cls(found[1], int(found[2]), found[3])


class Broken(Exception):
    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.message)
        self.fault = fault


class ChainCheck:
    """Takes the rows of a log in order, and raises `Broken` at the first fault."""

    def __init__(
        self,
        log_id: str,
        blob_is_intact: Callable[[int, str], bool],
        kept: KeptHead | None = None,
        signed: Sequence[SignedHead] = (),
        start: chain.Tip | None = None,
    ) -> None:
        """With `start`, the rows are those after that seal."""
        self._log_id = log_id
        self._blob_is_intact = blob_is_intact
        heads: list[KeptHead | SignedHead] = [kept, *signed] if kept else [*signed]
        self._heads = deque(sorted(heads, key=lambda head: head.position))
        self._matched_head_position = 0
        self._digests: list[bytes] = []
        self._blobs: list[tuple[int, str]] = []
        self._blob_count = 0
        self.tip = start or chain.Tip()
        self.position = self.tip.position
        self._absent = Positions()
        self._set_apart = Positions()
        self._listed: list[Range] = []
        self._listed_as_kept: list[Range] = []

    def begin(self) -> None:
        for head in self._heads:
            if head.log_id != self._log_id:
                message = f"the {head.kind} is of log {head.log_id}, and this is log {self._log_id}"
                raise Broken(Fault(commit=1, position=1, message=message))

    def add(self, stored: Row | Remnant) -> None:
        if isinstance(stored, Remnant):
            self._add_remnant(stored)
        else:
            self._add_row(stored)

    def _add_remnant(self, remnant: Remnant) -> None:
        first, last, digest = remnant
        if first > self.position + 1:
            self._fail(self.position + 1, "the event is missing: it was deleted or moved")
        if first <= self.position or (first < last and self._digests):
            self._fail(first, "an event or a digest was inserted, or is out of order")
        self.position = last
        self._absent.append(first, last)
        if first == last:
            self._digests.append(digest)
        else:
            self.tip = chain.Tip(last, self.tip.number + 1, chain.link(self.tip.hash, digest))
            self._check_heads(last, self.tip.hash)

    def _add_row(self, row: Row) -> None:
        position, stream, _, name, state = row
        if position > self.position + 1:
            self._fail(self.position + 1, "the event is missing: it was deleted or moved")
        if position <= self.position:
            self._fail(position, "an event was inserted, or is out of order")
        self.position = position
        try:
            if stream == chain.SEALS:
                self._close_commit(row)
            else:
                if stream.startswith(chain.KEPT):
                    self._set_apart.append(position, position)
                elif stream == forgetting.STREAM and name == forgetting.Listing.event_name:
                    self._add_listing(chain.decode(*row))
                self._digests.append(chain.digest_of_row(*row))
                self._blobs += [(position, digest) for digest in chain.named_blobs(state)]
        except (
            ValueError,
            TypeError,
            KeyError,
            AttributeError,
            AssertionError,
            struct.error,
            TasktrailError,
        ):
            self._fail(position, "the event was edited, and can no longer be read")

    def _add_listing(self, event: Event) -> None:
        body = event.body_as(forgetting.Listing)
        if any(last >= event.position for _, last in (*body.positions, *(body.kept or ()))):
            raise ValueError("a listing can forget only what came before it")
        self._listed += body.positions
        self._listed_as_kept += body.kept or ()

    def _close_commit(self, row: Row) -> None:
        stored = chain.decode(*row)
        body = stored.body_as(chain.Sealed)
        seal = chain.seal(self.tip, self._digests, self._log_id, body.epoch, stored.at)
        if row != (seal.position, seal.stream, seal.version, seal.name, seal.state):
            self._locate(body.marks, seal.body_as(chain.Sealed).marks)
        for position, digest in self._blobs:
            if not self._blob_is_intact(position, digest):
                self._fail(position, f"its blob {digest} is missing or was changed")
        self._check_heads(seal.position, body.hash)
        self._blob_count += len(self._blobs)
        self.tip, self._digests, self._blobs = chain.Tip.at(seal), [], []

    def _check_heads(self, position: int, seal_hash: str) -> None:
        while self._heads and self._heads[0].position <= position:
            head = self._heads.popleft()
            if (head.position, head.hash) != (position, seal_hash):
                problem = f"history up to here differs from the {head.kind}: it was rewritten"
                if 0 < self._matched_head_position < position:
                    problem += f" after position {self._matched_head_position}"
                self._fail(head.position, problem)
            self._matched_head_position = position

    def _locate(self, sealed_marks: str, found_marks: str) -> NoReturn:
        """Fail at the first event whose digest differs from what the seal's `marks` recorded."""
        if sealed_marks == found_marks:
            self._fail(self.position, "the seal was edited, or does not follow the one before it")
        equal_digits = 0
        for sealed, found in zip(sealed_marks, found_marks, strict=False):
            if sealed != found:
                break
            equal_digits += 1
        offset = equal_digits // (2 * chain.MARK_BYTES)
        if len(found_marks) == len(sealed_marks):
            problem = "the event was edited, or is not in its place"
        elif len(found_marks) < len(sealed_marks):
            problem = "an event was deleted"
        else:
            problem = "an event was inserted"
        self._fail(self._sealed_position + 1 + offset, problem)

    def finish(self) -> None:
        if self._digests:
            problem = "no seal covers the event: it was inserted, or its seal was deleted"
            self._fail(self._sealed_position + 1, problem)
        if position := self._absent.first_outside(Positions(self._listed)):
            self._fail_earlier(
                position, "the event was replaced by its digest, and no erasure lists it"
            )
        if position := self._set_apart.first_outside(Positions(self._listed_as_kept)):
            self._fail_earlier(
                position, "the event was taken out of its stream, and no erasure lists it"
            )
        if self._heads and (last := self._heads[-1]).position > self.position:
            problem = (
                f"the log ends here, and the {last.kind} is at {last.position}: it was cut off"
            )
            self._fail(self.position + 1, problem)

    @property
    def _sealed_position(self) -> int:
        return self.tip.position

    def _fail(self, position: int, problem: str) -> NoReturn:
        commit = self.tip.number + 1
        message = f"commit {commit}, position {position}: {problem}"
        raise Broken(Fault(commit=commit, position=position, message=message))

    def _fail_earlier(self, position: int, problem: str) -> NoReturn:
        """A listing comes after what it lists, so this fault shows only at the end of the log."""
        raise Broken(Fault(commit=0, position=position, message=f"position {position}: {problem}"))

    def report(self, fault: Fault | None = None) -> LogReport:
        tip = self.tip
        return LogReport(
            ok=fault is None,
            events=self._sealed_position,
            commits=tip.number,
            blobs=self._blob_count,
            forgotten=sum(last - first + 1 for first, last in self._absent.ranges),
            head=f"{self._log_id}:{tip.position}:{tip.hash}" if tip.position else None,
            fault=fault,
        )


def verify(
    log: Log,
    log_id: str,
    total: int,
    kept: KeptHead | None = None,
    progress: Progress | None = None,
    signed: Sequence[SignedHead] = (),
) -> LogReport:
    def blob_is_intact(position: int, digest: str) -> bool:
        if (data := log.blob(digest)) is None:
            return not log.hidden_at([position])  # It may have been purged since it was read.
        return hashlib.sha256(data).hexdigest() == digest

    check = ChainCheck(log_id, blob_is_intact, kept, signed)
    try:
        _feed(check, log.stored(), total, progress)
    except Broken as broken:
        return check.report(broken.fault)
    return check.report()


def _feed(
    check: ChainCheck, rows: Iterable[Row | Remnant], total: int, progress: Progress | None
) -> None:
    check.begin()
    for count, row in enumerate(rows, 1):
        check.add(row)
        if progress and count % _PROGRESS_EVERY == 0:
            progress(check.position, max(check.position, total))
    check.finish()
    if progress:
        progress(check.position, check.position)
