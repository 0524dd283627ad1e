"""Tools: functions that a tree or a job calls by name."""
