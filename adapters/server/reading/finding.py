"""Finding the entries that are nearest to a text. It needs NumPy, of the `search` extra."""

import heapq
from collections.abc import Iterable, Iterator
from typing import Any

import numpy
import orjson
from numpy.typing import NDArray
from sqlalchemy import Row as StoredRow
from sqlalchemy import Table, or_

from tasktrail.adapters.server.reading.sketches import Sketches, unit_vectors
from tasktrail.domain import limits
from tasktrail.domain.wire.paging import batched
from tasktrail.projections.engine import bulk
from tasktrail.projections.engine.query_context import QueryContext
from tasktrail.projections.search.index import FindSimilar, Search

_ROWS_AT_ONCE = 4096

Vector = NDArray[numpy.float32]


class Finder:
    def __init__(self, kind: type[Search]) -> None:
        self._kind = kind
        self._sketches = Sketches()

    def find(self, context: QueryContext, query: FindSimilar) -> dict[str, Any]:
        table = context.projection(self._kind).entries
        [embedded] = self._kind.embedder.embed([query.text[: limits.EMBEDDED_CHARS]])
        target = numpy.array(embedded, numpy.float32)
        target /= numpy.linalg.norm(target) or 1
        if query.kind == "node" and not query.tree_id:
            rows = self._shortlisted(context, table, target)
        else:
            rows = _every_entry(context, table, query)
        readable = (row for row in rows if context.may_read(row.owner, row.restriction))
        best = heapq.nlargest(query.limit, _scored(readable, target), key=lambda hit: hit[0])
        return {"items": [_hit(score, row) for score, row in best], "next": None}

    def _shortlisted(
        self, context: QueryContext, table: Table, target: Vector
    ) -> Iterable[StoredRow[Any]]:
        while True:
            positions = self._sketches.shortlist(context, table, target, limits.SEARCH_SHORTLIST)
            is_listed = bulk.is_among(context.connection, table.c.position, positions)
            wanted = table.select().where(is_listed).order_by(table.c.position)
            rows = context.connection.execute(wanted).all()
            # Another search may have added entries that are newer than this one's snapshot.
            expected = {one for one in positions if one <= context.position}
            if not (gone := expected - {row.position for row in rows}):
                return rows
            self._sketches.drop(gone)
            if len(gone) > len(rows):  # After a large erasure, this could take many rounds.
                self._sketches.keep_only(context, table)


def _every_entry(
    context: QueryContext, table: Table, query: FindSimilar
) -> Iterable[StoredRow[Any]]:
    """All tasks, or the nodes of one tree."""
    wanted = table.select().where(
        table.c.vector.is_not(None),
        table.c.tree_id.is_(None) if query.kind == "task" else table.c.tree_id.is_not(None),
        or_(context.visible(table), table.c.restriction.is_not(None)),
    )
    if query.tree_id:
        wanted = wanted.filter_by(tree_id=query.tree_id)
    return context.connection.execute(wanted.execution_options(yield_per=_ROWS_AT_ONCE))


def _scored(
    rows: Iterable[StoredRow[Any]], target: Vector
) -> Iterator[tuple[float, StoredRow[Any]]]:
    for some in batched(rows, _ROWS_AT_ONCE):
        scores = unit_vectors([row.vector for row in some]) @ target
        yield from zip(scores.tolist(), some, strict=True)


def _hit(score: float, row: StoredRow[Any]) -> dict[str, Any]:
    last = row.stream.rpartition("/")[2]
    task_id, node_id = (None, last) if row.tree_id else (last, None)
    ids = {"task_id": task_id, "tree_id": row.tree_id, "node_id": node_id}
    return {"score": round(score, 4), "text": orjson.loads(row.text), **ids}
