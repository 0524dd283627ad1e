"""A worker stops in time, even with handlers that would never end by themselves."""

import asyncio
import signal
import subprocess
import sys

import pytest

from tasktrail import App, connect
from tasktrail.adapters.worker.replay import loop_hooks
from tests.support.expecting import spawned

STUBBORN = """
import asyncio, threading, time
from tasktrail import App

app = App(sandbox=False)

def began():
    print("began", flush=True)

@app.job
async def blocks_a_thread(ctx):
    await ctx.step("s", lambda step: began() or threading.Event().wait())

@app.job
async def swallows(ctx):
    began()
    while True:
        try:
            await asyncio.sleep(3600)
        except BaseException:
            pass

@app.job
async def blocks_the_loop(ctx):
    began()
    time.sleep(3600)
"""

EMBEDDED = """
import asyncio
from stubborn import app
from tasktrail.adapters.sdk import in_process
from tasktrail.adapters.sdk.client import Client

async def main():
    options = dict(namespace="default", principal="local", embeddings=None, drain_s=0.1)
    async with in_process.running(app, "sqlite:///trail.db", **options) as server:
        jobs = Client(in_process.connection_to(server, "local")).jobs
        for handler in ("blocks_a_thread", "swallows"):
            await jobs.spawn(handler)
        await asyncio.to_thread(input)

asyncio.run(main())
print("left")
"""


def test_a_program_that_leaves_its_embedded_engine_ends(tmp_path):
    (tmp_path / "stubborn.py").write_text(STUBBORN)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", EMBEDDED], cwd=tmp_path, **pipes) as program:
        try:
            printed = ""
            while printed.count("began") < 2:
                printed += program.stdout.readline() or pytest.fail("it has ended early")
            assert program.communicate("\n", timeout=90)[0].strip() == "left"
        finally:
            program.kill()


async def test_a_worker_whose_loop_is_blocked_ends_on_one_signal(processes, nats, db):
    (processes.folder / "stubborn.py").write_text(STUBBORN)
    server = processes.start("serve", "--db", db, "--nats", nats.url)
    worker = processes.start("worker", "stubborn:app", "--nats", nats.url, "--drain-s", "0")
    await asyncio.to_thread(server.wait_for_output, "Serving")
    async with connect(nats.url) as client:
        await spawned(client, "blocks_the_loop")
    await asyncio.to_thread(worker.wait_for_output, "began")
    worker.send_signal(signal.SIGTERM)
    assert await asyncio.to_thread(worker.wait, 90) == 0


async def test_the_event_loop_is_left_as_it_was_found(start):
    loop = asyncio.get_running_loop()
    before = set(vars(loop))
    engine = await start()
    assert "create_task" in vars(loop)
    await engine.restart(App())
    await engine._running.aclose()
    assert set(vars(loop)) == before and loop not in loop_hooks._HOOKS
