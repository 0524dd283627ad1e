"""The audit index: where to find events by subject, principal, type, time, cause and tag."""

from sqlalchemy import Column, Text

from tasktrail.domain.jobs.events import Spawned
from tasktrail.domain.jobs.job import stream
from tasktrail.domain.jobs.outbound import Reserved
from tasktrail.domain.log.chain import Sealed
from tasktrail.domain.log.events import Event
from tasktrail.domain.log.receipts import CommandAccepted
from tasktrail.domain.tasks import run, task
from tasktrail.domain.trees import node, tree
from tasktrail.domain.trees.events import Created, Grew
from tasktrail.domain.usage.usage import UsageRecorded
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
    version = 3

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
            Column("parent", Key, primary_key=True),
            Column("child", Key, primary_key=True),
        )

    def apply(self, rows: RowChanges, event: Event) -> None:
        body, position = event.body, event.position
        if type(body) in BOOKKEEPING:
            return
        row = {
            "position": position,
            "stream": subject_stream(event.stream),
            "type": body.event_name,
            "principal": event.principal,
            "owner": event.owner,
            "restriction": event.restriction and restriction_text(event.restriction),
            "at": event.at,
            "cause": event.cause,
        }
        rows.insert(self.events, position, row)
        if event.tags:
            rows.insert_tags(self.tags, event)
        if event.version == 1 and (parent := _started_by(event)):
            rows.insert(self.lineage, event.stream, {"parent": parent, "child": event.stream})


def subject_stream(name: str) -> str:
    """Return the stream under which the index lists this stream's events.

    That is the tree for a node, the task for a firing, and the job for a call's preparation.
    """
    if name.startswith("job/"):
        return name
    if name.startswith("activation/"):
        return task.stream(name.split("/")[1])
    if name.startswith("node/"):
        return tree.stream(node.identity(name)[0])
    if name.startswith("call/"):
        return stream(name.removeprefix("call/"))
    return name


def _started_by(event: Event) -> str | None:
    match body := event.body:
        case Spawned(parent_id=str(job_id)) | Created(parent_job_id=str(job_id)):
            return stream(job_id)
        case Created(scope=str(scope)):
            return scope
        case run.Started():
            return task.stream(body.task_id)
        case Reserved() | UsageRecorded():
            return stream(body.job_id)
        case Spawned(origin=str(origin)):
            return subject_stream(origin)
    return None
