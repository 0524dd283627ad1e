"""Jobs and trees survive when real processes are killed, frozen and restarted."""

import asyncio
import signal
import subprocess
import sys
from collections import Counter

import pytest

from infra.servers import Postgres
from tasktrail import connect
from tasktrail.domain import limits
from tests.support.expecting import eventually, everything, history, spawned
from tests.support.trees import call, shape

APP = "tests.support.jobs_app:app"
JOBS = 70
postgres_only_if_full = pytest.mark.parametrize(
    "db", ["sqlite", pytest.param("postgres", marks=pytest.mark.full)], indirect=True
)


class Cluster:
    def __init__(self, processes, db, nats):
        self.processes, self.db, self.nats = processes, db, nats

    async def serve(self, lease_s=2):
        self.server = await asyncio.to_thread(
            self.processes.serve, self.db, self.nats, "--lease-s", lease_s
        )

    async def work(self, *options):
        self.worker = await asyncio.to_thread(
            self.processes.worker, APP, self.nats, "--concurrency", 8, *options
        )

    def effects(self):
        path = self.processes.folder / "effects"
        return path.read_text().splitlines() if path.exists() else []

    def open_gate(self):
        (self.processes.folder / "gate").touch()


@pytest.fixture
def cluster(processes, db, nats):
    return Cluster(processes, db, nats)


@pytest.fixture
async def client(nats):
    async with connect(nats.url, retry_for=120) as connected:
        yield connected


async def survive(cluster, client, disturb):
    """Disturb the cluster twice under load, and check that every job still ended once."""
    await asyncio.gather(cluster.serve(), cluster.work())

    async def submit(n):
        await eventually(lambda: len(cluster.effects()) >= 4 * (n - 30))
        job_id = await spawned(client, "load", input=n)
        assert await client.jobs.result(job_id) == 2 * (n + 6)
        return job_id

    load = asyncio.gather(*map(submit, range(JOBS)))
    for mark in (JOBS // 2, 2 * JOBS):
        await eventually(lambda: len(cluster.effects()) > mark)  # noqa: B023
        assert not load.done()
        await disturb()
    job_ids = await load

    jobs = await everything(client.jobs.list)
    assert [job.status for job in jobs] == ["succeeded"] * 2 * JOBS
    events = await everything(client.audit.log)
    counts = Counter(event.type for event in events)
    assert (counts["job.succeeded"], counts["job.step_completed"]) == (2 * JOBS, 4 * JOBS)

    # A step may run again only for a lease that was lost while it was the job's next step.
    allowed, done = Counter(), Counter()
    number = {f"job/{job_id}": n for n, job_id in enumerate(job_ids)}
    for event in events:
        if event.type in ("job.lease_expired", "job.released") and event.stream in number:
            allowed[f"{number[event.stream]}:{done[event.stream]}"] += 1
        done[event.stream] += event.type == "job.step_completed"
    runs = Counter(cluster.effects())
    assert len(runs) == 4 * JOBS
    assert {step: count for step, count in runs.items() if count > 1 + allowed[step]} == {}
    assert (await client.audit.verify()).ok and (await client.projections.verify()).ok
    return counts


async def test_kill_9_of_the_server(cluster, client):
    async def disturb():
        cluster.server.kill_9()
        await cluster.serve()

    await survive(cluster, client, disturb)
    assert (await client.audit.head()).epoch == 3


@postgres_only_if_full
async def test_kill_9_of_the_worker(cluster, client):
    async def disturb():
        cluster.worker.kill_9()
        await cluster.work()

    assert (await survive(cluster, client, disturb))["job.lease_expired"] > 0


async def test_sigterm_of_the_server(processes, sqlite_db, nats, client):
    cluster = Cluster(processes, sqlite_db, nats)

    async def disturb():
        cluster.server.terminate()
        assert await asyncio.to_thread(cluster.server.wait) == 0, cluster.server.output
        await cluster.serve()

    await survive(cluster, client, disturb)


async def test_kill_9_of_nats(processes, sqlite_db, nats, client):
    async def disturb():
        nats.stop()
        await asyncio.to_thread(nats.start)

    await survive(Cluster(processes, sqlite_db, nats), client, disturb)


async def test_a_crash_of_postgresql_with_the_worker_lost_meanwhile(processes, nats, client):
    with Postgres() as postgres:
        cluster = Cluster(processes, postgres.url(), nats)

        async def disturb():
            warnings = cluster.server.output.count("takes no requests")
            postgres.stop()
            cluster.worker.kill_9()
            await eventually(lambda: cluster.server.output.count("takes no requests") > warnings)
            await asyncio.gather(asyncio.to_thread(postgres.start), cluster.work())

        await survive(cluster, client, disturb)
        assert (await client.audit.head()).epoch == 1


@pytest.fixture
def sqlite_cluster(processes, sqlite_db, nats):
    """For the tests that do not depend on the kind of database."""
    return Cluster(processes, sqlite_db, nats)


async def run_gated(cluster, client, block_the_loop=False, **options):
    job_id = await spawned(client, "gated", input=block_the_loop, **options)
    await eventually(cluster.effects)
    return job_id


async def let_a_lease_run_out(client):
    """Waits for the length of one lease, by claiming a job and sending no heartbeat for it."""
    await client.command("handler.register", name="canary")
    job_id = await spawned(client, "canary")
    await client.command("worker.claim", worker_id="silent", handlers={"canary": "1"})
    [expiry] = await eventually(
        lambda: everything(client.audit.log, job_id=job_id, type="job.lease_expired")
    )
    await client.jobs.cancel(job_id)
    return expiry


async def test_a_handler_that_blocks_its_thread_keeps_its_lease(sqlite_cluster, client):
    await asyncio.gather(sqlite_cluster.serve(3), sqlite_cluster.work())
    job_id = await run_gated(sqlite_cluster, client, block_the_loop=True)
    assert (await let_a_lease_run_out(client)).body["counted"] is False
    sqlite_cluster.open_gate()
    await client.jobs.result(job_id)
    assert (await history(client, job_id)).count("claimed") == 1


async def test_time_while_the_server_is_frozen_does_not_count_against_a_lease(
    sqlite_cluster, client
):
    await asyncio.gather(sqlite_cluster.serve(3), sqlite_cluster.work())
    job_id = await run_gated(sqlite_cluster, client)
    sqlite_cluster.server.send_signal(signal.SIGSTOP)
    await asyncio.sleep(4)
    sqlite_cluster.server.send_signal(signal.SIGCONT)
    sqlite_cluster.open_gate()
    await client.jobs.result(job_id)
    assert (await history(client, job_id)).count("claimed") == 1


async def test_a_frozen_worker_that_wakes_is_fenced_off(sqlite_cluster, client):
    await asyncio.gather(sqlite_cluster.serve(), sqlite_cluster.work())
    job_id = await run_gated(sqlite_cluster, client)
    frozen = sqlite_cluster.worker
    frozen.send_signal(signal.SIGSTOP)
    sqlite_cluster.open_gate()
    await sqlite_cluster.work()
    assert await client.jobs.result(job_id) == sqlite_cluster.worker.pid
    frozen.send_signal(signal.SIGCONT)
    frozen.terminate()
    assert await asyncio.to_thread(frozen.wait) == 0
    first, again, second = sqlite_cluster.effects()
    assert (again, second) == (first, "second")
    [expiry] = await everything(client.audit.log, type="job.lease_expired")
    assert expiry.body["counted"] is True


async def test_a_job_given_to_a_dead_worker_neither_times_out_nor_counts_it(sqlite_cluster, client):
    await sqlite_cluster.serve()
    await client.command("handler.register", name="double")
    job_id = await spawned(client, "double", input=1, timeout_s=0.1)
    await client.command("worker.claim", worker_id="dead", handlers={"double": "1"})
    await eventually(lambda: everything(client.audit.log, type="job.lease_expired"))
    job = await client.jobs.get(job_id)
    assert (job.status, job.started_at) == ("queued", None)


async def test_on_sigterm_a_worker_finishes_its_step_and_hands_the_job_back(sqlite_cluster, client):
    await asyncio.gather(sqlite_cluster.serve(10), sqlite_cluster.work())
    job_id = await run_gated(sqlite_cluster, client)
    sqlite_cluster.worker.terminate()
    await eventually(lambda: offer_is_withdrawn(client))
    sqlite_cluster.open_gate()
    assert await asyncio.to_thread(sqlite_cluster.worker.wait) == 0
    assert await history(client, job_id) == ["spawned", "claimed", "step_completed", "released"]

    await sqlite_cluster.work()
    await client.jobs.result(job_id)
    assert len(sqlite_cluster.effects()) == 2


async def offer_is_withdrawn(client):
    return not (await client.query("handler.workers", name="gated"))["versions"]


async def test_a_step_that_outlasts_the_drain_is_handed_back_unfinished(sqlite_cluster, client):
    await asyncio.gather(sqlite_cluster.serve(10), sqlite_cluster.work("--drain-s", 0.1))
    job_id = await run_gated(sqlite_cluster, client)
    sqlite_cluster.worker.terminate()
    assert await asyncio.to_thread(sqlite_cluster.worker.wait) == 0
    assert await history(client, job_id) == ["spawned", "claimed", "released"]


@pytest.mark.full
def test_a_job_that_kills_its_process_is_not_recovered_for_ever(processes, sqlite_db):
    run = ("run", APP, "poison", "--key", "p", "--db", sqlite_db)
    for _ in range(1 + limits.RECOVERIES):
        processes.run(*run, code=-signal.SIGKILL)
    assert processes.json(*run, code=1)["error"]["code"] == "worker_lost"


@postgres_only_if_full
@pytest.mark.parametrize("victims", [["worker"], ["worker", "server"]], ids="+".join)
async def test_after_a_kill_in_mid_tool_each_call_has_one_outcome(cluster, client, victims):
    await asyncio.gather(cluster.serve(), cluster.work())
    settling = asyncio.create_task(
        client.trees.process_tasks_detailed(
            [call("fan_out", {"count": 12}), call("slow", {"n": "last"})],
            lambda node: node.content.data == "last",
            timeout=150,
        )
    )
    await eventually(lambda: len(cluster.effects()) == 16)
    for victim in victims:
        getattr(cluster, victim).kill_9()
    cluster.open_gate()
    await asyncio.gather(cluster.work(), *([cluster.serve()] if "server" in victims else []))

    settled = await settling
    outcomes = " | ".join(f"slow{{{n}}}" for n in range(12))
    assert await shape(client, settled.tree_id) == f"fan_out{{{outcomes}}} slow{{last}}"
    assert settled.observed == (await client.trees.get(settled.tree_id))[2:]
    runs = Counter(effect.split()[0] for effect in cluster.effects())
    assert runs == {"step": 13, "tool": 13 + 8}
    assert (await client.projections.verify()).ok


async def test_the_calls_of_a_client_that_dies_fail(processes, sqlite_db, nats):
    await asyncio.to_thread(processes.serve, sqlite_db, nats, "--lease-s", 1)
    script = (
        "import time, tasktrail, tests.support.jobs_app as jobs\n"
        f"with tasktrail.connect_blocking({nats.url!r}, principal='alice').tools.offer(jobs.app):\n"
        "    time.sleep(600)"
    )
    with subprocess.Popen([sys.executable, "-c", script], cwd=processes.folder) as offering:
        async with connect(nats.url, principal="alice") as alice:
            try:
                await eventually(alice.tools.list)
                tree_id = (await alice.trees.append(call("slow", {"n": 1}))).tree_id
                await eventually((processes.folder / "effects").exists)
            finally:
                offering.kill()
            assert await alice.trees.wait(tree_id, timeout=90)
            assert await shape(alice, tree_id) == "slow{!client_gone}"
            assert await alice.tools.list() == []
