"""Checks on jobs that have several open waits: waking, signals and abandoned calls."""

from collections import defaultdict

from infra.simulation.checks.violations import (
    ABANDONED,
    CAN_WAKE,
    FULL_BACKOFF,
    READ_ONCE,
    RIGHT_WAIT,
    Violation,
)
from infra.simulation.history import History
from tasktrail.domain.jobs import events as jobs
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.log.events import Event

# After each batch


def waiting_jobs_can_wake(history: History) -> None:
    for job in history.live(Job):
        if job.status in ("suspended", "blocked") and not (job.waits or job.held):
            raise Violation(CAN_WAKE, f"{job.stream} is {job.status}, and waits for nothing")
        # A signal from a named sender never answers a later wait, so it may stay unread.
        unread = {name for name, _ in job.signals.values()} - job.asked_senders.keys()
        if any(wait.signal_name in unread for wait in job.open_waits):
            raise Violation(CAN_WAKE, f"{job.stream} waits for a signal that it has")


# Once the work has been drained


def jobs_wake_on_time(history: History) -> None:
    """A job wakes in the commit that resolves one of its waits, or else when its backoff ends."""
    suspended: set[str] = set()
    backoffs: dict[str, Event] = {}
    owed: set[str] = set()
    for event in history.events:
        job_id = event.subject
        match body := event.body:
            case jobs.Suspended():
                suspended.add(job_id)
            case jobs.WaitStarted(kind="retry", key=None):
                backoffs[job_id] = event
            case jobs.WaitResolved():
                if (began := backoffs.get(job_id)) and began.version == body.asked_version:
                    del backoffs[job_id]
                    if event.at < began.body.until:
                        raise Violation(FULL_BACKOFF, f"that of {event.stream} ended early")
                if job_id in suspended and job_id not in backoffs:
                    owed.add(job_id)
            case jobs.Queued():
                if job_id in backoffs:
                    raise Violation(FULL_BACKOFF, f"{event.stream} was queued during it")
                suspended.discard(job_id)
                owed.discard(job_id)
            case _ if owed and event.name == "log.sealed":
                raise Violation(CAN_WAKE, f"these were not woken: {sorted(owed)}")


def signals_are_read_once(history: History) -> None:
    """A signal can be read again only after the wait that read it has been abandoned."""
    readers: dict[tuple[str, int], tuple[int, str]] = {}
    for (job_id, round), event in history.in_rounds("job.wait_resolved", "job.call_abandoned"):
        match body := event.body:
            case jobs.WaitResolved(signal_version=int(version)):
                if (job_id, version) in readers:
                    raise Violation(READ_ONCE, f"{event.stream} has read {version} again")
                readers[job_id, version] = round, body.key
            case jobs.CallAbandoned(returned=jobs.ReturnedSignal(version=version)):
                if readers.pop((job_id, version), None) != (round, body.key):
                    raise Violation(READ_ONCE, f"{event.stream} gave back {version} unread")


def signals_reach_their_waits(history: History) -> None:
    """A signal that names a wait, or comes from a named sender, answers at once or is refused."""
    asked: dict[tuple[str, str], set[str]] = defaultdict(set)
    sent: dict[tuple[str, int], Event] = {}
    waits: dict[tuple[str, int], jobs.WaitStarted] = {}
    unanswered: set[tuple[str, int]] = set()
    for event in history.named("job.wait_started", "job.signalled", "job.wait_resolved"):
        job_id = event.subject
        match body := event.body:
            case jobs.WaitStarted(name=str(name)):
                waits[job_id, event.version] = body
                asked[job_id, name].update(body.senders or ())
            case jobs.Signalled():
                sent[job_id, event.version] = event
                if body.wait_key or event.principal in asked[job_id, body.name]:
                    unanswered.add((job_id, event.version))
            case jobs.WaitResolved(signal_version=int(version)):
                wait, signal = waits[job_id, body.asked_version], sent[job_id, version]
                if (
                    signal.body.name != wait.name
                    or signal.body.wait_key not in (None, wait.key)
                    or (wait.senders and signal.principal not in wait.senders)
                ):
                    raise Violation(RIGHT_WAIT, f"{signal} has answered {wait}")
                if event.version == version + 1:
                    unanswered.discard((job_id, version))
    if unanswered:
        raise Violation(RIGHT_WAIT, f"these answers were kept: {sorted(unanswered)[:3]}")


def abandoned_calls_stay_so(history: History) -> None:
    abandoned = set()
    names = ("call_abandoned", "step_completed", "step_failed", "wait_started", "wait_resolved")
    for round, event in history.in_rounds(*(f"job.{name}" for name in names)):
        body = event.body
        if isinstance(body, jobs.CallAbandoned):
            abandoned.add((round, body.call, body.key))
            continue
        # The backoff of a step has the step's key.
        is_wait = isinstance(body, jobs.WaitStarted | jobs.WaitResolved) and body.kind != "retry"
        call = (round, "wait" if is_wait else "step", body.key)
        if call in abandoned and getattr(body, "outcome", None) != "abandoned":
            raise Violation(ABANDONED, event)
