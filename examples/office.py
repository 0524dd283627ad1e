r"""The handlers of the tasks in office.yaml.

tasktrail serve
tasktrail worker examples.office:app
tasktrail task apply examples/office.yaml
tasktrail send inbound.receive \
    '{"medium": "email", "source_ref": "m1", "contact_id": "alice", "content": "Urgent: call me"}'
tasktrail task runs
"""

from typing import Any

from tasktrail import App, Context, Step

app = App()


def deliver(step: Step) -> str:
    print(step.input, flush=True)
    return str(step.input)


@app.job
async def is_urgent(ctx: Context, input: dict[str, Any]) -> None:
    """A judge. It hears only of messages that have passed a trigger's filters."""
    if "urgent" in str(input["message"]["content"]).lower():
        for candidate in input["candidates"]:
            token = candidate["trigger_attempt_token"]
            await ctx.tasks.execute(token, candidate["task_id"], trigger_attempt_token=token)


@app.job
async def text_me(ctx: Context) -> str:
    assert ctx.run
    return str(await ctx.send_once("text", deliver, f"{ctx.run.contact_id}: {ctx.run.content}"))


@app.job
async def digest(ctx: Context) -> str:
    async def count(step: Step) -> int:
        [figure] = await ctx.tasks.aggregate("run", source_type="trigger")
        return int(figure.value)

    urgent = await ctx.step("count", count)
    return str(await ctx.send_once("digest", deliver, f"Urgent emails so far: {urgent}"))
