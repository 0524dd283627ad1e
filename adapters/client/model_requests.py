"""Reading a recorded request to a model, as a client or under a job's lease."""

import base64
import hashlib
from typing import NamedTuple

from tasktrail.adapters.client.connection import Source
from tasktrail.domain.wire.errors import TasktrailError


class SentRequest(NamedTuple):
    job_id: str
    number: int
    digest: str
    depth: int
    body: bytes


async def read(source: Source, job_id: str, number: int | None = None) -> SentRequest:
    first = await source.query("audit.request", {"sent_by": job_id, "number": number})
    which = {"sent_by": job_id, "number": first["number"]}
    rest = [
        await source.query("audit.request", which | {"part": part})
        for part in range(1, first["parts"])
    ]
    body = b"".join(base64.b64decode(part["data"]) for part in (first, *rest))
    if hashlib.sha256(body).hexdigest() != first["digest"]:
        message = f"request {first['number']} of job {job_id} does not match its digest"
        raise TasktrailError("conflict", message, reason="digest_mismatch")
    return SentRequest(job_id, first["number"], first["digest"], first["depth"], body)
