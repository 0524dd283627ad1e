"""The usage projection: one row for each model call."""

from collections.abc import Sequence

from sqlalchemy import Column, Connection, Text

from tasktrail.domain.access.callers import destination_of
from tasktrail.domain.log.events import Event
from tasktrail.domain.tasks.inbound import TokenUsed
from tasktrail.domain.tasks.run import instance_of
from tasktrail.domain.usage.usage import UsageRecorded
from tasktrail.domain.wire import times
from tasktrail.projections.engine import filtering
from tasktrail.projections.engine.filtering import field
from tasktrail.projections.engine.projection import (
    Int64,
    Key,
    Projection,
    RowChanges,
    as_json,
    restriction_text,
)

TOKENS = (
    "input_tokens",
    "output_tokens",
    "cached_tokens",
    "cache_write_tokens",
    "reasoning_tokens",
)


class Usage(Projection):
    name = "usage"
    version = 4
    follows = frozenset({"usage", "inbound"})
    keeps = frozenset({UsageRecorded.event_name, TokenUsed.event_name})
    sees_kept = True
    hides = True

    def define(self) -> None:
        self.calls = self.table(
            "usage",
            Column("position", Int64, primary_key=True),
            *map(
                field, ("model", "job_id", "tree_id", "run_key", "task_id", "owner", "destination")
            ),
            *(field(name, "integer") for name in TOKENS),
            field("cost", "money"),
            field("price_source"),
            field("at", "time"),
            field("day"),
            field("judge"),
            Column("inbound_id", Key),
            Column("tags", Text),
            Column("restriction", Text),
            indexes=[["tree_id"], ["run_key"], ["task_id"], ["inbound_id"], ["owner", "position"]],
        )
        self.tags = self.table(
            "usage_tags",
            Column("position", Int64, primary_key=True),
            Column("name", Key, primary_key=True),
            Column("value", Key, nullable=False),
        )

    def apply(self, rows: RowChanges, event: Event) -> None:
        if type(body := event.body) is UsageRecorded:
            rows.insert_partial(
                self.calls,
                event.position,
                **body.model_dump(exclude={"cost_nanos", "rates"}),
                cost=body.cost_nanos,
                task_id=body.run_key and instance_of(body.run_key)[0],
                owner=event.owner,
                restriction=restriction_text(event.restriction),
                destination=destination_of(event.owner or ""),
                at=event.at,
                day=times.to_datetime(event.at).date().isoformat(),
                tags=filtering.tags_text(event.tags),
            )
            for name, value in event.tags.items():
                row = {"position": event.position, "name": name, "value": as_json(value)}
                rows.insert(self.tags, (event.position, name), row)

    def project(self, connection: Connection, events: Sequence[Event]) -> None:
        """Also charge a judge's model calls to the first run that it starts for the message."""
        super().project(connection, events)
        firsts: dict[tuple[str, str], TokenUsed] = {}
        for event in events:
            if type(body := event.body) is TokenUsed and body.judge:
                firsts.setdefault((event.subject, body.judge), body)
        if not firsts:
            return
        # One read for the batch, since the scratch tables of `verify` have no index.
        of_messages = self.calls.c.inbound_id.in_(sorted({inbound_id for inbound_id, _ in firsts}))
        unassigned = self.calls.select().where(of_messages).filter_by(run_key=None)
        rows = RowChanges()
        for call in connection.execute(unassigned):
            if used := firsts.get((call.inbound_id, call.judge)):
                whose = {"run_key": used.run_key, "task_id": used.task_id}
                rows.update(self.calls, call.position, whose)
        rows.write(connection)
