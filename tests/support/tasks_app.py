"""The entrypoints of tasks, for real worker processes. They note their effects in files."""

import asyncio
import os
from pathlib import Path

from tasktrail import App

app = App()


def note(name, text):
    with Path(name).open("a") as file:
        print(text, file=file)


@app.job
def tick(ctx):
    return ctx.run.scheduled_for


@app.tool
def whereabouts(ctx):
    return {"pid": os.getpid(), **{k: v for k, v in os.environ.items() if k.startswith("TASK_")}}


@app.job
async def with_child(ctx):
    return [os.getpid(), await ctx.call_tool("where", "whereabouts")]


@app.tool
def entry(ctx):
    return ctx.create_subtasks_result(ctx.structured(os.getpid()))


@app.job
async def gated(ctx):
    await ctx.step("first", lambda step: note("steps", "first"))
    note("pids", os.getpid())
    while not Path("gate").exists():
        await asyncio.sleep(0.02)
    return os.getpid()


@app.job
async def mailer(ctx):
    async def send(step):
        note("sent", step.idempotency_key)
        await asyncio.Event().wait()

    try:
        return await ctx.send_once("hello", send)
    except Exception as error:
        await ctx.wait_for_signal("settled", "interject", prompt=type(error).__name__)
    return await ctx.send_once("hello", send)
