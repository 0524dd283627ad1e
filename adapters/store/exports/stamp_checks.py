"""Checking the RFC 3161 stamps on signed heads.

A stamp proves that every event up to its head existed by the stamp's time. Whoever rewrites history
can get only new stamps, which are then much later than the events claim to be.
"""

import base64
from collections import deque
from collections.abc import Iterable, Sequence

from cryptography.x509 import Certificate
from rfc3161_client import VerificationError, VerifierBuilder, decode_timestamp_response

from tasktrail.domain.log import chain
from tasktrail.domain.log.heads import SignedHead
from tasktrail.domain.log.reader import Remnant, Row
from tasktrail.domain.wire import times
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Result

_LISTED = 20


class Late(Result):
    """Events that no stamp dates in time. `position` and `at` are those of the oldest."""

    position: int
    at: str | None
    head_position: int | None
    stamped_at: str | None
    """Of the earliest stamp that covers them. None if there is none."""


class StampReport(Result):
    ok: bool
    stamps: int
    stamped_at: str | None
    """The time of the newest stamp."""
    unstamped_events: int
    late_count: int
    late: list[Late]
    """The first 20."""


_Oldest = tuple[int, int]
"""The time that an event claims, and its position."""
_Stamp = tuple[int, int]
"""The time of a stamp, and the position of its head."""


class StampCheck:
    """Takes events and heads in the log's order. The chain and signatures are checked elsewhere.

    An event is due for a stamp `within` its own time, or within `since` if that is later.
    """

    def __init__(self, roots: Sequence[Certificate], within: int, since: int, now: int) -> None:
        self._verifier = VerifierBuilder(roots=list(roots)).build()
        self._within = within
        self._since = since
        self._now = now
        self._oldest: _Oldest | None = None
        self._pending = 0
        self._spans: list[tuple[_Oldest | None, _Stamp]] = []
        self._times: list[int] = []
        self._unstamped = 0
        self._late: list[Late] = []

    def add_log(self, stored: Iterable[Row | Remnant], heads: Sequence[SignedHead]) -> None:
        """A forgotten event claims no time, but a head at a forgotten seal still has its stamp."""
        ahead = deque(heads)
        for one in stored:
            if not isinstance(one, Remnant):
                self.add_event(one)
            position = one.last if isinstance(one, Remnant) else one[0]
            while ahead and ahead[0].position == position:
                self.add_head(ahead.popleft())
        self.end_chain()

    def add_event(self, row: Row) -> None:
        claimed = (int(chain.stored_envelope(row[4])["at"]), row[0])
        self._oldest = min(self._oldest or claimed, claimed)
        self._pending += 1

    def add_head(self, head: SignedHead) -> None:
        if head.stamp:
            self._times.append(at := self._time_of(head, head.stamp))
            self._spans.append((self._oldest, (at, head.position)))
            self._oldest, self._pending = None, 0

    def _time_of(self, head: SignedHead, stamp: str) -> int:
        try:
            response = decode_timestamp_response(base64.b64decode(stamp, validate=True))
            self._verifier.verify_message(response, head.stamped_text())
            return times.from_datetime(response.tst_info.gen_time)
        except (ValueError, VerificationError) as error:
            message = (
                f"the stamp on the head at position {head.position} is wrong: it was changed, or "
                f"it is from an authority that the certificates do not cover ({error})"
            )
            raise TasktrailError("invalid", message, reason="unproven") from None

    def end_chain(self) -> None:
        """Judge the events so far. No stamp that is added later covers them."""
        late = [self._judged(self._oldest, None)]
        earliest = None
        # A stamp covers all before its head, and a later head may have been stamped sooner.
        for oldest, stamp in reversed(self._spans):
            earliest = min(earliest or stamp, stamp)
            late.append(self._judged(oldest, earliest))
        self._late += filter(None, reversed(late))
        self._unstamped += self._pending
        self._oldest, self._pending, self._spans = None, 0, []

    def _judged(self, oldest: _Oldest | None, stamp: _Stamp | None) -> Late | None:
        if oldest is None:
            return None
        at, position = oldest
        if (stamp[0] if stamp else self._now) <= max(at, self._since) + self._within:
            return None
        return Late(
            position=position,
            at=times.rfc3339(at),
            head_position=stamp[1] if stamp else None,
            stamped_at=times.rfc3339(stamp[0] if stamp else None),
        )

    def report(self) -> StampReport:
        return StampReport(
            ok=bool(self._times) and not self._late,
            stamps=len(self._times),
            stamped_at=times.rfc3339(max(self._times, default=None)),
            unstamped_events=self._unstamped,
            late_count=len(self._late),
            late=self._late[:_LISTED],
        )
