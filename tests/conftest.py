"""Every test runs on real servers. If one is not installed, the tests fail."""

import gc
import os
import shutil
import signal
import zlib
from contextlib import AsyncExitStack, closing

import pytest
from hypothesis import HealthCheck, settings

from infra.servers import Nats, Postgres
from tasktrail import App, testing
from tasktrail.adapters.store.database import Store
from tasktrail.projections.catalog import PROJECTIONS
from tests.support.bare_writer import BareWriter
from tests.support.over_nats import engine_over_nats
from tests.support.processes import Processes

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# A shell starts a background job with Ctrl-C ignored, which the tests' processes would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="add slow variants, and use full sizes")


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(3 if metafunc.config.getoption("full") else 1))


def _left_to_the_full_check(items):
    """Where a test starts an engine on each database, CI runs one: PostgreSQL for a third.

    The tests that are about the databases keep both.
    """
    twins = {}
    for item in items:
        db = item.callspec.params.get("db") if hasattr(item, "callspec") else None
        if db and "start" in item.fixturenames:
            others = item.callspec.id.replace(db, "")
            twins.setdefault(f"{item.path.name} {item.originalname} {others}", {})[db] = item
    return {
        pair["postgres" if zlib.crc32(name.encode()) % 3 else "sqlite"]
        for name, pair in twins.items()
        if len(pair) == 2
        and not {"store", "projections", "release"} & {*pair["sqlite"].path.parts[-4:]}
    }


def pytest_collection_modifyitems(config, items):
    if config.getoption("full"):
        for item in items:
            item.add_marker(pytest.mark.timeout(1800))
    else:
        quick = [item for item in items if not item.get_closest_marker("full")]
        left = _left_to_the_full_check(quick)
        items[:] = [item for item in quick if item not in left]
    # The longest test goes first, so that no core is idle while it ends.
    items.sort(key=lambda item: item.path.name != "test_chaos.py")


def pytest_collection_finish():
    """Tunes the garbage collector as a server does: it skips loaded modules, and runs seldom."""
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)


@pytest.fixture
def full(request):
    return request.config.getoption("full")


@pytest.fixture(scope="session")
def postgres():
    """It runs without fsync, which is safe because the tests crash processes, not the machine."""
    with Postgres("fsync=off", "autovacuum=off") as server:
        yield server


def _with_tables(url):
    with Store(url, create=True) as store:
        for kind in PROJECTIONS:
            store.generations.open(kind)
    return url


@pytest.fixture(scope="session")
def _sqlite_tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    _with_tables(f"sqlite:///{folder}/trail.db")
    return folder


@pytest.fixture(scope="session")
def _postgres_tables(postgres):
    return _with_tables(postgres.new_database())


@pytest.fixture
def nats():
    with Nats() as server:
        yield server


@pytest.fixture
def sqlite_db(request, tmp_path):
    """Creating the tables takes longer than most tests, so a test that uses `start` copies them."""
    if "start" in request.fixturenames:
        shutil.copytree(request.getfixturevalue("_sqlite_tables"), tmp_path, dirs_exist_ok=True)
    return f"sqlite:///{tmp_path}/trail.db"


@pytest.fixture
def postgres_db(request, postgres):
    like = [request.getfixturevalue("_postgres_tables")] if "start" in request.fixturenames else []
    url = postgres.new_database(*like)
    yield url
    postgres.drop_database(url)


@pytest.fixture(params=["sqlite", "postgres"])
def db(request):
    """The URL of an empty database of each kind."""
    return request.getfixturevalue(f"{request.param}_db")


@pytest.fixture
def usual_umask():
    """With this umask, everyone can read a new file unless Tasktrail restricts it."""
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture
def app():
    return App()


@pytest.fixture
async def start(request, app, db):
    """`await start()` gives an engine that runs `app`, with a clock that stands still.

    The engine is embedded on SQLite, and runs over NATS on PostgreSQL.
    """
    nats = None if db.startswith("sqlite") else request.getfixturevalue("nats")
    async with AsyncExitStack() as stack:

        async def start_engine(**options):
            if nats:
                return await stack.enter_async_context(
                    engine_over_nats(app, db, nats.url, **options)
                )
            return await stack.enter_async_context(testing.engine(app, db=db, **options))

        yield start_engine


@pytest.fixture
def processes(tmp_path):
    """Runs the `tasktrail` command in real processes, in `tmp_path`, and ends them afterwards."""
    with Processes(tmp_path) as running:
        yield running


@pytest.fixture
def writer(db):
    """The writer alone, with no server around it."""
    with closing(BareWriter(db)) as bare:
        yield bare
