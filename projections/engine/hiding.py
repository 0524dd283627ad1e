"""Hiding forgotten rows until they are deleted.

An erasure must be invisible from its first commit, and queries wait for the projections. If those
deleted all of its rows at once, everyone would wait for as long as the erasure is large. So a
large projection only notes the positions, and deletes their rows one listing at a time, as the log
does. While it has such notes, queries read views that leave the rows out.
"""

from collections.abc import Collection, Iterable, Mapping
from itertools import groupby
from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    CreateView,
    MetaData,
    Table,
    Text,
    cast,
    event,
    exists,
)

from tasktrail.projections.engine import bulk

_SPAN_BITS = 11
"""A note has the positions of one listing that differ only in this many low bits."""


class HiddenPositions:
    """One generation's notes. Their `positions` are written like `,12,13,`."""

    def __init__(self, name: str, metadata: MetaData, prefixes: list[str]) -> None:
        self.table = Table(
            name,
            metadata,
            Column("span", BigInteger, primary_key=True),
            Column("listing", BigInteger, primary_key=True),
            Column("positions", Text, nullable=False),
            prefixes=prefixes,
        )

    def add_view(self, name: str, made_at: Column[Any]) -> None:
        """Have a view of the column's table created with the tables."""
        notes = self.table.c
        is_hidden = exists().where(
            notes.span == made_at.bitwise_rshift(_SPAN_BITS),
            notes.positions.like("%," + cast(made_at, Text) + ",%"),
        )
        view = CreateView(made_at.table.select().where(~is_hidden), name)
        event.listen(self.table.metadata, "after_create", view)

    def add(self, connection: Connection, listings: Mapping[int, Iterable[int]]) -> None:
        """`listings` has the rising positions of each listing, by its version."""
        notes = [
            (span, listing, f",{','.join(map(str, some))},")
            for listing, positions in listings.items()
            for span, some in groupby(positions, lambda position: position >> _SPAN_BITS)
        ]
        bulk.insert(connection, self.table, notes)

    def take(self, connection: Connection, listings: Collection[int]) -> list[int]:
        """Delete the notes of these listings, and return their positions."""
        notes = self.table.c
        taken = self.table.delete().where(bulk.is_among(connection, notes.listing, listings))
        texts = connection.scalars(taken.returning(notes.positions))
        return [int(one) for text in texts for one in text.strip(",").split(",")]

    def has_any(self, connection: Connection) -> bool:
        return bool(bulk.fetch(connection, f"SELECT 1 FROM {self.table.name} LIMIT :one", one=1))
