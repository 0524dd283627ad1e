"""The queries on threads."""
