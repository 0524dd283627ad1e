"""Threads: where an agent framework keeps its conversation."""
