import dataclasses
from datetime import UTC, datetime, timedelta

import pytest

from examples.spending import tokens_by_day
from tasktrail import App, embedded, projection, testing
from tests.support.expecting import eventually, everything, output_of, refused, spawned
from tests.support.trees import user


async def rows_of(client, name, **filters):
    rows = await everything(client.projections.rows, name=name, **filters)
    return [(row.owner, row.key, row.value) for row in rows]


async def test_tokens_by_owner_and_day_are_private_and_can_be_rebuilt(app, db):
    @app.job
    async def think(ctx, tokens):
        await ctx.record_usage("call", "model", input_tokens=tokens, output_tokens=1)

    name, now = "tokens_by_day", datetime(2024, 10, 4, tzinfo=UTC)
    async with testing.engine(app, db=db, now=now, projections=[tokens_by_day]) as engine:
        admin, ann, bob = map(engine.client_for, ("local", "ann", "bob"))
        for client, tokens, days in [(ann, 10, 0), (bob, 5, 0), (ann, 20, 0), (ann, 7, 1)]:
            await engine.advance(timedelta(days))
            await output_of(client, "think", input=tokens)
            await rows_of(client, name)
        anns = [("ann", "2024-10-04", 32), ("ann", "2024-10-05", 8)]
        assert (
            await rows_of(ann, name, limit=1) == anns
            and await rows_of(bob, name, owner="ann") == []
        )
        assert await rows_of(ann, name, prefix="2024-10-05") == anns[1:]
        assert await rows_of(ann, name, prefix="%") == []
        await admin.projections.rebuild([name])
        assert await rows_of(admin, name) == [*anns, ("bob", "2024-10-04", 6)]
        assert (await admin.projections.verify([name])).ok
        with refused("not_found", "--projection"):
            await rows_of(ann, "jobs")


async def test_one_that_fails_holds_up_nothing_and_a_new_version_starts_again(sqlite_db):
    @projection("job.spawned", "job.cancelled", "node.appended")
    def live(event, rows):
        if event.type == "job.cancelled":
            return rows.delete(event.stream)
        return rows.set(event.stream, event.body.get("input"))

    broken = dataclasses.replace(live, fold=lambda event, rows: rows.set("", 1))
    async with embedded(App(), sqlite_db, projections=[broken]) as client:
        kept, gone = (
            await spawned(client, "h", input={"b\0": 1, "a": 2}),
            await spawned(client, "h"),
        )
        await client.jobs.cancel(gone)
        await client.trees.append(user("hidden", acl=["ann"]))

        async def errors():
            return [one.error for one in await client.projections.status() if one.error]

        assert "a key is text" in (await eventually(errors))[0]
        with refused("conflict", "live projection fails", reason="failing_projection"):
            await client.projections.rebuild()
        assert len(await everything(client.jobs.list)) == 2
    mended = dataclasses.replace(live, version=2)
    async with embedded(App(), sqlite_db, projections=[mended]) as client:
        assert await rows_of(client, "live") == [("local", f"job/{kept}", {"b\0": 1, "a": 2})]


@pytest.mark.parametrize(
    ("event", "name", "saying"),
    [
        ("job.done", "p", "'job.done'"),
        ("job.failed", "P!", "'P!'"),
        ("job.failed", "jobs", "already"),
    ],
)
async def test_a_bad_definition_is_refused(sqlite_db, event, name, saying):
    with refused("invalid", saying):
        async with embedded(App(), sqlite_db, projections=[projection(event, name=name)(print)]):
            pass


def test_a_fold_that_would_never_be_awaited_is_refused():
    async def fold(event, rows):
        rows.set("key", 1)

    with refused("invalid", "not async"):
        projection("job.failed")(fold)
