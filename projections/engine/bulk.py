"""Reading and writing many rows at once, directly through the database's driver.

That is several times faster than executing the same statements through SQLAlchemy.
"""

from collections.abc import Collection
from functools import lru_cache
from typing import Any

import orjson
from psycopg import ClientCursor
from sqlalchemy import (
    ARRAY,
    JSON,
    ColumnElement,
    Connection,
    Table,
    TableValuedAlias,
    Text,
    any_,
    cast,
    func,
    literal,
    select,
    text,
)
from sqlalchemy.engine.default import DefaultDialect
from sqlalchemy.types import UserDefinedType

from tasktrail.domain.wire.canonical import fingerprint

_PREPARE_DIALECT = DefaultDialect(paramstyle="numeric_dollar")
"""Writes parameters as $1, $2 and so on, which is what PREPARE takes."""

_INDEX_PLAN_SETTINGS = {"enable_seqscan": "off", "plan_cache_mode": "force_generic_plan"}
"""With these, PostgreSQL plans a statement once, and uses indexes even while a table is small."""


class _SpelledIntegers(UserDefinedType[str]):
    """An array that goes to PostgreSQL as its text, since the driver is slow at a long list."""

    cache_ok = True

    def get_col_spec(self, **kw: Any) -> str:
        return "BIGINT[]"


def _driver(connection: Connection) -> Any:
    return connection.connection.driver_connection


def insert(connection: Connection, table: Table, rows: list[tuple[Any, ...]]) -> None:
    name = connection.dialect.identifier_preparer.format_table(table)
    if connection.dialect.name == "sqlite":
        places = ", ".join("?" * len(table.columns))
        _driver(connection).executemany(f"INSERT INTO {name} VALUES ({places})", rows)
        return
    with _driver(connection).cursor() as cursor, cursor.copy(f"COPY {name} FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)


def update(connection: Connection, table: Table, rows: list[dict[str, Any]]) -> None:
    """Each row has the same columns, and the first of them is the primary key."""
    preparer = connection.dialect.identifier_preparer
    name = preparer.format_table(table)
    key, *columns = rows[0]
    quote = preparer.quote
    if connection.dialect.name == "sqlite":
        changes = ", ".join(f"{quote(column)} = :{column}" for column in columns)
        _driver(connection).executemany(
            f"UPDATE {name} SET {changes} WHERE {quote(key)} = :{key}", rows
        )
        return
    changes = ", ".join(f"{quote(column)} = fresh.{quote(column)}" for column in columns)
    _driver(connection).execute(
        f"UPDATE {name} SET {changes} "
        f"FROM json_populate_recordset(NULL::{name}, %s::json) AS fresh "
        f"WHERE {name}.{quote(key)} = fresh.{quote(key)}",
        [orjson.dumps(rows).decode()],
    )


def fetch(connection: Connection, statement: str, **parameters: Any) -> list[Any]:
    """Run SQL that finds rows by key, and return them as tuples. Parameters are written `:name`.

    PostgreSQL takes longer to plan such a statement than to run it, so each connection prepares
    it once.
    """
    driver = _driver(connection)
    if connection.dialect.name == "sqlite":
        return list(driver.execute(statement, parameters))
    prepare, execute = _prepare_and_execute(statement)
    if prepare not in connection.info:
        driver.execute(prepare)
        connection.info[prepare] = True
    # A client cursor can send the settings and the statement together, in one round trip.
    with ClientCursor(driver) as cursor:
        cursor.execute(execute, parameters)
        return cursor.set_result(len(_INDEX_PLAN_SETTINGS)).fetchall()


@lru_cache(maxsize=256)
def _prepare_and_execute(statement: str) -> tuple[bytes, bytes]:
    """Return the SQL that prepares `statement` on PostgreSQL, and the SQL that then runs it."""
    name = f"look_up_{fingerprint(statement)}"
    compiled = text(statement).compile(dialect=_PREPARE_DIALECT)
    arguments = ", ".join(f"%({parameter})s" for parameter in compiled.positiontup or ())
    execute = [
        *(f"SET LOCAL {setting} = {value}" for setting, value in _INDEX_PLAN_SETTINGS.items()),
        f"EXECUTE {name}({arguments})",
        *(f"SET LOCAL {setting} = DEFAULT" for setting in _INDEX_PLAN_SETTINGS),
    ]
    return f"PREPARE {name} AS {compiled}".encode(), "; ".join(execute).encode()


def each(dialect: str, column: ColumnElement[str]) -> TableValuedAlias:
    """A table with one `value` for each string in a column that holds a JSON list."""
    if dialect == "sqlite":
        return func.json_each(column).table_valued("value")
    return func.json_array_elements_text(cast(column, JSON)).table_valued("value")


def each_in_parameter(connection: Connection, parameter: str) -> str:
    """SQL for `fetch`: a table with one `value` for each string in a JSON list."""
    if connection.dialect.name == "sqlite":
        return f"json_each(:{parameter})"
    return f"json_array_elements_text(CAST(:{parameter} AS json))"


def among(connection: Connection, column: str, parameter: str) -> str:
    """SQL for `fetch`: whether a column is one of the integers in a JSON list."""
    if connection.dialect.name == "sqlite":
        return f"{column} IN (SELECT value FROM json_each(:{parameter}))"
    return f"{column} = ANY(CAST(translate(:{parameter}, '[]', '{{}}') AS BIGINT[]))"


def is_among(
    connection: Connection, column: ColumnElement[Any], values: Collection[int] | Collection[str]
) -> ColumnElement[bool]:
    """As `column.in_(values)`, with one parameter however many values there are."""
    if connection.dialect.name == "sqlite":
        listed = func.json_each(orjson.dumps(list(values)).decode()).table_valued("value")
        return column.in_(select(listed.c.value))
    if column.type.python_type is not int:
        return column == any_(literal(list(values), ARRAY(Text)))
    spelled = "{" + orjson.dumps(list(values)).decode()[1:-1] + "}"
    return column == any_(cast(spelled, _SpelledIntegers()))
