"""Large values and files, which are uploaded before the command that refers to them."""

import base64
import hashlib

from pydantic import Field

from tasktrail.adapters.store.blobs import Blobs
from tasktrail.commands.trees.files import RegisterFile
from tasktrail.domain import limits
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Command, Digest, Name


class PutBlob(Command):
    """Upload one part, in base64, of the JSON text or the file whose SHA-256 is `digest`.

    For a day, the uploader can then send any field `x` of a command as `"x_blob": digest`. If its
    share of the disk is full, uploads that have been used or are old go sooner. A worker gives
    `job_id` first, so that the upload counts in the share of that job's owner.
    """

    job_id: Name | None = None
    digest: Digest
    part: int = Field(ge=0, lt=limits.FILE_BYTES // limits.BLOB_PART_BYTES)
    data: str


def _decoded(data: str) -> bytes:
    try:
        return base64.b64decode(data, validate=True)
    except ValueError:
        raise TasktrailError("invalid", "data is not base64", "data") from None


def put(blobs: Blobs, principal: str, command: PutBlob, now: int) -> bytes:
    """Store a part, and return its bytes."""
    data = _decoded(command.data)
    if len(data) > limits.BLOB_PART_BYTES:
        message = f"a part holds {limits.BLOB_PART_BYTES} bytes at most"
        raise TasktrailError("too_large", message, "data")
    blobs.upload(principal, command.digest, command.part, data, now)
    return data


def file_of(blobs: Blobs, principal: str, command: RegisterFile) -> tuple[str, bytes]:
    """The file's digest and its bytes."""
    if command.digest:
        return command.digest, blobs.uploaded(principal, command.digest, limits.FILE_BYTES)
    data = _decoded(command.data or "")
    return hashlib.sha256(data).hexdigest(), data
