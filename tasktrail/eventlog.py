"""Read and follow Tasktrail's log with the `eventsourcing` library."""

from tasktrail.adapters.store.following import LoggedEvent, TasktrailLog

__all__ = ["LoggedEvent", "TasktrailLog"]
