"""The certificate of an erasure: an extract of its `erasure.finished` alone."""

from collections.abc import Callable, Iterator
from itertools import groupby

from tasktrail.adapters.store.exports import extract_format
from tasktrail.adapters.store.exports.commits import Commit, digest_of, verified_commits
from tasktrail.adapters.store.exports.records import does_not_verify, event_line
from tasktrail.domain.log import chain
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.heads import SignedHead
from tasktrail.domain.log.positions import Positions
from tasktrail.domain.log.reader import Log
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.projections.audit.verification import Broken, ChainCheck, KeptHead


def commit_leading_to(
    trusted: KeptHead, log: Log, finished: Event, goes_on: Callable[[], bool]
) -> Commit:
    """The commit that has `finished`, once the chain from there has reached the trusted head."""
    # The seal just before it may have been forgotten since. That of the erasure's start never is.
    seals = (row for row in log.rows(finished.cause) if row[1] == chain.SEALS)
    start = chain.Tip.at(next((chain.decode(*row) for row in seals), None))
    check = ChainCheck(trusted.log_id, lambda position, digest: True, trusted, start=start)
    found = None
    try:
        for commit in verified_commits(log.stored(start.position), check, Positions()):
            if any(row[0] == finished.position and row[4] == finished.state for row in commit.rows):
                found = commit
            if commit.position >= trusted.position:
                break
            if not goes_on():
                raise TasktrailError("unavailable", "the server is stopping")
    except Broken as broken:
        raise does_not_verify(broken) from None
    if found is None or not found.position <= trusted.position <= check.tip.position:
        raise does_not_verify("it does not lead from this erasure to the server's newest seal")
    return found


def certificate_lines(commit: Commit, position: int, head: SignedHead) -> Iterator[bytes]:
    """Shows only the event at `position`. `head` is the commit's own seal, signed."""
    line = extract_format.record_line
    yield line(extract_format.Header(format_version=1, log_id=head.log_id))
    yield line(extract_format.Start(hash=commit.previous_hash))
    for is_shown, events in groupby(commit.events, lambda event: event[0] == position):
        if is_shown:
            yield from (event_line(row) for row in commit.rows if row[0] == position)
        else:
            yield line(extract_format.Hidden(digests=[digest_of(one).hex() for one in events]))
    yield line(commit.closing_record())
    yield line(extract_format.Signed(head=head))
    yield line(extract_format.End(events=1))
