"""The handlers that these tests run. Each test's folder gets a copy."""

import asyncio
import threading
from pathlib import Path

from tasktrail import App

app = App()


@app.job
async def echo(ctx, input):
    """Gives [bold]its[/bold] input back."""
    return await ctx.step("copy", lambda step: step.input, input=input)


@app.job
async def complain(ctx, input):
    def fail(step):
        raise ValueError(input)

    await ctx.step(input, fail)


@app.job
async def approval(ctx, input):
    return (await ctx.wait_for_signal("approved", "go", prompt=input)).payload


@app.job
async def family(ctx, input):
    children = await asyncio.gather(*(ctx.spawn("echo", key=str(n), input=n) for n in range(input)))
    ids = {child.key: child.job_id for child in children}
    return len(await ctx.wait_for_dependencies("children", ids))


@app.job
async def stuck_once(ctx, input):
    def work(step):
        if not Path("began").exists():
            Path("began").touch()
            print("stuck", flush=True)
            threading.Event().wait()
        return "done"

    return await ctx.step("work", work)


tools = App()


@tools.tool(approval=["bob"])
def refund(order: int) -> str:
    return "refunded"
