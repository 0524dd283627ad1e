"""The projections of tasks, and the queries on them by wire name."""

from tasktrail.domain.jobs.outbound import SendInfo
from tasktrail.domain.projections.views import Figure
from tasktrail.domain.tasks import views
from tasktrail.domain.wire.messages import Page
from tasktrail.projections.engine.projection import Projection
from tasktrail.projections.engine.reading import Lookup
from tasktrail.projections.jobs import outbound
from tasktrail.projections.tasks import activations, queries, records, runs
from tasktrail.projections.tasks.tasks import Tasks

_TASKS, _ACTIVATIONS = (Tasks,), (activations.Activations,)
_RUNS, _SENDS = (runs.Runs,), (outbound.OutboundOperations,)
_Figures = Page[Figure]

PROJECTIONS: list[type[Projection]] = [*_TASKS, *_ACTIVATIONS, *_RUNS, *_SENDS]

QUERIES = [
    Lookup("task.get", queries.GetTask, views.TaskInfo, queries.get_task, _TASKS),
    Lookup("task.list", queries.ListTasks, Page[views.TaskInfo], queries.list_tasks, _TASKS),
    Lookup("task.aggregate", queries.MeasureTasks, _Figures, queries.measure_tasks, _TASKS),
    Lookup(
        "task.instances",
        queries.ListInstances,
        Page[views.InstanceInfo],
        queries.list_instances,
        _TASKS,
    ),
    Lookup(
        "task.preview",
        queries.Preview,
        Page[str],
        queries.preview,
        also_reads=lambda query: _TASKS if query.task_id else (),
    ),
    Lookup(
        "activation.list",
        activations.ListActivations,
        Page[views.ActivationInfo],
        activations.list_activations,
        _ACTIVATIONS,
    ),
    Lookup(
        "activation.aggregate",
        activations.MeasureActivations,
        _Figures,
        activations.measure_activations,
        _ACTIVATIONS,
    ),
    Lookup("run.get", runs.GetRun, views.RunInfo, runs.get_run, _RUNS),
    Lookup("run.list", runs.ListRuns, Page[views.RunInfo], runs.list_runs, _RUNS),
    Lookup("run.aggregate", runs.MeasureRuns, _Figures, runs.measure_runs, _RUNS),
    Lookup("outbound.list", outbound.ListSends, Page[SendInfo], outbound.list_sends, _SENDS),
    Lookup("outbound.aggregate", outbound.MeasureSends, _Figures, outbound.measure_sends, _SENDS),
    Lookup("contact.get", queries.GetContact, views.ContactInfo, queries.get_contact, _TASKS),
    Lookup(
        "contact.list", queries.ListContacts, Page[views.ContactInfo], queries.list_contacts, _TASKS
    ),
    Lookup("function.get", records.GetFunction, views.FunctionInfo, records.get_function),
    Lookup("lease.run", records.ReadRun, views.RunContext, records.read_run),
]
