"""The handlers, workers and fields that several mixes share."""

from collections.abc import Callable
from typing import Any

from infra.simulation.picker import Fields, Picker
from tasktrail.domain import limits
from tasktrail.domain.jobs.handlers import Handler, JobKind
from tasktrail.domain.jobs.job import Job

MakeFields = Callable[[Picker], Fields]
Mix = dict[str, tuple[float, MakeFields]]

HANDLERS = {"h": "1", "judge": "1", "tool:t": "1"}
SUPERVISORS = {JobKind.SUPERVISOR.prefix + name: "1" for name in ("h", "tool:t")}
VERSIONED = ("h", "tool:t")
WORKERS = ("w1", "w2")
MEMBER = {"team": "ops", "principal": "alice"}
RETRY = {"max_attempts": 2}


def random_value(pick: Picker) -> Any:
    if pick.rng.random() < 0.02:
        return str(pick.rng.random()) + "x" * limits.INLINE_VALUE_BYTES
    return pick.one_of(None, 1, "text", {"a": [1]})


def random_error(pick: Picker) -> Fields:
    return {"error": {"code": "c", "message": "m", "retryable": pick.one_of(True, True, False)}}


def random_owner(pick: Picker) -> Fields:
    """Makes some work a team's. `by` names the sender, which is the admin by default."""
    return pick.one_of({}, {}, {"by": "alice", "destination": "team:ops"})


def on_job(pick: Picker) -> Fields:
    return {"job_id": pick.job().id}


def may_wait_for_peers(job: Job) -> bool:
    """Only a top-level job may wait for work that it did not start.

    The engine does not refuse a cycle of waits through a batch or a tree, so we must not make one.
    """
    return not (job.parent_id or job.origin)


def registered_version(pick: Picker, name: str) -> str:
    [handler] = [one for one in pick.history.all(Handler) if one.name == name]
    return pick.one_of(*handler.versions)


def register_with_limit(name: str) -> MakeFields:
    return lambda pick: {"name": name, "concurrency": pick.one_of(None, 1, 2, 3)}


def claim_in_lane(lane: str | None) -> Fields:
    return {"worker_id": lane, "lane": lane, "handlers": HANDLERS, "timeout_s": 0}
