"""`lease.record_request`: recording what a model is sent, before it is sent."""

from pydantic import Field

from tasktrail.commands.engine import declare
from tasktrail.commands.engine.requests import Reply
from tasktrail.commands.engine.unit import Unit
from tasktrail.commands.jobs.guards import LEASE_HOLDER, LeaseCommand
from tasktrail.domain import limits
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.log.events import Event, StatelessAggregate
from tasktrail.domain.usage import requests
from tasktrail.domain.usage.requests import RequestInfo, RequestRecorded
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Count, Digest, Message, Name, Value


class Source(Message):
    job_id: Name
    number: Count
    digest: Digest


class RecordRequest(LeaseCommand):
    """Record the request that the leased job is about to send to a model.

    The request is its `pieces`, joined. A piece is text, or `[source, start, length]`, which copies
    bytes from the request at that index of `sources`. `digest` is the SHA-256 of the whole. A
    `fragment` was not sent, and serves only as a source. Repeating a job's last request changes
    nothing, unless a budget has reserved a new call since.
    """

    sources: list[Source] = Field(default=[], max_length=limits.REQUEST_SOURCES)
    pieces: Value
    digest: Digest
    fragment: bool = False


def prefetch_requests(log_id: str, principal: str, command: RecordRequest) -> list[str]:
    return [requests.stream(one) for one in (command.job_id, *(s.job_id for s in command.sources))]


@declare.command(
    "lease.record_request", who=LEASE_HOLDER, returns=RequestInfo, prefetch=prefetch_requests
)
def record(unit: Unit, command: RecordRequest, job: Job) -> Reply:
    name = requests.stream(job.id)
    count = _count(unit, name)
    if count and _is_repeat(job, last := unit.event(name, count), command):
        depth = last.body_as(RequestRecorded).depth
        return {"number": count, "digest": command.digest, "depth": depth}
    sources = [_source(unit, job, source) for source in command.sources]
    size = _checked_size(command, sources)
    depth = 1 + max((source.depth for source in sources), default=0)
    if depth > limits.REQUEST_DEPTH:
        message = f"a chain of sources can be {limits.REQUEST_DEPTH:,} long; send the whole text"
        raise TasktrailError("too_large", message, "sources")
    inline, blob = unit.inline_or_blob(command.pieces)
    recorded = RequestRecorded(
        sources=[(source.job_id, source.number) for source in command.sources],
        pieces=inline,
        pieces_blob=blob,
        size=size,
        digest=command.digest,
        depth=depth,
        fragment=command.fragment or None,
    )
    event = unit.record_in_stream(job, name, recorded)
    return {"number": event.version, "digest": command.digest, "depth": depth}


def _is_repeat(job: Job, last: Event, command: RecordRequest) -> bool:
    """Under a new reservation it is a new call, which is charged if it gets lost."""
    is_new_call = any(held.position > last.position for held in (job.reservations or {}).values())
    return last.body_as(RequestRecorded).digest == command.digest and not is_new_call


def _count(unit: Unit, stream: str) -> int:
    found = unit.find(stream, StatelessAggregate)
    return found.version if found else 0


def _source(unit: Unit, job: Job, source: Source) -> RequestRecorded:
    """Whoever reads the new request reads what it copies, so the job must be able to read that.

    Nor may the source have a tag that the job lacks. One customer's extract would otherwise name
    another's job, and erasing that job would break this request.
    """
    name = requests.stream(source.job_id)
    if 1 <= source.number <= _count(unit, name):
        event = unit.event(name, source.number)
        body = event.body_as(RequestRecorded)
        is_shared = event.tags.items() <= job.tags.items()
        if is_shared and unit.acting_for(job).may_see(event) and body.digest == source.digest:
            return body
    message = f"job {source.job_id} has no request {source.number} with that digest"
    raise TasktrailError("not_found", message, "sources")


def _checked_size(command: RecordRequest, sources: list[RequestRecorded]) -> int:
    def is_copy(piece: object) -> bool:
        match piece:
            case [int(source), int(start), int(length)] if min(source, start, length) >= 0:
                return source < len(sources) and start + length <= sources[source].size
        return False

    pieces = command.pieces
    if not (isinstance(pieces, list) and all(isinstance(p, str) or is_copy(p) for p in pieces)):
        message = "pieces must list texts, and copies that lie within their sources"
        raise TasktrailError("invalid", message, "pieces")
    size = sum(map(requests.size_of, pieces))
    if size > limits.FILE_BYTES:
        message = f"the request has {size:,} bytes, and {limits.FILE_BYTES:,} is the most"
        raise TasktrailError("too_large", message, "pieces")
    return size
