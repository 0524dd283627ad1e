"""The work that the cluster does."""

from typing import Any

from tasktrail import App, Context, ToolContext

app = App()
STEPS = 3


@app.job
async def parent(ctx: Context, n: int) -> int:
    async def add_one(step: Any) -> int:
        return int(step.input + 1)

    for number in range(STEPS):
        n = await ctx.step(str(number), add_one, n)
    child = await ctx.spawn("double", key="child", input=n)
    return int((await ctx.wait_for_dependencies("join", {"child": child.job_id}))["child"].output)


@app.job
async def double(ctx: Context, n: int) -> int:
    return 2 * n


@app.job
async def order(ctx: Context, customer: str) -> None:
    """It never ends by itself, so an erasure finds it live."""
    await ctx.spawn("note", key="child", input=customer)
    await ctx.wait_for_signal("paid", "paid")


@app.job
async def note(ctx: Context, text: str) -> str:
    return text


@app.tool
async def fan_out(ctx: ToolContext) -> Any:
    return ctx.create_subtasks_result([[ctx.tool_call("square", {"n": n})] for n in range(3)])


@app.tool
async def square(n: int) -> int:
    return n * n
