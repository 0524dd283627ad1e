"""Many rows at once. They go straight to and from the driver, which is several times faster."""

import re
from functools import lru_cache
from typing import Any

import orjson
from psycopg import ClientCursor
from sqlalchemy import JSON, ColumnElement, Connection, Table, TableValuedAlias, cast, func

from tasktrail.domain.wire.values import fingerprint

EACH = "json_each"
"""With a parameter that is a JSON list of strings, a table that has each as its `value`."""
_KEY_PLANS = {"enable_seqscan": "off", "plan_cache_mode": "force_generic_plan"}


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
    """The rows of plain SQL that finds them by key, as tuples.

    It may use `:name`, `EACH` and what `among` gives. PostgreSQL takes longer to plan such a
    statement than to run it, so it keeps one plan, which must suit tables of any size.
    """
    driver = _driver(connection)
    if connection.dialect.name == "sqlite":
        return list(driver.execute(statement, parameters))
    preparation, execution = _for_postgres(statement)
    if preparation not in connection.info:
        driver.execute(preparation)
        connection.info[preparation] = True
    # The client binds the parameters, so that all of it takes one round trip.
    with ClientCursor(driver) as cursor:
        return cursor.execute(execution, parameters).set_result(len(_KEY_PLANS)).fetchall()


def each(connection: Connection, column: ColumnElement[str]) -> TableValuedAlias:
    """As `EACH`, for a column in one of SQLAlchemy's statements."""
    if connection.dialect.name == "sqlite":
        return func.json_each(column).table_valued("value")
    return func.json_array_elements_text(cast(column, JSON)).table_valued("value")


def among(connection: Connection, column: str, parameter: str) -> str:
    """Whether a column is one of the integers in a parameter, which is a JSON list."""
    if connection.dialect.name == "sqlite":
        return f"{column} IN (SELECT value FROM json_each(:{parameter}))"
    return f"{column} = ANY(CAST(translate(:{parameter}, '[]', '{{}}') AS BIGINT[]))"


@lru_cache(maxsize=256)
def _for_postgres(statement: str) -> tuple[bytes, bytes]:
    name = f"look_up_{fingerprint(statement)}"
    names = list(dict.fromkeys(re.findall(r":(\w+)", statement)))
    text = re.sub(rf"{EACH}\((:\w+)\)", r"json_array_elements_text(CAST(\1 AS json))", statement)
    text = re.sub(r":(\w+)", lambda found: f"${names.index(found[1]) + 1}", text)
    arguments = ", ".join(f"%({one})s" for one in names)
    execution = [
        *(f"SET LOCAL {setting} = {value}" for setting, value in _KEY_PLANS.items()),
        f"EXECUTE {name}({arguments})",
        *(f"SET LOCAL {setting} = DEFAULT" for setting in _KEY_PLANS),
    ]
    return f"PREPARE {name} AS {text}".encode(), "; ".join(execution).encode()
