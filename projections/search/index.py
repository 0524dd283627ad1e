"""The search projection: an embedding of each task, and of each node that has text."""

import base64
from array import array
from collections.abc import Callable, Sequence
from typing import ClassVar, Literal, Protocol

from pydantic import Field
from sqlalchemy import Column, Connection, Text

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

_SCALE = 127
_SHOWN_CHARS = 300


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
