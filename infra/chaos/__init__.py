"""Killing and freezing every part of a real cluster under load, and then checking the log."""
