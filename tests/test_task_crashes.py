"""Tasks survive when real processes are killed around due times, or in the middle of a send."""

import asyncio
import random
from datetime import UTC, datetime, timedelta

from tasktrail import connect
from tests.support.expecting import eventually, everything
from tests.support.tasks import created, runs_of

APP = "tests.support.tasks_app:app"


async def test_each_slot_starts_one_run_however_the_server_dies(processes, nats, db):
    server, rng = processes.serve(db, nats), random.Random(4)
    processes.worker(APP, nats)
    async with connect(nats.url, retry_for=90) as client:
        first = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=1)
        slots = [first + timedelta(seconds=n) for n in range(6)]
        repeat = [
            {"frequency": "daily", "time_of_day": f"{slot:%H:%M:%S}", "count": len(slots)}
            for slot in slots
        ]
        series = {"schedule": {"start_at": first}, "repeat": repeat, "missed": "all"}
        task = {"name": "n", "description": "d", "entrypoint": "tick", **series}
        saved = await client.tasks.create_many([task] * 20)
        for _ in range(3):
            await asyncio.sleep(1 - datetime.now().microsecond / 1e6 + rng.uniform(-0.005, 0.03))
            server.kill_9()
            server = processes.serve(db, nats, "--lease-s", "1.5")

        async def all_have_ended():
            return len(await everything(client.tasks.list, status="completed")) == len(saved)

        await eventually(all_have_ended)
        for one in saved:
            runs = await runs_of(client, one.task_id)
            assert [(run.scheduled_for, run.state) for run in runs] == [
                (slot, "completed") for slot in slots
            ]
        assert (await client.audit.verify()).ok and (await client.projections.verify()).ok


async def test_a_kill_between_reserving_and_recording_never_sends_twice(
    processes, nats, sqlite_db, tmp_path
):
    processes.serve(sqlite_db, nats, "--lease-s", "1")
    worker, sent = processes.worker(APP, nats), tmp_path / "sent"
    async with connect(nats.url) as client:
        run = await client.tasks.execute(await created(client, "mailer"))
        await eventually(lambda: sent.exists() and sent.read_text())
        worker.kill_9()
        processes.worker(APP, nats)
        [job] = await eventually(lambda: everything(client.jobs.list, waiting_for="signal"))
        assert job.waiting_for.prompt == "SendPending"
        [pending] = (await client.tasks.outbound(status="pending", run_key=run.run_key)).items
        await client.tasks.settle_send(pending.send_id, "it had gone out")
        await run.interject("settled")
        assert await run.result(timeout=90) == "it had gone out"
    assert sent.read_text().split() == [pending.send_id]
