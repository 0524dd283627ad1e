"""Count the jobs of each handler, with a projection of the eventsourcing library.

TASKTRAIL_DB=sqlite:///trail.db SQLITE_DBNAME=counts.db python -m examples.job_counts
"""

from contextlib import suppress

from eventsourcing.persistence import Tracking
from eventsourcing.projection import Projection, ProjectionRunner
from eventsourcing.sqlite import SQLiteTrackingRecorder

from tasktrail.eventlog import LoggedEvent, TasktrailLog


class JobCounts(SQLiteTrackingRecorder):
    """The view. It lives in a database of your own, with the position that it has reached."""

    def construct_create_table_statements(self) -> list[str]:
        table = "CREATE TABLE IF NOT EXISTS job_counts (handler TEXT PRIMARY KEY, jobs INTEGER)"
        return [*super().construct_create_table_statements(), table]

    def add_job(self, handler: str, tracking: Tracking) -> None:
        # The count and the position are saved together, so no job is counted twice.
        with self.datastore.transaction(commit=True) as cursor:
            self._insert_tracking(cursor, tracking)
            cursor.execute(
                "INSERT INTO job_counts VALUES (?, 1) ON CONFLICT DO UPDATE SET jobs = jobs + 1",
                [handler],
            )

    def by_handler(self) -> dict[str, int]:
        with self.datastore.transaction(commit=False) as cursor:
            cursor.execute("SELECT handler, jobs FROM job_counts ORDER BY handler")
            return dict(cursor.fetchall())


class CountJobs(Projection[JobCounts]):
    topics = ("job.spawned",)

    def process_event(self, event: LoggedEvent, tracking: Tracking) -> None:
        body = event.body or {}
        self.view.add_job(body["handler"], tracking)


def count_jobs(**env: str) -> ProjectionRunner[TasktrailLog, JobCounts]:
    """Start following in a thread. Settings that `env` leaves out come from the environment."""
    return ProjectionRunner(
        application_class=TasktrailLog,
        projection_class=CountJobs,
        view_class=JobCounts,
        env={"PERSISTENCE_MODULE": "eventsourcing.sqlite", **env},
    )


if __name__ == "__main__":
    with count_jobs() as runner, suppress(KeyboardInterrupt):
        while not runner.is_interrupted.wait(timeout=1):
            print(runner.view.by_handler(), flush=True)
