import os
import signal
from pathlib import Path

import pytest

from tasktrail import RunFailed, connect
from tests.support.expecting import eventually, everything
from tests.support.tasks import certify, created, result_of

APP = "tests.support.tasks_app:app"


@pytest.fixture
async def client(request, processes, nats, sqlite_db):
    processes.serve(sqlite_db, nats, *getattr(request, "param", ()))
    async with connect(nats.url) as connected:
        yield connected


def lines(path):
    return path.read_text().split() if path.exists() else []


def has_gone(pid):
    """An orphan stays a zombie where nothing reaps it."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


async def offline(client, entrypoint, **options):
    task_id = await created(client, entrypoint, **options)
    await certify(client, task_id)
    return task_id


async def test_each_offline_run_has_a_subprocess_of_its_own(processes, nats, client):
    await client.command("team.add_member", team="ops", principal="local")
    plain = processes.worker(APP, nats)
    run = await client.tasks.execute(await offline(client, "with_child", destination="team:ops"))
    assert (await result_of(client, await created(client, "with_child")))[0] == plain.pid
    assert (await client.jobs.get((await run.get()).job_id)).status == "queued"

    supervisor = processes.worker(APP, nats, "--offline")
    pid, child = await run.result(timeout=90)
    assert pid == child["pid"] and pid not in (plain.pid, supervisor.pid)
    assert (child["TASK_DESTINATION"], child["TASK_RUN_KEY"]) == ("team:ops", run.run_key)
    await eventually(lambda: has_gone(pid))

    agentic = await created(client, None, entry_node="entry")
    await client.tasks.waive_certification(agentic, "a trial")
    function = await client.tasks.store_function("f", "call_tool('whereabouts')['pid']")
    pids = [await result_of(client, one) for one in (agentic, await offline(client, function))]
    assert len({pid, plain.pid, supervisor.pid, *pids}) == 5
    assert {job.status for job in await everything(client.jobs.list)} == {"succeeded"}


async def test_a_killed_subprocess_or_a_timeout_fails_the_run(processes, nats, client, tmp_path):
    processes.worker(APP, nats, "--offline")
    task_id, pids = await offline(client, "gated"), tmp_path / "pids"
    run = await client.tasks.execute(task_id)
    os.kill(int((await eventually(lambda: lines(pids)))[0]), signal.SIGKILL)
    with pytest.raises(RunFailed, match="killed by signal 9") as failure:
        await run.result(timeout=90)
    assert (await client.jobs.get(failure.value.run.job_id)).status == "cancelled"

    await client.tasks.edit(task_id, offline_timeout_s=1.5)
    ended = await (await client.tasks.execute(task_id)).wait(timeout=90)
    assert (ended.state, ended.error.code) == ("failed", "timeout")
    await eventually(lambda: all(map(has_gone, lines(pids))))


@pytest.mark.parametrize("client", [("--lease-s", "1.5")], indirect=True)
async def test_a_killed_worker_takes_its_subprocess_along_and_the_run_goes_on(
    processes, nats, client, tmp_path
):
    first = processes.worker(APP, nats, "--offline")
    run = await client.tasks.execute(await offline(client, "gated"))
    pid, *_ = await eventually(lambda: lines(tmp_path / "pids"))
    first.kill_9()
    await eventually(lambda: has_gone(pid))
    (tmp_path / "gate").touch()
    processes.worker(APP, nats, "--offline")
    assert await run.result(timeout=90) != int(pid)
    assert lines(tmp_path / "steps") == ["first"]
