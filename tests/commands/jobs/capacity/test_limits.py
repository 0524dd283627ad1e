import asyncio
import random
from collections import Counter

from tasktrail.commands.engine.requests import Request
from tasktrail.domain.jobs.job import Job
from tests.support.bare_writer import expiry, request
from tests.support.database import on_both_databases
from tests.support.expecting import output_of, refused, spawned


def ids(leases):
    return [lease["job_id"] for lease in leases]


def limit_on(writer, job_id):
    return writer.send("job.limit", job_id=job_id)["limit"]


@on_both_databases
def test_a_handlers_limit_holds_across_workers_and_restarts(writer):
    writer.send("handler.register", name="h", concurrency=2)
    jobs = [writer.spawn() for _ in range(5)]
    first, second = writer.claim("one")
    assert writer.claim("other") == []
    assert [limit_on(writer, job_id) for job_id in jobs[1:3]] == [None, "handler"]

    writer.writer.checkpoint(force=True)
    writer.restart()
    assert writer.claim("other") == []
    writer.send("lease.succeed", **first)
    assert ids(writer.claim("other")) == [jobs[2]]
    writer.batch(expiry(second))
    assert ids(writer.claim("other")) == [jobs[1]]
    writer.send("handler.register", name="h")
    assert ids(writer.claim("other")) == jobs[3:]


def test_a_waiting_worker_gets_a_job_in_the_commit_that_frees_its_place(writer):
    jobs = [writer.spawn(concurrency_key="k") for _ in range(2)]
    [lease] = writer.claim()
    claim = request("worker.claim", worker_id="other", handlers={"h": "1"})
    poll = Request(claim.decision, claim.principal, claim.message)
    claimed, _ = writer.batch(poll, request("lease.succeed", **lease))
    assert ids(claimed["jobs"]) == jobs[1:]


def test_a_key_holds_back_only_its_owners_jobs_with_that_key(writer):
    a1, a2, a3 = (writer.spawn(concurrency_key="a", priority=n) for n in (0, 0, 5))
    b1, b2, b3 = (writer.spawn(concurrency_key="b", concurrency_limit=2) for _ in range(3))
    plain = writer.spawn()
    alices = writer.send("job.spawn", "alice", handler="h", concurrency_key="a")["job_id"]
    leases = {lease["job_id"]: lease for lease in writer.claim()}
    assert set(leases) == {a3, b1, b2, plain, alices}
    assert limit_on(writer, a1) == "concurrency_key"
    assert (writer.job(a1)["concurrency_key"], writer.job(a1)["concurrency_limit"]) == ("a", 1)

    writer.restart()
    writer.send("job.pause", job_id=a1)
    writer.send("job.cancel", job_id=a3)
    writer.send("lease.release", **leases[b2])
    assert ids(writer.claim()) == [a2, b2]
    assert limit_on(writer, b3) == "concurrency_key"


def test_bad_limits_are_refused(writer):
    job_id = writer.spawn()
    [lease], position = writer.claim(), writer.writer.world.position
    child = {"handler": "h", "concurrency_limit": 2}
    with refused("invalid", "needs a concurrency_key", field="concurrency_limit"):
        writer.spawn(concurrency_limit=2)
    with refused("invalid", field="children[1].concurrency_limit"):
        writer.send("lease.spawn_children", **lease, key="k", children=[{"handler": "h"}, child])
    with refused("invalid", field="concurrency_limit"):
        writer.spawn(concurrency_key="k", concurrency_limit=0)
    with refused("invalid", field="concurrency"):
        writer.send("handler.register", name="h", concurrency=0)
    with refused("not_found"):
        writer.send("job.limit", "alice", job_id=job_id)
    assert writer.writer.world.position == position


async def test_a_parent_that_waits_gives_its_only_place_to_its_child(app, start):
    @app.job(concurrency=1)
    async def depth(ctx, n):
        if n == 0:
            return 0
        child = await ctx.spawn("depth", key="child", input=n - 1, concurrency_key="k")
        return 1 + (await ctx.wait_for_dependencies("done", {"it": child.job_id}))["it"].output

    client = (await start()).client
    await client.command("quota.set", owner="local", running_jobs=1)
    assert await output_of(client, "depth", input=3, concurrency_key="k") == 3
    assert (await client.jobs.handlers(name="depth")).items[0].concurrency == 1


async def test_a_tools_limit_counts_the_calls_of_every_job(app, start):
    running, most, pair = set(), set(), asyncio.Barrier(2)

    @app.tool(concurrency=2)
    async def slow(n: int):
        running.add(n)
        most.add(len(running))
        await pair.wait()
        running.remove(n)

    app.job(name="caller")(lambda ctx, n: ctx.call_tool("k", "slow", {"n": n}))
    engine = await start()
    for n in range(6):
        await spawned(engine.client, "caller", input=n)
    await engine.settle()
    events = (await engine.client.audit.log(limit=1000)).items
    calls = {one.stream for one in events if one.body.get("handler") == "tool:slow"}
    held = peak = 0
    for event in (one for one in events if one.stream in calls):
        held += {"job.claimed": 1, "job.succeeded": -1}.get(event.type, 0)
        peak = max(peak, held)
    assert (len(calls), held, peak, max(most)) == (6, 0, 2, 2)


def test_under_random_commands_no_limit_is_passed_and_no_job_waits_without_one(writer, seed):
    dice, owners, handlers = random.Random(seed), ("alice", "bob", "carol"), {"h": "1", "g": "1"}
    of_handler, of_owner, leases, jobs, held = {}, {}, [], [writer.spawn()], Counter()
    writer.send("handler.register", name="g")

    def shares(job):
        """Each thing that the job would take a place of, with the limit that it must respect."""
        yield job.handler, of_handler.get(job.handler)
        yield job.owner, of_owner.get(job.owner)
        if job.concurrency_key:
            yield (job.owner, job.concurrency_key), job.concurrency_limit

    def has_room(job, used):
        return all(limit is None or used[what] < limit for what, limit in shares(job))

    for turn in range(80):
        owner, name, limit = dice.choice(owners), dice.choice("hg"), dice.choice([None, 1, 2, 4])
        key = {"concurrency_key": dice.choice("ab"), "concurrency_limit": dice.randint(1, 2)}
        spawn = {"handler": name, "priority": dice.randint(0, 2), **dice.choice([{}, key, key])}
        jobs.append(writer.send("job.spawn", owner, **spawn)["job_id"])
        if turn % 7 == 0:
            of_handler[name] = limit
            writer.send("handler.register", name=name, concurrency=limit)
        if turn % 5 == 0:
            of_owner[owner] = limit
            writer.send("quota.set", owner=owner, running_jobs=limit)
        if turn % 30 == 29:
            writer.restart()
        act = dice.choice(["pause", "resume", "resume", "cancel", "retry"])
        ends = [dice.choice(["succeed", "release"]) for _ in range(dice.randint(0, 3)) if leases]
        writer.batch(
            request(f"job.{act}", job_id=dice.choice(jobs[-10:])),
            *(request(f"lease.{end}", **dice.choice(leases[-10:])) for end in ends),
        )

        live = {j.id: j for j in writer.writer.world.state.live.values() if isinstance(j, Job)}
        used = Counter(what for job in live.values() if job.lease for what, _ in shares(job))
        claims = writer.send("worker.claim", worker_id="w", handlers=handlers, concurrency=1000)
        for claim in claims["jobs"]:
            leases.append({"job_id": claim["job_id"], "token": claim["token"]})
            job = live[claim["job_id"]]
            assert has_room(job, used)
            used.update(what for what, _ in shares(job))
        for job in live.values():
            if job.status == "queued" and not job.paused:
                assert not has_room(job, used)
                held[writer.writer.world.index.ready.limit_on(job)] += 1
    assert set(held) == {"handler", "concurrency_key", "running_jobs"} and len(leases) > 30
