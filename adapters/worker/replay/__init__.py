"""Giving a handler the same outcomes, in the same order, on every entry."""
