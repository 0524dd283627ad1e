"""Every projection, and every query that reads the projections or the log, by wire name."""

from collections.abc import Sequence

from tasktrail.domain.audit.views import EventInfo, Head, Shown
from tasktrail.domain.jobs.journal import JournalEntry
from tasktrail.domain.jobs.usage import Usage
from tasktrail.domain.jobs.views import HandlerInfo, JobInfo, StepInfo
from tasktrail.domain.projections.views import Figure
from tasktrail.domain.wire.errors import TasktrailError
from tasktrail.domain.wire.messages import Page
from tasktrail.projections.audit import queries as audit
from tasktrail.projections.audit.index import AuditIndex
from tasktrail.projections.engine.projection import Projection
from tasktrail.projections.engine.reading import Lookup
from tasktrail.projections.jobs import (
    beginnings,
    graph,
    handlers,
    jobs,
    journals,
    stats,
    steps,
    usage,
)
from tasktrail.projections.tasks import registry as tasks
from tasktrail.projections.trees import registry as trees
from tasktrail.projections.trees.index import ContextIndex
from tasktrail.projections.trees.states import Trees

PROJECTIONS: list[type[Projection]] = [
    jobs.Jobs,
    steps.Steps,
    handlers.Handlers,
    Trees,
    ContextIndex,
    *tasks.PROJECTIONS,
    usage.Usage,
    AuditIndex,
]
RESERVED_NAMES = [*(kind.name for kind in PROJECTIONS), "search"]
_JOBS_AND_HISTORY = (jobs.Jobs, AuditIndex)

QUERIES = [
    Lookup("job.get", jobs.GetJob, JobInfo, jobs.get_job, (jobs.Jobs,)),
    Lookup("job.list", jobs.ListJobs, Page[JobInfo], jobs.list_jobs, (jobs.Jobs,)),
    Lookup(
        "job.steps", steps.ListSteps, Page[StepInfo], steps.list_steps, (jobs.Jobs, steps.Steps)
    ),
    Lookup("job.graph", graph.GetGraph, graph.Graph, graph.get_graph, _JOBS_AND_HISTORY),
    Lookup(
        "job.stats",
        stats.GetJobStats,
        stats.JobStats,
        stats.get_stats,
        _JOBS_AND_HISTORY,
    ),
    Lookup(
        "handler.list",
        handlers.ListHandlers,
        Page[HandlerInfo],
        handlers.list_handlers,
        (handlers.Handlers, jobs.Jobs),
    ),
    Lookup("lease.journal", journals.ReadJournal, Page[JournalEntry], journals.read_journal),
    Lookup(
        "lease.results", journals.ReadResults, Page[journals.AliasedResult], journals.read_results
    ),
    Lookup("job.beginning", beginnings.GetBeginning, beginnings.Beginning, beginnings.get),
    Lookup("job.journal", journals.GetJournal, Page[JournalEntry], journals.get_journal),
    Lookup("job.results", journals.GetResults, Page[journals.AliasedResult], journals.get_results),
    *trees.QUERIES,
    *tasks.QUERIES,
    Lookup("usage.get", usage.GetUsage, Usage, usage.get_usage, (usage.Usage,)),
    Lookup(
        "usage.aggregate", usage.MeasureUsage, Page[Figure], usage.measure_usage, (usage.Usage,)
    ),
    Lookup("audit.log", audit.ReadLog, Page[EventInfo], audit.read_log, (AuditIndex,)),
    Lookup("audit.why", audit.Why, Page[EventInfo], audit.why),
    Lookup("audit.show", audit.Show, Shown, audit.show),
    Lookup("audit.head", audit.GetHead, Head, audit.head),
]


def named(names: Sequence[str] | None, among: Sequence[type[Projection]]) -> list[type[Projection]]:
    """These projections, or all of them."""
    known = {kind.name: kind for kind in among}
    for name in names or ():
        if name not in known:
            message = f"there is no projection {name!r}; there are {', '.join(known)}"
            raise TasktrailError("not_found", message, "names")
    return [known[name] for name in dict.fromkeys(names or known)]
