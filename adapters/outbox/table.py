"""The outbox's table."""

from sqlalchemy import BigInteger, Column, Index, Integer, MetaData, Table, Text, create_mock_engine
from sqlalchemy import text as sql
from sqlalchemy.schema import ExecutableDDLElement

NAME = "tasktrail_outbox"


def define_table(metadata: MetaData) -> Table:
    """Add the outbox's table to your own metadata, so that your migrations create it."""
    return Table(
        NAME,
        metadata,
        Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        Column("handler", Text, nullable=False),
        Column("key", Text),
        Column("request", Text, nullable=False),
        # In seconds since 1970. It is null once the server has refused the row for good.
        Column("due_at", BigInteger, server_default=sql("0")),
        # NAMESPACE/PRINCIPAL, from the first attempt on.
        Column("sender", Text),
        Column("attempts", Integer, nullable=False, server_default=sql("0")),
        Column("error", Text),
        Index(f"{NAME}_due", "due_at", "id"),
        # Otherwise SQLite uses an id again, and a slow relay would delete a row it never sent.
        sqlite_autoincrement=True,
    )


OUTBOX = define_table(MetaData())


def statements(dialect: str) -> list[str]:
    """The SQL that creates the table, on `sqlite` or `postgresql`."""
    found: list[str] = []

    def keep(statement: ExecutableDDLElement, *_: object) -> None:
        found.append(str(statement.compile(dialect=engine.dialect)).strip())

    engine = create_mock_engine(f"{dialect}://", keep)
    OUTBOX.metadata.create_all(engine, checkfirst=False)
    return found
