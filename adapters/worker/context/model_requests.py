"""`ctx.record_request`: storing a request as its difference from earlier ones."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from threading import Lock

from cachetools import LRUCache

from tasktrail.adapters.client import model_requests
from tasktrail.adapters.client.model_requests import SentRequest
from tasktrail.adapters.worker.replay.lease import Lease
from tasktrail.domain import limits
from tasktrail.domain.usage.requests import Piece, difference
from tasktrail.domain.wire.errors import TasktrailError

_FRAGMENT_CHARS = limits.VALUE_BYTES // 8
"""This much text fits in one value, however JSON escapes it."""

# The last request of each job. The server checks each source, so a stale entry does no harm.
_recent: LRUCache[str, SentRequest] = LRUCache(
    limits.CACHED_REQUEST_BYTES, getsizeof=lambda request: len(request.body) + limits.KIB
)
_recent_lock = Lock()


async def record(lease: Lease, body: bytes, like: Iterable[str]) -> None:
    with _recent_lock:
        own = _recent.get(lease.job_id)
    others = [await _last_of(lease, job_id) for job_id in dict.fromkeys(like)]
    # A request at the greatest depth is passed over, which bounds the work of reading one.
    sources = [one for one in (own, *others) if one and one.depth < limits.REQUEST_DEPTH]
    try:
        sent = await _record(lease, body, sources)
    except TasktrailError as error:
        if (error.code, error.field) != ("not_found", "sources"):
            raise
        sent = await _record(lease, body, [])
    with _recent_lock, suppress(ValueError):  # It may be larger than the whole cache.
        _recent[lease.job_id] = sent


async def _last_of(lease: Lease, job_id: str) -> SentRequest | None:
    with _recent_lock:
        known = _recent.get(job_id)
    try:
        return known or await model_requests.read(lease, job_id)
    except TasktrailError as error:
        if error.code != "not_found":
            raise
        return None


async def _record(lease: Lease, body: bytes, sources: list[SentRequest]) -> SentRequest:
    pieces = difference(body, [source.body for source in sources])
    text = "".join(piece for piece in pieces if isinstance(piece, str))
    if len(text) > _FRAGMENT_CHARS:
        parts = [text[at : at + _FRAGMENT_CHARS] for at in range(0, len(text), _FRAGMENT_CHARS)]
        fragments = [await _send(lease, part.encode(), [part], [], True) for part in parts]
        pieces = _copying(pieces, len(sources), [len(one.body) for one in fragments])
        sources = [*sources, *fragments]
    return await _send(lease, body, pieces, sources, False)


def _copying(pieces: list[Piece], index: int, sizes: list[int]) -> list[Piece]:
    """Replace the new text by copies from the fragments that hold it, which begin at `index`."""
    result: list[Piece] = []
    fragment = start = 0
    for piece in pieces:
        if not isinstance(piece, str):
            result.append(piece)
            continue
        left = len(piece.encode())
        while left:
            length = min(left, sizes[fragment] - start)
            result.append([index + fragment, start, length])
            left, start = left - length, start + length
            if start == sizes[fragment]:
                fragment, start = fragment + 1, 0
    return result


async def _send(
    lease: Lease, body: bytes, pieces: list[Piece], sources: Sequence[SentRequest], fragment: bool
) -> SentRequest:
    fields = {
        "sources": [
            {"job_id": one.job_id, "number": one.number, "digest": one.digest} for one in sources
        ],
        "pieces": pieces,
        "digest": hashlib.sha256(body).hexdigest(),
        "fragment": fragment,
    }
    return SentRequest(lease.job_id, body=body, **await lease.command("record_request", fields))
