"""Random commands that set quotas and concurrency limits."""

from infra.simulation.mixes.fields import Mix, on_job, register_with_limit
from infra.simulation.picker import Fields, Picker
from tasktrail.domain.jobs.job import Job


def _set_quota(pick: Picker) -> Fields:
    """Prefers a quota close to what is in use, so that it is soon reached."""
    owner = pick.one_of("local", "local", "team:ops")
    live = sum(job.owner == owner for job in pick.history.live(Job))
    kind, limit = pick.one_of(
        ("live_jobs", pick.one_of(None, live // 2, live + 1, live + 1, live + 2)),
        ("running_jobs", pick.one_of(None, 0, 1, 2, 3)),
        ("live_tasks", pick.one_of(None, 0, 1, 2)),
    )
    return {"owner": owner, kind: limit}


LIMITS: Mix = {
    "command.quota.set": (4, _set_quota),
    "command.handler.register": (1.5, register_with_limit("h")),
    "command.tool.register": (1, register_with_limit("t")),
    "query.job.limit": (0.3, on_job),
    "query.quota.list": (0.2, lambda pick: {}),
}
