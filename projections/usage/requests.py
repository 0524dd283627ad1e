"""`audit.request`: putting a recorded request together again, from the log."""

import base64
import heapq
import math
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import orjson

from tasktrail.domain import limits
from tasktrail.domain.access.who import READER
from tasktrail.domain.jobs.job import stream as job_stream
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.forgetting import Missing
from tasktrail.domain.usage import requests
from tasktrail.domain.usage.requests import Piece, RequestPart, RequestRecorded
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Count, Leased, Name
from tasktrail.projections.engine import declare
from tasktrail.projections.engine.query_context import QueryContext

_Stretch = tuple[int, int, int]
"""The start and the length of bytes in some request, and their offset in the answer."""


class GetRequest(Leased):
    """One part of a request to a model, by default the last that the job `sent_by` has sent."""

    sent_by: Name
    number: Count | None = None
    part: Count = 0


@declare.query("audit.request", who=READER, returns=RequestPart)
def get_request(context: QueryContext, query: GetRequest) -> dict[str, Any]:
    name = requests.stream(query.sent_by)
    if query.number is None:
        event = context.log.newest([name]).get(name)
    else:
        event = context.find_event(name, query.number)
    if event is None or not context.caller.may_see(event) or _body(event).fragment:
        message = f"job {query.sent_by} has sent no such request"
        raise TasktrailError("not_found", message, "sent_by")
    body = _body(event)
    start = min(query.part * limits.BLOB_PART_BYTES, body.size)
    data = _read(context, event, start, min(limits.BLOB_PART_BYTES, body.size - start))
    return {
        "number": event.version,
        "digest": body.digest,
        "depth": body.depth,
        "data": base64.b64encode(data).decode(),
        "parts": math.ceil(body.size / limits.BLOB_PART_BYTES),
    }


def _body(event: Event) -> RequestRecorded:
    return event.body_as(RequestRecorded)


def _read(context: QueryContext, last: Event, start: int, length: int) -> bytearray:
    """Follow the wanted bytes back through the sources, until each is found as new text.

    Newer requests go first, so that each event is read once, and no earlier request is built.
    """
    answer = bytearray(length)
    wanted = {(last.stream, last.version): [(start, length, 0)]}
    queue = [(-last.position, last)]
    while queue:
        event = heapq.heappop(queue)[1]
        body = _body(event)
        pieces = body.pieces
        if body.pieces_blob:
            pieces = orjson.loads(context.log.blob(body.pieces_blob.digest) or b"")
        for piece, (at, size, offset) in _within(pieces or [], wanted[event.stream, event.version]):
            if isinstance(piece, bytes):
                answer[offset : offset + size] = piece[at : at + size]
                continue
            job_id, number = body.sources[piece[0]]
            ref = (requests.stream(job_id), number)
            if ref not in wanted:
                if (source := context.find_event(*ref)) is None:
                    message = f"the request copies from job {job_id}, which is missing"
                    raise Missing(message, None, job_stream(job_id))
                heapq.heappush(queue, (-source.position, source))
            wanted.setdefault(ref, []).append((piece[1] + at, size, offset))
        del wanted[event.stream, event.version]
    return answer


def _within(
    pieces: list[Piece], stretches: list[_Stretch]
) -> Iterator[tuple[bytes | list[int], _Stretch]]:
    """Split stretches of a request at its pieces. Each start is then relative to its piece."""
    encoded = [piece.encode() if isinstance(piece, str) else piece for piece in pieces]
    starts = [0, *accumulate(map(requests.size_of, pieces))]
    for start, length, offset in stretches:
        at, end = start, start + length
        while at < end:
            index = bisect_right(starts, at) - 1
            size = min(end, starts[index + 1]) - at
            yield encoded[index], (at - starts[index], size, offset + at - start)
            at += size
