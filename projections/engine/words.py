"""Finding a row by the start of its id or by part of a name, in any letter case."""

from sqlalchemy import ColumnElement, or_


def words(*names: str | None) -> str:
    """The value of a column that `is_found_by` can search. PostgreSQL cannot store U+0000."""
    return "\n".join(filter(None, names)).casefold().replace("\0", " ")


def is_found_by(
    text: str, id_column: ColumnElement[str], *name_columns: ColumnElement[str]
) -> ColumnElement[bool]:
    """No index helps with this, so a list reads rows until its page is full."""
    wanted = words(text)
    in_names = (column.contains(wanted, autoescape=True) for column in name_columns)
    return or_(id_column.startswith(wanted, autoescape=True), *in_names)
