import pytest

from tests.support.tasks import MONDAY


@pytest.fixture
def db(request):
    """The writer decides alike on both databases, so only the main paths run on each."""
    return request.getfixturevalue(f"{getattr(request, 'param', 'sqlite')}_db")


@pytest.fixture
def app(app):
    app.job(name="echo")(lambda ctx, input: input)
    app.job(name="boom")(lambda ctx: 1 / 0)

    @app.job
    async def hold(ctx):
        return (await ctx.wait_for_signal("go", "interject")).payload

    @app.tool
    async def entry(ctx):
        seen = await ctx.get_execution_task_chain()
        said = [node.content.data for node in seen if node.content.type != "functioncall"]
        return ctx.create_subtasks_result(ctx.structured(said))

    return app


@pytest.fixture
async def engine(start):
    return await start(now=MONDAY)


@pytest.fixture
def client(engine):
    return engine.client
