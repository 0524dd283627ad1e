from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest

from tasktrail.domain import limits
from tests.support.database import on_both_databases
from tests.support.expecting import everything, refused
from tests.support.tasks import (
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


async def test_a_year_of_weekdays_at_nine_in_berlin(engine):
    weekdays = {"frequency": "weekly", "weekdays": ["mo", "tu", "we", "th", "fr"]}
    repeat = weekdays | {"time_of_day": "9:00"}
    task_id = await created(engine.client, repeat=repeat, timezone="Europe/Berlin")
    foreseen = await engine.client.tasks.preview(task_id, limit=260)
    for _ in range(4):
        await engine.advance(timedelta(weeks=13))
        await engine.restart()
    runs = await runs_of(engine.client)
    assert [run.scheduled_for for run in runs] == [run.started_at for run in runs] == foreseen
    local = [run.scheduled_for.astimezone(ZoneInfo("Europe/Berlin")) for run in runs]
    assert {(at.hour, at.weekday()) for at in local} == {(9, day) for day in range(5)}
    assert await statuses_of(engine.client, task_id) == ["completed"] * 260 + ["scheduled"]


@on_both_databases
async def test_a_failed_run_ends_no_series_and_count_counts_scheduled_starts(engine, client):
    task_id = await created(client, "boom", repeat=DAILY | {"count": 2})
    await (await client.tasks.execute(task_id)).wait()
    assert await client.tasks.preview(task_id) == [MONDAY + timedelta(n, hours=9) for n in (0, 1)]
    await engine.advance(5 * DAY)
    assert await slots_of(client, task_id) == ["1 09:00", "2 09:00"]
    instances = (await client.tasks.instances(task_id)).items
    assert [(one.status, one.activated_by) for one in instances] == [
        ("failed", "explicit"),
        *[("failed", "schedule")] * 2,
    ]
    assert "ZeroDivisionError" in instances[0].info
    assert (await client.tasks.get(task_id)).status == "failed"
    assert (await client.tasks.activations()).items == []
    with refused("conflict", "no instance left"):
        await client.tasks.execute(task_id)
    assert (await client.projections.verify()).ok


async def test_a_request_uses_up_a_single_time_and_a_task_without_one_rearms(engine, client):
    once = await created(client, schedule={"start_at": MONDAY + timedelta(hours=1)})
    on_request = await created(client, input={"a": 1})
    await result_of(client, once)
    assert [await result_of(client, on_request) for _ in "12"] == [{"a": 1}] * 2
    await engine.advance(DAY)
    assert await statuses_of(client, once) == ["completed"]
    assert await statuses_of(client, on_request) == ["completed", "completed", "scheduled"]


@pytest.mark.parametrize("by_pause", [False, True])
@pytest.mark.parametrize(
    ("missed", "made_up", "skipped_from"),
    [("once", ["1 09:00"], 2), ("skip", [], 1), ("all", ["1 09:00", "2 09:00", "3 09:00"], None)],
)
async def test_missed_slots_follow_the_policy(engine, by_pause, missed, made_up, skipped_from):
    client = engine.client
    task_id = await created(client, repeat=DAILY, missed=missed)
    if by_pause:
        await client.tasks.pause(task_id)
        assert (await client.tasks.activations()).items == []
        with refused("conflict", reason="paused"):
            await client.tasks.execute(task_id)
    await engine.advance(3 * DAY, settle=by_pause)
    await client.tasks.resume(task_id)
    await engine.advance(DAY)
    assert await slots_of(client, task_id) == [*made_up, "4 09:00"]
    skip = (await client.tasks.get(task_id)).last_skip
    assert (skip and skip.first.day) == skipped_from


async def test_making_up_is_bounded_and_a_little_lateness_is_no_miss(engine, client, monkeypatch):
    monkeypatch.setattr(limits, "MISSED_RUNS", 3)
    strict = await created(client, repeat=DAILY | {"count": 1}, missed="skip")
    lone = await created(client, schedule={"start_at": "2027-03-01T08:00"}, missed="skip")
    await engine.advance(9 * HOUR + 59, settle=False)
    assert await slots_of(client, strict) == ["1 09:00"]
    assert await statuses_of(client, lone) == ["cancelled"]
    eager = await created(client, repeat={"frequency": "minutely"}, missed="all")
    for rounds in (1, 2):
        await engine.advance(3650 * DAY, settle=False)
        await engine.settle()
        assert len(await runs_of(client, eager)) == 3 * rounds


async def test_runs_overlap_unless_told_not_to(engine, client):
    free, alone = [
        await created(client, "hold", repeat=DAILY, overlap=o) for o in ("allow", "skip")
    ]
    await engine.advance(2 * DAY)
    assert await statuses_of(client, free) == ["active", "active", "scheduled"]
    assert (await client.tasks.get(alone)).last_skip.reason == "overlap"
    with refused("conflict", reason="overlap"):
        await client.tasks.execute(alone)
    await client.tasks.run((await runs_of(client, alone))[0].run_key).interject("done")
    await engine.advance(DAY)
    assert await slots_of(client, alone) == ["1 09:00", "3 09:00"]


@on_both_databases
async def test_why_leads_from_a_tool_call_through_its_run_to_the_timer(engine, client):
    task_id = await created(client, None, entry_node="entry", repeat=DAILY, tags={"for": "acme"})
    await engine.advance(2 * DAY)
    run = (await runs_of(client))[-1]
    call = (await client.trees.view(run.tree_id))[0][-1]
    causes = (await client.audit.why(call.job_id)).items
    assert [(one.type, one.command) for one in causes[-5:]] == [
        ("node.appended", "timer"),
        ("run.started", "timer"),
        ("task.activated", "timer"),
        ("activation.fired", "timer"),
        ("task.created", "task.create"),
    ]
    whole = await everything(client.audit.log, task_id=task_id)
    assert whole == await everything(client.audit.log, tags={"for": "acme"})
    assert {"run.ended", "job.succeeded"} <= {
        one.type for one in await everything(client.audit.log, run_key=run.run_key)
    }
    then = (await client.audit.show(task_id, at=MONDAY + timedelta(hours=12))).task
    assert (then.instance_id, then.next_due_at.day) == (1, 2)
    assert (await client.audit.show(task_id)).task == await client.tasks.get(task_id)


async def test_skipping_spares_the_slot_that_is_still_on_time(engine, client):
    task_id = await created(client, repeat=DAILY, missed="skip")
    await engine.advance(2 * DAY + 9 * HOUR + 5, settle=False)
    await engine.settle()
    assert await slots_of(client, task_id) == ["3 09:00"]


async def test_patterns_that_would_take_long_are_refused(client):
    with refused("invalid", "8 years", field="repeat[0].cron"):
        await created(client, repeat={"cron": "0 0 * 2 1#5"})
    with refused("too_large", field="repeat"):
        await created(client, repeat=[{"cron": "0 0 29 2 *"}] * 11)
    with refused("too_large", field="after"):
        await client.tasks.preview(start_at="1971-01-01", repeat=[DAILY | {"count": 10_000}] * 3)
