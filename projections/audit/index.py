"""The audit index: where to find events by subject, principal, type, time, cause and tag.

It also has the links between subjects, which an erasure follows.
"""

from collections.abc import Callable, Iterable, Sequence

from sqlalchemy import Column, Connection, Select, Text, func, literal, select, union_all

from tasktrail.domain.forgetting import links
from tasktrail.domain.log.chain import Sealed
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.receipts import CommandAccepted
from tasktrail.domain.trees.events import Grew
from tasktrail.projections.engine.projection import (
    Int64,
    Key,
    Projection,
    RowChanges,
    restriction_text,
)

BOOKKEEPING = (Sealed, CommandAccepted, Grew)
"""Events that only sum up others. They are not indexed, and are listed only on request."""


class AuditIndex(Projection):
    name = "audit"
    version = 4
    sees_kept = True
    hides = True

    def define(self) -> None:
        self.events = self.table(
            "audit_events",
            Column("position", Int64, primary_key=True),
            Column("stream", Key, nullable=False),
            Column("type", Key, nullable=False),
            Column("principal", Key, nullable=False),
            Column("owner", Key),
            Column("restriction", Text),
            Column("at", Int64, nullable=False),
            Column("cause", Int64),
            Column("size", Int64, nullable=False),
            indexes=[
                ["stream", "position"],
                ["type", "position"],
                ["principal", "position"],
                ["owner", "position"],
            ],
            ranges=["at", "cause"],
        )
        self.tags = self.tag_table("audit_tags")
        self.lineage = self.table(
            "audit_lineage",
            Column("position", Int64, primary_key=True),
            Column("parent", Key, nullable=False),
            Column("child", Key, nullable=False),
            indexes=[["parent", "child"]],
        )
        self.links = self.table(
            "audit_links",
            Column("target", Key, primary_key=True),
            Column("kind", Key, primary_key=True),
            Column("position", Int64, primary_key=True),
            indexes=[["position"]],
        )

    def family(self, stream: str) -> Select[str]:
        """Selects the stream, and all that it has started, at any depth."""
        own, lineage = self.events.alias(), self.lineage
        root = select(own.c.stream).where(own.c.stream == stream).limit(1).subquery()
        family = select(root.c.stream).cte(recursive=True)
        children = select(lineage.c.child).where(lineage.c.parent == family.c.stream)
        return select(family.union_all(children).c.stream)

    def ids_in_families(self, streams: Sequence[str], kind: Callable[[str], str]) -> Select[str]:
        """Selects the ids of one kind of subject, such as `job.stream`, in these families.

        The given streams count even if they have been forgotten.
        """
        families = (select(self.family(one).subquery()) for one in streams)
        members = union_all(*families, *(select(literal(one)) for one in streams)).subquery()
        prefix, name = kind(""), members.c.stream
        return select(func.substr(name, len(prefix) + 1)).where(name.startswith(prefix))

    def project(self, connection: Connection, events: Sequence[Event]) -> None:
        rows = RowChanges()
        with_events: set[tuple[str, str | None]] = set()
        for event in events:
            kind = type(event.body)
            if kind is CommandAccepted:
                if (event.principal, event.command_id) not in with_events:
                    self._link(rows, event, links.links_of_receipt(event))
            elif kind is Sealed:
                with_events.clear()
            elif kind is not Grew:
                with_events.add((event.principal, event.command_id))
                self.apply(rows, event)
        rows.write(connection)

    def apply(self, rows: RowChanges, event: Event) -> None:
        body, position = event.body, event.position
        blob = body.blob()
        row = {
            "position": position,
            "stream": links.subject_of(event.stream),
            "type": body.event_name,
            "principal": event.principal,
            "owner": event.owner,
            "restriction": event.restriction and restriction_text(event.restriction),
            "at": event.at,
            "cause": event.cause,
            "size": len(event.state) + (blob.size if blob else 0),
        }
        rows.insert(self.events, position, row)
        if event.tags:
            rows.insert_tags(self.tags, event)
        if event.version == 1 and (parent := links.started_by(event)):
            row = {"position": position, "parent": parent, "child": event.stream}
            rows.insert(self.lineage, position, row)
        if found := links.links(event):
            self._link(rows, event, found)

    def _link(self, rows: RowChanges, event: Event, found: Iterable[links.Link]) -> None:
        for kind, target in found:
            row = {"target": target, "kind": kind, "position": event.position}
            rows.insert(self.links, (target, kind, event.position), row)
