from tasktrail import App
from tasktrail.domain import limits
from tests.commands.jobs.flow.conftest import started_after
from tests.support.expecting import refused, spawned

QUIET_10 = {"debounce_key": "doc", "delay_s": 10}


async def test_a_burst_becomes_one_job_with_the_last_input_through_a_restart(engine):
    large = "x" * (limits.INLINE_VALUE_BYTES + 1)
    job_id = await spawned(engine.client, "echo", input=1, **QUIET_10)
    await engine.advance(9)
    assert await spawned(engine.client, "echo", input=None, **QUIET_10) == job_id
    assert (await engine.client.jobs.get(job_id)).input is None
    await engine.restart()
    await engine.advance(9)
    assert await spawned(engine.client, "echo", input=large, **QUIET_10) == job_id

    await engine.advance(10)
    later = await spawned(engine.client, "echo", input=4, **QUIET_10)
    await engine.advance(10)
    assert await started_after(engine, job_id, later) == [28, 38]
    job = await engine.client.jobs.wait(job_id)
    assert (job.input, job.output, job.debounce_key) == (large, large, "doc")


async def test_steady_spawns_cannot_put_a_job_off_past_its_longest_delay(engine):
    job_ids = []
    for number in range(6):
        job_ids += [await spawned(engine.client, "echo", input=number, max_delay_s=25, **QUIET_10)]
        await engine.advance(8)
    await engine.advance(10)
    first, second = job_ids[0], job_ids[-1]
    assert job_ids == [first] * 4 + [second] * 2
    assert await started_after(engine, first, second) == [25, 50]
    assert [await engine.client.jobs.result(one) for one in (first, second)] == [3, 5]


async def test_only_like_spawns_of_one_owner_merge(engine):
    for name in ("alice", "bob"):
        await engine.client.command("team.add_member", team="ops", principal=name)
    alice, bob = engine.client_for("alice"), engine.client_for("bob")
    apart = [
        await spawned(alice, "echo", **QUIET_10),
        await spawned(alice, "echo", destination="team:ops", **QUIET_10),
        await spawned(bob, "echo", **QUIET_10),
        await spawned(alice, "broken", **QUIET_10),
        await spawned(alice, "echo", priority=1, **QUIET_10),
        await spawned(alice, "echo", **QUIET_10 | {"debounce_key": "other"}),
    ]
    assert len(set(apart)) == len(apart)
    assert await spawned(alice, "echo", destination="personal", **QUIET_10) == apart[0]
    assert await spawned(bob, "echo", destination="team:ops", **QUIET_10) == apart[1]


async def test_an_erasure_by_tags_takes_all_of_its_inputs_and_none_of_anothers(engine):
    client, acme = engine.client, {"tags": {"customer": "acme"}, **QUIET_10}
    erased = await spawned(client, "echo", input="secret 1", **acme)
    kept = await spawned(client, "echo", input="other", tags={"customer": "zeta"}, **QUIET_10)
    await spawned(client, "echo", input="secret 2", **acme)
    assert "secret 2" in (await client.audit.log(limit=1000)).model_dump_json()

    await client.data.erase(tags=acme["tags"], reason="Request 1.")
    assert "secret" not in (await client.audit.log(limit=1000)).model_dump_json()
    assert await spawned(client, "echo", **acme) not in (erased, kept)
    await engine.advance(10)
    assert await client.jobs.result(kept) == "other"


async def test_a_repeated_command_neither_brings_back_its_input_nor_prolongs_the_delay(engine):
    client = engine.client
    for text in "abc":
        job_id = await spawned(client, "echo", command_id=text, input=text, **QUIET_10)
    for _ in range(2):
        await engine.advance(6)
        assert await spawned(client, "echo", command_id="b", input="b", **QUIET_10) == job_id
    assert await started_after(engine, job_id) == [10]
    assert [one.output for one in (await client.jobs.list()).items] == ["c"]


async def test_a_retry_has_the_last_input_and_takes_no_more_merges(engine):
    client = engine.client
    await spawned(client, "echo", input="first", **QUIET_10)
    cancelled = await spawned(client, "echo", input="last", **QUIET_10)
    await client.jobs.cancel(cancelled)
    retry = (await client.jobs.retry(cancelled)).job_id
    assert await spawned(client, "echo", input="new", **QUIET_10) not in (cancelled, retry)
    await engine.advance(10)
    assert await client.jobs.result(retry) == "last"


async def test_a_merge_needs_no_room_in_a_quota_but_its_input_is_checked(engine):
    client = engine.client
    await client.command("quota.set", owner="local", live_jobs=1)
    job_id = await spawned(client, "batch", input=[], **QUIET_10)
    large = [{"input": "x" * 2 * limits.MIB}]
    assert await spawned(client, "batch", input=large, **QUIET_10) == job_id
    with refused("invalid", field="input"):
        await spawned(client, "batch", input="no list", **QUIET_10)
    assert (await client.jobs.get(job_id)).input == large


async def test_nobody_gets_an_input_to_a_new_handler_on_a_teammates_permission(engine):
    jobs = {}
    for name in ("alice", "bob"):
        await engine.client.command("team.add_member", team="ops", principal=name)
        options = {"input": name, "destination": "team:ops", **QUIET_10}
        jobs[name] = await spawned(engine.client_for(name), "new", **options)
    deployed = App(sandbox=False)
    deployed.job(name="new", callers=["alice"])(lambda ctx, input: input)
    await engine.restart(deployed)
    await engine.advance(10)
    assert await engine.client.jobs.result(jobs["alice"]) == "alice"
    assert (await engine.client.jobs.wait(jobs["bob"])).error.code == "forbidden"


async def test_bad_debouncing_is_refused(engine):
    for options, field, saying in [
        ({"debounce_key": "k"}, "debounce_key", "needs a delay_s"),
        ({"debounce_key": "k", "start_at": "2027-04-01T00:00Z"}, "debounce_key", "needs a delay_s"),
        ({"delay_s": 1, "max_delay_s": 5}, "max_delay_s", "needs a debounce_key"),
        ({**QUIET_10, "max_delay_s": 5}, "max_delay_s", "at least delay_s"),
        ({**QUIET_10, "key": "k"}, "key", "command_id"),
    ]:
        with refused("invalid", saying, field=field):
            await engine.client.jobs.spawn("echo", **options)
    assert (await engine.client.jobs.list()).items == []

    parent = await engine.client.jobs.wait(await spawned(engine.client, "parent", input=QUIET_10))
    assert "unknown field 'debounce_key'" in parent.error.message
