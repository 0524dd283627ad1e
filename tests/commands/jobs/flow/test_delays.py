from datetime import datetime, timedelta, timezone

from tasktrail.domain import limits
from tests.commands.jobs.flow.conftest import START, started_after
from tests.support.bare_writer import BareWriter
from tests.support.expecting import refused, spawned, status_of


async def test_a_job_is_blocked_until_its_time_through_a_restart(engine):
    client = engine.client
    in_an_hour = (START + timedelta(hours=1)).astimezone(timezone(timedelta(hours=-5)))
    jobs = [
        await spawned(client, "echo", delay_s=30),
        await spawned(client, "echo", start_at=in_an_hour),
        await spawned(client, "echo", start_at="2020-01-01T00:00:00Z"),
        await spawned(client, "echo", delay_s=0),
    ]
    assert await started_after(engine, *jobs) == [None, None, 0, 0]
    waiting = (await client.jobs.list(waiting_for="delay")).items
    assert [(one.status, one.waiting_for.until) for one in waiting] == [
        ("blocked", START + timedelta(seconds=30)),
        ("blocked", in_an_hour),
    ]

    await engine.advance(29)
    await engine.restart()
    await engine.advance(4000)
    assert await started_after(engine, *jobs) == [30, 3600, 0, 0]


async def test_a_job_starts_once_both_its_delay_and_its_dependencies_are_over(engine):
    client = engine.client
    first = await spawned(client, "echo", delay_s=20)
    sooner = await spawned(client, "echo", delay_s=10, dependencies={"a": first})
    later = await spawned(client, "echo", delay_s=30, dependencies={"a": first})
    failing = await spawned(client, "broken")
    doomed = await spawned(client, "echo", delay_s=999, dependencies={"a": failing})
    await engine.advance(60)
    assert await started_after(engine, first, sooner, later) == [20, 20, 30]
    assert (await client.jobs.get(doomed)).error.code == "dependency_failed"


async def test_children_are_delayed_alone_and_in_small_and_large_batches(engine, monkeypatch):
    monkeypatch.setattr(limits, "SLICE_ITEMS", 2)
    client, at_20 = engine.client, {"start_at": "2027-03-01T01:00:20+01:00"}
    parents = [
        await spawned(client, "parent", input=at_20),
        await spawned(client, "batch", input=[at_20, {"delay_s": 5}]),
        await spawned(client, "batch", input=[at_20, {"delay_s": 5}, {}]),
    ]
    await engine.advance(60)
    outputs, starts = [], []
    for parent in parents:
        outputs.append(await client.jobs.result(parent, timeout=0))
        children = (await client.jobs.list(parent_id=parent)).items
        starts.append(await started_after(engine, *(one.job_id for one in children)))
    assert outputs == ["blocked", ["succeeded"] * 2, ["succeeded"] * 3]
    assert starts == [[20], [20, 5], [20, 5, 0]]


async def test_a_repeat_under_a_key_does_not_move_the_start(engine):
    client = engine.client
    delayed = await spawned(client, "echo", key="a", delay_s=10)
    timed = await spawned(client, "echo", key="b", start_at="2027-03-01T00:00:10Z")
    await engine.advance(5)
    assert await spawned(client, "echo", key="a", delay_s=10) == delayed
    assert await spawned(client, "echo", key="b", start_at="2027-03-01T02:00:10+02:00") == timed
    with refused("conflict", field="key"):
        await spawned(client, "echo", key="a", delay_s=11)
    await engine.advance(60)
    assert await started_after(engine, delayed, timed) == [10, 10]


async def test_a_retry_waits_only_for_what_is_left_of_the_delay(engine):
    client = engine.client
    cancelled = await spawned(client, "echo", delay_s=100)
    failed = await spawned(client, "broken", delay_s=10)
    await engine.advance(30)
    await client.jobs.cancel(cancelled)
    retries = [(await client.jobs.retry(one)).job_id for one in (cancelled, failed)]
    await engine.advance(200)
    assert await started_after(engine, cancelled, *retries) == [None, 100, 30]


async def test_a_bad_start_is_refused_and_spawns_nothing(engine):
    for options, field, saying in [
        ({"delay_s": -1}, "delay_s", "greater than or equal to 0"),
        ({"delay_s": float("inf")}, "delay_s", "finite"),
        ({"delay_s": 1, "start_at": START}, "start_at", "give one of them"),
        ({"start_at": datetime(2027, 3, 2)}, "start_at", "needs a time zone"),
        ({"start_at": "tomorrow"}, "start_at", "write a time as"),
        ({"start_at": 1_900_000_000}, "start_at", "not int"),
        ({"start_at": "2500-01-01T00:00:00Z"}, "start_at", "100 years"),
        ({"start_at": "9999-12-31T23:00:00-05:00"}, "start_at", "years 1 and 9999"),
    ]:
        with refused("invalid", saying, field=field):
            await engine.client.jobs.spawn("echo", **options)
    assert (await engine.client.jobs.list()).items == []

    parent = await spawned(engine.client, "batch", input=[{}, {"start_at": "2500-01-01T00:00Z"}])
    await engine.settle()
    assert await status_of(engine.client, parent) == "failed"
    [only] = (await engine.client.jobs.list()).items
    assert "children[1].start_at" in only.error.message


def test_waiting_jobs_and_taken_places_are_dormant_and_still_take_effect(sqlite_db, monkeypatch):
    monkeypatch.setattr(limits, "AWAKE_AGGREGATES", 0)
    bare = BareWriter(sqlite_db)
    rate = {"rate_key": "k", "rate_limit": {"starts": 1, "period_s": 20}}
    started, held = bare.spawn(**rate), bare.spawn(**rate)
    [lease] = bare.claim()
    bare.send("lease.succeed", **lease)
    delayed, debounced = bare.spawn(delay_s=10), bare.spawn(delay_s=10, debounce_key="d")
    bare.writer.checkpoint(force=True)
    bare.restart()
    assert bare.claim() == []
    assert bare.writer.world.state.dormant == {
        *(f"job/{one}" for one in (held, delayed, debounced)),
        f"rate/{started}/2/rate_key",
    }

    assert bare.spawn(delay_s=30, debounce_key="d") == debounced
    for job_id in (delayed, held, debounced):
        bare.advance(10)
        assert [one["job_id"] for one in bare.claim()] == [job_id]
    bare.close()
