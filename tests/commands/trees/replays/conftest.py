import pytest

from tasktrail import testing


@pytest.fixture
def db(request):
    return request.getfixturevalue(f"{getattr(request, 'param', 'sqlite')}_db")


@pytest.fixture
def model():
    with testing.scripted_model() as scripted:
        yield scripted
    assert not scripted.script, "some replies were never asked for"


@pytest.fixture
def ran():
    """The calls that the shop's tools have really run."""
    return []


@pytest.fixture
def app(app, model, ran):
    app.model = model.model

    @app.tool
    def refund(order, note=None):
        ran.append(f"refund {order}")
        if order == 0:
            raise LookupError("no such order")
        return f"receipt {len(ran)}"

    @app.tool
    def lookup(order):
        ran.append(f"lookup {order}")
        return {"order": order, "seen": len(ran)}

    return app
