"""Checks that the SQL projections agree with a rebuild, and with the aggregates."""

from functools import partial
from typing import Any

import orjson

from infra.simulation.checks.violations import PROJECTED, Violation
from infra.simulation.history import History
from tasktrail.adapters.server.registry import ENDPOINTS
from tasktrail.adapters.store.database import Store
from tasktrail.domain.access.callers import Caller
from tasktrail.domain.jobs import views
from tasktrail.domain.jobs.job import Job
from tasktrail.domain.tasks.task import Task
from tasktrail.projections.catalog import PROJECTIONS
from tasktrail.projections.engine import inspection
from tasktrail.projections.engine.generations import Generations
from tasktrail.projections.engine.lookups import run_lookup
from tasktrail.projections.engine.projector import Projector
from tasktrail.projections.engine.query_context import QueryContext

_AUDITOR = Caller("local", frozenset(["local"]), frozenset(["auditor"]))


class ProjectionChecks:
    def __init__(self, store: Store, history: History) -> None:
        self._history = history
        self._generations = Generations(store.generations.transactions, history.log)

    def compare_with_aggregates(self) -> None:
        Projector(self._generations, PROJECTIONS).catch_up()
        state = self._history.state
        rows = self._listed("job.list", "job_id")
        for job in self._history.all(Job):
            if job.stream in self._history.forgotten_streams:
                _require_equal(job.stream, rows.get(job.id), None)
                continue
            described = views.describe(job, partial(state.event, job.stream))
            _require_equal(job.stream, rows.get(job.id), _as_json(described))
        rows = self._listed("task.list", "task_id")
        activations = self._listed("activation.list", "task_id")
        for task in self._history.all(Task):
            row = rows.get(task.id)
            shown = row and (row["status"], row["instance_id"], row["activation_revision"])
            held = (task.status, task.armed and task.armed.id, task.revision)
            is_gone = task.deleted or task.stream in self._history.forgotten_streams
            _require_equal(task.stream, shown, None if is_gone else held)
            _require_equal(task.stream, task.id in activations, bool(task.due or task.listens_for))

    def compare_with_a_rebuild(self) -> None:
        if differences := inspection.verify(self._generations, PROJECTIONS).differences:
            raise Violation(PROJECTED, differences[0])

    def _listed(self, name: str, key: str) -> dict[str, Any]:
        lookup, log = ENDPOINTS[f"query.{name}"], self._history.log
        context = QueryContext(_AUDITOR, log, log.log_id, 0, 0)
        page, _ = run_lookup(self._generations, lookup, lookup.message(limit=1000), context)
        return {item[key]: item for item in _as_json(page)["items"]}


def _as_json(view: Any) -> Any:
    return orjson.loads(orjson.dumps(view))


def _require_equal(stream: str, projected: Any, held: Any) -> None:
    if projected != held:
        raise Violation(PROJECTED, f"{stream} is projected as {projected}, and is {held}")
