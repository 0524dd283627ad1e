"""Random commands that spawn and control jobs, and that a running job sends."""

from collections.abc import Callable

from infra.simulation.mixes.fields import (
    RETRY,
    Mix,
    may_wait_for_peers,
    on_job,
    random_error,
    random_owner,
    random_value,
)
from infra.simulation.picker import Fields, Picker, lease_of
from tasktrail.domain.jobs.job import Job


def _spawn(pick: Picker) -> Fields:
    options = {"retry": pick.one_of(None, RETRY), "priority": pick.one_of(None, 1), "timeout_s": 9}
    if pick.rng.random() < 0.3:
        options |= {
            "concurrency_key": pick.one_of(*"xxy"),
            "concurrency_limit": pick.one_of(None, 2),
        }
    return {
        "handler": "h",
        "input": random_value(pick),
        "tags": {"t": pick.one_of(*"ab")},
        **options,
    }


def _join(pick: Picker, fits: Callable[[Job], object] = lambda job: True) -> Fields:
    return {
        "dependencies": {str(n): pick.job(fits).id for n in range(pick.rng.randint(1, 3))},
        "condition": pick.one_of("all", "any"),
        "failure_policy": pick.one_of("require_success", "all_settled"),
    }


def _spawn_root(pick: Picker) -> Fields:
    join_or_owner = _join(pick) if pick.rng.random() < 0.3 else random_owner(pick)
    return _spawn(pick) | join_or_owner | {"key": pick.one_of(None, None, None, "k")}


def _spawn_child(pick: Picker) -> Fields:
    call = pick.keyed()
    join = (
        _join(pick, lambda job: job.parent_id == call["job_id"]) if pick.rng.random() < 0.3 else {}
    )
    return call | _spawn(pick) | join


def wait_for_jobs(pick: Picker) -> Fields:
    job = pick.leased()

    def fits(other: Job) -> bool:
        is_a_peer = other.owner == job.owner and other is not job
        return other.parent_id == job.id or (is_a_peer and may_wait_for_peers(job))

    return lease_of(job) | _join(pick, fits) | {"key": pick.one_of(*"jkl")}


def _step(pick: Picker) -> Fields:
    return pick.lease() | {
        "key": pick.one_of(*"ab"),
        "fingerprint": "f",
        "ran_us": pick.one_of(None, 5),
    }


def _spawn_children(pick: Picker) -> Fields:
    return pick.keyed() | {"children": [_spawn(pick)] * 3, "max_concurrency": pick.one_of(1, 2)}


def _signal(pick: Picker) -> Fields:
    return on_job(pick) | {"name": "s", "payload": random_value(pick)}


def _cancel_from_a_job(pick: Picker) -> Fields:
    return pick.lease() | {"target_id": pick.job().id}


def _complete_step(pick: Picker) -> Fields:
    return _step(pick) | {"output": random_value(pick)}


def fail_step(pick: Picker) -> Fields:
    return _step(pick) | random_error(pick) | {"attempt": pick.one_of(1, 1, 2), "retry": RETRY}


def wait_for_signal(pick: Picker) -> Fields:
    return pick.keyed() | {"name": "s", "timeout_s": 30}


def sleep(pick: Picker) -> Fields:
    return pick.keyed() | {"seconds": pick.one_of(0, 5)}


def _record_usage(pick: Picker) -> Fields:
    return pick.keyed() | {"model": "m", "input_tokens": 1}


def _complete_model_step(pick: Picker) -> Fields:
    step = _complete_step(pick)
    usage = {"key": "call", "model": "m", "step_key": step["key"], "step_run": str(step["token"])}
    return step | {"usage": usage}


JOBS: Mix = {
    "command.job.spawn": (5, _spawn_root),
    "command.job.pause": (1, on_job),
    "command.job.resume": (1, on_job),
    "command.job.signal": (2, _signal),
    "query.job.wait": (1, on_job),
    "command.lease.spawn": (3, _spawn_child),
    "command.lease.spawn_children": (1.5, _spawn_children),
    "command.lease.cancel": (0.5, _cancel_from_a_job),
    "command.lease.complete_step": (4, _complete_step),
    "command.lease.complete_model_step": (1, _complete_model_step),
    "command.lease.fail_step": (3, fail_step),
    "command.lease.wait_for_dependencies": (7, wait_for_jobs),
    "command.lease.wait_for_signal": (2, wait_for_signal),
    "command.lease.sleep": (1, sleep),
    "command.lease.now": (0.5, Picker.keyed),
    "command.lease.reserve_send": (0.5, Picker.keyed),
    "command.lease.record_usage": (0.5, _record_usage),
}
