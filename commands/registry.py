"""Everything that the writer decides, by wire name."""

from tasktrail.commands.access import quotas, roles, tokens
from tasktrail.commands.engine import parking
from tasktrail.commands.engine.requests import Decision
from tasktrail.commands.jobs import (
    control,
    expiry,
    notes,
    outbound,
    retrying,
    running,
    signals,
    spawning,
    usage,
    versions,
    waits,
    workers,
)
from tasktrail.commands.jobs.guards import reads_job
from tasktrail.commands.jobs.journaling import journaled
from tasktrail.commands.tasks import from_jobs
from tasktrail.commands.tasks import registry as tasks
from tasktrail.commands.trees import registry as trees
from tasktrail.domain.access.quotas import QuotaInfo
from tasktrail.domain.access.tokens import TokenInfo
from tasktrail.domain.jobs.views import JobInfo
from tasktrail.domain.wire.messages import Done, Page

_KEYED_CALLS = [
    Decision(
        "lease.complete_step", running.CompleteStep, running.StepRecorded, running.complete_step
    ),
    Decision("lease.fail_step", running.FailStep, running.StepRecorded, running.fail_step),
    Decision("lease.spawn", spawning.SpawnChild, spawning.SpawnResult, spawning.spawn_child),
    Decision(
        "lease.spawn_children",
        spawning.SpawnChildren,
        spawning.BatchStarted,
        spawning.spawn_children,
    ),
    Decision("lease.cancel", control.CancelFromJob, control.Cancellation, control.cancel_from_job),
    Decision("lease.sleep", waits.Sleep, waits.WaitAnswer, waits.sleep),
    Decision("lease.wait_for_signal", waits.WaitForSignal, waits.WaitAnswer, waits.wait_for_signal),
    Decision(
        "lease.wait_for_dependencies",
        waits.WaitForDependencies,
        waits.WaitAnswer,
        waits.wait_for_dependencies,
    ),
    Decision("lease.now", waits.RecordTime, waits.WaitAnswer, waits.record_time),
    Decision("lease.patch", notes.DecidePatch, waits.WaitAnswer, notes.decide_patch),
    Decision("lease.note", notes.RecordNotes, Done, notes.record_notes),
    Decision("lease.suspend", waits.Suspend, waits.Suspension, waits.suspend_job),
    Decision("lease.reserve_send", outbound.ReserveSend, outbound.Reservation, outbound.reserve),
    Decision("lease.record_send", outbound.RecordSend, Done, outbound.record),
    Decision("lease.command", from_jobs.CommandFromJob, from_jobs.CommandResult, from_jobs.send),
    *trees.KEYED_CALLS,
]

COMMANDS = [
    Decision(
        "job.spawn", spawning.Spawn, spawning.SpawnResult, spawning.spawn, spawning.reads_for_spawn
    ),
    Decision("job.retry", retrying.RetryJob, spawning.SpawnResult, retrying.retry, retrying.reads),
    Decision("job.cancel", control.Cancel, control.Cancellation, control.cancel, reads_job),
    Decision("job.signal", signals.SendSignal, Done, signals.signal, reads_job),
    Decision("job.pause", control.Pause, Done, control.pause, reads_job),
    Decision("job.resume", control.Resume, Done, control.resume, reads_job),
    Decision(
        "job.move", versions.MoveJobs, versions.JobsMoved, versions.move, versions.reads_for_move
    ),
    Decision("handler.register", workers.Register, Done, workers.register),
    Decision("worker.claim", workers.Claim, workers.Claims, workers.claim, may_hold=True),
    Decision("worker.leave", workers.Leave, Done, workers.leave),
    Decision("handler.rollback", versions.RollBack, Done, versions.roll_back),
    *map(journaled, _KEYED_CALLS),
    Decision("lease.record_input", running.RecordInput, Done, running.record_input),
    Decision("lease.wake", waits.Wake, Done, waits.wake),
    Decision("lease.continue", running.Continue, running.LeaseEnded, running.continue_as_new),
    Decision("lease.succeed", running.Succeed, running.LeaseEnded, running.succeed),
    Decision("lease.fail", running.Fail, running.LeaseEnded, running.fail),
    Decision("lease.release", running.Release, running.LeaseEnded, running.release),
    Decision("lease.record_usage", usage.RecordUsage, Done, usage.record, usage.reads),
    Decision("outbound.settle", outbound.Settle, Done, outbound.settle),
    *trees.COMMANDS,
    *tasks.OPEN_TO_JOBS,
    *tasks.CLOSED_TO_JOBS,
    Decision("role.grant", roles.GrantRole, Done, roles.grant_role),
    Decision("role.revoke", roles.RevokeRole, Done, roles.revoke_role),
    Decision("team.add_member", roles.AddMember, Done, roles.add_member),
    Decision("team.remove_member", roles.RemoveMember, Done, roles.remove_member),
    Decision("token.add", tokens.AddToken, TokenInfo, tokens.add),
    Decision("token.revoke", tokens.RevokeToken, Done, tokens.revoke),
    Decision("quota.set", quotas.SetQuota, QuotaInfo, quotas.set_quota),
    Decision("parked.retry", parking.RetryParked, Done, parking.retry_parked),
]

# Answered from the writer's memory, so that the end of a job is pushed by its own commit.
QUERIES = [
    Decision(
        "job.wait", control.WaitForJob, JobInfo, control.wait_for_job, reads_job, may_hold=True
    ),
    Decision("job.limit", control.GetLimit, control.JobLimit, control.limit_on_job, reads_job),
    Decision("lease.unread", signals.GetUnread, signals.Unread, signals.unread),
    Decision("quota.list", quotas.ListQuotas, Page[QuotaInfo], quotas.list_quotas),
    *trees.QUERIES,
    *tasks.QUERIES,
    Decision("parked.list", parking.ListParked, Page[parking.ParkedInfo], parking.list_parked),
]

# Only the server itself sends these.
APPOINT_FIRST_ADMIN = Decision("serve", roles.AppointFirstAdmin, Done, roles.appoint_first_admin)
ADD_SIGN_IN_LINK = Decision("serve", tokens.AddToken, TokenInfo, tokens.add_sign_in_link)
EXPIRE_LEASE = Decision("lease_expiry", expiry.LostLease, Done, expiry.expire)
TIME_OUT = Decision("timer", expiry.TimeOut, Done, expiry.time_out)
