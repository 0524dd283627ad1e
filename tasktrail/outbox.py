"""Spawn a job in your own database's transaction, so that both happen or neither does."""

from tasktrail.adapters.outbox.relay import relay_once, relaying
from tasktrail.adapters.outbox.rows import (
    OutboxRow,
    create_table,
    drop_refused,
    list_rows,
    retry_refused,
)
from tasktrail.adapters.outbox.spawning import spawn, spawn_async
from tasktrail.adapters.outbox.table import define_table

__all__ = [
    "OutboxRow",
    "create_table",
    "define_table",
    "drop_refused",
    "list_rows",
    "relay_once",
    "relaying",
    "retry_refused",
    "spawn",
    "spawn_async",
]
