"""The projection of what model calls have cost, and the queries on it."""
