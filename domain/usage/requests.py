"""The exact bytes that a model was sent, stored as a difference from earlier requests.

Each request of a conversation repeats nearly all of the one before it. So a request is a list of
pieces: new text, or a stretch that is copied from an earlier request. That keeps storage linear.
"""

import re
from collections.abc import Iterator, Sequence

from tasktrail.domain.log.events import Blob, Body
from tasktrail.domain.wire.messages import Result

Piece = str | list[int]
"""New text, or `[source, start, length]`: bytes of the source with that index."""

_END_OF_ITEM = re.compile(rb"[}\]],")
_SHORTEST_COPY = 32


def stream(job_id: str) -> str:
    return f"request/{job_id}"


class RequestRecorded(Body, event="request.recorded"):
    """A job is about to send this request to a model. Its number is the event's version."""

    sources: list[tuple[str, int]]
    """The job id and the number of each request that the pieces copy from."""
    pieces: list[Piece] | None = None
    pieces_blob: Blob | None = None
    size: int
    digest: str
    depth: int
    """The length of the longest chain of sources that begins here."""
    fragment: bool | None = None
    """True if this is only a part of a very large request, for that request to copy."""

    def blob(self) -> Blob | None:
        return self.pieces_blob


class RequestInfo(Result):
    number: int
    digest: str
    depth: int


class RequestPart(RequestInfo):
    """`data` is one of the request's `parts` parts, in base64. `digest` is of the whole."""

    data: str
    parts: int


def size_of(piece: Piece) -> int:
    return len(piece.encode()) if isinstance(piece, str) else piece[2]


def _items(body: bytes) -> Iterator[tuple[int, bytes]]:
    """Split JSON roughly into its messages and tools. Yields each with its offset."""
    start = 0
    for match in _END_OF_ITEM.finditer(body):
        yield start, body[start : match.end()]
        start = match.end()
    yield start, body[start:]


def difference(body: bytes, sources: Sequence[bytes]) -> list[Piece]:
    """Describe UTF-8 text as pieces, copying what it can from `sources`."""
    places = {
        item: (number, start)
        for number, source in reversed(list(enumerate(sources)))
        for start, item in _items(source)
        if len(item) >= _SHORTEST_COPY
    }
    runs: list[list[int] | bytearray] = []
    for _, item in _items(body):
        last = runs[-1] if runs else None
        if isinstance(last, list) and sources[last[0]].startswith(item, last[1] + last[2]):
            last[2] += len(item)
        elif item in places:
            runs.append([*places[item], len(item)])
        elif isinstance(last, bytearray):
            last += item
        else:
            runs.append(bytearray(item))
    return [run if isinstance(run, list) else run.decode() for run in runs]
