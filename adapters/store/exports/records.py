"""Reading and writing the lines that exports and extracts have in common."""

import base64
import hashlib
from typing import Any, Literal

import orjson
from pydantic import Field

from tasktrail.domain.log.reader import Row
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Count, Digest, Message


class BlobRecord(Message):
    record: Literal["blob"]
    digest: Digest
    data: str = Field(min_length=1)

    def content(self) -> bytes:
        try:
            data = base64.b64decode(self.data, validate=True)
        except ValueError:
            raise ValueError(f"blob {self.digest} is not valid base64") from None
        if hashlib.sha256(data).hexdigest() != self.digest:
            raise ValueError(f"blob {self.digest} does not match its digest")
        return data


class EventRecord(Message):
    record: Literal["event"]
    position: Count
    stream: str
    version: Count
    name: str
    envelope: str
    salt: str
    body: str

    def row(self) -> Row:
        state = "\n".join((self.envelope, self.salt, self.body)).encode()
        return self.position, self.stream, self.version, self.name, state


def line_problem(error: TasktrailError) -> str:
    """The message of an error in one line of a file, without the JSON parser's "line 1"."""
    return error.message.replace(" at line 1 column", " at column")


def does_not_verify(problem: object) -> TasktrailError:
    return TasktrailError("conflict", f"the log does not verify: {problem}")


def line_of(**fields: Any) -> bytes:
    return orjson.dumps(fields, option=orjson.OPT_APPEND_NEWLINE)


def blob_line(digest: str, data: bytes) -> bytes:
    return line_of(record="blob", digest=digest, data=base64.b64encode(data).decode())


def event_line(row: Row) -> bytes:
    position, stream, version, name, state = row
    envelope, _, rest = state.decode(errors="replace").partition("\n")
    salt, _, body = rest.partition("\n")
    return line_of(
        record="event",
        position=position,
        stream=stream,
        version=version,
        name=name,
        envelope=envelope,
        salt=salt,
        body=body,
    )
