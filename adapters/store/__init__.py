"""The log, blobs and snapshots on SQLite and PostgreSQL."""
