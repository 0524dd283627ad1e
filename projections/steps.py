"""The steps projection, and the query `job.steps`."""

from typing import Any

import orjson
from sqlalchemy import Column, Text, select
from sqlalchemy import Row as StoredRow

from tasktrail.domain.events import Event
from tasktrail.domain.jobs import events as e
from tasktrail.domain.jobs import views
from tasktrail.domain.jobs.job import derived_id
from tasktrail.domain.messages import ListQuery, Name
from tasktrail.domain.paging import numeric_cursor, page
from tasktrail.domain.times import rfc3339
from tasktrail.projections.jobs import Jobs
from tasktrail.projections.projection import Int64, Key, Projection, Rows, as_json
from tasktrail.projections.reading import Reading


class Steps(Projection):
    name = "steps"
    version = 1
    follows = frozenset({"job"})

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
            indexes=[["job_id", "position"]],
        )

    def apply(self, rows: Rows, event: Event) -> None:
        body = event.body
        if isinstance(body, e.StepCompleted):
            status, outcome = (
                "completed",
                {"output": body.output, "output_blob": views.blob_ref(event)},
            )
        elif isinstance(body, e.Kept) and body.kind == "step":
            kept = {"output": body.value, "output_blob": views.blob_ref(event), "kept": True}
            status, outcome = "completed", kept
            if body.error:
                status, outcome = "failed", {"error": body.error.model_dump(), "kept": True}
        elif isinstance(body, e.StepAttemptFailed):
            status, outcome = (
                "failed" if body.final else "retrying",
                {"error": body.error.model_dump()},
            )
        else:
            return
        job_id, attempt = event.subject, body.attempt or 1
        step_id = derived_id("step", job_id, body.key, body.version or "")
        latest = {
            "status": status,
            "attempt": attempt,
            "at": event.at,
            "outcome": as_json(outcome),
        }
        if attempt > 1 and not isinstance(body, e.Kept):
            rows.update(self.steps, step_id, latest)
        else:
            first = {
                "job_id": job_id,
                "position": event.position,
                "key": body.key,
                "version": body.version,
            }
            rows.insert(self.steps, step_id, {"step_id": step_id, **first, **latest})


class ListSteps(ListQuery):
    """A job's steps, in the order in which they first had an outcome."""

    job_id: Name


def list_steps(reading: Reading, query: ListSteps) -> views.View:
    jobs, steps = reading.projection(Jobs).jobs, reading.projection(Steps).steps
    job = select(jobs.c.job_id).where(jobs.c.job_id == query.job_id, reading.visible(jobs.c.owner))
    if reading.connection.execute(job).first() is None:
        raise views.no_such_job(query.job_id)
    wanted = steps.select().filter_by(job_id=query.job_id)
    rows = reading.scan(wanted, steps.c.position, numeric_cursor(query.cursor))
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
    }
