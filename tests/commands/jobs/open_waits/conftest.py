import pytest

from tests.support.manual_worker import started


@pytest.fixture
def db(sqlite_db):
    """The writer decides alike on either database, and this one is cheaper."""
    return sqlite_db


@pytest.fixture
def lease(writer):
    """Of a job that has just begun."""
    return started(writer)
