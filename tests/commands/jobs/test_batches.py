import pytest

from tasktrail import TasktrailError
from tests.support.expecting import ended, everything, output_of, spawned


@pytest.fixture
def app(app):
    @app.job
    async def invert(ctx, n: int) -> float:
        await ctx.sleep("think", 1)
        return 1 / n

    @app.job
    async def batch(ctx, input):
        started = await ctx.spawn_children("b", input["children"], input.get("limit"))
        results = await ctx.wait_for_batch(started.batch_id)
        assert results == await ctx.get_batch_results(started.batch_id)
        assert [result.job_id for result in results] == started.job_ids
        return [result.error.code if result.error else result.output for result in results]

    return app


def inversions(*numbers):
    return [{"worker_kind": "invert", "input": n} for n in numbers]


async def test_a_batch_gives_every_result_in_order_failures_included(start):
    engine = await start()
    children = [
        *inversions(4, 0),
        {"worker_kind": "invert", "input": 2, "key": "own", "priority": 9},
    ]
    job_id = await spawned(engine.client, "batch", input={"children": children})
    await engine.settle()
    await engine.restart()
    await engine.advance(1)
    assert await engine.client.jobs.result(job_id) == [0.25, "exception", 0.5]
    last = (await everything(engine.client.jobs.list, parent_id=job_id))[-1]
    assert (last.key, last.priority) == ("own", 9)
    assert await output_of(engine.client, "batch", input={"children": []}) == []


async def test_max_concurrency_admits_the_next_child_when_one_ends_however_it_ends(start):
    engine = await start()
    job_id = await spawned(
        engine.client, "batch", input={"children": inversions(1, 0, 1, 1, 1, 1), "limit": 2}
    )

    async def children():
        await engine.settle()
        return await everything(engine.client.jobs.list, parent_id=job_id)

    async def statuses():
        return " ".join(child.status[:3] for child in await children())

    assert await statuses() == "sus sus blo blo blo blo"
    assert len(await everything(engine.client.jobs.list, waiting_for="batch_slot")) == 4
    await engine.client.jobs.cancel((await children())[2].job_id)
    assert await statuses() == "sus sus can blo blo blo"
    await engine.restart()
    await engine.advance(1)
    assert await statuses() == "suc fai can sus sus blo"
    await engine.client.jobs.cancel((await children())[3].job_id)
    assert await statuses() == "suc fai can can sus sus"
    await engine.advance(1)
    assert await engine.client.jobs.result(job_id) == [
        1,
        "exception",
        "cancelled",
        "cancelled",
        1,
        1,
    ]


@pytest.mark.parametrize(
    ("bad", "named"),
    [
        ({"worker_kind": "invert", "input": "x"}, "children[1].input"),
        ({"worker_kind": "invert", "inptu": 1}, "children[1].inptu"),
        ({"input": 1}, "children[1].worker_kind"),
    ],
)
async def test_one_bad_child_refuses_the_whole_batch(start, bad, named):
    client = (await start()).client
    job = await ended(client, "batch", input={"children": [*inversions(1), bad]})
    assert job.error.code == "invalid" and named in job.error.message
    assert await everything(client.jobs.list, parent_id=job.job_id) == []


async def test_an_unfinished_an_unknown_and_a_changed_batch_are_errors(app, start):
    @app.job
    async def impatient(ctx):
        started = await ctx.spawn_children("b", inversions(1))
        errors = []
        for call in (
            ctx.get_batch_results(started.batch_id),
            ctx.wait_for_batch("nope"),
            ctx.spawn_children("b", inversions(1, 2)),
        ):
            try:
                await call
            except TasktrailError as error:
                errors.append([error.code, error.reason])
        return errors

    expected = [["conflict", "unfinished"], ["not_found", None], ["conflict", None]]
    assert await output_of((await start()).client, "impatient") == expected
