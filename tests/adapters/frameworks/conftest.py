import pytest

from tasktrail import App, testing


@pytest.fixture
def db(request):
    return request.getfixturevalue(f"{getattr(request, 'param', 'sqlite')}_db")


@pytest.fixture
def app():
    return App(sandbox=False)


@pytest.fixture
def model():
    with testing.scripted_model() as scripted:
        yield scripted


@pytest.fixture
def where(model):
    """The URL and the key of the scripted model."""
    return model.environment["TASKTRAIL_MODEL_URL"], model.environment["TASKTRAIL_MODEL_KEY"]
