import pytest
from sqlalchemy import create_engine, text

from tasktrail import outbox, testing


class Shop:
    """An app's own database, with its orders and an outbox."""

    def __init__(self, url):
        self.url = url
        self.engine = create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
        self.run("CREATE TABLE orders (id TEXT PRIMARY KEY)")
        outbox.create_table(url)

    def run(self, statement):
        with self.engine.begin() as connection:
            result = connection.execute(text(statement))
            return result.scalars().all() if result.returns_rows else None

    def spawn(self, *inputs, handler="ship", **options):
        with self.engine.begin() as connection:
            for one in inputs:
                outbox.spawn(connection, handler, input=one, **options)

    def is_empty(self):
        return not self.run("SELECT id FROM tasktrail_outbox")

    def prevent_deletes(self):
        """This stops a relay at its worst moment: the job exists, and so does the row."""
        if self.url.startswith("sqlite"):
            action = "BEGIN SELECT RAISE(ABORT, 'not now'); END"
        else:
            body = "$$ BEGIN RAISE 'not now'; END $$"
            self.run(f"CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS {body}")
            action = "EXECUTE FUNCTION fail()"
        self.run(f"CREATE TRIGGER keep BEFORE DELETE ON tasktrail_outbox FOR EACH ROW {action}")

    def allow_deletes(self):
        self.run(
            f"DROP TRIGGER keep {'' if self.url.startswith('sqlite') else 'ON tasktrail_outbox'}"
        )


@pytest.fixture
def shop(db):
    made = Shop(db)
    yield made
    made.engine.dispose()


@pytest.fixture
async def engine(app):
    """Its log is apart from the shop's database."""

    @app.job
    def ship(ctx, input):
        return input

    @app.job
    def count(ctx, input: int):
        return input

    async with testing.engine(app) as running:
        yield running
