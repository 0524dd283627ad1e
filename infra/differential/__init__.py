"""Checks that replay never changes what a handler does.

Each seed generates a handler, which is run in three ways: on plain asyncio, as a job that is never
interrupted, and as a job that is interrupted and replayed as often as possible. All must agree.
"""
