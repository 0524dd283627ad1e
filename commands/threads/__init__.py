"""The commands on threads."""
