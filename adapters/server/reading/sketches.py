"""An index in memory that narrows a search of nodes down to a shortlist.

A vector's *sketch* has one bit for each dimension: whether it lies above the centre of the vectors.
Sketches that differ in few bits belong to vectors that point the same way, and a million of them
can be compared in milliseconds. The shortlist is then scored with the vectors themselves.

It holds no text and is never stored, so there is nothing to rebuild or to erase.
"""

import base64
from collections.abc import Collection, Sequence
from threading import Lock
from typing import Any

import numpy
from numpy.typing import NDArray
from sqlalchemy import Row as StoredRow
from sqlalchemy import Table, select

from tasktrail.domain.wire.paging import batched
from tasktrail.projections.engine.query_context import QueryContext

_ROWS_AT_ONCE = 4096
"""The first rows, up to this many, decide the centre."""
_GONE = 0


def unit_vectors(packed: Sequence[str]) -> NDArray[numpy.float32]:
    """A row for each value of the column `vector`."""
    flat = numpy.frombuffer(b"".join(map(base64.b64decode, packed)), numpy.int8)
    matrix = flat.reshape(len(packed), -1).astype(numpy.float32)
    matrix /= numpy.linalg.norm(matrix, axis=1, keepdims=True).clip(1)
    return matrix


class Sketches:
    """Each search first adds the rows that are new. A node's row never changes."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._start_again("")

    def _start_again(self, source: str) -> None:
        self._source, self._count = source, 0
        self._positions: NDArray[numpy.int64] = numpy.zeros(0, numpy.int64)
        self._groups: NDArray[numpy.int32] = numpy.zeros(0, numpy.int32)
        """The number of each entry's readers."""
        self._words: NDArray[numpy.uint64] = numpy.zeros((0, 0), numpy.uint64)
        """A column for each entry, so that each word of all sketches is one row."""
        self._of_owner: dict[str, int] = {}
        self._of_restriction: dict[str, int] = {}

    def shortlist(
        self, context: QueryContext, table: Table, target: NDArray[numpy.float32], size: int
    ) -> list[int]:
        """The positions of the nearest entries that the caller may read."""
        with self._lock:
            self._add_new_rows(context, table)
            if not (count := self._count):
                return []
            positions, words = self._positions[:count], self._words[:, :count]
            is_readable = self._readable_groups(context)[self._groups[:count]]
            wanted = self._sketches(target[None])
        readable = numpy.flatnonzero(is_readable)
        if len(readable) > size:
            distances = numpy.zeros(count, numpy.int32)
            for row, word in zip(words, wanted, strict=True):
                distances += numpy.bitwise_count(row ^ word)
            readable = readable[numpy.argpartition(distances[readable], size)[:size]]
        found: list[int] = positions[readable].tolist()
        return found

    def drop(self, positions: Collection[int]) -> None:
        """These entries have been forgotten."""
        with self._lock:
            is_gone = numpy.isin(self._positions[: self._count], list(positions))
            self._groups[: self._count][is_gone] = _GONE

    def keep_only(self, context: QueryContext, table: Table) -> None:
        """Drop every entry that the table has lost."""
        stored = numpy.fromiter(context.connection.scalars(select(table.c.position)), numpy.int64)
        with self._lock:
            known = self._positions[: self._count]
            is_gone = (known <= context.position) & ~numpy.isin(known, stored)
            self._groups[: self._count][is_gone] = _GONE

    def _readable_groups(self, context: QueryContext) -> NDArray[numpy.bool_]:
        caller, owners = context.caller, self._of_owner
        readable = numpy.zeros(1 + len(owners) + len(self._of_restriction), numpy.bool_)
        if caller.has("auditor"):
            readable[_GONE + 1 :] = True
        else:
            readable[[owners[party] for party in caller.parties if party in owners]] = True
            for restriction, group in self._of_restriction.items():
                readable[group] = context.may_read("", restriction)
        return readable

    def _add_new_rows(self, context: QueryContext, table: Table) -> None:
        if table.name != self._source or self._count < _ROWS_AT_ONCE:
            self._start_again(table.name)
        last = int(self._positions[self._count - 1]) if self._count else 0
        columns = table.c["position", "owner", "restriction", "vector"]
        wanted = select(*columns).where(table.c.position > last, table.c.tree_id.is_not(None))
        rows = context.scan(wanted, table.c.position, None, chunk=_ROWS_AT_ONCE)
        for some in batched(rows, _ROWS_AT_ONCE):
            self._add(some)

    def _add(self, rows: list[StoredRow[Any]]) -> None:
        vectors = unit_vectors([row.vector for row in rows])
        if not self._count:
            self._centre = vectors.mean(axis=0)
        words, start, end = self._sketches(vectors), self._count, self._count + len(rows)
        if end > len(self._positions):
            self._grow(end + end // 4, len(words))
        self._positions[start:end] = [row.position for row in rows]
        self._groups[start:end] = [self._group(row.owner, row.restriction) for row in rows]
        self._words[:, start:end] = words
        self._count = end

    def _grow(self, size: int, width: int) -> None:
        more = size - len(self._positions)
        self._positions = numpy.pad(self._positions, (0, more))
        self._groups = numpy.pad(self._groups, (0, more))
        self._words = numpy.pad(self._words, ((0, width - len(self._words)), (0, more)))

    def _group(self, owner: str, restriction: str | None) -> int:
        unused = 1 + len(self._of_owner) + len(self._of_restriction)
        if restriction:
            return self._of_restriction.setdefault(restriction, unused)
        return self._of_owner.setdefault(owner, unused)

    def _sketches(self, vectors: NDArray[numpy.float32]) -> NDArray[numpy.uint64]:
        """A column for each vector."""
        bits = numpy.packbits(vectors > self._centre, axis=1)
        return numpy.pad(bits, ((0, 0), (0, -bits.shape[1] % 8))).view(numpy.uint64).T
