"""The combinations of mixes that the seeds take in turn, each together with `ALWAYS`.

A seed has few commands. With a narrow theme they build on each other, and reach rarer states.
"""

from infra.simulation.mixes.deploys import DEPLOYS
from infra.simulation.mixes.flow import FLOW
from infra.simulation.mixes.forgetting import with_forgetting
from infra.simulation.mixes.jobs import JOBS
from infra.simulation.mixes.limits import LIMITS
from infra.simulation.mixes.retries import RETRIES
from infra.simulation.mixes.tasks import TASKS
from infra.simulation.mixes.trees import TREES
from infra.simulation.mixes.waits import WAITS

EVERYTHING = JOBS | TREES | TASKS | RETRIES | LIMITS | WAITS | DEPLOYS | FLOW
THEMES = [
    JOBS,
    TREES,
    TASKS,
    JOBS | RETRIES,
    JOBS | LIMITS,
    TASKS | LIMITS,
    EVERYTHING,
    JOBS | TREES | RETRIES,
    JOBS | TASKS | RETRIES,
    TREES | TASKS,
    TREES | LIMITS,
    JOBS | WAITS,
    JOBS | WAITS | RETRIES,
    JOBS | TREES | WAITS,
    JOBS | DEPLOYS,
    JOBS | RETRIES | FLOW,
]
FORGETTING_THEMES = [
    with_forgetting(JOBS | RETRIES),
    with_forgetting(JOBS | TREES),
    with_forgetting(TASKS),
    with_forgetting(EVERYTHING),
    with_forgetting(JOBS | FLOW),
]
