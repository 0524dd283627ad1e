"""The commands that every seed sends: claiming and ending jobs, and changing a team."""

from infra.simulation.mixes.fields import (
    HANDLERS,
    MEMBER,
    SUPERVISORS,
    VERSIONED,
    WORKERS,
    Mix,
    on_job,
    random_error,
    random_value,
    registered_version,
)
from infra.simulation.picker import Fields, Picker, lease_of


def _claim(pick: Picker) -> Fields:
    return {
        "worker_id": pick.one_of(*WORKERS),
        "handlers": HANDLERS
        | SUPERVISORS
        | {name: registered_version(pick, name) for name in VERSIONED},
        "concurrency": pick.one_of(2, 6, 20),
        "timeout_s": pick.one_of(0, 20),
    }


def _succeed(pick: Picker) -> Fields:
    return pick.lease(tool=False) | {"output": random_value(pick)}


def _end_call(pick: Picker) -> Fields:
    return pick.lease(tool=True) | {"value": random_value(pick)}


def _expire_lease(pick: Picker) -> Fields:
    return pick.lease() | {"reached_worker": pick.one_of(True, False)}


def _time_out(pick: Picker) -> Fields:
    return lease_of(pick.job(lambda job: job.lease and job.lease.timeout_s))


ALWAYS: Mix = {
    "command.worker.claim": (12, _claim),
    "command.worker.leave": (0.3, lambda pick: {"worker_id": pick.one_of(*WORKERS)}),
    "command.lease.succeed": (4, _succeed),
    "command.lease.fail": (2, lambda pick: pick.lease() | random_error(pick)),
    "command.lease.release": (0.5, Picker.lease),
    "command.lease.end_call": (3, _end_call),
    "engine.lease_expiry": (2, _expire_lease),
    "engine.timer": (0.5, _time_out),
    "command.job.cancel": (1, on_job),
    "command.team.add_member": (0.6, lambda pick: MEMBER),
    "command.team.remove_member": (0.3, lambda pick: MEMBER),
}
