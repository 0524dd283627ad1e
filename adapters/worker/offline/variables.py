"""The environment variables through which a worker tells a subprocess what to run."""

from collections.abc import Mapping
from typing import NamedTuple

from tasktrail.domain.tasks.views import RunContext

RUN_KEY = "TASK_RUN_KEY"


class WorkerSettings(NamedTuple):
    """What a subprocess needs to load the same app, and reach the same server, as its worker."""

    app: str
    nats: str
    namespace: str
    principal: str


def environment(settings: WorkerSettings, run: RunContext) -> dict[str, str]:
    return {
        **{f"TASKTRAIL_{name.upper()}": value for name, value in settings._asdict().items()},
        RUN_KEY: run.run_key,
        "TASK_ID": run.task_id,
        "TASK_INSTANCE_ID": str(run.instance_id),
        "TASK_SOURCE_TYPE": run.source_type,
        "TASK_ACTIVATION_REVISION": run.activation_revision,
        "TASK_SCHEDULED_FOR": run.scheduled_for.isoformat() if run.scheduled_for else "",
        "TASK_DESTINATION": run.destination,
    }


def settings_from(variables: Mapping[str, str]) -> WorkerSettings:
    return WorkerSettings(
        *(variables[f"TASKTRAIL_{name.upper()}"] for name in WorkerSettings._fields)
    )
