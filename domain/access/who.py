"""Who may send a command or a query. Each declares one of these."""

from dataclasses import dataclass

from tasktrail.domain.access.callers import Role


@dataclass(frozen=True, kw_only=True)
class Who:
    """A `role` is checked before the handler runs. Without one, the handler does the check."""

    description: str
    """The words that the reference shows."""
    role: Role | None = None
    admits_strangers: bool = False
    """True if any principal gets an answer, which is then only about its own things."""


ADMIN = Who(description="An admin", role="admin")
AUDITOR = Who(description="An auditor", role="auditor")
ERASER = Who(description="An eraser", role="eraser")
WORKER = Who(description="A worker", role="worker")

ANYONE = Who(description="Anyone, for itself or for one of its teams", admits_strangers=True)
ANY_READER = Who(
    description="Anyone. The answer holds only what the caller may read", admits_strangers=True
)
READER = Who(description="Whoever may read what it names")
ERASER_OR_AUDITOR = Who(description="An eraser or an auditor")
OWNER = Who(description="The owner of what it names, or an admin")
WORKER_OR_CLIENT = Who(description="A worker, or a client for the tools that it offers")
LEASE_READER = Who(description="The holder of the job's lease")
"""For queries that a job makes under its lease. The server checks the lease in the message."""
SERVER = Who(description="Only the server itself")
