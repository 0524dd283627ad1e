import asyncio
import json

from tasktrail import App, testing
from tasktrail.adapters.cli.processes import logs
from tests.support.expecting import ended
from tests.support.nats_wire import wire_to


def test_a_failed_job_is_retried_and_shows_what_it_follows(cli, history):
    job_id = cli.run("job", "retry", history.failed, *history.on).stdout.strip()
    shown = cli.run("job", "show", job_id, *history.on).stdout
    assert ["retry", "of", history.failed] in [line.split() for line in shown.splitlines()]
    assert cli.json("job", "retry", history.failed, *history.on)["job_id"] == job_id

    cli.run("job", "cancel", job_id, *history.on)
    refusal = cli.run("job", "retry", job_id, "--from-step", "x", *history.on, code=1)
    assert "has no step 'x'" in refusal.stderr


def test_a_quota_is_set_with_no_server_and_bad_ones_are_refused(cli, history):
    shown = cli.run("quota", "set", "local", "--live-jobs", 1, "--live-tasks", 2000, *history.on)
    assert " ".join(shown.stdout.splitlines()[1].split()) == "local 1 of 1 0 0 of 2,000"
    assert "live_jobs quota" in cli.run("job", "spawn", "echo", *history.on, code=1).stderr
    lifted = cli.json("quota", "set", "local", "--live-jobs", "none", *history.on)
    assert (lifted["live_jobs"]["limit"], lifted["live_tasks"]["limit"]) == (None, 2000)

    for arguments, saying in {
        ("set", "local"): "give --live-jobs",
        ("set", "local", "--running-jobs", "-1"): "give a whole number, or none",
        ("set", "Nobody!", "--live-jobs", "1"): "owner",
        ("list",): "needs a running server",
    }.items():
        assert saying in cli.run("quota", *arguments, *history.on, code=1).stderr


async def test_a_server_shows_quotas_and_the_limit_that_holds_a_job(cli, sqlite_db, nats):
    async def run(*arguments):
        return (await asyncio.to_thread(cli.run, *arguments, "--nats", nats.url)).stdout

    async with wire_to(sqlite_db, nats.url) as wire:
        await run("quota", "set", "local", "--running-jobs", 0)
        job = await wire.ask("command.job.spawn", handler="h", concurrency_key="shop")
        shown = await run("job", "show", job["job_id"])
        assert (
            "its owner is at its quota of running jobs" in shown and "1 at once for shop" in shown
        )
        [_, row] = (await run("quota", "list")).splitlines()
        assert row.split() == ["local", "1", "0", "of", "0", "0"]


async def test_a_failures_log_line_names_the_job_and_its_handler(caplog):
    app = App()
    app.job(name="broken")(lambda ctx: 1 / 0)
    async with testing.engine(app) as engine:
        job = await ended(engine.client, "broken")
    [line] = [json.loads(logs._Json().format(record)) for record in caplog.records]
    assert (line["job_id"], line["handler"]) == (job.job_id, "broken")
