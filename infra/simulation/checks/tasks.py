"""Checks on the runs that tasks start."""

from infra.simulation.checks.violations import ONE_RUN, require_pairs, require_unique, subjects_of
from infra.simulation.history import History
from tasktrail.domain.tasks import events as tasks
from tasktrail.domain.tasks.definition import TIMING


def slots_run_once(history: History) -> None:
    """Each slot starts at most one run.

    A slot is a time in a task's series, and stays the same slot if its instance is moved. A change
    to the task's timing starts a new series.
    """
    series: dict[str, int] = {}
    armed: dict[str, int | None] = {}
    slots = []
    for event in history.events:
        match body := event.body:
            case tasks.Updated() if body.changed is None or TIMING.intersection(body.changed):
                series[event.subject] = event.position
            case tasks.Armed():
                armed[event.subject] = body.slot or body.due
            case tasks.Activated(activated_by="schedule"):
                slots.append((event.subject, series[event.subject], armed[event.subject]))
    require_unique(ONE_RUN, "slots", slots)
    runs = history.named("run.started")
    fired = (one.body.run_key for one in history.named("activation.fired") if one.body.run_key)
    scheduled = (one.subject for one in runs if one.body.source_type == "schedule")
    require_pairs(ONE_RUN, "firings", fired, scheduled)
    require_pairs(ONE_RUN, "ends", subjects_of(runs), subjects_of(history.named("run.ended")))
    triggered = ((one.body.task_id, one.body.inbound_id) for one in runs if one.body.inbound_id)
    require_unique(ONE_RUN, "messages", triggered)
