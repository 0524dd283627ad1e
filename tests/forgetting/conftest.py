import pytest

from tasktrail import testing
from tests.support.customers import NOW, make_app, open_shop


@pytest.fixture
def db(request):
    return request.getfixturevalue(f"{getattr(request, 'param', 'sqlite')}_db")


@pytest.fixture
def model():
    with testing.scripted_model() as scripted:
        yield scripted


@pytest.fixture
def app(model):
    return make_app(model.model)


@pytest.fixture
async def engine(start):
    return await start(now=NOW)


@pytest.fixture
def client(engine):
    return engine.client


@pytest.fixture
async def shop(start, model):
    engine = await start(now=NOW, embeddings=model.model)
    await open_shop(engine, model)
    return engine
