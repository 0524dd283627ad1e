"""What a subprocess is told, all of it in environment variables."""

from collections.abc import Mapping
from typing import NamedTuple

from tasktrail.domain.tasks.views import RunContext

RUN_KEY = "TASK_RUN_KEY"


class Home(NamedTuple):
    """Where the worker's own code and server are."""

    app: str
    nats: str
    namespace: str
    principal: str


def environment(home: Home, run: RunContext) -> dict[str, str]:
    return {
        **{f"TASKTRAIL_{name.upper()}": value for name, value in home._asdict().items()},
        RUN_KEY: run.run_key,
        "TASK_ID": run.task_id,
        "TASK_INSTANCE_ID": str(run.instance_id),
        "TASK_SOURCE_TYPE": run.source_type,
        "TASK_ACTIVATION_REVISION": run.activation_revision,
        "TASK_SCHEDULED_FOR": run.scheduled_for.isoformat() if run.scheduled_for else "",
        "TASK_DESTINATION": run.destination,
    }


def home_in(variables: Mapping[str, str]) -> Home:
    return Home(*(variables[f"TASKTRAIL_{name.upper()}"] for name in Home._fields))
