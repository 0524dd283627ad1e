"""The built-in projections."""

from collections.abc import Sequence

from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.projections.audit.index import AuditIndex
from tasktrail.projections.engine.memory import Memory
from tasktrail.projections.engine.projection import Projection
from tasktrail.projections.jobs.handlers import CurrentRegistrations, Handlers
from tasktrail.projections.jobs.jobs import Jobs
from tasktrail.projections.jobs.outbound import OutboundOperations
from tasktrail.projections.jobs.steps import Steps
from tasktrail.projections.tasks.activations import Activations
from tasktrail.projections.tasks.runs import Runs
from tasktrail.projections.tasks.tasks import Tasks
from tasktrail.projections.threads.threads import Threads
from tasktrail.projections.trees.index import ContextIndex
from tasktrail.projections.trees.recent import RecentTrees
from tasktrail.projections.trees.states import Trees
from tasktrail.projections.usage.usage import Usage

PROJECTIONS: list[type[Projection]] = [
    Jobs,
    Steps,
    Handlers,
    Trees,
    ContextIndex,
    Tasks,
    Activations,
    Runs,
    OutboundOperations,
    Threads,
    Usage,
    AuditIndex,
]
MEMORIES: list[type[Memory]] = [RecentTrees, CurrentRegistrations]
RESERVED_NAMES = [*(kind.name for kind in PROJECTIONS), "search"]


def named(names: Sequence[str] | None, among: Sequence[type[Projection]]) -> list[type[Projection]]:
    """Return the projections with these names, or all of them if no name is given."""
    known = {kind.name: kind for kind in among}
    for name in names or ():
        if name not in known:
            message = f"there is no projection {name!r}; there are {', '.join(known)}"
            raise TasktrailError("not_found", message, "names")
    return [known[name] for name in dict.fromkeys(names or known)]
