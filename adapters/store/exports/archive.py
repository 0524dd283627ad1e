"""Exporting and importing a whole log as JSON Lines.

The file has a header, then every event, then an end record. A blob comes just before the first
event that names it. A forgotten event or commit is there as its hash, and the tombstones come last.
"""

import hashlib
import re
from collections.abc import Iterable
from typing import IO, Annotated, Literal

from pydantic import BaseModel, Field, Strict
from sqlalchemy import Connection, func, select
from sqlalchemy.exc import DataError, IntegrityError

from tasktrail.adapters.store.blobs import insert_blob
from tasktrail.adapters.store.database import Store
from tasktrail.adapters.store.exports.records import (
    BlobRecord,
    EventRecord,
    blob_line,
    does_not_verify,
    event_line,
    line_of,
    line_problem,
)
from tasktrail.adapters.store.failures import cause_of
from tasktrail.adapters.store.forgetting import remnants, tombstones
from tasktrail.adapters.store.tables import BLOBS, CHECKPOINT, EVENTS, META, SNAPSHOTS, TOMBSTONES
from tasktrail.domain.audit.views import LogReport
from tasktrail.domain.log import chain, forgetting
from tasktrail.domain.log.reader import Remnant, Row
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Count, Digest, Message, parse
from tasktrail.domain.wire.values import parse_json
from tasktrail.projections.audit.verification import Broken, ChainCheck, KeptHead
from tasktrail.projections.engine.generations import Progress

_ROWS_AT_ONCE = 500
_Hash = Annotated[str, Field(pattern="^[0-9a-f]{16}$")]


class _Header(Message):
    record: Literal["header"]
    format_version: int = Field(ge=1)
    log_id: str


class _End(Message):
    record: Literal["end"]
    head: str | None = None


class _Forgotten(Message):
    record: Literal["forgotten"]
    first: Count
    last: Count
    digest: Digest


class _Tombstones(Message):
    record: Literal["tombstones"]
    key: Digest
    entries: list[Annotated[tuple[_Hash, Count], Strict(False)]]


_RECORDS: dict[str, type[BaseModel]] = {
    "header": _Header,
    "blob": BlobRecord,
    "event": EventRecord,
    "forgotten": _Forgotten,
    "tombstones": _Tombstones,
    "end": _End,
}


def export_log(store: Store, out: IO[bytes], progress: Progress | None = None) -> LogReport:
    """Write the log up to its present head. A damaged log is refused: it could not be imported."""
    log = store.log
    total = log.size()
    # Read the format after the size, so that no exported event is newer than the header says.
    version = store.format_version()
    intact: dict[str, bool] = {}
    check = ChainCheck(log.log_id, lambda _, digest: intact[digest])
    written = 0
    out.write(line_of(record="header", format_version=version, log_id=log.log_id))
    try:
        for row in log.stored():
            if row[0] > total:
                break
            check.add(row)
            if isinstance(row, Remnant):
                out.write(
                    line_of(record="forgotten", **row._asdict() | {"digest": row.digest.hex()})
                )
                continue
            position, _, _, _, state = row
            written += 1
            for digest in chain.named_blobs(state):
                if digest not in intact:
                    data = log.blob(digest) or b""
                    intact[digest] = hashlib.sha256(data).hexdigest() == digest
                    out.write(blob_line(digest, data))
            out.write(event_line(row))
            if progress and (position % _ROWS_AT_ONCE == 0 or position == total):
                progress(position, total)
        check.finish()
    except Broken as broken:
        raise does_not_verify(broken) from None
    if log.newest([forgetting.STREAM]):
        _write_tombstones(store, out, total, written)
    report = check.report()
    out.write(line_of(record="end", head=report.head))
    return report


def _write_tombstones(store: Store, out: IO[bytes], head: int, rows_written: int) -> None:
    with store.transactions.reading() as connection:
        left = select(func.count()).where(EVENTS.c.notification_id <= head)
        if connection.scalar(left) != rows_written:
            message = "events were erased during the export, and it may hold them; export again"
            raise TasktrailError("conflict", message, reason="erasure_under_way")
        if key := tombstones.stored_key(connection):
            rows = connection.execution_options(yield_per=_ROWS_AT_ONCE).execute(
                TOMBSTONES.select()
            )
            for some in rows.partitions():
                entries = [(one.to_bytes(8, signed=True).hex(), listing) for one, listing in some]
                out.write(line_of(record="tombstones", key=key.hex(), entries=entries))


def check_export(lines: Iterable[str], kept: KeptHead | None = None) -> LogReport:
    """Verify an export as `import_log` would, with no store."""
    return _Reader(kept, None).read(lines)


def import_log(store: Store, lines: Iterable[str], kept: KeptHead | None = None) -> LogReport:
    """Verify and store an export in one transaction, so that a bad file leaves nothing behind."""
    store.become_writer()
    with store.transactions.writing() as connection:
        if connection.execute(select(EVENTS.c.notification_id).limit(1)).first():
            message = f"{store.place} already holds events; import needs an empty store"
            raise TasktrailError("conflict", message, "db")
        report = _Reader(kept, _Loader(connection)).read(lines)
    store.log.find_listings()
    return report


def _parse(line: str) -> BaseModel:
    try:
        fields = parse_json(line.rstrip().encode())
    except TasktrailError as error:
        if not line.endswith("\n") and "EOF" in error.message:
            raise ValueError("the file is cut short in the middle of this line") from None
        problem = line_problem(error)
        raise ValueError(f"{problem}; each line of an export is one JSON object") from None
    kind = fields.get("record") if isinstance(fields, dict) else None
    if kind == "extract":
        raise ValueError("this is an extract, and only an export of the whole log can be imported")
    if not isinstance(kind, str) or kind not in _RECORDS:
        problem = f'its "record" is not one of {", ".join(_RECORDS)}'
        raise ValueError(f"this line is not from `tasktrail audit export`: {problem}")
    version = fields.get("format_version")
    if isinstance(version, int) and version > chain.FORMAT_VERSION:
        message = f"format version {version} is from a newer Tasktrail; upgrade this one"
        raise TasktrailError("conflict", message)
    return parse(_RECORDS[kind], fields)


class _Loader:
    """Puts what was read into the tables of an empty store."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._rows: list[Row] = []
        self._remnants: list[Remnant] = []

    def begin(self, log_id: str) -> None:
        for table in (BLOBS, SNAPSHOTS, CHECKPOINT):
            self._connection.execute(table.delete())
        for name, value in {"log_id": log_id, "format_version": str(chain.FORMAT_VERSION)}.items():
            self._connection.execute(META.update().filter_by(name=name).values(value=value))

    def add_blob(self, digest: str, data: bytes) -> None:
        insert_blob(self._connection, digest, data)

    def add_event(self, row: Row) -> None:
        self._rows.append(row)
        # Rows are verified only at their seal, so wait for one before inserting them.
        if len(self._rows) >= _ROWS_AT_ONCE and row[1] == chain.SEALS:
            self.flush()

    def add_remnant(self, remnant: Remnant) -> None:
        self._remnants.append(remnant)
        if len(self._remnants) >= _ROWS_AT_ONCE:
            self._flush_remnants()

    def add_tombstones(self, record: _Tombstones) -> None:
        key = bytes.fromhex(record.key)
        if key != (
            tombstones.stored_key(self._connection) or tombstones.store_key(self._connection, key)
        ):
            raise ValueError("the tombstones have two different keys")
        rows = [
            {"hash": int.from_bytes(bytes.fromhex(one), signed=True), "listing": listing}
            for one, listing in record.entries
        ]
        if rows:
            self._connection.execute(TOMBSTONES.insert(), rows)

    def _flush_remnants(self) -> None:
        if self._remnants:
            edit = remnants.Edit(self._connection)
            edit.add(self._remnants)
            edit.save()
            self._remnants = []

    def flush(self) -> None:
        self._flush_remnants()
        if self._rows:
            names = EVENTS.columns.keys()
            rows = [dict(zip(names, row, strict=True)) for row in self._rows]
            self._connection.execute(EVENTS.insert(), rows)
            self._rows = []


class _Reader:
    """Verifies the records of an export, and hands them to a loader if there is one."""

    def __init__(self, kept: KeptHead | None, loader: _Loader | None) -> None:
        self._kept = kept
        self._loader = loader
        self._check: ChainCheck | None = None
        self._blobs: set[str] = set()
        self._unnamed_blobs: set[str] = set()
        self._lines_in_commit: dict[int, int] = {}
        """The line of each position. An edited event is detected later, at its commit's seal."""
        self._report: LogReport | None = None

    def read(self, lines: Iterable[str]) -> LogReport:
        number = 0
        for number, line in enumerate(lines, 1):
            try:
                if line.strip():
                    self._add(_parse(line), number)
            except Broken as broken:
                faulty_line = self._lines_in_commit.get(broken.fault.position, number)
                raise TasktrailError("invalid", f"line {faulty_line}: {broken}") from None
            except TasktrailError as error:
                raise TasktrailError(error.code, f"line {number}: {error}") from None
            except ValueError as error:
                raise TasktrailError("invalid", f"line {number}: {error}") from None
            except (DataError, IntegrityError) as error:
                raise TasktrailError("invalid", f"near line {number}: {cause_of(error)}") from None
        if self._check is None:
            raise TasktrailError("invalid", "the file is empty")
        if self._report is None:
            message = f"the file is cut short: it stops at line {number}, with no end record"
            raise TasktrailError("invalid", message)
        return self._report

    def _add(self, record: BaseModel, line_number: int) -> None:
        if self._report:
            raise ValueError("there is more after the end record")
        if self._check is None:
            self._check = self._begin(record)
        elif isinstance(record, EventRecord):
            self._add_event(self._check, record.row(), line_number)
        elif isinstance(record, BlobRecord):
            self._add_blob(record)
        elif isinstance(record, _Forgotten):
            self._add_remnant(self._check, record)
        elif isinstance(record, _Tombstones):
            if self._loader:
                self._loader.add_tombstones(record)
        elif isinstance(record, _End):
            self._report = self._end(self._check, record)
        else:
            raise ValueError("there is a second header")

    def _begin(self, record: BaseModel) -> ChainCheck:
        if not isinstance(record, _Header):
            raise ValueError("the file does not begin with a header")
        if not re.fullmatch("[0-9a-f]{32}", record.log_id):
            raise ValueError("log_id must be 32 digits of lower-case hex")
        if self._kept and self._kept.log_id != record.log_id:
            raise ValueError(f"the kept head is of log {self._kept.log_id}, not {record.log_id}")
        if self._loader:
            self._loader.begin(record.log_id)
        return ChainCheck(record.log_id, lambda _, digest: digest in self._blobs, self._kept)

    def _add_event(self, check: ChainCheck, row: Row, line_number: int) -> None:
        position, stream, _, _, state = row
        self._lines_in_commit[position] = line_number
        check.add(row)
        if stream == chain.SEALS:
            self._lines_in_commit.clear()
        elif self._unnamed_blobs:
            self._unnamed_blobs -= set(map(str, chain.named_blobs(state)))
        if self._loader:
            self._loader.add_event(row)

    def _add_remnant(self, check: ChainCheck, record: _Forgotten) -> None:
        if not 0 <= record.last - record.first < 2**32:
            raise ValueError("first and last are not those of one event or one commit")
        remnant = Remnant(record.first, record.last, bytes.fromhex(record.digest))
        check.add(remnant)
        if self._loader:
            self._loader.add_remnant(remnant)

    def _add_blob(self, record: BlobRecord) -> None:
        data = record.content()
        if record.digest not in self._blobs:
            self._blobs.add(record.digest)
            self._unnamed_blobs.add(record.digest)
            if self._loader:
                self._loader.add_blob(record.digest, data)

    def _end(self, check: ChainCheck, record: _End) -> LogReport:
        check.finish()
        report = check.report()
        if record.head != report.head:
            raise ValueError("the events do not lead to the head that the end record names")
        if self._unnamed_blobs:
            raise ValueError(f"no event names blob {min(self._unnamed_blobs)}: it was inserted")
        if self._loader:
            self._loader.flush()
        return report
