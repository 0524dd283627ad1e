import pytest

from tests.support.expecting import spawned


@pytest.fixture
def db(request, sqlite_db):
    """Replay does not depend on the database. Tests marked `on_both_databases` also use NATS."""
    return request.getfixturevalue(f"{getattr(request, 'param', 'sqlite')}_db")


@pytest.fixture
def through_a_restart(start):
    """Runs a job until it first waits, restarts the engine, and lets an hour pass."""

    async def run(handler, **options):
        engine = await start()
        job_id = await spawned(engine.client, handler, **options)
        await engine.settle()
        await engine.restart()
        await engine.advance(3600)
        return await engine.client.jobs.get(job_id)

    return run
