"""Writing many rows. It goes straight to the driver, since binding row by row costs the most."""

from typing import Any

import orjson
from sqlalchemy import Connection, Table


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
