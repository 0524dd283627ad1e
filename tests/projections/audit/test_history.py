from datetime import timedelta, timezone

import pytest

from tests.support.expecting import everything, refused, spawned


@pytest.fixture
async def story(app, start):
    """Alice's job spawns a child that sleeps an hour, and joins it. Bob's job is unrelated."""

    @app.job
    async def child(ctx):
        await ctx.sleep("nap", 3600)
        return await ctx.step("work", lambda step: "done")

    @app.job
    async def parent(ctx):
        started = await ctx.spawn("child", key="c")
        await ctx.wait_for_dependencies("join", {"c": started.job_id})

    engine = await start()
    began = engine.now
    root = await spawned(
        engine.client_for("alice"), "parent", tags={"customer": "x\0"}, command_id="cmd-1"
    )
    await engine.advance(7200)
    await spawned(engine.client_for("bob"), "nobody", tags={"customer": "y"})
    [kid] = await everything(engine.client.jobs.list, parent_id=root)
    return engine, began, root, kid.job_id


async def test_the_log_is_filtered_by_job_tag_sender_type_time_and_cause(story):
    engine, began, root, kid = story

    async def log(**filters):
        return await everything(engine.client.audit.log, limit=3, **filters)

    whole, family = await log(), await log(job_id=root)
    assert [event.position for event in whole] == sorted({event.position for event in whole})
    assert family == [event for event in whole if event.stream in (f"job/{root}", f"job/{kid}")]
    assert family == await log(tags={"customer": "x\0"})
    assert {event.stream for event in await log(job_id=kid)} == {f"job/{kid}"}
    [spawn] = await log(by="alice")
    assert (spawn.type, spawn.command, spawn.command_id, spawn.at) == (
        "job.spawned",
        "job.spawn",
        "cmd-1",
        began,
    )
    [step] = await log(type="job.step_completed", job_id=root)
    assert step.body["output"] == "done"

    woke = began + timedelta(hours=1)
    assert await log(until=woke) == [event for event in whole if event.at < woke]
    elsewhere = woke.astimezone(timezone(timedelta(hours=-5))).isoformat(sep=" ")
    assert await log(since=elsewhere) == [event for event in whole if event.at >= woke] != []
    assert await log(after=whole[-2].position) == whole[-1:]
    [claim] = (await engine.client.query("audit.log", cause=spawn.position))["items"]
    assert (claim["type"], claim["body"]["handler_version"]) == ("job.claimed", "1")

    with refused("invalid", "did you mean job.step_completed?", field="type"):
        await log(type="job.step_complete")
    with refused("invalid", "2026-03-31", field="since"):
        await log(since="03/04/2026")


async def test_with_bookkeeping_an_auditor_sees_every_position(story):
    engine, *_ = story
    items = (await engine.client.query("audit.log", bookkeeping=True))["items"]
    assert [item["position"] for item in items] == list(
        range(1, (await engine.client.audit.head()).position + 1)
    )
    with refused("forbidden"):
        await engine.client_for("alice").query("audit.log", bookkeeping=True)


async def test_why_leads_back_through_the_timer_to_the_persons_command(story):
    engine, _, root, _ = story
    causes = await everything(engine.client_for("alice").audit.why, root, limit=4)
    told = [
        ("root " if event.stream == f"job/{root}" else "kid ") + event.type[4:] for event in causes
    ]
    assert told == [
        "root succeeded",
        "root claimed",
        "root queued",
        "root wait_resolved",
        "kid succeeded",
        "kid claimed",
        "kid queued",
        "kid wait_resolved",
        "kid wait_started",
        "kid claimed",
        "kid spawned",
        "root child_spawned",
        "root claimed",
        "root spawned",
    ]
    assert (causes[7].by, causes[7].command) == ("@engine", "timer")
    assert (causes[-1].by, causes[-1].cause) == ("alice", None)
    assert await everything(engine.client.audit.why, causes[9].position) == causes[9:]
    with refused("not_found"):
        await engine.client.audit.why(10**9)


async def test_show_folds_a_job_up_to_a_position_or_a_time(story):
    engine, began, root, kid = story

    async def show(job_id, at):
        return (await engine.client.audit.show(job_id, at=at)).job

    events = await everything(engine.client.audit.log, job_id=kid)
    statuses = [(await show(kid, at=event.position)).status for event in events]
    assert (
        " ".join(statuses)
        == "queued running running suspended suspended queued running running succeeded"
    )
    then = await show(root, at=began + timedelta(minutes=59))
    assert (then.status, then.waiting_for.dependencies, then.ended_at) == (
        "suspended",
        {"c": kid},
        None,
    )
    assert (await show(root, at=began + timedelta(minutes=60))).status == "succeeded"
    with refused("not_found", "did not exist by then"):
        await show(kid, at=events[0].position - 1)
