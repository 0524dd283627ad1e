"""The tables of the log's database. The first five are the stored format."""

from sqlalchemy import Boolean, Column, Index, LargeBinary, MetaData, Table, Text

from tasktrail.projections.engine.projection import Int64, Key

METADATA = MetaData()

META = Table(
    "meta",
    METADATA,
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
)

# The column names are those of the eventsourcing library. `notification_id` is the position.
EVENTS = Table(
    "events",
    METADATA,
    Column("notification_id", Int64, primary_key=True, autoincrement=False),
    Column("originator_id", Key, nullable=False),
    Column("originator_version", Int64, nullable=False),
    Column("topic", Text, nullable=False),
    Column("state", LargeBinary, nullable=False),
    Index("events_by_stream", "originator_id", "originator_version", unique=True),
)

BLOBS = Table(
    "blobs",
    METADATA,
    Column("digest", Key, primary_key=True),
    Column("part", Int64, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

FORGOTTEN = Table(
    "forgotten",
    METADATA,
    Column("bucket", Int64, primary_key=True, autoincrement=False),
    Column("data", LargeBinary, nullable=False),
)

TOMBSTONES = Table(
    "tombstones",
    METADATA,
    Column("hash", Int64, primary_key=True, autoincrement=False),
    Column("listing", Int64, nullable=False),
)

# The tables below are not part of the stored format. Emptying them loses no history.

# Blobs that no event may name any more, such as those of forgotten events. Each is deleted, unless
# an event turns out to name it.
LOOSE_BLOBS = Table(
    "loose_blobs",
    METADATA,
    Column("digest", Key, primary_key=True),
    Column("mark", Int64, nullable=False),
)

UPLOADS = Table(
    "uploads",
    METADATA,
    Column("principal", Key, primary_key=True),
    Column("digest", Key, primary_key=True),
    Column("part", Int64, primary_key=True),
    Column("at", Int64, nullable=False, index=True),
    Column("data", LargeBinary, nullable=False),
)

SNAPSHOTS = Table(
    "snapshots",
    METADATA,
    Column("stream", Key, primary_key=True),
    Column("live", Boolean, nullable=False, index=True),
    Column("state", LargeBinary, nullable=False),
)

CHECKPOINT = Table(
    "writer_checkpoint",
    METADATA,
    Column("epoch", Int64, nullable=False),
    Column("checkpoint", LargeBinary),
)

WRITER_LEASE = Table(
    "writer_lease",
    METADATA,
    Column("id", Int64, primary_key=True, autoincrement=False),
    Column("token", Int64, nullable=False),
    Column("expires", Int64, nullable=False),
)
