"""Values through the whole system: exactly as sent, or refused."""

import math

import pytest

from tasktrail.domain import limits
from tests.support.database import on_log
from tests.support.expecting import ended, everything, output_of, refused, spawned

AWKWARD = {
    "z": ["\0", "é\U0001f600", "'; DROP TABLE events; --", "\\u0000 \\N\t\r\n"],
    "a": [2**64 - 1, -(2**63), 2**53 + 1, 1.0, 0.1, 1e300, -0.0],
    "\0": {"input_blob": "not a reference", "m": None},
    "": [[], {}, False],
}


@pytest.fixture
def app(app):
    @app.job
    async def relay(ctx, input):
        """Passes its input through a step, a child, a join and a signal."""
        value = await ctx.step("s", lambda step: step.input, input)
        child = await ctx.spawn("echo", key="c", input=value)
        joined = await ctx.wait_for_dependencies("j", {"c": child.job_id})
        signal = await ctx.wait_for_signal("w", "go")
        assert repr(signal.payload) == repr(joined["c"].output) == repr(value)
        return value

    app.job(name="echo")(lambda ctx, input: input)
    return app


def deepest():
    value = 1
    for _ in range(limits.NESTING):
        value = [value]
    return value


@pytest.mark.parametrize(
    "make",
    [
        lambda: AWKWARD,
        deepest,
        lambda: [AWKWARD, "x" * 300_000],
        pytest.param(lambda: "é" * (limits.VALUE_BYTES // 2 - 1), marks=pytest.mark.full),
    ],
    ids=["awkward", "deep", "large", "largest"],
)
async def test_a_value_comes_back_exactly_from_everywhere(start, make):
    value = make()
    engine = await start()
    job_id = await spawned(
        engine.client, "relay", input=value, title="t\0", objective="o\0", tags={"k": "v\0"}
    )
    await engine.settle(90)
    await engine.restart()
    client = engine.client
    await client.jobs.signal(job_id, "go", value)
    waited = await client.jobs.wait(job_id)
    await client.projections.rebuild()
    job = await client.jobs.get(job_id)
    [step] = await everything(client.jobs.steps, job_id)
    same = [
        repr(seen) == repr(value) for seen in (waited.output, job.input, job.output, step.output)
    ]
    assert same == [True] * 4
    assert (job.title, job.objective, job.tags) == ("t\0", "o\0", {"k": "v\0"})
    assert (await client.audit.verify()).ok


async def test_the_longest_names_fit_every_index(app, start):
    name = "".join(chr(0x10000 + n * 97) for n in range(limits.NAME_CHARS))

    @app.job(name=name, version=name)
    async def long(ctx):
        return await ctx.step(name, lambda step: 1, version=name)

    client = (await start()).client
    job = await ended(client, name, key=name, command_id=name, tags={name: name[:400]})
    assert (await client.jobs.steps(job.job_id)).items[0].key == name
    assert len((await client.jobs.list(handler=name, tags=job.tags)).items) == 1
    assert (await client.projections.verify()).ok


async def test_a_large_value_is_stored_once_and_a_refused_one_not_at_all(start, db):
    client = (await start()).client
    with refused("invalid"):
        await client.jobs.spawn("echo", input="y" * 2_000_000, input_schema={"type": "object"})
    assert on_log(db, "SELECT count(*) FROM blobs") == [(0,)]
    for _ in range(2):
        await output_of(client, "echo", input="x" * 2_000_000)
    assert on_log(db, "SELECT sum(length(data)) FROM blobs") == [(2_000_002,)]
    assert on_log(db, "SELECT max(length(state)) FROM events")[0][0] < 1000


async def test_knowing_a_digest_gives_no_access(start):
    engine = await start()
    alice, bob = engine.client_for("alice"), engine.client_for("bob")
    job_id = await spawned(alice, "nobody", input="secret" * 400_000)
    ref = (await alice.query("job.get", job_id=job_id))["input_blob"]
    assert (await alice.query("blob.get", digest=ref["digest"], position=ref["position"]))[
        "parts"
    ] == 5
    await spawned(bob, "nobody")
    for position in (ref["position"], (await bob.audit.log()).items[0].position):
        with refused("not_found"):
            await bob.query("blob.get", digest=ref["digest"], position=position)
    with refused("invalid", field="input_blob", reason="upload_missing"):
        await bob.command("job.spawn", handler="echo", input_blob=ref["digest"])
    await bob.command("blob.put", digest=ref["digest"], part=0, data="ImEi")
    with refused("invalid", "do not add up"):
        await bob.command("job.spawn", handler="echo", input_blob=ref["digest"])


async def test_lists_are_paged_by_bytes(start):
    client = (await start()).client
    for n in range(7):
        await output_of(client, "echo", input=[n, "x" * 250_000])
    assert len((await client.jobs.list()).items) == 1
    assert [job.output[0] for job in await everything(client.jobs.list)] == list(range(7))
    assert len(await everything(client.audit.log, type="job.succeeded")) == 7


async def test_a_join_too_large_for_one_message_works(app, start):
    @app.job
    async def joiner(ctx, job_id):
        aliases = {f"{n:0500}": job_id for n in range(2500)}
        return list(await ctx.wait_for_dependencies("j", aliases)) == list(aliases)

    client = (await start()).client
    assert await output_of(client, "joiner", input=await spawned(client, "echo")) is True
    [event] = await everything(client.audit.log, type="job.wait_started")
    assert event.body is None and event.body_bytes > limits.MIB


BAD = {
    "nan": math.nan,
    "huge": 2**70,
    "half": "\ud800",
    "object": object(),
    "big": "x" * limits.VALUE_BYTES,
}


async def test_a_bad_value_is_refused_or_fails_its_step_or_job_and_names_the_path(app, start):
    app.job(name="returns")(lambda ctx, kind: {"at": [BAD[kind]]})
    app.job(name="steps")(lambda ctx, kind: ctx.step("s", lambda step: {"at": [BAD[kind]]}))
    app.job(name="spawns")(lambda ctx, kind: ctx.spawn("echo", key="k", input={"at": [BAD[kind]]}))
    client = (await start()).client
    for kind, bad in BAD.items():
        path = " is larger than 8 MiB" if kind == "big" else ".at[0]"
        with refused("too_large" if kind == "big" else "invalid", f"input{path}"):
            await client.jobs.spawn("echo", input={"at": [bad]})
        for handler, code, root in (
            ("returns", "invalid_output", "output"),
            ("steps", "step_failed", "output"),
        ):
            error = (await ended(client, handler, input=kind)).error
            assert error.code == code and root + path in error.message
        assert f"input{path}" in (await ended(client, "spawns", input=kind)).error.message
    assert (await client.jobs.list(handler="echo")).items == []
