import pytest


@pytest.fixture
def db(request):
    return request.getfixturevalue(f"{getattr(request, 'param', 'sqlite')}_db")


class World:
    """What the handlers have done outside, and what fails there until it is mended."""

    def __init__(self):
        self.done, self.keys, self.broken = [], {}, set()

    def require(self, name):
        if name in self.broken:
            raise ConnectionError(f"{name} is down")

    def effect(self, name):
        def act(step):
            self.keys.setdefault(name, set()).add(step.idempotency_key)
            self.require(name)
            self.done.append(name)
            return step.input or name

        return act


@pytest.fixture
def world():
    return World()


@pytest.fixture
def app(app, world):
    @app.job
    async def steps(ctx, names):
        return [await ctx.step(name, world.effect(name)) for name in names]

    return app
