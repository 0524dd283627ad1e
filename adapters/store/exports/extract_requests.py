"""The requests to models that an extract holds. Its writer and its readers share these rules."""

import hashlib
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import orjson

from tasktrail.domain import limits
from tasktrail.domain.jobs.events import StepCompleted
from tasktrail.domain.log import chain
from tasktrail.domain.log.reader import Ref, Row
from tasktrail.domain.usage import requests
from tasktrail.domain.usage.requests import Piece, RequestRecorded

NewBlobs = Mapping[str, Callable[[], bytes]]
"""Readers of the blobs that come directly before an event, by digest."""

_RECIPE_STEP = "request"


class Claim(NamedTuple):
    """An event's statement that a job has sent a request with this digest."""

    job_id: str
    number: int
    digest: str
    recorded: dict[str, Any] | None
    """The body of `request.recorded`. It is None for a recipe of format 1."""

    @property
    def was_sent(self) -> bool:
        return not (self.recorded and self.recorded.get("fragment"))


def claim_in(row: Row) -> Claim | None:
    _, stream, version, name, state = row
    job_id = stream.partition("/")[2]
    if name == RequestRecorded.event_name:
        body = orjson.loads(chain.stored_body(state))
        return Claim(job_id, version, body["digest"], body)
    if name == StepCompleted.event_name and b'"digest"' in state:
        match orjson.loads(chain.stored_body(state)):
            case {"key": key, "output": {"format": 1, "fields": str(), "digest": str(digest)}}:
                return Claim(job_id, 1, digest, None) if key == _RECIPE_STEP else None
    return None


def sources_of(recorded: Mapping[str, Any]) -> list[Ref]:
    return [(requests.stream(job_id), number) for job_id, number in recorded["sources"]]


class _Text:
    """A request's pieces. A copy names its source by position."""

    def __init__(self, pieces: Sequence[Piece]) -> None:
        self.pieces = [piece.encode() if isinstance(piece, str) else piece for piece in pieces]
        self.starts = [0, *accumulate(map(requests.size_of, pieces))]
        self.size = self.starts[-1]


class Requests:
    """Takes an extract's events in order. It keeps differences, and builds a request on demand."""

    def __init__(self) -> None:
        self.claims: dict[int, Claim] = {}
        self.positions: dict[Ref, int] = {}
        """Of the recorded requests that can be rebuilt."""
        self.supplied = 0
        self._texts: dict[int, _Text] = {}

    @property
    def complete(self) -> int:
        return sum(self.claims[position].was_sent for position in self._texts)

    @property
    def incomplete(self) -> int:
        return sum(claim.was_sent for claim in self.claims.values()) - self.complete

    def add(self, row: Row, blobs: NewBlobs) -> None:
        if claim := claim_in(row):
            pieces = self.own_pieces(claim, blobs)
            if claim.recorded:
                claim.recorded.pop("pieces", None)
            self.claims[row[0]] = claim
            if pieces is not None:
                self._keep(row[0], _Text(pieces))

    def own_pieces(self, claim: Claim, blobs: NewBlobs) -> list[Piece] | None:
        """The pieces of a request, if its event and the earlier requests have all of its bytes."""
        if claim.recorded is None:
            return None
        pieces = claim.recorded.get("pieces", [])
        if blob := claim.recorded.get("pieces_blob"):
            if blob["digest"] not in blobs:
                return None
            pieces = orjson.loads(blobs[blob["digest"]]())
        sources = [self.positions.get(ref) for ref in sources_of(claim.recorded)]
        if any(sources[piece[0]] is None for piece in pieces if not isinstance(piece, str)):
            return None
        return [one if isinstance(one, str) else [sources[one[0]], *one[1:]] for one in pieces]

    def supply(self, position: int, pieces: Sequence[Piece]) -> None:
        """Take a `request` record. Raises `ValueError` unless it gives the event's digest."""
        if position not in self.claims or position in self._texts:
            raise ValueError("the event before this record needs no request")
        text = _Text(pieces)
        if text.size > limits.FILE_BYTES:
            raise ValueError("the request is larger than any that can be recorded")
        self._keep(position, text)
        self.body(position)
        self.supplied += 1

    def _keep(self, position: int, text: _Text) -> None:
        for piece in text.pieces:
            if not isinstance(piece, bytes):
                source = self._texts.get(piece[0])
                if source is None or piece[1] + piece[2] > source.size:
                    raise ValueError("the request copies bytes that the extract does not have")
        self._texts[position] = text
        claim = self.claims[position]
        if claim.recorded:
            self.positions[requests.stream(claim.job_id), claim.number] = position

    def has(self, position: int) -> bool:
        return position in self._texts

    def body(self, position: int) -> bytes:
        """Raises `ValueError` if the bytes do not have the digest that the event states."""
        body = self.unchecked_body(position)
        if hashlib.sha256(body).hexdigest() != self.claims[position].digest:
            raise ValueError("the request does not match the digest in its event")
        return body

    def unchecked_body(self, position: int) -> bytes:
        body = bytearray()
        wanted = [(position, 0, self._texts[position].size)]
        while wanted:
            source, start, end = wanted.pop()
            if start == end:
                continue
            text = self._texts[source]
            index = bisect_right(text.starts, start) - 1
            piece, offset = text.pieces[index], text.starts[index]
            stop = min(end, text.starts[index + 1])
            wanted.append((source, stop, end))
            if isinstance(piece, bytes):
                body += piece[start - offset : stop - offset]
            else:
                wanted.append((piece[0], piece[1] + start - offset, piece[1] + stop - offset))
        return bytes(body)
