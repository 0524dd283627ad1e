import subprocess

from infra.servers import find_program
from tasktrail import testing
from tests.support.expecting import spawned


async def test_a_dump_of_a_running_server_restores_and_its_work_goes_on(
    app, postgres, postgres_db, tmp_path
):
    @app.job
    async def later(ctx, input):
        await ctx.sleep("nap", 60)
        return len(input)

    dump, restored = tmp_path / "trail.dump", postgres.new_database()
    async with testing.engine(app, db=postgres_db) as engine:
        job_id = await spawned(engine.client, "later", input="x" * 300_000)
        await engine.settle()
        options = ["--format", "custom", "--schema", "tasktrail_default", "--file", dump]
        subprocess.check_call([find_program("pg_dump"), *options, postgres_db])
    subprocess.check_call([find_program("pg_restore"), "--dbname", restored, dump])
    async with testing.engine(app, db=restored) as engine:
        await engine.advance(120)
        assert await engine.client.jobs.result(job_id) == 300_000
        assert (await engine.client.audit.verify()).ok
        assert (await engine.client.projections.verify()).ok
