"""The records of an extract, and the exact bytes of each. `docs/log-format.md` is the spec."""

import codecs
from typing import Annotated, Literal

from pydantic import Field

from tasktrail.adapters.store.exports.records import (
    BlobRecord,
    EventRecord,
    blob_line,
    line_of,
    line_problem,
)
from tasktrail.domain.log.heads import LogId, SignedHead
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Count, Digest, Message, parse
from tasktrail.domain.wire.values import parse_json

VERSION = 2
"""An extract with no `request` record and no stamp has version 1, which every release verifies."""

Hashes = Annotated[list[Digest], Field(min_length=1)]


class Header(Message):
    record: Literal["extract"] = "extract"
    format_version: int = Field(ge=1)
    log_id: LogId


class Start(Message):
    """Opens a stretch of commits, with the hash of the seal before it."""

    record: Literal["start"] = "start"
    hash: Digest


class Hidden(Message):
    """The digests of events that are left out of a commit in which others are shown."""

    record: Literal["hidden"] = "hidden"
    digests: Hashes


class Request(Message):
    """The bytes of the request that the event before it stands for, if the events lack some.

    A piece is text, or `[position, start, length]`: bytes of the request at an earlier position.
    """

    record: Literal["request"] = "request"
    pieces: list[str | Annotated[list[Count], Field(min_length=3, max_length=3)]]


class Commit(Message):
    """Ends a commit, with the fields of its seal that are needed to compute the commit's hash."""

    record: Literal["commit"] = "commit"
    epoch: Count
    number: Count
    position: Count
    at: int = Field(ge=-(2**63), lt=2**63)


class Skipped(Message):
    """The hashes of commits in which no event is shown."""

    record: Literal["skipped"] = "skipped"
    commits: Hashes


class Signed(Message):
    """Closes a stretch, with the signed head that its commits must lead to."""

    record: Literal["signed"] = "signed"
    head: SignedHead


class End(Message):
    record: Literal["end"] = "end"
    events: int = Field(ge=1)
    requests: int | None = Field(default=None, ge=1)


_RECORDS: dict[str, type[Message]] = {
    "extract": Header,
    "start": Start,
    "blob": BlobRecord,
    "event": EventRecord,
    "request": Request,
    "hidden": Hidden,
    "commit": Commit,
    "skipped": Skipped,
    "signed": Signed,
    "end": End,
}


def record_line(record: Message) -> bytes:
    return line_of(**record.model_dump(exclude_none=True))


def read_record(line: bytes) -> Message:
    """Accept only the exact bytes that `export` writes, so that any edit is noticed."""
    if line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise ValueError("the file is not UTF-8; use it as it was exported")
    if not line.strip():
        raise ValueError("a blank line was added; remove it")
    if not line.endswith(b"\n"):
        raise ValueError("the line does not end with a line feed: the file was cut short or edited")
    record = _parse(line)
    if isinstance(record, BlobRecord):
        # Base64 has spare bits, which decoding ignores.
        exact = blob_line(record.digest, record.content())
    else:
        exact = record_line(record)
    if line != exact:
        raise ValueError(
            "its spacing, line ending, escapes or order of fields were changed; "
            "use the file as it was exported"
        )
    return record


def _parse(line: bytes) -> Message:
    try:
        fields = parse_json(line.rstrip())
    except TasktrailError as error:
        problem = line_problem(error)
        raise ValueError(f"{problem}; each line of an extract is one JSON object") from None
    kind = fields.get("record") if isinstance(fields, dict) else None
    if kind == "header":
        raise ValueError("this is an export of a whole log; import it, and verify that with --db")
    if not isinstance(kind, str) or kind not in _RECORDS:
        raise ValueError("this line is not from `tasktrail audit export --proof`")
    version = fields.get("format_version")
    if isinstance(version, int) and version > VERSION:
        raise ValueError(f"format version {version} is from a newer Tasktrail; upgrade this one")
    return parse(_RECORDS[kind], fields)
