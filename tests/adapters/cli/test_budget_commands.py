import asyncio

from tasktrail import App, embedded
from tests.adapters.cli.conftest import HOSTILE
from tests.support.expecting import ended
from tests.support.nats_wire import wire_to


async def test_budgets_prices_and_usage(cli, sqlite_db, nats):
    async def run(*arguments, on=("--db", sqlite_db), code=0):
        done = await asyncio.to_thread(cli.run, *arguments, *on, code=code)
        assert "\x1b" not in done.stdout + done.stderr
        return [" ".join(line.split()) for line in (done.stdout or done.stderr).splitlines()]

    app = App(sandbox=False)

    @app.job
    async def spend(ctx):
        await ctx.record_usage("call", "m", input_tokens=2000, output_tokens=100)

    async with embedded(app, sqlite_db):
        pass
    price = await run("price", "set", "m", "--input", 1.5, "--output", 6, "--cached", 0.0375)
    assert price[1] == "m $1.50 $6.00 $0.0375 $1.50"
    await run("budget", "set", "--tag", f"note={HOSTILE}", "--cost", 5, "--per", "month")
    async with embedded(app, sqlite_db) as client:
        await ended(client, "spend", tags={"note": HOSTILE})

    assert (await run("usage"))[1] == "1 2,000 0 0 100 0 $0.0036 0"
    assert (await run("usage", "--by", "model", "--by", "tags.note"))[1].startswith("m [red]x")
    assert "either tokens or cost" in (await run("budget", "set", "--owner", "a", code=1))[0]
    assert "cost" in (await run("budget", "set", "--owner", "a", "--cost", "nan", code=1))[0]
    async with wire_to(sqlite_db, nats.url):
        on = ("--nats", nats.url)
        [_, row] = await run("budget", "list", on=on)
        assert "$5.00 month $0.0036 $0.00 fail admin" in row
        assert await run("price", "list", on=on) == price
        await run("budget", "remove", row.split()[0], on=on)
        await run("price", "remove", "m", on=on)
        assert (
            len(await run("budget", "list", on=on)) == len(await run("price", "list", on=on)) == 1
        )
