"""The steps projection, and the query `job.steps`."""

from collections.abc import Sequence
from typing import Any

import orjson
from sqlalchemy import Column, Connection, Text, select
from sqlalchemy import Row as StoredRow

from tasktrail.domain.access.who import READER
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs import views
from tasktrail.domain.jobs.events import TRANSITIONS
from tasktrail.domain.jobs.job import derived_id
from tasktrail.domain.log.events import Event
from tasktrail.domain.wire.messages import ListQuery, Name, Page
from tasktrail.domain.wire.paging import numeric_cursor, page
from tasktrail.domain.wire.times import rfc3339
from tasktrail.projections.engine import declare
from tasktrail.projections.engine.projection import Int64, Key, Projection, RowChanges, as_json
from tasktrail.projections.engine.query_context import QueryContext
from tasktrail.projections.jobs.jobs import Jobs

_STATUS_CHANGES = {e.Spawned, *(kind for kind, (_, status) in TRANSITIONS.items() if status)}


class Steps(Projection):
    name = "steps"
    version = 3
    follows = frozenset({"job"})
    hides = True

    def define(self) -> None:
        self.steps = self.table(
            "steps",
            Column("step_id", Key, primary_key=True),
            Column("job_id", Key, nullable=False),
            Column("position", Int64, nullable=False),
            Column("key", Text, nullable=False),
            Column("version", Text, nullable=False),
            Column("status", Text, nullable=False),
            Column("attempt", Int64, nullable=False),
            Column("at", Int64, nullable=False),
            Column("outcome", Text, nullable=False),
            indexes=[["job_id", "position"], ["position"]],
        )
        self.inputs = self.table(
            "step_inputs",
            Column("step_id", Key, primary_key=True),
            Column("job_id", Key, nullable=False),
            Column("input", Text, nullable=False),
            Column("position", Int64, nullable=False),
            indexes=[["job_id"], ["position"]],
        )

    def project(self, connection: Connection, events: Sequence[Event]) -> None:
        rows = RowChanges()
        for event in events:
            if type(event.body) is e.Continued:
                # A new round may use the same keys. The log still has the earlier rounds' steps.
                rows.write(connection)
                rows = RowChanges()
                for table in (self.steps, self.inputs):
                    connection.execute(table.delete().filter_by(job_id=event.subject))
            elif type(event.body) not in _STATUS_CHANGES:
                self.apply(rows, event)
        rows.write(connection)

    def apply(self, rows: RowChanges, event: Event) -> None:
        match body := event.body:
            case e.StepCompleted():
                output = {"output": body.output, "output_blob": views.blob_ref(event)}
                self._put(rows, event, body, "completed", body.attempt, output, body.attempt == 1)
            case e.StepAttemptFailed():
                status = "failed" if body.final else "retrying"
                failed = {"error": body.error.model_dump()}
                self._put(rows, event, body, status, body.attempt, failed, body.attempt == 1)
            case e.Kept(kind="step") if body.error:
                failure = {"error": body.error.model_dump(), "kept": True}
                self._put(rows, event, body, "failed", body.attempt or 1, failure, True)
            case e.Kept(kind="step"):
                kept = {"output": body.value, "output_blob": views.blob_ref(event), "kept": True}
                self._put(rows, event, body, "completed", body.attempt or 1, kept, True)
            case e.CallAbandoned(call="step"):
                self._put(rows, event, body, "abandoned", body.attempts or 1, {}, not body.attempts)
            case e.StepInputRecorded():
                step_id = derived_id("step", event.subject, body.key, body.version)
                input = as_json({"input": body.input, "input_blob": views.blob_ref(event)})
                row = {"step_id": step_id, "job_id": event.subject, "input": input}
                rows.insert(self.inputs, step_id, row | {"position": event.position})

    def _put(
        self,
        rows: RowChanges,
        event: Event,
        step: e.StepCompleted | e.StepAttemptFailed | e.Kept | e.CallAbandoned,
        status: str,
        attempt: int,
        outcome: views.View,
        is_first: bool,
    ) -> None:
        job_id, version = event.subject, step.version or ""
        step_id = derived_id("step", job_id, step.key, version)
        latest = {"status": status, "attempt": attempt, "at": event.at, "outcome": as_json(outcome)}
        if is_first:
            first = {
                "job_id": job_id,
                "position": event.position,
                "key": step.key,
                "version": version,
            }
            rows.insert(self.steps, step_id, {"step_id": step_id, **first, **latest})
        else:
            rows.update(self.steps, step_id, latest)


class ListSteps(ListQuery):
    """A job's steps in its present round, in the order in which they first had an outcome."""

    job_id: Name


@declare.query("job.steps", who=READER, returns=Page[views.StepInfo], reads=[Jobs, Steps])
def list_steps(context: QueryContext, query: ListSteps) -> views.View:
    jobs = context.projection(Jobs).jobs
    steps = context.projection(Steps).steps
    job = select(jobs.c.job_id).where(jobs.c.job_id == query.job_id, context.readable(jobs))
    if context.connection.execute(job).first() is None:
        raise views.no_such_job(query.job_id)
    inputs = context.projection(Steps).inputs
    input = select(inputs.c.input).where(inputs.c.step_id == steps.c.step_id).scalar_subquery()
    wanted = select(steps, input.label("input")).where(steps.c.job_id == query.job_id)
    rows = context.scan(wanted, steps.c.position, numeric_cursor(query.cursor))
    return page(((row.position, _view(row)) for row in rows), query.limit)


def _view(row: StoredRow[Any]) -> views.View:
    return {
        "key": row.key,
        "version": row.version,
        "status": row.status,
        "attempt": row.attempt,
        "at": rfc3339(row.at),
        "output": None,
        "output_blob": None,
        "error": None,
        "kept": False,
        **orjson.loads(row.outcome),
        **(orjson.loads(row.input) if row.input else {"input": None, "input_blob": None}),
    }
