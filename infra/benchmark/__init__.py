"""Tasktrail against its peers. `infra/bench` runs it."""
