"""The reactions to each type of event.

A reaction runs in the same unit as its event, so a crash can never store one without the other. The
functions' names are stored when a reaction is parked, so they must not change.
"""

from tasktrail.commands.engine.staging import Reactions
from tasktrail.commands.jobs import reactions as jobs
from tasktrail.commands.tasks import run_end
from tasktrail.commands.trees import reactions as trees
from tasktrail.commands.trees.replays.turns import continue_replay
from tasktrail.commands.usage import lost_calls, waiting
from tasktrail.domain.jobs import events as job
from tasktrail.domain.jobs.handlers import HandlerRegistered
from tasktrail.domain.trees import events as tree
from tasktrail.domain.usage import budgets, prices

_MAY_FREE_ROOM = [waiting.serve_budget_lines]
"""For every event that can end or shrink a reservation, or end a wait for one."""
_LEASE_ENDED = [lost_calls.charge_lost_calls, *_MAY_FREE_ROOM]
_JOB_ENDED = [jobs.wake_waiters, jobs.admit_from_batch, run_end.end_run_of_job, *_LEASE_ENDED]

REACTIONS: Reactions = {
    job.Succeeded: _JOB_ENDED,
    job.Failed: [*_JOB_ENDED, trees.close_call],
    job.Cancelled: [*_JOB_ENDED, trees.close_call, trees.cancel_started_trees],
    job.WaitStarted: [trees.note_open_wait],
    job.BudgetReserved: _MAY_FREE_ROOM,
    job.ReservationEnded: _MAY_FREE_ROOM,
    job.StepCompleted: _MAY_FREE_ROOM,
    job.StepAttemptFailed: _MAY_FREE_ROOM,
    job.CallAbandoned: _MAY_FREE_ROOM,
    job.CallRefused: _MAY_FREE_ROOM,
    job.WaitResolved: _MAY_FREE_ROOM,
    job.Suspended: _LEASE_ENDED,
    job.Released: _LEASE_ENDED,
    job.LeaseExpired: _LEASE_ENDED,
    job.Paused: _MAY_FREE_ROOM,
    budgets.BudgetSet: [waiting.reconsider_for_budget],
    budgets.BudgetRemoved: [waiting.reconsider_for_budget],
    prices.PriceSet: [waiting.reconsider_for_price],
    prices.PriceRemoved: [waiting.reconsider_for_price],
    HandlerRegistered: [trees.start_stalled_calls],
    tree.CallOpened: [trees.advance_tree],
    tree.CallEnded: [trees.advance_tree],
    tree.TurnEnded: [trees.wake_tree_waiters],
    # A replay goes on first, so that nobody is woken between two of its turns.
    tree.Finished: [continue_replay, trees.wake_tree_waiters, run_end.end_run_of_tree],
}
