"""Sending commands and queries, over any transport. It knows nothing of workers."""
