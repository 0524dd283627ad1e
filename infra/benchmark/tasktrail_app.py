"""The handlers that the benchmark's worker offers."""

import asyncio

from tasktrail import App, Context, Step

app = App()


async def noop(step: Step) -> int:
    return int(step.input)


@app.job
async def chain(ctx: Context, steps: int) -> int:
    done = 0
    for number in range(steps):
        done += await ctx.step(f"s{number}", noop, input=number) == number
    return done


@app.job
async def naps(ctx: Context, count: int) -> int:
    """Sleeps `count` times, each time for long enough that the job is suspended."""
    for number in range(count):
        await ctx.sleep(f"nap-{number}", 0.02)
    return count


@app.job
async def approval(ctx: Context) -> None:
    await ctx.step("prepare", noop, input=0)
    await ctx.wait_for_signal("approved", "approve", timeout_s=86_400)


@app.job
async def fan_out(ctx: Context, size: int) -> int:
    """The children have no steps, as in the peers' scripts."""
    keys = [str(number) for number in range(size)]
    children = await asyncio.gather(*(ctx.spawn("chain", key=key, input=0) for key in keys))
    job_ids = {key: child.job_id for key, child in zip(keys, children, strict=True)}
    results = await ctx.wait_for_dependencies("children", job_ids)
    return sum(result.output == 0 for result in results.values())
