"""Tasks: standing instructions that fire on a clock, a trigger or a request."""
