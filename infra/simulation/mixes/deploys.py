"""Random commands that deploy and roll back versions, and move jobs between them."""

from infra.simulation.mixes.fields import (
    VERSIONED,
    MakeFields,
    Mix,
    register_with_limit,
    registered_version,
)
from infra.simulation.picker import Fields, Picker

VERSIONS = ("1", "2", "3")


def _deploy(name: str) -> MakeFields:
    return lambda pick: register_with_limit(name)(pick) | {"version": pick.one_of(*VERSIONS)}


def _roll_back(pick: Picker) -> Fields:
    return {"name": pick.one_of(*VERSIONED), "version": pick.one_of(*VERSIONS)}


def _move(pick: Picker) -> Fields:
    job = pick.job(lambda job: job.handler in VERSIONED)
    by_version = {"handler": job.handler, "version": job.handler_version or "1"}
    return pick.one_of({"job_ids": [job.id]}, by_version) | {
        "to_version": registered_version(pick, job.handler)
    }


DEPLOYS: Mix = {
    "command.handler.register a version": (3, _deploy("h")),
    "command.tool.register a version": (1, _deploy("t")),
    "command.handler.rollback": (2, _roll_back),
    "command.job.move": (5, _move),
}
