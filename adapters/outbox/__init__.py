"""Spawning from an app's own transaction: a table in the app's database, and a relay.

A row is a whole `job.spawn` request, with its `command_id`. The relay sends it, and deletes the row
only after the server has answered. Sending it again changes nothing, so relays need no locks, and
may die at any moment.
"""
