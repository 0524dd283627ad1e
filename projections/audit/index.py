"""The audit index: where to find events by subject, principal, type, time, cause and tag."""

from sqlalchemy import Column

from tasktrail.domain.chain import Sealed
from tasktrail.domain.events import Event
from tasktrail.domain.jobs.events import Spawned
from tasktrail.domain.jobs.job import stream
from tasktrail.domain.receipts import CommandAccepted
from tasktrail.projections.projection import Int64, Key, Projection, Rows, tag_ids

BOOKKEEPING = (Sealed, CommandAccepted)
"""Events about the log itself. They are not indexed, and listed only on request."""


class AuditIndex(Projection):
    name = "audit"
    version = 1

    def define(self) -> None:
        self.events = self.table(
            "audit_events",
            Column("position", Int64, primary_key=True),
            Column("stream", Key, nullable=False),
            Column("type", Key, nullable=False),
            Column("principal", Key, nullable=False),
            Column("owner", Key),
            Column("at", Int64, nullable=False),
            Column("cause", Int64),
            indexes=[
                ["stream", "position"],
                ["type", "position"],
                ["principal", "position"],
                ["owner", "position"],
            ],
            ranges=["at", "cause"],
        )
        self.tags = self.table(
            "audit_tags",
            Column("tag", Key, primary_key=True),
            Column("position", Int64, primary_key=True),
        )
        self.lineage = self.table(
            "audit_lineage",
            Column("parent", Key, primary_key=True),
            Column("child", Key, primary_key=True),
        )

    def apply(self, rows: Rows, event: Event) -> None:
        body, position = event.body, event.position
        if type(body) in BOOKKEEPING:
            return
        row = {
            "position": position,
            "stream": event.stream,
            "type": body.event_name,
            "principal": event.principal,
            "owner": event.owner,
            "at": event.at,
            "cause": event.cause,
        }
        rows.insert(self.events, position, row)
        if event.tags:
            for tag in tag_ids(event.tags):
                rows.insert(self.tags, (tag, position), {"tag": tag, "position": position})
        if type(body) is Spawned and body.parent_id:
            link = {"parent": stream(body.parent_id), "child": event.stream}
            rows.insert(self.lineage, event.stream, link)
