"""What handlers and clients raise and catch."""

from tasktrail.domain.jobs.views import ErrorInfo, JobInfo, JobResult
from tasktrail.domain.tasks.views import RunInfo
from tasktrail.domain.trees.views import Turn


class NonRetryable(Exception):
    """Raise it, or a subclass, to fail a step or a job at once, whatever its retry policy."""


class Unrecoverable(NonRetryable):
    """Raise it in a tool to end its chain with an `error` node and no call of the entry node."""


class StepFailed(Exception):
    """A step has used up its attempts. It is raised again on each re-entry."""

    def __init__(self, key: str, attempts: int, error: ErrorInfo) -> None:
        super().__init__(key, attempts, error)
        self.key = key
        self.attempts = attempts
        self.error = error

    def __str__(self) -> str:
        return f"step {self.key!r} failed in attempt {self.attempts}: {self.error.message}"


class BudgetExhausted(NonRetryable):
    """A budget has refused a step, so its callback has not run. It is raised again on re-entry.

    `reason` is `budget_exhausted`, or `no_price` if a cost budget cannot count the model's calls.
    """

    def __init__(self, key: str, message: str, reason: str) -> None:
        super().__init__(key, message, reason)
        self.key = key
        self.message = message
        self.reason = reason

    def __str__(self) -> str:
        return self.message


class DependencyFailed(Exception):
    """A join cannot succeed. `alias` and `result` are of the job whose end decided that."""

    def __init__(self, alias: str, result: JobResult) -> None:
        super().__init__(alias, result)
        self.alias = alias
        self.result = result

    def __str__(self) -> str:
        return f"dependency {self.alias!r}: {_ending(self.result)}"


class SignalTimeout(Exception):
    """No signal came in time."""


class SendFailed(NonRetryable):
    """The one attempt of `send_once` has failed. It is raised again on each later call."""

    def __init__(self, key: str, error: ErrorInfo) -> None:
        super().__init__(key, error)
        self.key = key
        self.error = error

    def __str__(self) -> str:
        return f"send {self.key!r} failed: {self.error.message}"


class SendPending(NonRetryable):
    """A send was reserved and never recorded, so it may or may not have gone out."""

    def __init__(self, key: str, send_id: str) -> None:
        super().__init__(key, send_id)
        self.key = key
        self.send_id = send_id

    def __str__(self) -> str:
        return (
            f"send {self.key!r} may or may not have gone out; find out, and record it with "
            f"outbound.settle for send_id {self.send_id}"
        )


class JobFailed(Exception):
    """The job whose result was asked for has failed or was cancelled; `job.status` says which."""

    def __init__(self, job: JobInfo) -> None:
        super().__init__(job)
        self.job = job

    def __str__(self) -> str:
        return _ending(self.job)


class RunFailed(Exception):
    """The run whose result was asked for has failed or was cancelled; `run.state` says which."""

    def __init__(self, run: RunInfo) -> None:
        super().__init__(run)
        self.run = run

    def __str__(self) -> str:
        verb = "was" if self.run.state == "cancelled" else "failed:"
        return f"run {self.run.run_key} {verb} {self.run.error.message if self.run.error else ''}"


class TurnFailed(Exception):
    """A request has ended without an answer; `turn.status` says how."""

    def __init__(self, turn: Turn) -> None:
        super().__init__(turn)
        self.turn = turn

    def __str__(self) -> str:
        error = self.turn.answer.content.data if self.turn.answer else None
        cause = error.get("message") if isinstance(error, dict) else error
        return f"tree {self.turn.tree_id} has no answer: {cause or self.turn.status}"


class SubprocessEnded(NonRetryable):
    """The subprocess of an offline run has ended before the run."""


def _ending(result: JobResult) -> str:
    message = result.error.message if result.error else ""
    verb = "was" if result.status == "cancelled" else "failed:"
    return f"job {result.job_id} {verb} {message}"
