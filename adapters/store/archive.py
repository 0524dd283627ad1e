"""A whole log as JSON Lines: a header, each event after the blobs that it names, and an end."""

import base64
import hashlib
from collections.abc import Iterable, Iterator
from typing import IO, Annotated, Any, Literal

import orjson
from pydantic import BaseModel, Field, StringConstraints
from sqlalchemy import Connection, select
from sqlalchemy.exc import DataError, IntegrityError

from tasktrail.adapters.store.blobs import insert_blob
from tasktrail.adapters.store.database import Store
from tasktrail.adapters.store.failures import cause_of
from tasktrail.adapters.store.tables import BLOBS, CHECKPOINT, EVENTS, META, SNAPSHOTS
from tasktrail.domain import chain
from tasktrail.domain.errors import TasktrailError
from tasktrail.domain.log import Row
from tasktrail.domain.messages import Count, Digest, Message, parse
from tasktrail.domain.reports import LogReport
from tasktrail.domain.values import parse_json
from tasktrail.projections.audit.verification import Broken, ChainCheck, KeptHead
from tasktrail.projections.generations import Progress

_ROWS_AT_ONCE = 500


class _Header(Message):
    record: Literal["header"]
    format_version: int = Field(ge=1)
    log_id: Annotated[str, StringConstraints(min_length=32, max_length=32)]


class _BlobRecord(Message):
    record: Literal["blob"]
    digest: Digest
    data: str


class _EventRecord(Message):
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


class _End(Message):
    record: Literal["end"]
    head: str | None = None


_RECORDS: dict[str, type[BaseModel]] = {
    "header": _Header,
    "blob": _BlobRecord,
    "event": _EventRecord,
    "end": _End,
}


def export_log(store: Store, out: IO[bytes], progress: Progress | None = None) -> LogReport:
    """Write the log up to its present head. A damaged one is refused, as import would refuse it."""

    def write(**record: Any) -> None:
        out.write(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE))

    log = store.log
    total = log.size()
    intact: dict[str, bool] = {}
    check = ChainCheck(log.log_id, intact.__getitem__)
    write(record="header", format_version=chain.FORMAT_VERSION, log_id=log.log_id)
    try:
        for row in log.rows():
            position, stream, version, name, state = row
            if position > total:
                break
            check.add(row)
            for digest in chain.named_blobs(state):
                if digest not in intact:
                    data = log.blob(digest) or b""
                    intact[digest] = hashlib.sha256(data).hexdigest() == digest
                    write(record="blob", digest=digest, data=base64.b64encode(data).decode())
            envelope, _, rest = state.decode(errors="replace").partition("\n")
            salt, _, body = rest.partition("\n")
            place = {"position": position, "stream": stream, "version": version, "name": name}
            write(record="event", **place, envelope=envelope, salt=salt, body=body)
            if progress and (position % _ROWS_AT_ONCE == 0 or position == total):
                progress(position, total)
        check.finish()
    except Broken as broken:
        raise TasktrailError("conflict", f"the log does not verify: {broken}") from None
    report = check.report()
    write(record="end", head=report.head)
    return report


def import_log(store: Store, lines: Iterable[str], kept: KeptHead | None = None) -> LogReport:
    """Verify and store an export in one transaction, so that a bad file leaves nothing behind."""
    store.become_writer()
    with store.transactions.writing() as connection:
        if connection.execute(select(EVENTS.c.notification_id).limit(1)).first():
            message = f"{store.place} already holds events; import needs an empty store"
            raise TasktrailError("conflict", message, "db")
        importer = _Importer(connection, kept)
        for number, record in _records(lines):
            try:
                importer.add(record)
            except (TasktrailError, Broken, ValueError) as error:
                raise TasktrailError("invalid", f"line {number}: {error}") from None
            except (DataError, IntegrityError) as error:
                raise TasktrailError("invalid", f"near line {number}: {cause_of(error)}") from None
        if importer.report is None:
            raise TasktrailError("invalid", "the file is cut short: it has no end record")
        return importer.report


def _records(lines: Iterable[str]) -> Iterator[tuple[int, BaseModel]]:
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            fields = parse_json(line.encode())
            kind = fields.get("record") if isinstance(fields, dict) else None
            if not isinstance(kind, str) or kind not in _RECORDS:
                raise TasktrailError("invalid", "this is not a record of `tasktrail audit export`")
            version = fields.get("format_version")
            if isinstance(version, int) and version > chain.FORMAT_VERSION:
                message = f"format version {version} is from a newer Tasktrail; upgrade this one"
                raise TasktrailError("conflict", message)
            yield number, parse(_RECORDS[kind], fields)
        except TasktrailError as error:
            raise TasktrailError(error.code, f"line {number}: {error}") from None


class _Importer:
    def __init__(self, connection: Connection, kept: KeptHead | None) -> None:
        self._connection = connection
        self._kept = kept
        self._check: ChainCheck | None = None
        self._blobs: set[str] = set()
        self._rows: list[Row] = []
        self.report: LogReport | None = None

    def add(self, record: BaseModel) -> None:
        if self.report:
            raise ValueError("there is more after the end record")
        if self._check is None:
            self._check = self._begin(record)
        elif isinstance(record, _EventRecord):
            row = record.row()
            self._check.add(row)
            self._rows.append(row)
            if len(self._rows) >= _ROWS_AT_ONCE:
                self._flush()
        elif isinstance(record, _BlobRecord):
            data = base64.b64decode(record.data, validate=True)
            if hashlib.sha256(data).hexdigest() != record.digest:
                raise ValueError(f"blob {record.digest} does not match its digest")
            insert_blob(self._connection, record.digest, data)
            self._blobs.add(record.digest)
        elif isinstance(record, _End):
            self._check.finish()
            if record.head != self._check.report().head:
                raise ValueError("the events do not lead to the head that the end record names")
            self._flush()
            self.report = self._check.report()
        else:
            raise ValueError("there is a second header")

    def _begin(self, record: BaseModel) -> ChainCheck:
        if not isinstance(record, _Header):
            raise ValueError("the file does not begin with a header")
        if self._kept and self._kept.log_id != record.log_id:
            raise ValueError(f"the kept head is of log {self._kept.log_id}, not {record.log_id}")
        for table in (BLOBS, SNAPSHOTS, CHECKPOINT):
            self._connection.execute(table.delete())
        self._connection.execute(META.update().filter_by(name="log_id").values(value=record.log_id))
        return ChainCheck(record.log_id, self._blobs.__contains__, self._kept)

    def _flush(self) -> None:
        if self._rows:
            names = EVENTS.columns.keys()
            rows = [dict(zip(names, row, strict=True)) for row in self._rows]
            self._connection.execute(EVENTS.insert(), rows)
            self._rows = []
