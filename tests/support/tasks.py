"""What the tests of tasks share."""

from datetime import UTC, datetime

from tests.support.expecting import everything

MONDAY = datetime(2027, 3, 1, tzinfo=UTC)
MINUTE, HOUR, DAY = 60, 3600, 86_400
DAILY = {"frequency": "daily", "time_of_day": "09:00"}

EVIDENCE = {
    "risk_classification": "read_only",
    "input_contract": {"takes": "nothing"},
    "equivalence_contract": {"same": "answer"},
    "managed_primitive_contract": {"preserved": True, "ad_hoc_replacements": []},
    "side_effect_contract": {"effects": "none"},
    "idempotency_contract": {"repeat": "harmless"},
    "cost_contract": {"bounded": True},
    "failure_contract": {"fails": "loudly"},
    "observability_contract": {"logs": "steps"},
    "attestations": {
        "no_hardcoded_live_observations": True,
        "no_removed_validation_gates": True,
        "no_reordered_side_effects": True,
        "no_discarded_recovery_branches": True,
        "no_static_runtime_assumptions": True,
        "no_ad_hoc_logic_replaced_managed_primitives": True,
    },
}
CASE = {
    "rationale": "it always does the same",
    "equivalence_manifest": {"steps": "kept"},
    "anti_oversimplification_checklist": {"branches": "kept"},
}


async def created(client, entrypoint="echo", **options):
    return (await client.tasks.create("n", "do it", entrypoint=entrypoint, **options)).task_id


async def runs_of(client, task_id=None):
    return await everything(client.tasks.runs, task_id=task_id)


async def slots_of(client, task_id):
    """The slots that have run, each as a day of the month and a time in UTC, such as `1 09:00`."""
    runs = await runs_of(client, task_id)
    return [
        f"{run.scheduled_for.day} {run.scheduled_for:%H:%M}" for run in runs if run.scheduled_for
    ]


async def statuses_of(client, task_id):
    return [one.status for one in await everything(client.tasks.instances, task_id)]


async def result_of(client, task_id, **options):
    return await (await client.tasks.execute(task_id, **options)).result(timeout=90)


async def certify(client, task_id):
    await client.tasks.open_review(task_id)
    verdict = await client.tasks.submit_certification(task_id, EVIDENCE, promotion_rationale="ok")
    assert verdict.certified
