from datetime import timedelta

from tasktrail.domain import limits
from tests.support.database import on_both_databases
from tests.support.expecting import everything, refused
from tests.support.tasks import (
    CASE,
    DAILY,
    DAY,
    HOUR,
    MONDAY,
    created,
    result_of,
    runs_of,
    slots_of,
    statuses_of,
)


def named(name, **fields):
    return {"name": name, "description": "d", "entrypoint": "echo", **fields}


async def test_a_key_belongs_to_its_owner_until_the_task_is_deleted(engine, client):
    task_id = await created(client, key="k")
    await result_of(client, task_id)
    await client.tasks.edit(task_id, name="renamed")
    assert await created(client, key="k", priority="NORMAL") == task_id
    assert await created(engine.client_for("alice"), key="k") != task_id
    with refused("conflict", field="key"):
        await created(client, key="k", priority="high")
    await client.tasks.delete(task_id)
    with refused("not_found", field="key"):
        await client.tasks.get(key="k")
    await result_of(client, await created(client, key="k", priority="high"))
    assert [run.instance_id for run in await runs_of(client, task_id)] == [0, 2]


@on_both_databases
async def test_apply_is_idempotent_and_all_or_nothing(client):
    async def applied(*tasks):
        return [one.change for one in await client.tasks.apply(tasks)]

    a, b = named("a", repeat=DAILY), named("b\N{SNOWMAN}", input={"z": "\0", "a": 2**63})
    assert await applied(a, b) == ["created", "created"]
    assert await applied(a, b) == ["unchanged", "unchanged"]
    for bad, code, field in [
        (named("c", timezone="Nowhere"), "invalid", "tasks[1].timezone"),
        (named("c", repeat=DAILY | {"until": "2020-01-01"}), "invalid", "tasks[1].repeat"),
        (named("c", destination="team:x"), "forbidden", "tasks[1].destination"),
        (named("c", entrypoint=f"fn-{'0' * 32}"), "not_found", "tasks[1].entrypoint"),
        (named("a"), "conflict", "tasks[1].key"),
    ]:
        with refused(code, field=field):
            await applied(named("a"), bad)
    with refused("too_large", field="tasks"):
        await client.tasks.create_many([a] * (limits.TASKS_AT_ONCE + 1))
    assert await applied(named("a"), b, named("c")) == ["updated", "unchanged", "created"]
    tasks = (await client.tasks.list()).items
    assert [(one.repeat, one.input) for one in tasks] == [
        (None, None),
        (None, b["input"]),
        (None, None),
    ]
    assert (await client.projections.verify()).ok


async def test_an_update_reaches_the_armed_instance_and_no_active_one(engine, client):
    task_id = await created(client, "hold", repeat=DAILY, priority="high", deadline="2027-03-02")
    await engine.advance(10 * HOUR)
    with refused("invalid", "null", field="trigger"):
        await client.tasks.edit(task_id, trigger={"medium": "email"})
    for unwritable in ("status", "activated_by", "info", "offline", "destination"):
        with refused("invalid", "unknown field", field=unwritable):
            await client.tasks.edit(task_id, **{unwritable: "active"})
    with refused("invalid", "required", field="name"):
        await client.tasks.edit(task_id, name=None)
    changes = {"repeat": None, "trigger": {"medium": "email"}, "priority": None, "name": "new"}
    assert (await client.tasks.edit(task_id, **changes)).status == "triggerable"
    await engine.advance(DAY)
    task, [run] = await client.tasks.get(task_id), await runs_of(client)
    assert (task.priority, task.repeat, task.next_due_at, task.overdue) == (
        "normal",
        None,
        None,
        False,
    )
    assert (run.name, await statuses_of(client, task_id)) == ("n", ["active", "triggerable"])
    with refused("conflict", reason="active"):
        await client.tasks.edit_instance(task_id, 0, name="x")
    await engine.advance(DAY)
    assert [one.overdue for one in (await client.tasks.list(overdue=True)).items] == [True]


async def test_a_new_pattern_repeats_no_slot_and_a_new_end_keeps_the_beat(engine, client):
    task_id = await created(client, repeat=DAILY | {"interval": 3})
    await engine.advance(DAY + HOUR)
    ending = DAILY | {"interval": 3, "until": "2027-03-31"}
    assert (await client.tasks.edit(task_id, repeat=ending)).next_due_at.day == 4
    await engine.advance(2 * DAY + 8 * HOUR)
    await client.tasks.edit(task_id, repeat=DAILY, schedule={"start_at": "2027-03-04T09:00"})
    await engine.advance(DAY)
    await client.tasks.edit(task_id, repeat=None)
    await engine.advance(5 * DAY)
    assert await slots_of(client, task_id) == ["1 09:00", "4 09:00", "5 09:00", "6 09:00"]
    assert (await client.tasks.get(task_id)).status == "completed"


async def test_a_lone_active_instance_takes_no_edit_but_a_new_time_arms_another(engine, client):
    once = named("n", entrypoint="hold", schedule={"start_at": MONDAY})
    task_id = (await client.tasks.apply([once]))[0].task_id
    await engine.settle()
    assert (await client.tasks.get(task_id)).status == "active"
    for arms_nothing in ({}, {"timezone": "Europe/Berlin"}, {"repeat": DAILY | {"count": 1}}):
        with refused("conflict", reason="active", field="task_id"):
            await client.tasks.edit(task_id, description="else", **arms_nothing)
    with refused("conflict", reason="active", field="tasks[1]"):
        await client.tasks.apply([named("other"), once | {"description": "else"}])
    await client.tasks.open_review(task_id)
    with refused("conflict", reason="active"):
        await client.tasks.attach_entrypoint(task_id, "echo", **CASE)
    assert [one.change for one in await client.tasks.apply([once])] == ["unchanged"]
    assert [one.description for one in await everything(client.tasks.list)] == ["d"]
    await client.tasks.edit(task_id, schedule={"start_at": MONDAY + timedelta(1)})
    assert await statuses_of(client, task_id) == ["active", "scheduled"]


async def test_one_instance_can_be_moved_changed_or_passed_over(engine, client):
    task_id = await created(client, repeat=DAILY, input="usual")
    await client.tasks.edit_instance(task_id, 0, start_at="2027-03-01T07:00", input="early")
    await engine.advance(DAY)
    await client.tasks.edit_instance(task_id, 1, status="cancelled")
    await client.tasks.edit_instance(task_id, 2, start_at="2027-03-03T20:00", input="late")
    await client.tasks.edit_instance(task_id, 2, start_at=None)
    await client.tasks.edit(task_id, input="new")
    await engine.advance(2 * DAY)
    assert await slots_of(client, task_id) == ["1 07:00", "3 09:00"]
    assert [run.result_summary for run in await runs_of(client)] == ["early", "new"]
    with refused("conflict", reason="ended"):
        await client.tasks.edit_instance(task_id, 0, status="cancelled")


async def test_cancel_disarms_and_stops_only_if_asked_and_delete_waits_for_that(engine, client):
    task_id = await created(client, "hold", repeat=DAILY)
    await engine.advance(DAY)
    assert (await client.tasks.cancel(task_id)).status == "cancelled"
    await engine.advance(DAY)
    assert await statuses_of(client, task_id) == ["active", "cancelled"]
    with refused("conflict", reason="active"):
        await client.tasks.delete(task_id)
    assert (await client.tasks.cancel(task_id, stop_active=True)).stopped_count == 1
    await client.tasks.delete(task_id)
    assert (await client.tasks.list()).items == []
    [run] = await runs_of(client, task_id)
    assert run.state == (await client.jobs.get(run.job_id)).status == "cancelled"
    assert (await everything(client.audit.log, task_id=task_id))[-1].type == "task.deleted"


async def test_input_is_checked_when_it_is_written_and_may_be_large(app, start):
    @app.job(callers=["local"])
    def length(ctx, text: str):
        return len(text)

    engine = await start()
    client, large = engine.client, "é" * 400_000
    with refused("invalid", field="input"):
        await created(client, "length", input=7)
    with refused("forbidden", "callers", field="entrypoint"):
        await created(engine.client_for("alice"), "length", input="")
    task_id = await created(client, "length", input=large)
    await client.tasks.edit(task_id, name="still large")
    await client.tasks.edit_instance(task_id, 0, input=large * 2)
    assert (await client.tasks.get(task_id)).input == large
    assert (await client.tasks.instances(task_id)).items[0].overrides == {"input": large * 2}
    assert [await result_of(client, task_id) for _ in "12"] == [800_000, 400_000]
    assert (await client.tasks.create("n", "d", entrypoint="absent")).handler_known is False


async def test_a_new_end_leaves_cancelled_moved_and_missed_slots_as_they_were(engine, client):
    passed, moved, paused = [await created(client, repeat=DAILY, missed="all") for _ in "123"]
    await client.tasks.edit_instance(passed, 0, status="cancelled")
    await client.tasks.edit_instance(moved, 0, start_at="2027-03-01T15:00")
    await client.tasks.pause(paused)
    for task_id, hours in [(passed, 1), (moved, 9), (paused, 24)]:
        await engine.advance(hours * HOUR)
        await client.tasks.edit(task_id, repeat=DAILY | {"until": "2027-12-31"})
    await client.tasks.resume(paused)
    await engine.settle()
    assert [await slots_of(client, one) for one in (passed, moved, paused)] == [
        ["2 09:00"],
        ["1 15:00", "2 09:00"],
        ["1 09:00", "2 09:00"],
    ]


async def test_a_new_spelling_zone_or_hour_revives_nothing_and_moves_no_day(engine, client):
    once = await created(client, schedule={"start_at": "2027-03-01T09:00"})
    monthly = await created(client, repeat=DAILY | {"frequency": "monthly"})
    await client.tasks.cancel(cancelled := await created(client, trigger={"medium": "m"}))
    await engine.advance(16 * DAY)
    assert (
        await client.tasks.edit(once, schedule={"start_at": "2027-03-01T09:00Z"})
    ).status == "completed"
    assert (await client.tasks.edit(cancelled, timezone="UTC")).status == "cancelled"
    later = await client.tasks.edit(
        monthly, repeat={"frequency": "monthly", "time_of_day": "10:00"}
    )
    assert f"{later.next_due_at:%m-%d %H}" == "04-01 10"


async def test_what_is_said_of_a_slot_stays_with_it_and_slots_that_it_passes_are_recorded(
    engine, client
):
    task_id = await created(client, repeat=DAILY, input="usual")
    await client.tasks.edit_instance(task_id, 0, start_at="2027-03-01T08:00", input="special")
    assert [at.hour for at in await client.tasks.preview(task_id, limit=2)] == [8, 9]
    assert (await client.tasks.preview(task_id))[1].day == 2
    assert await result_of(client, task_id) == "usual"
    await client.tasks.edit_instance(task_id, 1, start_at="2027-03-03T12:00")
    await engine.advance(3 * DAY)
    assert (await runs_of(client))[-1].result_summary == "special"
    assert (await client.tasks.get(task_id)).last_skip.first.day == 2


async def test_a_task_made_on_the_31st_keeps_that_day_through_february_and_a_new_hour(start):
    engine = await start(now=MONDAY.replace(month=1, day=31, hour=10))
    client, monthly = engine.client, DAILY | {"frequency": "monthly"}
    task_id = await created(client, repeat=monthly)
    await client.tasks.edit(task_id, repeat=monthly | {"time_of_day": "08:00"})
    assert [at.day for at in await client.tasks.preview(task_id, limit=3)] == [28, 31, 30]
    await engine.advance(60 * DAY)
    assert await slots_of(client, task_id) == ["28 08:00", "31 08:00"]


async def test_no_edit_without_a_start_moves_a_task_off_the_31st(start):
    engine = await start(now=MONDAY.replace(month=1, day=31, hour=23))
    client, monthly = engine.client, {"frequency": "monthly"}
    edits = [
        ({"repeat": monthly | {"interval": 2}}, "03-31 05-31 07-31"),
        ({"repeat": monthly | {"time_of_day": "08:00"}}, "03-31 04-30 05-31"),
        ({"repeat": {"frequency": "yearly"}}, "01-31 01-31 01-31"),
        ({"repeat": [monthly, {"frequency": "weekly", "interval": 3}]}, "03-26 03-31 04-16"),
        ({"timezone": "Asia/Tokyo"}, "03-31 04-30 05-31"),
    ]
    tasks = [await created(client, repeat=monthly) for _ in edits]
    await engine.advance(33 * DAY)
    for task_id, (edit, expected) in zip(tasks, edits, strict=True):
        edited = await client.tasks.edit(task_id, **edit)
        upcoming = await client.tasks.preview(task_id, limit=3)
        assert " ".join(f"{at:%m-%d}" for at in upcoming) == expected, edit
        assert edited.next_due_at == upcoming[0]
