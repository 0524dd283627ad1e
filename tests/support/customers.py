"""A shop with two customers, each of whose values holds their name, and so can be searched for.

`customers.jsonl.gz` is the export of a store in which a release of format 1 ran `open_shop`.
"""

import json
from datetime import UTC, datetime
from pathlib import Path

from tasktrail import App
from tasktrail.testing import Reply

EXPORT = Path(__file__).with_suffix(".jsonl.gz")
NOW = datetime(2027, 1, 1, tzinfo=UTC)
PROMPT = "You are the shop's assistant, and you answer every customer briefly. " * 3
AGENT = {"entry_node": "entryNode", "tool_settings": {"entryNode": {"prompts": {"base": PROMPT}}}}


def tags_of(name):
    return {"customer": f"{name}@example.com"}


def make_app(model):
    app = App(sandbox=False, model=model)

    @app.job
    async def echo(ctx, value=None):
        return value

    @app.job
    async def order(ctx, name):
        await ctx.step("look-up", lambda step: f"{name} lives in Oslo")
        await ctx.step("scan", lambda step: f"the passport of {name} " * 15_000)
        await ctx.send_once(f"welcome-{name}", lambda step: f"mailed {name}", name)
        child = await ctx.spawn("echo", key=f"child-{name}", input=name)
        await ctx.wait_for_dependencies("join", {"child": child.job_id})
        return (await ctx.wait_for_signal("paid", "paid", prompt=f"Has {name} paid?")).payload

    @app.job
    async def newsletter(ctx, count):
        """It has no tags, and each of its children has those of one customer."""
        children = {
            str(number): (await ctx.spawn("waiter", key=str(number), tags=tags_of(name))).job_id
            for number, name in enumerate(["zelda", "yusuf"])
        }
        results = await ctx.wait_for_dependencies("all", children, failure_policy="all_settled")
        return [one.error.code if one.error else one.status for one in results.values()]

    @app.job
    async def waiter(ctx):
        await ctx.sleep("wait", 3600)

    @app.job
    async def reply(ctx, value=None):
        return f"answered {json.dumps(ctx.run.content)}"

    return app


async def open_shop(engine, model):
    client = engine.client
    trigger = {"medium": "email", "judge": "none"}
    await client.tasks.create("inbox", "Answer.", entrypoint="reply", trigger=trigger, key="inbox")
    await client.jobs.spawn("newsletter", key="newsletter", input=2)
    for name in ("zelda", "yusuf"):
        tags = tags_of(name)
        for _ in range(2):
            await client.jobs.spawn("order", key=f"order-{name}", input=name, tags=tags)
        await client.jobs.spawn("echo", key=f"echo-{name}", input=name, tags=tags)

        file = await client.files.register(f"the diary of {name}".encode(), name=f"{name}.txt")
        model.script += [Reply(f"Hello, {name}."), Reply(f"Bye, {name}.")]
        chat = {"key": f"chat-{name}", "tags": tags, **AGENT}
        await client.trees.say(f"I am {name}", files=[file.file_id], timeout=90, **chat)
        await client.trees.say(f"{name} is leaving", timeout=90, **chat)

        await client.tasks.create(
            f"remind {name}",
            f"Remind {name} of the bill.",
            entrypoint="echo",
            input=name,
            repeat={"frequency": "minutely", "interval": 10},
            key=f"remind-{name}",
            tags=tags,
        )
        await client.tasks.receive("email", f"mail-{name}", content=f"from {name}", tags=tags)
        await engine.settle()
    await engine.advance(1300)
