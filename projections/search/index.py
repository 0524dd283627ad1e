"""The search projection: an embedding of each task, and of each node that has text."""

import base64
import heapq
import math
from array import array
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, ClassVar, Literal, Protocol

import orjson
from pydantic import Field
from sqlalchemy import Column, Connection, Text, or_
from sqlalchemy import Row as StoredRow

from tasktrail.domain import limits
from tasktrail.domain.log.events import Event
from tasktrail.domain.tasks import events as tasks
from tasktrail.domain.trees.drafts import VALUE_TYPES
from tasktrail.domain.trees.events import NodeAppended
from tasktrail.domain.trees.node import identity
from tasktrail.domain.trees.placeholders import as_text
from tasktrail.domain.wire.canonical import fingerprint
from tasktrail.domain.wire.messages import Leased, Name
from tasktrail.domain.wire.messages import Text as FreeText
from tasktrail.projections.engine.projection import (
    Int64,
    Key,
    Projection,
    RowChanges,
    as_json,
    restriction_text,
)
from tasktrail.projections.engine.query_context import QueryContext

_SCALE = 127
_SHOWN_CHARS = 300
_ROWS_AT_ONCE = 4096


class Embedder(Protocol):
    name: str

    def embed(self, texts: Sequence[str]) -> list[Sequence[float]]: ...


class Search(Projection):
    name = "search"
    version = 3
    embedder: ClassVar[Embedder]

    def define(self) -> None:
        # With another model the table has another name, and so the projection rebuilds by itself.
        self.entries = self.table(
            f"search_{fingerprint(self.embedder.name)[:8]}",
            Column("stream", Key, primary_key=True),
            Column("tree_id", Key),
            Column("owner", Key),
            Column("restriction", Text),
            Column("text", Text),
            Column("vector", Text),
            Column("position", Int64),
            indexes=[["owner"], ["tree_id"], ["position"]],
        )

    def prepare(self, events: Sequence[Event]) -> Callable[[Connection], None]:
        rows, texts = RowChanges(), dict[str, str]()
        for event in events:
            body, name = event.body, event.stream
            if isinstance(body, tasks.Updated):
                if event.version == 1:
                    rows.insert_partial(
                        self.entries, name, owner=event.owner, position=event.position
                    )
                texts[name] = f"{body.definition['name']}: {body.definition['description']}"
            elif isinstance(body, tasks.Deleted):
                texts.pop(name, None)
                rows.update(self.entries, name, {"text": None, "vector": None})
            elif isinstance(body, NodeAppended) and (text := _text_of(body)):
                place = {
                    "tree_id": identity(name)[0],
                    "owner": event.owner,
                    "position": event.position,
                }
                restriction = restriction_text(event.restriction)
                rows.insert_partial(self.entries, name, **place, restriction=restriction)
                texts[name] = text
        vectors = self.embedder.embed([text[: limits.EMBEDDED_CHARS] for text in texts.values()])
        for (name, text), vector in zip(texts.items(), vectors, strict=True):
            entry = {"text": as_json(text[:_SHOWN_CHARS]), "vector": _packed(vector)}
            rows.update(self.entries, name, entry)
        return rows.write


def search_with(embedder: Embedder) -> type[Search]:
    return type("Search", (Search,), {"embedder": embedder})


def _text_of(node: NodeAppended) -> str:
    is_shown = node.type in VALUE_TYPES or (node.type == "functioncall" and not node.unsearchable)
    data = node.content["data"] if node.content and is_shown else None
    return "" if data is None else as_text(data).strip()


def _packed(vector: Sequence[float]) -> str:
    """Pack a vector into one byte for each dimension. Only its direction is kept."""
    scale = _SCALE / (max(map(abs, vector)) or 1)
    return base64.b64encode(array("b", (round(number * scale) for number in vector))).decode()


class FindSimilar(Leased):
    """The tasks, or the nodes, that are nearest in meaning to `text`. The index may lag."""

    text: FreeText = Field(min_length=1)
    kind: Literal["task", "node"]
    tree_id: Name | None = None
    limit: int = Field(default=10, ge=1, le=100)


def find(kind: type[Search], context: QueryContext, query: FindSimilar) -> dict[str, Any]:
    table = context.projection(kind).entries
    wanted = table.select().where(
        table.c.vector.is_not(None),
        table.c.tree_id.is_(None) if query.kind == "task" else table.c.tree_id.is_not(None),
        or_(context.visible(table), table.c.restriction.is_not(None)),
    )
    if query.tree_id:
        wanted = wanted.filter_by(tree_id=query.tree_id)
    [target] = kind.embedder.embed([query.text[: limits.EMBEDDED_CHARS]])
    found = context.connection.execute(wanted.execution_options(yield_per=_ROWS_AT_ONCE))
    readable = (row for row in found if context.may_read(row.owner, row.restriction))
    best = heapq.nlargest(query.limit, _scored(readable, target), key=lambda hit: hit[0])
    return {"items": [_hit(score, row) for score, row in best], "next": None}


def _scored(
    rows: Iterator[StoredRow[Any]], target: Sequence[float]
) -> Iterator[tuple[float, StoredRow[Any]]]:
    # NumPy is installed only with the `search` extra.
    import numpy

    unit = numpy.array(target, numpy.float32) / (math.hypot(*target) or 1)
    while chunk := list(islice(rows, _ROWS_AT_ONCE)):
        packed = b"".join(base64.b64decode(row.vector) for row in chunk)
        matrix = numpy.frombuffer(packed, numpy.int8).reshape(len(chunk), -1).astype(numpy.float32)
        scores = matrix @ unit / numpy.linalg.norm(matrix, axis=1).clip(1)
        yield from zip(scores.tolist(), chunk, strict=True)


def _hit(score: float, row: StoredRow[Any]) -> dict[str, Any]:
    last = row.stream.rpartition("/")[2]
    task_id, node_id = (None, last) if row.tree_id else (last, None)
    ids = {"task_id": task_id, "tree_id": row.tree_id, "node_id": node_id}
    return {"score": round(score, 4), "text": orjson.loads(row.text), **ids}
