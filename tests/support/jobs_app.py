"""Handlers for real worker processes. They note each effect in a file, which survives a crash."""

import asyncio
import os
import signal
import time
from pathlib import Path

from tasktrail import App

app = App()


def note_effect(text):
    with open("effects", "a") as effects:
        effects.write(f"{text}\n")


@app.job
async def load(ctx, n):
    async def add(step):
        note_effect(f"{n}:{step.input[0]}")
        await asyncio.sleep(0.01)
        return sum(step.input)

    total = n
    for number in range(4):
        total = await ctx.step(str(number), add, [number, total])
    child = await ctx.spawn("double", key="child", input=total)
    return (await ctx.wait_for_dependencies("join", {"child": child.job_id}))["child"].output


@app.job
async def double(ctx, n):
    return 2 * n


@app.job
async def gated(ctx, block_the_loop):
    """Its first step lasts until the file `gate` exists."""

    async def first(step):
        note_effect(f"first {step.attempt} {step.idempotency_key}")
        while not Path("gate").exists():
            time.sleep(0.02) if block_the_loop else await asyncio.sleep(0.02)

    await ctx.step("first", first)
    await ctx.step("second", lambda step: note_effect("second"))
    return os.getpid()


@app.job
async def poison(ctx):
    note_effect("poison")
    os.kill(os.getpid(), signal.SIGKILL)


@app.tool
def fan_out(ctx, count):
    return ctx.create_subtasks_result([[ctx.tool_call("slow", {"n": n})] for n in range(count)])


@app.tool
async def slow(ctx, n):
    await ctx.step("begin", lambda step: note_effect(f"step {n}"))
    note_effect(f"tool {n}")
    while not Path("gate").exists():
        await asyncio.sleep(0.02)
    return n
