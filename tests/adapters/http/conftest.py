import pytest

from tests.support.http import api_on


@pytest.fixture
async def api(sqlite_db):
    async with api_on(sqlite_db) as running:
        yield running
