import pytest

from tasktrail import testing
from tests.support.agent import require_openais_types
from tests.support.providers.server import stand_in


@pytest.fixture
def db(request):
    return request.getfixturevalue(f"{getattr(request, 'param', 'sqlite')}_db")


@pytest.fixture
def model():
    with testing.scripted_model() as scripted:
        yield scripted
    assert not scripted.script, "some replies were never asked for"
    for request in scripted.requests[:30]:
        require_openais_types(request)


@pytest.fixture
def app(app, model):
    app.model = model.model

    @app.tool
    def weather(city: str) -> dict:
        """The weather of a city."""
        if city == "Atlantis":
            raise LookupError("no such city")
        return {"city": city, "degrees": len(city)}

    app.tool(name="echo")(lambda value=None: value)
    return app


@pytest.fixture
async def engine(start):
    return await start()


@pytest.fixture
def client(engine):
    return engine.client


@pytest.fixture
def provider(app):
    """A stand-in with no rules yet. The app has it as an unknown model at a compatible URL."""
    with stand_in() as server:
        app.model = server.model()
        yield server
    assert not server.script, "some replies were never asked for"
