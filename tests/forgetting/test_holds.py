"""A hold covers all that an erasure with the same selector would take."""

from tests.support.customers import tags_of
from tests.support.expecting import ended, everything, refused
from tests.support.tasks import DAY


async def test_a_hold_covers_the_runs_from_before_a_task_got_its_tags(engine, client):
    repeat = {"frequency": "daily", "time_of_day": "09:00"}
    task = await client.tasks.create("n", "d", entrypoint="echo", repeat=repeat)
    await engine.advance(DAY)
    [run] = await everything(client.tasks.runs)
    await client.tasks.edit(task.task_id, tags=tags_of("zelda"))
    hold_id = await client.data.hold(tags=tags_of("zelda"), reason="case 1")

    with refused("conflict", reason="held"):
        await client.data.erase(job_id=run.job_id, reason="request 7")
    await client.data.set_retention(1)
    await engine.advance(3 * DAY)
    assert run in await everything(client.tasks.runs)

    await client.data.release(hold_id)
    await engine.advance(DAY)
    assert run not in await everything(client.tasks.runs)


async def test_a_dry_run_names_a_hold_and_does_not_count_it_as_live_work(client):
    await ended(client, "echo", tags=tags_of("zelda"))
    hold_id = await client.data.hold(tags=tags_of("zelda"), reason="case 1")

    dry = await client.data.erase(tags=tags_of("zelda"), reason="request 7", dry_run=True)

    assert (dry.holds, dry.cancelled) == ([hold_id], 0)
