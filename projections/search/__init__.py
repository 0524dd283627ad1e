"""Search by meaning, over tasks and nodes."""
