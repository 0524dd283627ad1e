import asyncio
import shlex

from tasktrail import App, testing
from tests.adapters.cli.conftest import HOSTILE
from tests.support.expecting import spawned
from tests.test_guides import commands


def test_a_job_is_found_by_its_key(cli, history):
    assert cli.run("job", "find", HOSTILE, *history.on).stdout == f"{history.echo}\n"
    assert cli.json("job", "find", HOSTILE, *history.on)["output"] == HOSTILE
    as_bob = cli.json("job", "find", HOSTILE, "--principal", "bob", *history.on, code=1)
    assert as_bob["error"]["code"] == "not_found"


async def leave_sends_in_doubt(db):
    app, sending = App(), asyncio.Semaphore(0)

    @app.job
    async def mail(ctx, input):
        async def send(step):
            sending.release()
            await asyncio.Event().wait()

        await ctx.send_once(input, send)

    async with testing.engine(app, db=db) as engine:
        job_ids = [await spawned(engine.client, "mail", input=key) for key in (HOSTILE, "second")]
        for _ in job_ids:
            await sending.acquire()
    return job_ids


def test_sends_in_doubt_are_listed_and_settled(cli, sqlite_db):
    on, job_ids = ("--db", sqlite_db), asyncio.run(leave_sends_in_doubt(sqlite_db))
    guide = [line for line in commands("jobs.md") if " sends " in line or " settle " in line]
    listing, settle = (shlex.split(line, comments=True)[1:] for line in guide)
    [first], [second] = (cli.json("job", "sends", "--job", one, *on)["items"] for one in job_ids)
    listed = cli.run(*listing, *on).stdout
    assert first["send_id"] in listed and second["send_id"] in listed and "\x1b" not in listed

    for bad in ([], ["--not-sent", ""], ["--sent", "--not-sent", "x"], ["--output", "1"]):
        cli.run("job", "settle", first["send_id"], *bad, *on, code=1)
    cli.run(*(word.replace("SEND_ID", first["send_id"]) for word in settle), *on)
    cli.run("job", "settle", second["send_id"], "--not-sent", "It bounced.", *on)

    sends = {send["key"]: send for send in cli.json("job", "sends", *on)["items"]}
    assert (sends[HOSTILE]["status"], sends[HOSTILE]["output"]) == ("sent", "message-17")
    assert sends["second"]["error"]["message"] == "It bounced."
    assert "already" in cli.run("job", "settle", second["send_id"], "--sent", *on, code=1).stderr
