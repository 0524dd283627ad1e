"""The reactions to each type of event.

A reaction runs in the same unit as its event, so a crash can never store one without the other. The
functions' names are stored when a reaction is parked, so they must not change.
"""

from tasktrail.commands.engine.staging import Reactions
from tasktrail.commands.jobs import reactions as jobs
from tasktrail.commands.tasks import run_end
from tasktrail.commands.trees import reactions as trees
from tasktrail.domain.jobs import events as job
from tasktrail.domain.jobs.handlers import HandlerRegistered
from tasktrail.domain.trees import events as tree

_JOB_ENDED = [jobs.wake_waiters, jobs.admit_from_batch, run_end.end_run_of_job]

REACTIONS: Reactions = {
    job.Succeeded: _JOB_ENDED,
    job.Failed: [*_JOB_ENDED, trees.close_call],
    job.Cancelled: [*_JOB_ENDED, trees.close_call, trees.cancel_started_trees],
    job.WaitStarted: [trees.note_open_wait],
    HandlerRegistered: [trees.start_stalled_calls],
    tree.CallOpened: [trees.advance_tree],
    tree.CallEnded: [trees.advance_tree],
    tree.TurnEnded: [trees.wake_tree_waiters],
    tree.Finished: [trees.wake_tree_waiters, run_end.end_run_of_tree],
}
