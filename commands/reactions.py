"""What follows from what. A reaction runs in the unit of its event, so no crash parts the two."""

from tasktrail.commands.jobs import reactions as jobs
from tasktrail.commands.staging import Reactions
from tasktrail.domain.jobs import events as e

REACTIONS: Reactions = {
    e.Succeeded: [jobs.wake_waiters, jobs.admit_from_batch],
    e.Failed: [jobs.wake_waiters, jobs.admit_from_batch],
    e.Cancelled: [jobs.wake_waiters, jobs.admit_from_batch],
}
