"""A worker that one job has brought to a halt gives the other jobs back, and exits."""

import asyncio
import subprocess
import sys
import threading

import pytest

from tasktrail import connect, testing
from tasktrail.domain import limits
from tests.support.expecting import eventually, history, output_of, spawned, status_of

APP = """
import asyncio, contextlib, itertools, os, re, threading, time
from tasktrail import App, Retry
from tasktrail.domain import limits

limits.SPARE_THREADS = 4
app = App(sandbox=False)

def until_there_is(file):
    while not os.path.exists(file):
        time.sleep(0.01)

def hang(step):
    threading.Event().wait()

async def spin(step=None):
    while True:
        pass

@app.job
async def innocent(ctx):
    if "HEALTHY" not in os.environ:
        print("waiting", flush=True)
        await asyncio.Event().wait()
    return "done"

@app.job(retry=Retry(5))
async def spins(ctx):
    await spin()

@app.job
async def spins_in_a_task_of_a_step(ctx):
    async def fan_out(step):
        await asyncio.gather(spin())
    await ctx.step("crunch", fan_out)

@app.job
async def holds_the_gil(ctx):
    re.match("(a+)+$", "a" * 100 + "b")

@app.job
async def leaks_threads(ctx):
    for number in itertools.count():
        with contextlib.suppress(Exception):
            await ctx.step(str(number), hang, timeout_s=0.05)

@app.job
async def fills_the_pool(ctx):
    def wait(step):
        os.write(1, b"in a thread")
        until_there_is("go")
    await asyncio.gather(*(ctx.step(str(n), wait) for n in range(20)))

@app.job
def plain(ctx):
    return "done"

@app.job
async def blocks_briefly(ctx):
    time.sleep(0.2)
"""


@pytest.fixture
async def client(processes, nats, sqlite_db):
    (processes.folder / "stalling.py").write_text(APP)
    await asyncio.to_thread(processes.serve, sqlite_db, nats, "--lease-s", "4")
    async with connect(nats.url) as connected:
        yield connected


@pytest.fixture
def start_worker(processes, nats):
    def start(*options, env=None):
        arguments = ("worker", "stalling:app", "--nats", nats.url, "--drain-s", "0", *options)
        return asyncio.to_thread(processes.start(*arguments, env=env).wait_for_output, "offers")

    return start


@pytest.mark.parametrize(
    ("handler", "named"),
    [
        ("spins", "in spin"),
        pytest.param("spins_in_a_task_of_a_step", "step 'crunch'", marks=pytest.mark.full),
        ("leaks_threads", "in hang"),
    ],
)
async def test_the_culprit_fails_and_the_others_go_to_a_healthy_worker(
    client, start_worker, handler, named
):
    worker = await start_worker("--stuck-s", "1", "--concurrency", "2")
    innocent = await spawned(client, "innocent")
    await asyncio.to_thread(worker.wait_for_output, "waiting")
    culprit = await spawned(client, handler)

    assert await asyncio.to_thread(worker.wait) == 1
    error = (await client.jobs.wait(culprit, timeout=90)).error
    assert error.code == "stuck" and named in error.message + error.traceback
    assert culprit in worker.output and named in worker.output
    await start_worker(env={"HEALTHY": "1"})
    assert await client.jobs.result(innocent, timeout=90) == "done"
    assert await history(client, innocent) == [
        "spawned",
        "claimed",
        "released",
        "claimed",
        "succeeded",
    ]


@pytest.mark.full
async def test_the_time_that_a_job_was_held_up_does_not_count_towards_its_timeout(
    client, start_worker
):
    worker = await start_worker("--stuck-s", "8")
    innocent = await spawned(client, "innocent", timeout_s=5)
    await asyncio.to_thread(worker.wait_for_output, "waiting")
    await spawned(client, "spins")
    assert await asyncio.to_thread(worker.wait) == 1
    await start_worker(env={"HEALTHY": "1"})
    assert await client.jobs.result(innocent, timeout=90) == "done"


@pytest.mark.full
async def test_native_code_that_never_lets_go_of_the_gil_ends_the_worker(client, start_worker):
    worker = await start_worker("--stuck-s", "1")
    await spawned(client, "holds_the_gil")
    assert await asyncio.to_thread(worker.wait) == 1
    assert "in holds_the_gil" in worker.output


async def test_long_steps_and_brief_blocking_calls_are_not_a_stall(client, start_worker, tmp_path):
    worker = await start_worker("--stuck-s", "1.5", "--concurrency", "12")
    greedy = await spawned(client, "fills_the_pool")
    await eventually(lambda: worker.output.count("in a thread") == 16)
    assert await output_of(client, "plain") == "done"

    # Together these block the loop for longer than the limit, and so the steps outlast it too.
    brief = await asyncio.gather(*(spawned(client, "blocks_briefly") for _ in range(10)))
    for job_id in brief:
        await client.jobs.result(job_id, timeout=90)
    assert await status_of(client, greedy) == "running"
    (tmp_path / "go").touch()
    await client.jobs.result(greedy, timeout=90)
    assert worker.poll() is None


async def test_an_embedded_engine_names_the_culprit_and_goes_on(app, monkeypatch, caplog):
    @app.job
    async def blocks(ctx):
        while "has blocked" not in caplog.text:
            threading.Event().wait(0.01)
        return "done"

    monkeypatch.setattr(limits, "STUCK_S", 0.5)
    async with testing.engine(app) as engine:
        job_id = await spawned(engine.client, "blocks")
        assert await engine.client.jobs.result(job_id, timeout=90) == "done"
    assert f"job {job_id} of 'blocks' has blocked" in caplog.text


DEBUGGED = """
import asyncio, time
from tasktrail.adapters.worker.stalls import StallWatch

async def main():
    stalls = []
    with StallWatch([], 0.2, stalls.append):
        breakpoint()
        print("stalls at the breakpoint:", len(stalls))
        while not stalls:
            time.sleep(0.01)

asyncio.run(main())
"""


def test_a_breakpoint_is_not_a_stall():
    typed = "import time; time.sleep(1)\ncontinue\n"
    command = [sys.executable, "-c", DEBUGGED]
    done = subprocess.run(command, input=typed, capture_output=True, text=True, check=True)
    assert "stalls at the breakpoint: 0" in done.stdout
