from datetime import UTC, datetime

import pytest

from tasktrail import TasktrailError


async def test_usage_adds_up_exactly_by_tag_model_and_day(app, start):
    @app.job
    async def spend(ctx, input):
        tokens = {"input_tokens": 10, "output_tokens": 5, "cache_write_tokens": 2}
        await ctx.record_usage("call", **input, **tokens, reasoning_tokens=3)

    engine = await start(now=datetime(2027, 3, 1, 23, tzinfo=UTC))
    client = engine.client
    await client.prices.set("large", input=1000, output=2000)
    for model, cost, tags in (
        ("small", 0.1, {"customer": "a\0", "plan": "free"}),
        ("small", 0.2, {"customer": "a\0"}),
        ("large", 9, {"customer": "b"}),
        ("local", None, {}),
    ):
        await client.jobs.spawn("spend", input={"model": model, "cost": cost}, tags=tags)
        await engine.advance(1800)

    total = await client.usage()
    assert (total.calls, total.cost, total.unpriced_calls) == (4, 0.32, 1)
    assert (total.cache_write_tokens, total.reasoning_tokens) == (8, 12)

    async def cost_by(*names, **filters):
        groups = await client.usage_by(*names, **filters)
        return [(*one.group.values(), one.cost) for one in groups]

    assert await cost_by("day") == [("2027-03-01", 0.3), ("2027-03-02", 0.02)]
    assert await cost_by("tags.customer", "tags.plan", "model") == [
        (None, None, "local", 0),
        ("a\0", None, "small", 0.2),
        ("a\0", "free", "small", 0.1),
        ("b", None, "large", 0.02),
    ]
    assert await cost_by("price_source", since="2027-03-02") == [(None, 0), ("set", 0.02)]
    for filters, cost in (
        ({"tags": {"plan": "free"}}, 0.1),
        ({"model": "small", "until": datetime(2027, 3, 1, 23, 30, tzinfo=UTC)}, 0.1),
        ({"where": [{"field": "cost", "op": "ge", "value": 0.2}]}, 0.2),
        ({"owner": "alice"}, 0),
    ):
        assert (await client.usage(**filters)).cost == cost
    figures = await client.tasks.aggregate("usage", "sum", "cost", group_by="tags.customer")
    assert [one.value for one in figures] == [None, 0.3, 0.02]
    assert await engine.client_for("bob").usage_by("tags.customer") == []
    with pytest.raises(TasktrailError, match="must be one of model"):
        await client.usage_by("customer")
    assert (await client.projections.verify()).differences == []
