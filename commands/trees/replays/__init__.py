"""Replays. The writer says each turn itself, so a replay needs no client once it has started."""
