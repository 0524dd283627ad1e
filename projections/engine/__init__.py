"""Feeding, rebuilding and querying projections. It knows none of them by name."""
