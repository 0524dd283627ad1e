import pytest


@pytest.fixture
def app(app):
    @app.tool
    def echo(value=None):
        return value

    @app.tool
    def boom(why="no"):
        raise ValueError(why)

    @app.tool
    def expand(ctx, chains, on_error="continue"):
        return ctx.create_subtasks_result(chains, on_error=on_error)

    for name in ("hold", "hold_a", "hold_b"):

        @app.tool(name=name)
        async def hold(ctx):
            return (await ctx.wait_for_signal("go", "go", prompt="go on?")).payload

    return app


@pytest.fixture
async def engine(start):
    return await start()


@pytest.fixture
def client(engine):
    return engine.client
