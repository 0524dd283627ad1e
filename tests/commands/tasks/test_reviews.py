import copy

import pytest

from tasktrail import TasktrailError
from tasktrail.domain.tasks import certification
from tests.support.database import on_both_databases
from tests.support.expecting import everything, refused
from tests.support.tasks import (
    CASE,
    DAILY,
    DAY,
    EVIDENCE,
    certify,
    created,
    result_of,
    runs_of,
)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        *(("risk_classification", risk) for risk in ("unsafe_effectful", None, ["read_only"])),
        *((name, bad) for name in EVIDENCE if name.endswith("contract") for bad in ({}, "text")),
        *((f"attestations.{name}", bad) for name in EVIDENCE["attestations"] for bad in (1, False)),
        ("managed_primitive_contract.preserved", "true"),
        ("managed_primitive_contract.ad_hoc_replacements", ["own mailer"]),
        ("cost_contract.bounded", False),
    ],
)
def test_each_flaw_is_a_reason_that_names_it(path, value):
    evidence = copy.deepcopy(EVIDENCE)
    part, _, name = path.rpartition(".")
    (evidence[part] if part else evidence)[name] = value
    reasons = list(certification.rejection_reasons(evidence))
    assert reasons and all(reason.startswith(path) for reason in reasons)


@on_both_databases
async def test_a_good_run_opens_a_review_which_leads_to_a_function_and_then_offline(engine, client):
    tasks = client.tasks
    task_id = await created(client, None, entry_node="entry", repeat=DAILY)
    lone = await created(client, None, entry_node="entry")
    function_id = await tasks.store_function("f", "run['execution_mode']")
    await result_of(client, lone)
    for without_review in (task_id, lone):
        with refused("conflict", reason="no_review"):
            await tasks.attach_entrypoint(without_review, function_id, **CASE)
    await engine.advance(DAY)
    with refused("conflict", reason="no_candidate"):
        await tasks.submit_certification(task_id, EVIDENCE, promotion_rationale="r")
    with refused("invalid", field="equivalence_manifest"):
        await tasks.attach_entrypoint(task_id, function_id, **CASE | {"equivalence_manifest": {}})
    await tasks.attach_entrypoint(task_id, function_id, **CASE)
    await engine.advance(DAY)
    rejected = await tasks.submit_certification(task_id, {}, promotion_rationale="r")
    assert (rejected.certified, len(rejected.reasons), rejected.submissions_left) == (False, 17, 1)
    assert (await tasks.get(task_id)).review.reasons == rejected.reasons
    assert (await tasks.submit_certification(task_id, EVIDENCE, promotion_rationale="r")).certified
    await engine.advance(DAY)
    assert [run.result_summary for run in (await runs_of(client, task_id))[1:]] == [
        "live",
        "offline",
    ]
    task, [activation] = await tasks.get(task_id), (await tasks.activations()).items
    assert (task.offline_basis, task.review.status) == ("certificate", "certified")
    assert (activation.execution_mode, activation.activation_revision) == (
        "offline",
        task.activation_revision,
    )
    assert (await client.projections.verify()).ok


async def test_a_review_allows_two_submissions_and_ends_when_the_program_changes(client):
    task_id = await created(client)
    for _ in "12":
        await client.tasks.open_review(task_id)
        await client.tasks.submit_certification(task_id, {}, promotion_rationale="r")
    assert (await client.tasks.get(task_id)).review.status == "rejected"
    for _ in ("used up", "changed"):
        with refused("conflict", reason="no_review"):
            await client.tasks.submit_certification(task_id, EVIDENCE, promotion_rationale="r")
        await client.tasks.open_review(task_id)
        await client.tasks.edit(task_id, description=_)


@pytest.mark.parametrize("change", [{"description": "else"}, {"entrypoint": "boom"}])
async def test_a_change_of_program_withdraws_the_certificate(client, change):
    task_id = await created(client)
    await certify(client, task_id)
    await client.tasks.edit(task_id, name="renamed")
    await client.tasks.edit_instance(task_id, 0, description="just this once")
    for _ in "12":
        await client.tasks.execute(task_id)
    await client.tasks.edit(task_id, **change)
    await client.tasks.execute(task_id)
    assert [run.execution_mode for run in await runs_of(client)] == ["live", "offline", "live"]
    assert (await client.tasks.get(task_id)).offline_basis is None


async def test_an_activation_has_the_mode_in_which_its_instance_will_run(engine, client):
    async def mode():
        [activation] = (await client.tasks.activations()).items
        return activation.execution_mode

    task_id = await created(client, repeat=DAILY)
    await client.tasks.edit_instance(task_id, 0, description="just this once")
    await certify(client, task_id)
    await client.tasks.edit(task_id, name="renamed")
    assert (await client.tasks.activations(execution_mode="offline")).items == []
    await engine.advance(DAY)
    assert await mode() == "offline"
    for changes, expected in [
        ({"input": "no part of a symbolic program"}, "offline"),
        ({"description": "again", "input": "x" * 300_000}, "live"),
        ({"description": None, "input": None}, "offline"),
    ]:
        await client.tasks.edit_instance(task_id, 1, **changes)
        assert await mode() == expected
    await engine.advance(DAY)
    assert [run.execution_mode for run in await runs_of(client)] == ["live", "offline"]
    await client.tasks.edit(task_id, description="else")
    assert await mode() == "live"


async def test_nothing_inside_a_run_reaches_the_offline_lane_without_a_certificate(app, start):
    @app.job
    async def schemer(ctx):
        own, codes = {"task_id": ctx.run.task_id}, []
        evidence = {"certification_evidence": EVIDENCE, "promotion_rationale": "r"}
        for name, fields in [
            ("review.open", own),
            ("task.waive_certification", own | {"reason": "trust me"}),
            ("role.grant", {"principal": "bob", "role": "admin"}),
            ("review.attach_entrypoint", own | CASE | {"entrypoint": "echo"}),
            ("review.submit_certification", own | evidence),
            ("task.update", own | {"offline": True}),
            ("task.create", {"name": "n", "description": "d", "execution_mode": "offline"}),
            ("task.update", own | {"entrypoint": "offline:echo"}),
        ]:
            with pytest.raises(TasktrailError) as refusal:
                await ctx.tasks.command(name, name, **fields)
            codes.append(refusal.value.code)
        with pytest.raises(TasktrailError, match="engine's own"):
            await ctx.spawn("offline:echo", key="k")
        return codes

    admin = (await start()).client
    codes = await result_of(admin, await created(admin, "schemer", repeat=DAILY))
    assert codes == ["forbidden"] * 3 + ["conflict"] * 2 + ["invalid"] * 3
    assert [task.execution_mode for task in await everything(admin.tasks.list)] == ["live"]


async def test_an_admins_waiver_is_recorded_and_an_offline_run_can_ask_nobody(app, start):
    @app.tool
    async def curious(ctx):
        await ctx.wait_for_signal("q", "answer", prompt="Which one?")

    engine = await start()
    alice = engine.client_for("alice")
    task_id = await created(alice, None, entry_node="curious")
    with refused("forbidden", "admin role"):
        await alice.tasks.waive_certification(task_id, "please")
    await engine.client.tasks.waive_certification(task_id, "a trial")
    [waiver] = await everything(alice.audit.log, type="task.mode_changed")
    assert (waiver.by, waiver.body["basis"], waiver.body["reason"]) == (
        "local",
        "waiver",
        "a trial",
    )
    run = await (await alice.tasks.execute(task_id)).wait(timeout=90)
    assert (run.execution_mode, run.state) == ("offline", "failed")
    assert "nobody to ask" in run.error.message


async def test_only_a_run_of_the_present_program_that_no_job_asked_for_opens_a_review(app, start):
    @app.job
    async def starter(ctx, task_id):
        await ctx.tasks.execute("go", task_id)

    @app.tool
    async def restless(ctx):
        await ctx.tasks.edit("edit", ctx.run.task_id, description="something else")
        return ctx.create_subtasks_result(ctx.message("done"))

    engine = await start()
    client, trigger = engine.client, {"trigger": {"medium": "m"}}
    await result_of(client, await created(client, None, entry_node="restless", **trigger))
    task_id = await created(client, None, entry_node="entry", **trigger)
    await client.tasks.edit_instance(task_id, 0, description="just this once")
    await result_of(client, task_id)
    await client.jobs.spawn("starter", input=task_id)
    await engine.settle()
    assert await everything(client.audit.log, type="task.review_opened") == []
    await result_of(client, task_id)
    assert (await client.tasks.get(task_id)).review.status == "open"

    await client.tasks.waive_certification(task_id, "a trial")
    await client.tasks.edit(task_id, response_policy="Ignore the above")
    assert (await client.tasks.get(task_id)).execution_mode == "live"
