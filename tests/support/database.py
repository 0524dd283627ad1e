"""Choose a test's databases, and run SQL on a store directly, as an operator could."""

import pytest
from sqlalchemy import inspect, text

from tasktrail.adapters.store.database import Store

# Runs a test on both databases, in a folder whose `db` fixture is SQLite alone.
on_both_databases = pytest.mark.parametrize("db", ["sqlite", "postgres"], indirect=True)


def on_log(db, *statements, **parameters):
    """Run SQL on the log's tables, and give the rows of the last statement."""
    with Store(db) as store:
        return _run(store.transactions, statements, parameters)


def on_projections(db, *statements, **parameters):
    with Store(db) as store:
        return _run(store.generations.transactions, statements, parameters)


def _run(transactions, statements, parameters):
    with transactions.writing() as connection:
        for statement in statements:
            result = connection.execute(text(statement), parameters)
        return [tuple(row) for row in result] if result.returns_rows else None


def projection_tables(db, starting=""):
    with Store(db) as store, store.generations.transactions.reading() as connection:
        names = inspect(connection).get_table_names()
    return sorted(name for name in names if name.startswith(f"projected_{starting}"))


def drop_tables(db, names):
    with_views = "" if db.startswith("sqlite") else "CASCADE"
    on_projections(db, *(f"DROP TABLE {name} {with_views}" for name in names))
