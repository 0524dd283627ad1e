from datetime import timedelta

from tests.support.expecting import everything, refused
from tests.support.tasks import DAILY, DAY, MONDAY


def where(field, op, value):
    return {"where": [{"field": field, "op": op, "value": value}]}


def any_of(*alternatives):
    return {"any_of": [[where(*one)["where"][0] for one in each] for each in alternatives]}


HIGH, EMAIL, NOT_A = ("priority", "eq", "high"), ("medium", "eq", "email"), ("name", "ne", "a")


async def test_filters_and_aggregates_agree_on_both_databases_and_after_a_rebuild(app, start):
    @app.job
    async def nap(ctx, seconds):
        await ctx.sleep("nap", seconds)

    engine = await start(now=MONDAY)
    tasks, daily = engine.client.tasks, {"entrypoint": "nap", "repeat": DAILY}
    await tasks.create("a", "Straße\0 50%", **daily, input=10, tags={"k": "1"}, priority="high")
    await tasks.create("b", "b", **daily, input=20, deadline="2027-03-02T12:00")
    await tasks.create("c'; --", "c", trigger={"medium": "email"}, deadline="2028-01-01")
    await engine.advance(2 * DAY)

    async def figures(of, *measure, **fields):
        found = await tasks.aggregate(of, *measure, **fields)
        return [(*one.group.values(), one.value) for one in found]

    for _ in ("before", "after"):
        for filters, expected in [
            ({"newest_first": True, "limit": 1}, "cba"),
            ({"status": "Triggerable"}, "c"),
            ({"priority": "high", "tags": {"k": "1"}}, "a"),
            ({"tags": {"k": "2"}}, ""),
            ({"text": "STRASSE"}, "a"),
            ({"text": "%"}, "a"),
            ({"overdue": True}, "b"),
            ({"overdue": False}, "ac"),
            (where("name", "eq", "c'; --"), "c"),
            (where("name", "in", ["a", "b"]), "ab"),
            (where("deadline", "eq", None), "a"),
            (where("deadline", "gt", "2027-06-01"), "c"),
            (where("medium", "ne", "email"), "ab"),
            (where("instance_id", "ge", 2), "ab"),
            (where("paused", "eq", False), "abc"),
            (any_of([HIGH], [EMAIL]), "ac"),
            (any_of([HIGH, NOT_A], [EMAIL]), "c"),
            (any_of([HIGH], [EMAIL]) | where(*NOT_A), "c"),
        ]:
            assert "".join(t.name[0] for t in await everything(tasks.list, **filters)) == expected
        assert await figures("task", group_by=["medium", "paused"], limit=1) == [
            (None, False, 2),
            ("email", False, 1),
        ]
        assert await figures("task", "sum", "instance_id") == [(4,)]
        assert await figures("task", "count", "deadline") == [(2,)]
        assert await figures("run", "mean", "duration_s") == [(15,)]
        assert await figures("run", "sum", "duration_s", group_by="name") == [("a", 20), ("b", 40)]
        assert await figures("run", "max", "duration_s", state="failed") == [(None,)]
        assert await figures("activation", "min", "next_due_at", kind="scheduled") == [
            ("2027-03-03T09:00:00.000000Z",)
        ]
        second_day = where("scheduled_for", "ge", MONDAY + timedelta(1))
        assert [run.instance_id for run in await everything(tasks.runs, **second_day)] == [1, 1]
        assert (await engine.client.projections.verify()).ok
        await engine.client.projections.rebuild()

    for filters, field in [
        (where("1=1", "eq", 1), "where[0].field"),
        (where("definition", "eq", "x"), "where[0].field"),
        (where("name", "like", "x"), "where[0].op"),
        (where("name", "lt", None), "where[0].value"),
        (where("name", "in", "a"), "where[0].value"),
        (where("name", "eq", "\0"), "where[0].value"),
        (where("instance_id", "eq", "1"), "where[0].value"),
        (where("deadline", "lt", "soon"), "where[0].value"),
        (where("paused", "lt", True), "where[0].value"),
        (any_of([HIGH], [EMAIL, ("nope", "eq", 1)]), "any_of[1][1].field"),
        (any_of([HIGH], []), "any_of[1]"),
    ]:
        with refused("invalid", field=field):
            await tasks.list(**filters)
    with refused("too_large", field="any_of"):
        await tasks.list(**any_of([HIGH] * 11, [EMAIL] * 10))
    assert (await engine.client_for("bob").tasks.list(**any_of([HIGH], [EMAIL]))).items == []
    for measure in [("sum", "name"), ("max", None), ("min", "paused")]:
        with refused("invalid", field="field"):
            await tasks.aggregate("task", *measure)
