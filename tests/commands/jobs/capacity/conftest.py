import pytest


@pytest.fixture
def db(request):
    """The writer decides alike on both databases, so only the main paths run on each."""
    return request.getfixturevalue(f"{getattr(request, 'param', 'sqlite')}_db")
